"""Results as a table of differences from a baseline, paired by seed."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from cl_core._internal.errors import InputError, one_of
from cl_core.report.labels import (
    BEST,
    DIGITS,
    HEADINGS,
    INTERVALS,
    method_label,
    setting_label,
)
from cl_core.report.statistics import Estimate, paired
from cl_core.report.tables import Table
from cl_core.study.experiment import Experiment
from cl_core.study.grid import Runs
from cl_core.study.records import MEASURES, METRICS, Result

#: Columns that stand for the content of what another column names.
_DIGESTS = {"data": "dataset", "weights": "backbone"}
_SETTINGS = {field.name for field in fields(Experiment)} - {"method", "seed", "each_task"}
_SETTINGS |= {"ordered", *_DIGESTS}


def compare(
    frame: pd.DataFrame,
    baseline: str | None = None,
    metrics: Sequence[str] = METRICS[:3],
    caption: str = "",
    *,
    differences: Sequence[str] | None = None,
    best: bool | Mapping[str, str] = False,
    label: str = "",
) -> Table:
    """A sweep's frame as a table with intervals, n, and differences paired by seed.

    Differences are taken from the baseline under the same settings. Each setting that varies in
    the frame gets a column, so nothing is averaged across it.

    Args:
        frame: What `sweep` returned, or several such frames joined.
        baseline: The name of the method that the others are compared with. By default the first.
        metrics: The measures to show, or any numeric columns that you have added to the frame.
        caption: The first words of the caption, which goes on to list the shared settings.
        differences: Which of the `metrics` get a column of differences. By default all do.
        best: Stress the best mean of each measure. Your own columns need their better end, as in
            `{"parameters": "min"}`.
        label: What `\\ref` calls the table in LaTeX.

    Example:
        >>> frame = sweep(Experiment("cifar10", method) for method in ("er", "er+obc"))
        >>> table = compare(frame, metrics=["accuracy", "forgetting"], best=True, label="tab:obc")
        >>> [row[0] for row in table.rows]
        ['ER', 'ER+OBC']
    """
    if frame.empty:
        raise InputError("There are no results to compare.")
    numeric = [str(c) for c in frame.select_dtypes("number") if c not in ("seed", *_SETTINGS)]
    metrics = [one_of("metric", metric, dict.fromkeys([*MEASURES, *numeric])) for metric in metrics]
    differences = [
        one_of("metric", m, metrics) for m in (metrics if differences is None else differences)
    ]
    ends = {} if not best else BEST | (dict(best) if isinstance(best, Mapping) else {})
    frame, baseline, settings, varying = _prepared(frame, baseline)

    rows: list[list[str]] = []
    data, bold, remarks = [], set(), {}
    for _, block in frame.groupby(settings, sort=False):
        control, first = block[block["method"] == baseline].set_index("seed"), len(rows)
        for method, runs in block.groupby("method", sort=False):
            names: dict[str, Any] = {name: runs[name].iloc[0] for name in varying}
            row = [*names.values(), method_label(str(method))]
            pairs = 0 if method == baseline else len(control.index.intersection(runs["seed"]))
            if method != baseline and not pairs:
                remarks[_why_unpaired(frame, runs, baseline, varying)] = True
            for metric in metrics:
                own = Estimate.of(runs[metric])
                gap = Estimate.of(runs.set_index("seed")[metric] - control[metric] if pairs else [])
                digits = DIGITS.get(metric, 1) if metric in MEASURES else _digits(frame[metric])
                is_exact = metric not in MEASURES and runs[metric].nunique() == 1
                shown = [replace(e, n=min(e.n, 1)) if is_exact else e for e in (own, gap)]
                count = f" (n = {own.n})" if 0 < own.n < len(runs) else ""
                row.append(shown[0].text(False, digits) + count if own.n else "–")
                row += [shown[1].text(True, digits) if gap.n else "–"] * (metric in differences)
                numbers = {"difference": gap.mean, "difference_ci95": gap.ci95, "pairs": gap.n}
                data.append(names | {"method": method, "metric": metric} | vars(own) | numbers)
            rows.append([*row, str(len(runs)), str(pairs or "–")])
        column = len(varying) + 1
        for metric in metrics:
            if metric in ends:
                means = block.groupby("method", sort=False)[metric].mean()
                bold |= {(first + i, column) for i in _best_of(means.to_numpy(), ends[metric])}
            column += 1 + (metric in differences)

    columns = [("", name) for name in [*varying, "Method"]]
    for metric in metrics:
        heading = HEADINGS.get(metric, metric)
        columns += [("", heading), *[("", f"Δ {heading}")] * (metric in differences)]
    columns += [("", "n"), ("", "pairs")]
    shared = {name: frame[name].iloc[0] for name in settings if name not in (*varying, *_DIGESTS)}
    used = {k: v for k, v in shared.items() if v not in ("none", "False", "0") or k == "memory"}
    caption = f"{caption} Settings: {', '.join(f'{k} {v}' for k, v in used.items())}.".strip()
    note = [INTERVALS, f"Δ is the difference from {method_label(baseline)}, paired by seed."]
    note += ["The best mean is stressed, whether or not its lead is beyond chance."] * bool(bold)
    stubs, figures = len(varying) + 1, pd.DataFrame(data)
    return Table(
        caption, columns, rows, figures, stubs, " ".join([*note, *remarks]), label, frozenset(bold)
    )


def _prepared(frame: pd.DataFrame, baseline: str | None) -> tuple[pd.DataFrame, str, list, list]:
    """The frame with its settings as text, the baseline, the settings, and those that vary."""
    frame = frame.drop_duplicates("key").copy()
    baseline = one_of("baseline", baseline or frame["method"].iloc[0], frame["method"].unique())
    # Text that the user has added is a setting too, unless it merely goes with the method.
    added = [c for c in frame.select_dtypes(exclude="number") if c not in ("method", "key", "code")]
    added = [c for c in added if frame.groupby(["method", "code"])[c].nunique().max() > 1]
    settings = [column for column in frame if column in (*_SETTINGS, *added)]
    frame[settings] = frame[settings].astype(object).map(_setting_text)
    varying = [name for name in settings if frame[name].nunique() > 1]
    for digest, named in _DIGESTS.items():
        if {digest, named} <= set(varying) and frame.groupby(named)[digest].nunique().max() == 1:
            varying.remove(digest)
    # Two versions of a user's method have one name, but are not one method.
    edited = frame.groupby("method")["code"].transform("nunique") > 1
    if edited[frame["method"] == baseline].any():
        raise InputError(f"The frame holds several versions of the baseline {baseline}.")
    frame.loc[edited, "method"] += " [code " + frame.loc[edited, "code"].str[:6] + "]"
    return frame, baseline, settings, varying


def _why_unpaired(frame: pd.DataFrame, runs: pd.DataFrame, baseline: str, varying: list) -> str:
    """What the nearest run of the baseline lacks."""
    own, controls = runs.iloc[0], frame[frame["method"] == baseline]
    differs = (controls[varying] != own[varying]).to_numpy()
    names = [name for name, d in zip(varying, differs[differs.sum(1).argmin()], strict=True) if d]
    lacks = " and ".join(f"{name} {own[name]}" for name in names) or "one of its seeds"
    method, control = method_label(own["method"]), method_label(baseline)
    return f"{method} has no Δ where {control} has no run with {lacks}."


def _best_of(means: np.ndarray, end: str) -> list[int]:
    """The places of the best of at least two means."""
    scores = {"max": means, "min": -means, "fair": -abs(means - 1)}
    ranked = scores[one_of("better end", end, scores)]
    return (
        np.flatnonzero(ranked == np.nanmax(ranked)).tolist()
        if np.isfinite(ranked).sum() > 1
        else []
    )


def _digits(values: pd.Series) -> int:
    """Enough decimal places for three significant figures of the largest."""
    largest = values.abs().max()
    return int(np.clip(2 - np.floor(np.log10(largest)), 0, 8)) if 0 < largest < np.inf else 1


def _setting_text(value: object) -> str:
    if isinstance(value, float):
        return "none" if pd.isna(value) else f"{value:.12g}"
    return "none" if value is None else str(value)


def paired_gain(ours: Sequence[Result], theirs: Sequence[Result], metric: str) -> Estimate:
    """The mean difference over the seeds that both have."""
    return Estimate.of(paired([(1, ours), (-1, theirs)], metric))


def gains(caption: str, runs: Runs, method: str, baselines: Sequence[str]) -> Table:
    """What `method` gains over each baseline, in each setting."""
    rows, data, metrics = [], [], ["accuracy", "retention", "argmax_bias"]
    for setting in runs.settings:
        for baseline in baselines:
            found = [
                paired_gain(runs[setting, method], runs[setting, baseline], m) for m in metrics
            ]
            names = [setting_label(setting), method_label(baseline)]
            rows.append([*names, *(gain.text(signed=True) for gain in found), str(found[0].n)])
            for metric, gain in zip(metrics, found, strict=True):
                data.append(vars(setting) | {"over": baseline, "metric": metric} | vars(gain))
    headings = ["Setting", "Over", *(f"Δ {HEADINGS[metric]}" for metric in metrics), "pairs"]
    note = "Differences are paired by seed, with 95% t intervals; one pair has no interval."
    return Table(caption, [("", h) for h in headings], rows, pd.DataFrame(data), 2, note)
