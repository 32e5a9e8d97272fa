"""The generated page that sets our results beside the published ones, and its figure."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cl_core.report.estimates import ENOUGH
from cl_core.report.labels import DATASETS, METRICS
from cl_core.report.style import PALETTE, styled
from cl_core.report.tables import Table, to_csv, write_text
from cl_core.study.experiment import Experiment
from cl_core.study.protocol import PAPER_SEEDS
from cl_core.study.store import Store
from cl_course.grid import Runs
from cl_course.inference import margin_for
from cl_course.paper_tables import paper_table
from cl_course.pictures import save_figure
from cl_course.reproduction.claims import FOUR, claims_table
from cl_course.reproduction.gaps import explain
from cl_course.reproduction.verdicts import Evidence, cells_table, counts_table, judge_cells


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
    """Our mean less the paper's in each cell, against the paper's, with the margin in grey."""
    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    handles = {}
    for ax, metric in zip(figure.subplots(1, 3), METRICS, strict=False):
        cells = frame[(frame["metric"] == metric) & (frame["ours_runs"] > 0) & frame["distinct"]]
        span = np.linspace(0, 60 if metric == "bias" else 100, 121)
        margin = np.array([margin_for(metric, value) for value in span])
        handles["Margin"] = ax.fill_between(span, -margin, margin, color="0.9", linewidth=0)
        for (dataset, name), colour, marker in zip(
            DATASETS.items(), PALETTE, "osD^vP", strict=False
        ):
            ours = cells[cells["dataset"] == dataset]
            for enough, rows in ours.groupby(ours["ours_runs"] >= ENOUGH):
                style = {"color": colour, "markerfacecolor": colour if enough else "none"}
                label = f"{name}, n {'≥' if enough else '<'} {ENOUGH}"
                (handles[label],) = ax.plot(rows["mean"], rows["difference"], marker, ms=5, **style)
        ax.axhline(0, color="0.5", linewidth=0.8)
        ax.set(xlim=span[[0, -1]], title=METRICS[metric])
        ax.set(xlabel="Published mean (n = 15)", ylabel="Our mean less the published one")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4)
    return figure


def write(store: Store, folder: Path) -> None:
    """Write the comparison's tables and figure, from the records of `store`, to `folder`."""
    evidence = Evidence(store, brief=True)
    frame, claims = judge_cells(evidence), claims_table(evidence)
    write_text(folder / "comparison.csv", to_csv(frame))
    write_text(folder / "comparison.md", _page(frame, claims))
    write_text(folder / "claims.csv", claims.csv())
    write_text(folder / "claims.tex", claims.latex())
    with styled():
        save_figure(parity_figure(frame), folder / "comparison")


def _page(frame: pd.DataFrame, claims: Table) -> str:
    cells = frame[frame["distinct"]]
    run, count = cells[cells["ours_runs"] > 0], Counter(cells["equivalence"])
    parts = [
        "# Does it reproduce?\n",
        f"The two papers print {len(cells)} distinct cells, and {len(run)} have a value of ours. "
        f"Of those, {count['equivalent']} are shown to lie within a margin of the paper's value, "
        f"{count['different']} are shown to differ from it, and for {count['inconclusive']} the "
        f"runs show neither. {(run['ours_runs'] == 1).sum()} rest on a single run, which can show "
        "neither. Notebook `17_does_it_reproduce` explains the verdicts and discusses the gaps, "
        "and [comparison.csv](comparison.csv) has every cell. "
        "This page is generated from the run records.\n",
        "![Our values against the published ones](comparison.png)\n",
        "Each point is a cell, and the grey band is the margin within which a difference would "
        "not matter. Hollow points rest on fewer than three runs. Notebook 17 draws the "
        "intervals.\n",
        "## Cells\n",
        counts_table(frame).markdown(),
        "`cl-core plan` lists the missing runs; `cl-core reproduce --profile paper` trains them.\n",
    ]
    if len(apart := run[run["equivalence"] == "different"]):
        parts.append(cells_table("The cells that differ.", apart).markdown())
    parts += ["## Claims\n", claims.markdown()]
    if gaps := explain(frame):
        parts += [
            "## Systematic gaps\n",
            "Each line says on which side of the paper's values our means lie. That is a pattern "
            "and not a test, so some may be chance. Notebook 17 gives the size of each gap, and "
            "says how many of its cells are shown to differ.\n",
            *gaps,
        ]
    return "\n".join(parts)
