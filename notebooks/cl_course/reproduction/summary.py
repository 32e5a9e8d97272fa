"""The generated page that sets our results beside the published ones, and its figure."""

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
from cl_course.reproduction import tables
from cl_course.reproduction.claims import FOUR
from cl_course.reproduction.effects import effects
from cl_course.reproduction.evidence import Evidence
from cl_course.reproduction.verdicts import Verdicts

CLAIMS_CAPTION = "The papers' claims. Sections are the OBC paper's unless marked."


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
    judged = Verdicts(evidence := Evidence(store, brief=True))
    claims = tables.claims_table(CLAIMS_CAPTION, judged.claims)
    claims.save(folder / "claims")
    write_text(folder / "effects.csv", to_csv(effects(evidence.scores)))
    write_text(folder / "comparison.csv", to_csv(judged.cells))
    write_text(folder / "comparison.md", _page(judged, claims))
    with styled():
        save_figure(parity_figure(judged.cells), folder / "comparison")


def _page(judged: Verdicts, claims: Table) -> str:
    by_metric = {str(name).capitalize(): part for name, part in judged.tables.groupby("metric")}
    checks = tables.causes(tables.apart(judged), judged.evidence)
    parts = [
        "# Does it reproduce?\n",
        "This page is generated from the run records. Notebook `17_does_it_reproduce` gives the "
        "answer and explains the verdicts. [effects.csv](effects.csv) has every published gain "
        "beside ours, and [comparison.csv](comparison.csv) has every cell.\n",
        "## Claims\n",
        claims.markdown(),
        "## Tables\n",
        tables.blocks_table("The mean gap to each of the papers' tables.", by_metric).markdown(),
        "## Cells\n",
        "![Our values against the published ones](comparison.png)\n",
        "Each point is a cell, and the grey band is the margin within which a difference would "
        "not matter. Hollow points rest on fewer than three runs. Notebook 17 draws the "
        "intervals.\n",
        tables.counts_table(judged.cells).markdown(),
        "`cl-core plan` lists the missing runs; `cl-core reproduce --profile paper` trains them.\n",
        tables.causes_table("The cells that lie apart from the paper's.", checks).markdown(),
    ]
    return "\n".join(parts)
