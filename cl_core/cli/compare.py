"""`cl-core compare`: one method with and without OBC on one dataset, as tables and figures."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cl_core._internal.errors import InputError, SweepError, whole
from cl_core._internal.files import atomically, workspace
from cl_core.adapters.pretrained import is_pretrained
from cl_core.cli.arguments import executor_of, experiment_of
from cl_core.correction import Correction
from cl_core.corrections import Even
from cl_core.methods import SLDA, Method
from cl_core.obc import OBC
from cl_core.report import SCORES, Table, compare, method_label, plots, results_of
from cl_core.report.style import styled
from cl_core.study.experiment import Experiment
from cl_core.study.sweep.run import sweep


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    executor = executor_of(options)
    machine = {"workers": options.workers or None, "device": options.device, "force": options.force}
    folder = options.output or workspace() / "build" / "compare"
    trial(experiment_of(options), options.seeds, folder, executor=executor, **machine)


def trial(experiment: Experiment, seeds: int, folder: Path, **machine: Any) -> None:
    """Train the `experiment` with and without OBC, and write what was found to `folder`."""
    method = experiment.method
    if not isinstance(method, Method):
        raise InputError("Name the method without a correction: it is run with and without OBC.")
    grid = [
        replace(experiment, method=variant, seed=seed)
        for variant in variants(method, experiment)
        for seed in range(whole("seeds", seeds, least=1))
    ]
    folder.mkdir(parents=True, exist_ok=True)
    failure = None
    try:
        frame = sweep(grid, **machine)
    except SweepError as error:
        if error.frame.empty:
            raise
        failure, frame = error, error.frame

    results = results_of(frame)
    scores = compare(frame, metrics=SCORES, caption="With and without OBC.")
    classes = class_table(results)
    scores.save(folder / "scores")
    classes.save(folder / "classes")
    draw(results, folder)
    print(scores)
    if lost := classes.data.loc[classes.data["Stored, least"] == 0, "Class"].tolist():
        print(f"Warning: a memory ended with nothing of {lost[:10]}. Try --method cbrs.")
    print(f"Tables and figures: {folder}")
    if failure:
        raise failure


def draw(results: plots.ByMethod, folder: Path) -> None:
    """Write the three figures, each as PNG and PDF."""
    with styled():
        stream, (left, right) = plots.panels(2, size=(5, 3.1))
        plots.curves(left, results, "retention")
        plots.curves(right, results, "argmax_bias")
        shares, (ax,) = plots.panels(1, size=(6.5, 3.5))
        plots.class_shares(ax, results)
        confusion, axes = plots.panels(len(results), columns=2, size=(4.6, 3.9))
        for ax, found in zip(axes, results.values(), strict=True):
            plots.confusion(ax, found)
        for name, figure in [("stream", stream), ("predicted", shares), ("confusion", confusion)]:
            for kind in ("png", "pdf"):
                with atomically(folder / f"{name}.{kind}") as file:
                    figure.savefig(file, format=kind, dpi=150, bbox_inches="tight")


def variants(method: Method, experiment: Experiment) -> list[Method | Correction]:
    """The rows of the table. OBC alone would sell a pretrained network short (notebook 19)."""
    if not method.trains:
        raise InputError(
            f"{type(method).__name__} has no output layer for OBC to correct. Use run."
        )
    rows: list[Method | Correction] = [method, OBC(method)]
    if is_pretrained(experiment.backbone) and type(method).logits is Method.logits:
        # Without the average, Even shares OBC's pass over the memory.
        rows += [Even(method), SLDA()] if experiment.freeze else [Even(method, decay=0)]
    return rows


def class_table(results: plots.ByMethod) -> Table:
    """Each class's examples seen and stored, and its accuracy under each method."""
    runs = next(iter(results.values()))
    seen, stored = (np.array([r.record["stream"][k] for r in runs]) for k in ("seen", "stored"))
    frame = pd.DataFrame({"Class": runs[0].classes, "Seen": seen.mean(0), "Stored": stored.mean(0)})
    frame["Stored, least"] = stored.min(0)
    for method, found in results.items():
        counts = np.sum([result.confusion for result in found], axis=0)
        tested = np.where(counts.sum(1) > 0, counts.sum(1), np.nan)
        frame[f"Acc., {method_label(method)}"] = 100 * np.diag(counts) / tested
    return Table.of(
        f"Each class at the end of the stream: means over n = {len(runs)} seeds.", frame
    )
