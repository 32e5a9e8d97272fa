"""How often each class is predicted, and occurs, at moments along a stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_core.report import plots
from cl_core.study.records import Result

POOLED_PROBES = 5  #: one probe scores too few examples for a histogram


def counts_along(curve: str, steps: Any) -> plots.ByClass:
    """A run's `curve`, "predicted" or "true", summed over its last probes up to the `steps`."""

    def counts(run: Result) -> np.ndarray:
        probes = run.curve
        ends = np.searchsorted(probes["step"], steps, "right").clip(min=1)
        sums = [probes[curve][:end][-POOLED_PROBES:].sum(0) for end in np.ravel(ends)]
        return np.reshape(sums, (*np.shape(steps), -1))

    return counts


def bars_along(runs: Sequence[Result], curve: str, steps: np.ndarray) -> np.ndarray:
    """Those counts as the bars of a chart in order of arrival, with a row for each step."""
    return plots.pooled_shares(runs, counts_along(curve, steps))


def shares_at_task_ends(run: Result) -> list[float]:
    """The newest task's share of the test predictions, after each task but the first."""
    tasks, tested = run.record["stream"]["tasks"], run.confusion.sum(1)
    ends = [(end["predicted"], tasks[end["task"]]) for end in run.record["task_ends"][1:]]
    return [np.take(predicted, task).sum() / tested[task].sum() for predicted, task in ends]


def mean_share(run: Result) -> float:
    """The mean of those shares. A stream without tasks has only the share at its end."""
    return float(np.mean(np.array(shares_at_task_ends(run) or run.newest_share, float)))
