"""Tables and plots of this study's own results, for notebook 15."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from cl_core.report.labels import HEADINGS, METRICS, method_label, setting_label
from cl_core.report.plots import ByMethod, crop_intervals, legend_label
from cl_core.report.published import published
from cl_core.report.statistics import Estimate, paired
from cl_core.report.style import look
from cl_core.report.tables import Table
from cl_core.study.records import Result
from cl_core.study.runs import Runs, Setting

CROWD = 15  #: more methods than one column of a legend holds


def as_published(table: Table) -> pd.DataFrame:
    """The figures of a `paper_table`, in the columns of `published.csv` from `dataset` on."""
    columns = list(published().columns[2:])
    return table.data.rename(columns=lambda name: name.removeprefix("ours_")).reindex(
        columns=columns
    )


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


def best_published(setting: Setting, metric: str) -> tuple[str, Estimate] | None:
    """The method with the highest mean that the OBC paper prints for a setting."""
    frame = published().set_index(["paper", "dataset", "memory", "metric"]).sort_index()
    if (cell := ("obc", setting.dataset, setting.memory, metric)) not in frame.index:
        return None
    best = frame.loc[[cell]].sort_values("mean", kind="stable").iloc[-1]
    return best["method"], Estimate(best["mean"], best["ci95"], best["runs"])


def class_mix(ax: Axes, labels: np.ndarray, bins: int = 100) -> Axes:
    """Each class's share of the stream over time, from the labels in their order of arrival."""
    classes, parts = int(labels.max()) + 1, np.array_split(labels, bins)
    shares = np.array([100 * np.bincount(part, minlength=classes) / len(part) for part in parts])
    edges = np.cumsum([0, *map(len, parts)])
    layers = ax.stackplot(
        edges,
        np.vstack([shares, shares[-1]]).T,
        step="post",
        colors=colormaps["viridis"](np.linspace(0, 1, classes)),
        labels=[f"Class {label}" for label in range(classes)],
    )
    for layer in layers:
        layer.set(edgecolor="white", linewidth=0.3)
    ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel="Examples seen", ylabel="Share (%)", xlim=(0, len(labels)), ylim=(0, 100))
    return ax


def mean_accuracy(runs: Sequence[Result]) -> float:
    return Estimate.of(run.accuracy for run in runs).mean


def best_first(results: ByMethod) -> ByMethod:
    return dict(sorted(results.items(), key=lambda item: -mean_accuracy(item[1])))


def leaders_apart(results: ByMethod, within: float = 5) -> dict[str, ByMethod]:
    """Splits a crowd in two, so that the worst do not squash the best. Keys finish a title."""
    floor = max(map(mean_accuracy, results.values())) - within
    rest = {method: runs for method, runs in results.items() if mean_accuracy(runs) < floor}
    if len(results) <= CROWD or not rest:
        return {"": results}
    leaders = {method: runs for method, runs in results.items() if method not in rest}
    return {f": within {within:g} points of the best": leaders, ": the rest": rest}


def scores_and_times(
    caption: str, results: ByMethod, milliseconds: Mapping[str, Sequence[float]]
) -> Table:
    """The points of `accuracy_against_time` as a table, with the retention too."""
    rows, metrics = [], ["accuracy", "retention"]
    for method, runs in best_first(results).items():
        scores = [Estimate.of(getattr(run, metric) for run in runs) for metric in metrics]
        cells = [score.text() if score.n else "–" for score in scores]
        rows.append([method_label(method), *cells, len(runs), np.median(milliseconds[method])])
    headings = ["Method", *(HEADINGS[metric] for metric in metrics), "n", "ms a step"]
    return Table.of(caption, pd.DataFrame(rows, columns=headings), digits=0)


def accuracy_against_time(
    ax: Axes, results: ByMethod, milliseconds: Mapping[str, Sequence[float]]
) -> Axes:
    """Final accuracy with its 95% interval, against the median step time with its quartiles."""
    for method, runs in best_first(results).items():
        low, median, high = np.percentile(milliseconds[method], [25, 50, 75])
        accuracy, style = Estimate.of(run.accuracy for run in runs), look(method)
        hollow = style.pop("linestyle") != "-"
        ax.errorbar(
            *(median, accuracy.mean, np.nan_to_num(accuracy.ci95)),
            xerr=[[median - low], [high - median]],
            **style,
            linestyle="none",
            markerfacecolor="white" if hollow else style["color"],
            elinewidth=0.8,
            label=legend_label(method, runs),
        )
    ax.set(xlabel="Milliseconds a step (median and quartiles)", ylabel=METRICS["accuracy"])
    ax.set_xlim(left=0)
    crop_intervals(ax)
    columns = 1 if len(results) <= CROWD else 2
    ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), ncols=columns, columnspacing=0.5)
    return ax


def accuracy_by_rarity(ax: Axes, results: ByMethod, groups: int = 5) -> Axes:
    """Test accuracy of the classes, in equal groups from the commonest to the rarest."""
    for method, runs in results.items():
        curves, counts = [], []
        for run in runs:
            seen, confusion = np.array(run.record["stream"]["seen"]), run.confusion
            parts = np.array_split(np.argsort(-seen, kind="stable"), groups)
            curves.append([100 * confusion[p, p].sum() / confusion[p].sum() for p in parts])
            counts.append([seen[part].mean() for part in parts])
        ax.plot(np.mean(curves, 0), **look(method), label=legend_label(method, runs))
        ax.set_xticks(range(groups), [f"{count:,.0f}" for count in np.mean(counts, 0)])
    ax.set(xlabel="Examples of a class in the stream", ylabel=METRICS["accuracy"], ylim=(-2, 100))
    ax.legend()
    return ax
