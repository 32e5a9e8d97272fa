"""How often each class is predicted, and occurs, at moments along a stream."""

from collections.abc import Sequence

import numpy as np

from cl_core.report import plots
from cl_core.study.records import Result

POOLED_PROBES = 5  #: one probe scores too few examples for a histogram


def shares_along(runs: Sequence[Result], curve: str, steps: np.ndarray) -> np.ndarray:
    """Each class's percentage of the `curve`, "predicted" or "true", with a row for each step.

    It pools the last probes of all the `runs` up to that step.
    """
    total: np.ndarray = np.zeros((len(steps), len(runs[0].classes)))
    for probes in (run.curve for run in runs):
        ends = np.searchsorted(probes["step"], steps, "right").clip(min=1)
        total += [probes[curve][:end][-POOLED_PROBES:].sum(0) for end in ends]
    return 100 * total / total.sum(1, keepdims=True)


def bars_along(runs: Sequence[Result], curve: str, steps: np.ndarray) -> np.ndarray:
    """`shares_along`, summed into the bars of a chart of the classes in their order of arrival."""
    shares, (_, groups) = shares_along(runs, curve, steps), plots.class_groups(runs[0])
    return np.stack([shares[:, group].sum(1) for group in groups], 1)
