"""`cl-core compare`: one method with and without OBC on one dataset, as tables and figures."""

import argparse
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cl_core._internal.errors import InputError, StudyError, SweepError, whole
from cl_core._internal.files import workspace
from cl_core.adapters.pretrained import is_pretrained
from cl_core.cli.arguments import executor_of, experiment_of, given
from cl_core.cli.parser import DATA
from cl_core.correction import Correction
from cl_core.corrections import Even
from cl_core.data.own import resolve
from cl_core.methods import SLDA, Method
from cl_core.obc import OBC
from cl_core.report import SCORES, Table, compare, method_label, plots, results_of
from cl_core.report.style import save_png_and_pdf, styled
from cl_core.study.experiment import Experiment
from cl_core.study.sweep.run import sweep

#: Small enough to fetch unasked, and the network that the manual starts with.
RECOMMENDED = "timm/mobilenetv3_small_100.lamb_in1k"


def main(options: argparse.Namespace) -> None:
    """Train the method with and without OBC, and write what was found to a folder."""
    machine: Any = {"workers": options.workers or None, "executor": executor_of(options)}
    machine |= {"device": options.device, "force": options.force}
    folder = options.output or workspace() / "build" / "compare"
    experiment, seeds = experiment_of(options), range(whole("seeds", options.seeds, least=1))
    grid = [
        replace(experiment, method=m, seed=seed) for m in variants(experiment) for seed in seeds
    ]
    folder.mkdir(parents=True, exist_ok=True)
    failure, missing = None, ""
    try:
        frame = sweep(grid, **machine)
    except SweepError as error:
        if error.frame.empty:
            raise
        failure, frame = error, error.frame
    try:
        if best := recommended(experiment, options):
            frame = pd.concat([frame, sweep((replace(best, seed=s) for s in seeds), **machine)])
    except StudyError as error:
        cause = error.failures[0][1] if isinstance(error, SweepError) else error
        missing = f" SLDA, which we recommend for such data, is missing. {cause}"

    results = results_of(frame)
    of_a_log = ["prequential"] * experiment.keeps_order
    scores = compare(frame, metrics=[*of_a_log, *SCORES], caption="With and without OBC.")
    scores.note += missing
    scores.save(folder / "scores")
    class_table(results).save(folder / "classes")
    draw(results, folder)
    print(scores)
    runs = next(iter(results.values()))
    seen, stored = (np.min([r.record["stream"][n] for r in runs], 0) for n in ("seen", "stored"))
    if lost := np.array(runs[0].classes)[(stored == 0) & (seen > 0)].tolist():
        print(f"Warning: a memory ended with nothing of {lost[:10]}. Try --method cbrs.")
    print(f"Tables and figures: {folder}")
    if failure:
        raise failure


def variants(experiment: Experiment) -> list[Method | Correction]:
    """The method's rows. OBC alone would sell a pretrained network short (notebook 19)."""
    if not isinstance(method := experiment.method, Method):
        raise InputError("Name the method without a correction: it is run with and without OBC.")
    if not method.trains:
        raise InputError(
            f"{type(method).__name__} has no output layer for OBC to correct. Use run."
        )
    rows: list[Method | Correction] = [method, OBC(method)]
    if is_pretrained(experiment.backbone) and type(method).logits is Method.logits:
        # Without the average, Even shares OBC's pass over the memory.
        rows.append(Even(method) if experiment.freeze else Even(method, decay=0))
    return rows


def recommended(experiment: Experiment, options: argparse.Namespace) -> Experiment | None:
    """SLDA on the same stream: on a pretrained network for pictures, or else on the columns."""
    # It uses none of these, so they stay as they are and take no column in the table.
    unused = {name: experiment.settings()[name] for name in ("memory", "optimiser", "lr")}
    slda = replace(experiment, method=SLDA(), augment=None, **unused)
    if is_pretrained(experiment.backbone):
        return slda
    if isinstance(experiment.dataset, str):
        return None
    shape = experiment.size[2]
    slda = replace(slda, mean=None, std=None, image_size=None)
    if len(shape) != 3 or shape[0] not in (1, 3):
        return replace(slda, backbone="identity")
    slda = replace(slda, backbone=RECOMMENDED)
    slda.key()  # which fetches the weights, and so fails before the files are read again
    if options.size is None and shape == (3, 32, 32):  # as files are read by default
        with suppress(InputError):  # too many to hold at that size, so the small ones are enlarged
            large: Any = resolve(options.dataset, slda.framing, **given(options, DATA))
            if (side := large.train.images.shape[-1]) != shape[-1]:
                return replace(slda, dataset=replace(large, name=f"{large.name} at {side} pixels"))
    return slda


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
            save_png_and_pdf(figure, folder, name)


def class_table(results: plots.ByMethod) -> Table:
    """Each class's examples seen and stored, and its accuracy under each method."""
    runs = next(iter(results.values()))
    names = plots.class_names(run for found in results.values() for run in found)
    seen, stored = (
        np.array([np.take(run.record["stream"][count], plots.arrival_order(run)) for run in runs])
        for count in ("seen", "stored")
    )
    frame = pd.DataFrame({"Class": names} if names else {"Place": np.arange(seen.shape[1]) + 1})
    frame["Seen"], frame["Stored"], frame["Stored, least"] = (
        seen.mean(0),
        stored.mean(0),
        stored.min(0),
    )
    for method, found in results.items():
        counts = plots.pooled_confusion(found)
        tested = np.where(counts.sum(1) > 0, counts.sum(1), np.nan)
        frame[f"Acc., {method_label(method)}"] = 100 * np.diag(counts) / tested
    caption = (
        f"The classes in order of arrival, after the stream: means over n = {len(runs)} seeds."
    )
    return Table.of(caption, frame)
