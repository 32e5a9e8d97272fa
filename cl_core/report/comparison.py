"""Ours against published: a verdict for every cell and every claim, on one page."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from cl_core.errors import InputError
from cl_core.report.claims import FOUR, Cell, claims_table
from cl_core.report.gaps import explain
from cl_core.report.labels import DATASETS, METRICS, dataset_label, method_label
from cl_core.report.layouts import paper_table
from cl_core.report.plots import crop_intervals
from cl_core.report.published import published
from cl_core.report.statistics import Estimate, verdict
from cl_core.report.style import PALETTE, save_figure, styled
from cl_core.report.tables import Table, to_csv, write_text
from cl_core.study.experiment import Experiment
from cl_core.study.protocol import PAPER_SEEDS, PROTOCOL
from cl_core.study.records import Result, Store
from cl_core.study.runs import Runs

VERDICTS = ["consistent", "higher", "lower", "other protocol", "not run"]


class Evidence:
    """A store's records by cell: those under the paper's protocol and seeds, and the rest."""

    def __init__(self, store: Store) -> None:
        self.on_protocol: dict[Cell, list[Result]] = defaultdict(list)
        self.off_protocol: set[Cell] = set()
        for result in sorted(store.everything(), key=lambda result: result.config["seed"]):
            config = result.config
            cell = config["dataset"], config["memory"], config["method"]
            if _follows_protocol(result):
                self.on_protocol[cell].append(result)
            else:
                self.off_protocol.add(cell)

    def __call__(self, cell: Cell) -> list[Result]:
        return self.on_protocol.get(cell, [])


def _follows_protocol(result: Result) -> bool:
    config = result.config
    if config["dataset"] not in PROTOCOL or config["seed"] >= PAPER_SEEDS:
        return False
    try:
        protocol = "gsa" if config["dataset"] == "cifar100-lt" else "obc"
        standard = Experiment.under(
            protocol, *(config[k] for k in ("dataset", "method", "memory", "seed"))
        )
    except InputError:  # a user's own method
        return False
    return standard.key() == result.key


def comparison(evidence: Evidence) -> pd.DataFrame:
    """Every row of `published.csv`, with our value and the verdict."""
    frame, added = published(), []
    for row in frame.to_dict("records"):
        cell = row["dataset"], row["memory"], row["method"]
        ours = Estimate.of(getattr(result, row["metric"]) for result in evidence(cell))
        judged = verdict(ours, Estimate(row["mean"], row["ci95"], row["runs"]))
        if not ours.n and cell in evidence.off_protocol:
            judged = "other protocol"
        added.append((ours.mean, ours.ci95, ours.n, judged))
    return frame.join(
        pd.DataFrame(added, columns=["ours_mean", "ours_ci95", "ours_runs", "verdict"])
    )


def headline(store: Store, datasets: list[str] | None = None) -> Table:
    """ER with and without OBC, on the datasets that have records."""
    datasets = datasets or [dataset for dataset, _ in FOUR]
    grid = [
        Experiment(dataset, method, seed=seed)
        for dataset in datasets
        for method in ("er", "er+obc")
        for seed in range(PAPER_SEEDS)
    ]
    present = {setting.dataset for setting in Runs(grid, store).with_results()}
    runs = Runs(
        [e for e in grid if e.dataset in present], store, "cl-core reproduce --profile paper"
    )
    return paper_table("ER with and without OBC.", runs, ["accuracy", "retention"], table=2)


def parity_figure(frame: pd.DataFrame) -> Figure:
    """Points on the diagonal agree. Bars are 95% intervals, and hollow points are single runs."""
    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    handles = {}
    for ax, metric in zip(figure.subplots(1, 3), METRICS, strict=False):
        cells = frame[(frame["metric"] == metric) & (frame["ours_runs"] > 0)]
        for (dataset, name), colour, marker in zip(
            DATASETS.items(), PALETTE, "osD^vP", strict=False
        ):
            for several, rows in cells[cells["dataset"] == dataset].groupby(cells["ours_runs"] > 1):
                bars = ax.errorbar(
                    *(rows["mean"], rows["ours_mean"], rows["ours_ci95"].fillna(0), rows["ci95"]),
                    fmt=marker,
                    color=colour,
                    markerfacecolor=colour if several else "none",
                    markersize=5,
                    elinewidth=0.8,
                )
                handles[f"{name}, {'n > 1' if several else 'n = 1'}"] = bars
        crop_intervals(ax)
        low, high = (f([*ax.get_xlim(), *ax.get_ylim()]) for f in (min, max))
        ax.axline((0, 0), slope=1, color="0.6", linewidth=0.8, zorder=0)
        ax.set(xlim=(low, high), ylim=(low, high), aspect="equal", title=METRICS[metric])
        ax.set(xlabel="Published (n = 15)", ylabel="Ours")
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=6)
    return figure


def tables(store: Store) -> dict[str, str]:
    """The text of each file of the comparison."""
    evidence = Evidence(store)
    frame, claims = comparison(evidence), claims_table(evidence)
    return {
        "comparison.csv": to_csv(frame),
        "comparison.md": _page(frame, claims),
        "claims.csv": claims.csv(),
        "claims.tex": claims.latex(),
    }


def write(store: Store, folder: Path) -> None:
    for name, text in tables(store).items():
        write_text(folder / name, text)
    with styled():
        save_figure(parity_figure(comparison(Evidence(store))), folder / "comparison")


def _page(frame: pd.DataFrame, claims: Table) -> str:
    names = frame["paper"].str.upper() + " Table " + frame["table"].astype(str)
    counts = pd.crosstab(names.rename("Table"), frame["verdict"]).reindex(
        index=names.unique(), columns=VERDICTS, fill_value=0
    )
    run = frame[frame["ours_runs"] > 0]
    apart = pd.DataFrame(
        [
            {
                "Table": names[index],
                "Dataset": dataset_label(row["dataset"]),
                "Memory": row["memory"],
                "Method": method_label(row["method"]),
                "Metric": row["metric"],
                "Ours": Estimate(row["ours_mean"], row["ours_ci95"], row["ours_runs"]).text(),
                "n": row["ours_runs"],
                "Paper": Estimate(row["mean"], row["ci95"], row["runs"]).text(),
                "Verdict": row["verdict"],
            }
            for index, row in run[run["verdict"] != "consistent"].iterrows()
        ]
    )
    parts = [
        "# Does it reproduce?\n",
        f"{len(run)} of the {len(frame)} published cells have a value of ours, and "
        f"{(run['verdict'] == 'consistent').sum()} of those are consistent with the paper. "
        f"{(run['ours_runs'] == 1).sum()} rest on a single run, and `consistent` on one run is "
        "weak evidence. About one cell in twenty differs by chance. "
        "[comparison.csv](comparison.csv) has every cell. "
        "This page is generated from the run records.\n",
        "![Our values against the published ones](comparison.png)\n",
        "Points on the diagonal agree. Bars are 95% intervals; hollow points are single runs.\n",
        "## Claims\n",
        claims.markdown(),
        "## Cells\n",
        Table.of("Verdicts by table.", counts.rename_axis("Table").reset_index()).markdown(),
        "`cl-core plan` lists the missing runs; `cl-core reproduce --profile paper` trains them.\n",
    ]
    if len(apart):
        parts.append(Table.of("The cells that differ.", apart, stubs=5).markdown())
    if gaps := explain(frame):
        parts += ["## Systematic gaps\n", *gaps]
    return "\n".join(parts)
