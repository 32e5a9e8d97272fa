"""Plots of the GSA appendix's diagnostics. Each takes an `ax` and returns it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cl_core.metrics import pn_rates
from cl_core.report.plots import predicted_share
from cl_core.report.style import look
from cl_core.study.records import Result


def diagnosed(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.diagnostics]


def rates(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """PN and A-PN, with a row for each task and a column for each class."""
    return pn_rates(**result.record["diagnostics"]["gradients"])


def by_task(ax: Axes, results: Sequence[Result], what: str = "pn") -> Axes:
    """Four tasks, followed through the later ones: their classes' mean PN rate, or accuracy."""
    tasks = len(results[0].record["stream"]["tasks"])
    shown = np.unique(np.linspace(0, max(tasks - 2, 0), 4).round().astype(int))
    for task, shade, marker in zip(shown, [0, 0.3, 0.55, 0.8], "os^D", strict=False):
        curves = [
            result.task_accuracy[task:, task]
            if what == "accuracy"
            else pd.DataFrame(rates(result)[0][task:, result.record["stream"]["tasks"][task]]).mean(
                axis=1
            )
            for result in results
        ]
        style: dict[str, Any] = {
            "color": colormaps["cividis"](shade),
            "marker": marker,
            "markersize": 4,
        }
        ax.plot(range(task + 1, tasks + 1), np.mean(curves, 0), **style, label=f"Task {task + 1}")
    if what == "pn":
        ax.axhline(-1, color="0.6", linestyle=":")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Task being learned", ylabel="PN rate" if what == "pn" else "Test accuracy (%)")
    ax.legend(title=f"n = {len(results)}")
    return ax


def _loss_log(results: Sequence[Result]) -> pd.DataFrame:
    """Every probe of the two losses, with the task (from 1) that its step belongs to."""
    logs = []
    for result in results:
        log = pd.DataFrame(result.record["diagnostics"]["losses"])
        ends = result.record["stream"]["task_ends"]
        logs.append(log.assign(task=np.searchsorted(ends, log["step"]) + 1))
    return pd.concat(logs)


def _loss_lines(ax: Axes, results: Sequence[Result], x: pd.Series, means: pd.DataFrame) -> Axes:
    colour = look(results[0].config["method"])["color"]
    ax.plot(x, means["new"], "o-", color=colour, label="New examples")
    ax.plot(x, means["stored"], "s--", color="0.35", label="Stored examples")
    ax.set_ylabel("Cross-entropy (nats)")
    ax.set_ylim(bottom=0)
    ax.legend(title=f"n = {len(results)}")
    return ax


def losses(ax: Axes, results: Sequence[Result], task: int = 2) -> Axes:
    """The cross-entropy of new and of stored examples while one task is learned."""
    first, last = [0, *results[0].record["stream"]["task_ends"]][task - 1 : task + 1]
    logs = _loss_log(results)
    logs = logs[(logs["step"] > first) & (logs["step"] <= last)]
    means = logs.groupby((logs["step"] - first - 1) * 10 // (last - first)).mean()
    ax.set_xlabel(f"Step, in task {task}")
    return _loss_lines(ax, results, means["step"], means)


def losses_by_task(ax: Axes, results: Sequence[Result]) -> Axes:
    """The same two losses along the whole stream, each averaged over a task."""
    means = _loss_log(results).groupby("task", as_index=False).mean()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Task being learned")
    return _loss_lines(ax, results, means["task"], means)


def classes_frame(results: Sequence[Result]) -> pd.DataFrame:
    """For each class of each run: its place in the stream, final A-PN, accuracy and share."""
    frames = []
    for result in results:
        order, counts = np.concatenate(result.record["stream"]["tasks"]), result.confusion
        columns = {"apn": rates(result)[1][-1], "share": predicted_share([result])}
        columns["accuracy"] = 100 * np.diag(counts) / counts.sum(1)
        frame = pd.DataFrame(columns).iloc[order]
        frames.append(frame.assign(place=range(len(order)), seed=result.config["seed"]))
    return pd.concat(frames)


def by_class(ax: Axes, results: Sequence[Result], what: str = "apn") -> Axes:
    """Each class's A-PN rate, or its test accuracy, after the last task."""
    means = classes_frame(results).groupby("place")[what].mean()
    style = look(results[0].config["method"])
    style.update(linestyle="", markersize=3.5)
    ax.plot(means.index, means, **style)
    if what == "apn":
        ax.axhline(-1, color="0.6", linestyle=":")
    label = "A-PN rate" if what == "apn" else "Test accuracy (%)"
    ax.set(xlabel="Class, in order of arrival", ylabel=f"{label}, n = {len(results)}")
    return ax


def against_predictions(ax: Axes, results: Sequence[Result]) -> Axes:
    """Does a class's A-PN rate tell how often it is predicted? One point for each class and run."""
    frame = classes_frame(results)
    points = ax.scatter(frame["apn"], frame["share"], 14, frame["place"], cmap="cividis")
    ax.figure.colorbar(points, ax=ax, label="Order of arrival")
    rho = frame["apn"].corr(frame["share"], method="spearman")
    ax.annotate(
        f"Spearman's ρ = {rho:.2f} (n = {len(results)})", (0.04, 0.94), xycoords="axes fraction"
    )
    ax.set(xlabel="A-PN rate", ylabel="Share of test predictions (%)")
    return ax


def head_middle_tail(result: Result) -> list[float]:
    """Test accuracy on the most, middling and least frequent thirds of the classes."""
    order, counts = (
        np.argsort(result.record["stream"]["seen"], kind="stable")[::-1],
        result.confusion,
    )
    return [
        100 * np.diag(counts)[part].sum() / counts[part].sum() for part in np.array_split(order, 3)
    ]


def last_task_share(result: Result) -> float:
    """The percentage of test predictions that go to the classes of the last task."""
    return float(predicted_share([result])[result.record["stream"]["tasks"][-1]].sum())


def first_task_stored(result: Result) -> float:
    """The percentage of the final memory that belongs to the classes of the first task."""
    stream = result.record["stream"]
    stored = np.array(stream["stored"])
    return float(100 * stored[stream["tasks"][0]].sum() / stored.sum())
