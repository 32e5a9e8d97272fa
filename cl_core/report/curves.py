"""Any recorded quantity along the stream, averaged over the seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cl_core._internal.errors import one_of
from cl_core.metrics import jensen_shannon
from cl_core.report.labels import CURVES
from cl_core.study.records import Result


def series(result: Result, window: int = 1) -> dict[str, pd.Series]:
    """Every curve of a run by its name, indexed by step, as the mean of its last `window` points.

    A centred mean would make a learner seem to fall before the boundary that causes the fall.
    """

    def moving(steps: Any, values: Any) -> pd.DataFrame:
        return pd.DataFrame(values, steps, dtype=float).rolling(window, min_periods=1).mean()

    parts = [(result.test_curve, ""), ((result.diagnostics or {}).get("losses", {}), "_loss")]
    found = {
        name + tail: moving(part["step"], values)[0]
        for part, tail in parts
        for name, values in part.items()
        if name != "step" and len(values)
    }
    if result.retention is not None:
        curve = result.curve
        found |= {name: moving(curve["step"], curve[name])[0] for name in ("retention", "bias")}
        # The counts are pooled first, since the divergence of a small sample is mostly noise.
        true, predicted = (moving(curve["step"], curve[k]).values for k in ("true", "predicted"))
        found["argmax_bias"] = pd.Series(list(map(jensen_shannon, true, predicted)), curve["step"])
    if counts := result.record.get("prequential"):
        right, tested = (moving(counts["step"], counts[name])[0] for name in ("right", "tested"))
        found["prequential"] = 100 * right / tested
    logged = {name: moving(log["step"], log["value"])[0] for name, log in result.logged.items()}
    return logged | found


def by_seed(
    results: Mapping[str, Sequence[Result]], name: str, window: int
) -> dict[str, pd.DataFrame]:
    """For each method that has the curve `name`, a row for each step and a column for each run.

    Seeds are probed at different steps, so their curves are read off at common ones.
    """
    everything = {method: [series(run, window) for run in runs] for method, runs in results.items()}
    known = [*CURVES, *(n for runs in everything.values() for curves in runs for n in curves)]
    name = one_of("curve", "accuracy" if name == "anytime" else name, dict.fromkeys(known))
    tables = {}
    for method, runs in everything.items():
        if curves := [c[name].dropna() for c in runs if name in c and c[name].notna().any()]:
            first, last = max(c.index[0] for c in curves), min(c.index[-1] for c in curves)
            steps = np.linspace(first, last, max(map(len, curves)))
            steps = curves[0].index.to_numpy() if len(curves) == 1 else steps
            tables[method] = pd.DataFrame(
                [np.interp(steps, c.index, c) for c in curves], columns=steps
            ).T
    return tables
