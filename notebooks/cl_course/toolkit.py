"""What the notebooks use to run grids and to show results, gathered for one import.

A notebook imports what it teaches, such as a method or a metric, from its home in `cl_core`.
"""

from cl_core._internal.files import shipped
from cl_core.report import dataset_label, listed, method_label, plots
from cl_core.report.estimates import ENOUGH, Estimate
from cl_core.report.labels import HEADINGS, INTERVALS, METRICS, REPAIRED
from cl_core.report.style import PALETTE, look
from cl_core.study.protocol import PAPER_SEEDS
from cl_core.study.records import to_frame
from cl_core.study.store import evidence_store
from cl_course import diagrams
from cl_course.animation import shifting_predictions
from cl_course.exercises import check, yours_or_ours
from cl_course.explorer import explore
from cl_course.gains import gains
from cl_course.grid import Grid
from cl_course.inference import gain_by_seed, paired_gain
from cl_course.lines import with_range
from cl_course.outside import compared_runs
from cl_course.paper_tables import paper_table
from cl_course.presenter import Presenter
from cl_course.reproduction.published import printed, published
from cl_course.samples import Network
from cl_course.sentences import beyond_chance, differences, effect, judged, means, on_each, spanned
from cl_course.shares import mean_share
from cl_course.study import Study
from cl_course.timing import recorded_benchmark, step_cost

__all__ = [
    "ENOUGH",
    "HEADINGS",
    "INTERVALS",
    "METRICS",
    "PALETTE",
    "PAPER_SEEDS",
    "REPAIRED",
    "Estimate",
    "Grid",
    "Network",
    "Presenter",
    "Study",
    "beyond_chance",
    "check",
    "compared_runs",
    "dataset_label",
    "diagrams",
    "differences",
    "effect",
    "evidence_store",
    "explore",
    "gain_by_seed",
    "gains",
    "judged",
    "listed",
    "look",
    "mean_share",
    "means",
    "method_label",
    "on_each",
    "paired_gain",
    "paper_table",
    "plots",
    "printed",
    "published",
    "recorded_benchmark",
    "shifting_predictions",
    "shipped",
    "spanned",
    "step_cost",
    "to_frame",
    "with_range",
    "yours_or_ours",
]
