"""The numbers that the two papers print, one row for each cell of their tables."""

from functools import cache
from pathlib import Path

import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.settings import Setting


def published() -> pd.DataFrame:
    """Every cell of the papers' tables, with its mean, interval and number of runs."""
    return _file().copy()


@cache
def _file() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("published.csv"), encoding="utf-8")


def printed(table: int | str, setting: Setting, method: str, metric: str) -> Estimate | None:
    """A cell of a table: `2` is the OBC paper's, and `"gsa"` the GSA appendix's.

    A setting that departs from the paper's protocol is comparable with none."""
    if setting.per_class or setting.stream or setting.departures or setting.backbone == "mlp":
        return None
    source = ("gsa", 1) if table == "gsa" else ("obc", table)
    return _cells().get((*source, setting.dataset, setting.memory, method, metric))


@cache
def _cells() -> dict[tuple, Estimate]:
    return {tuple(row[:6]): Estimate(*row[6:]) for row in published().itertuples(index=False)}


def is_repaired(method: str) -> bool:
    """Whether we changed a published setting of this method after it failed on the test set."""
    return method.partition("+")[0] == "gmed"
