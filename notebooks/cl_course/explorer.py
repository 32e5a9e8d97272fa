"""Pick a dataset, a memory, methods and a point in the stream, and see what was predicted there."""

import base64
import html
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from IPython.display import HTML
from matplotlib.figure import Figure

from cl_core.report import plots
from cl_core.report.curves import by_seed
from cl_core.report.labels import DATASETS, dataset_label, method_label
from cl_core.report.settings import departures
from cl_core.report.style import PALETTE, look, styled
from cl_core.study.protocol import PROTOCOL
from cl_core.study.records import Result
from cl_core.study.store import evidence_store
from cl_course.presenter import png
from cl_course.reproduction.evidence import Evidence
from cl_course.shares import POOLED_PROBES, bars_along, counts_along

POSITIONS = 50  #: of the slider
FIRST_METHODS = ("er", "er+obc")
ByMemory = dict[int, dict[str, list[Result]]]


def explore(more: Iterable[Result] = ()) -> HTML:
    """The explorer of the study's records and of `more` results. It runs in the browser alone.

    Where scripts do not run, as on GitHub or in a notebook that is not trusted, a picture remains.
    """
    found = recorded(more)
    if not found:
        return HTML("<p>There are no runs to explore.</p>")
    datasets = [
        {
            "name": dataset_label(dataset),
            "first": str(usual_memory(dataset, sizes)),
            "memories": {size: _setting(methods) for size, methods in sorted(sizes.items())},
        }
        for dataset, sizes in found.items()
    ]
    dataset, sizes = next(iter(found.items()))
    methods = sizes[usual_memory(dataset, sizes)]
    with styled():
        still = png(moment({m: methods[m] for m in first_methods(methods)}, 100))
    data = json.dumps({"datasets": datasets, "palette": PALETTE}, separators=(",", ":"))
    return HTML(
        f'<div class="cl-explorer" data-runs="{html.escape(data)}">'
        f'<img src="data:image/png;base64,{base64.b64encode(still).decode()}" '
        'alt="Retention along the stream, and the classes that are predicted at its end.">'
        "<p>This is a still picture. Run the cell in JupyterLab to get the controls.</p></div>"
        f"<script>{Path(__file__).with_suffix('.js').read_text(encoding='utf-8')}</script>"
    )


def recorded(more: Iterable[Result] = ()) -> dict[str, ByMemory]:
    """The runs with curves, among `more` and the study's own, by dataset, memory and method."""
    ours = [run for runs in Evidence(evidence_store()).on_protocol.values() for run in runs]
    ours.sort(key=lambda run: [*DATASETS, run.config["dataset"]].index(run.config["dataset"]))
    found: dict[str, ByMemory] = {}
    # A run under other settings must not be averaged with ours, so those are part of its name.
    named = {run.key: (run, departures(run.config)) for run in more}
    for run, changed in (named | {run.key: (run, None) for run in ours}).values():
        if run.retention is not None:
            dataset = run.config["dataset"]
            methods = found.setdefault(
                f"{dataset_label(dataset)}, {changed}" if changed else dataset, {}
            )
            runs = methods.setdefault(run.config["memory"], {}).setdefault(run.config["method"], [])
            runs.append(run)
    return found


def usual_memory(dataset: str, sizes: ByMemory) -> int:
    """The paper's memory for the `dataset`, or else that of the `sizes` with most methods."""
    usual = PROTOCOL[dataset].memory if dataset in PROTOCOL else None
    return usual if usual in sizes else max(sizes, key=lambda size: len(sizes[size]))


def first_methods(methods: Iterable[str]) -> list[str]:
    """Which of these `methods` are shown before anything is chosen."""
    names = sorted(methods)
    return [name for name in FIRST_METHODS if name in names] or names[:1]


def moment(results: plots.ByMethod, percent: float) -> Figure:
    """The stream up to `percent` of its length, and the predictions on past examples there."""
    figure, (left, right) = plots.panels(2, size=(5, 4.2))
    first = next(iter(results.values()))[0]
    step = percent / 100 * first.record["stream"]["steps"]
    plots.curves(left, results, bands=False)
    left.axvline(step, color="black", linewidth=1)
    plots.share_bars(right, results, counts_along("predicted", step), counts_along("true", step))
    right.set(ylabel="Share of predictions (%)", title=f"On past examples, near step {step:,.0f}")
    return figure


def _setting(methods: dict[str, list[Result]]) -> dict[str, Any]:
    """What the script draws for one dataset and memory. It is rounded, to keep it small."""
    everything = [run for runs in methods.values() for run in runs]
    stream, (kind, labels) = everything[0].record["stream"], plots.bar_labels(everything)
    steps = np.linspace(0, stream["steps"], POSITIONS + 1)[1:]
    lines = []
    for method, table in sorted(by_seed(methods, "retention", POOLED_PROBES).items()):
        runs, style = methods[method], look(method)
        lines.append(
            {
                "name": method,
                "label": f"{method_label(method)} (n = {len(runs)})",
                "colour": style["color"],
                "retention": np.interp(steps, table.index, table.mean(axis=1)).round(1).tolist(),
                "shares": bars_along(runs, "predicted", steps).round().astype(int).tolist(),
            }
        )
    return {
        "steps": stream["steps"],
        "ends": plots.task_ends(everything),
        "kind": kind,
        "groups": labels,
        "truth": bars_along(everything, "true", steps).round(1).tolist(),
        "first": first_methods(methods),
        "methods": lines,
    }
