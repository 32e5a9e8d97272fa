"""Tables and plots of results."""

from cl_core.report import plots
from cl_core.report.differences import compare
from cl_core.report.frames import results_of
from cl_core.report.labels import SCORES, dataset_label, listed, method_label, setting_label
from cl_core.report.tables import Table

__all__ = [
    "SCORES",
    "Table",
    "compare",
    "dataset_label",
    "listed",
    "method_label",
    "plots",
    "results_of",
    "setting_label",
]
