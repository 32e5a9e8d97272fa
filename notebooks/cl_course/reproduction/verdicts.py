"""A verdict on every published cell, from the records that follow its protocol."""

import math
from collections import defaultdict
from dataclasses import replace

import pandas as pd

from cl_core._internal.errors import InputError
from cl_core.names import as_built_in
from cl_core.report.estimates import Estimate
from cl_core.report.labels import DATASETS, REPAIRED, dataset_label, method_label
from cl_core.report.tables import Table
from cl_core.study.experiment import Experiment
from cl_core.study.protocol import MIXED_PRECISION, PAPER_SEEDS, PROTOCOL
from cl_core.study.records import Result
from cl_core.study.store import Store
from cl_course.inference import Difference, equivalence, margin_for, verdict
from cl_course.reproduction.claims import Cell
from cl_course.reproduction.published import is_repaired, published

VERDICTS = ["consistent", "higher", "lower", "other protocol", "not run"]
EQUIVALENCES = ["equivalent", "different", "inconclusive", "other protocol", "not run"]
#: These columns name a cell. The OBC paper prints some cells in several tables.
CELL = ["paper", "dataset", "memory", "method", "metric"]


class Evidence:
    """A store's records by cell: those under the paper's protocol and seeds, and the rest.

    With `brief` it keeps only each record's settings and scores, which take little memory.
    """

    def __init__(self, store: Store, brief: bool = False) -> None:
        self.on_protocol: dict[Cell, list[Result]] = defaultdict(list)
        self.off_protocol: set[Cell] = set()
        for result in store.each(brief=brief):
            config = result.config
            cell = config["dataset"], config["memory"], config["method"]
            if config["seed"] < PAPER_SEEDS and follows_protocol(result):
                self.on_protocol[cell].append(result)
            else:
                self.off_protocol.add(cell)
        for results in self.on_protocol.values():
            # A seed counts once. If it was run in both precisions, that in float32 is kept.
            by_seed = {r.config["seed"]: r for r in sorted(results, key=_in_bfloat16, reverse=True)}
            results[:] = [by_seed[seed] for seed in sorted(by_seed)]

    def __call__(self, cell: Cell) -> list[Result]:
        return self.on_protocol.get(cell, [])


def follows_protocol(result: Result) -> bool:
    """Whether a run has its paper's settings, and so may stand beside the published value."""
    config = result.config
    if config["dataset"] not in PROTOCOL:
        return False
    try:
        protocol = "gsa" if config["dataset"] == "cifar100-lt" else "obc"
        method = as_built_in(config["method"])
        standard = Experiment.under(
            protocol, config["dataset"], method, config["memory"], config["seed"]
        )
    except InputError:  # a user's own method
        return False
    if protocol in MIXED_PRECISION and _in_bfloat16(result):
        standard = replace(standard, precision="bfloat16")
    return standard.key() == result.key


def _in_bfloat16(result: Result) -> bool:
    return result.config.get("precision") == "bfloat16"


def judge_cells(evidence: Evidence) -> pd.DataFrame:
    """Every row of `published.csv`, with our value and both verdicts (docs/protocol.md).

    `distinct` marks the first row that prints a cell. Later ones repeat its `equivalence`.
    """
    frame, added, gaps = published(), [], []
    for row in frame.to_dict("records"):
        cell = row["dataset"], row["memory"], row["method"]
        ours = Estimate.of(getattr(result, row["metric"]) for result in evidence(cell))
        theirs = Estimate(row["mean"], row["ci95"], row["runs"])
        judged = verdict(ours, theirs)
        if not ours.n and cell in evidence.off_protocol:
            judged = "other protocol"
        added.append((ours.mean, ours.ci95, ours.n, judged))
        gaps.append(Difference.of(ours, theirs))
    frame[["ours_mean", "ours_ci95", "ours_runs", "verdict"]] = pd.DataFrame(added)
    frame["equivalence"] = frame["verdict"]
    frame["distinct"] = ~frame.duplicated(CELL)
    frame["difference"] = [gap.mean for gap in gaps]
    frame["difference_ci90"] = [gap.ci90 if gap.n > 1 else math.nan for gap in gaps]
    frame["margin"] = list(map(margin_for, frame["metric"], frame["mean"]))
    tested = frame.index[frame["distinct"] & (frame["ours_runs"] > 0)]
    margins = frame.loc[tested, "margin"].tolist()
    frame.loc[tested, "equivalence"] = equivalence([gaps[row] for row in tested], margins)
    frame["equivalence"] = frame.groupby(CELL)["equivalence"].transform("first")
    frame["repaired"] = frame["method"].map(is_repaired)
    return frame


def counts_table(frame: pd.DataFrame) -> Table:
    """How many of each dataset's distinct cells got each `equivalence`."""
    cells = frame[frame["distinct"]]
    counts = pd.crosstab(cells["dataset"], cells["equivalence"])
    counts = counts.reindex(index=list(DATASETS), columns=EQUIVALENCES, fill_value=0)
    counts = counts.rename(index=dataset_label).rename_axis("Dataset").reset_index()
    return Table.of("The distinct published cells, by verdict.", counts)


def cells_table(caption: str, cells: pd.DataFrame) -> Table:
    """Some rows of `judge_cells`, with ours beside the paper's."""
    rows = [
        [
            dataset_label(row["dataset"]),
            f"{row['memory']:,}",
            method_label(row["method"]) + REPAIRED * row["repaired"],
            row["metric"],
            Estimate(row["ours_mean"], row["ours_ci95"], row["ours_runs"]).text(),
            str(row["ours_runs"]),
            Estimate(row["mean"], row["ci95"], row["runs"]).text(),
            f"{row['margin']:.1f}",
            row["equivalence"],
        ]
        for row in cells.to_dict("records")
    ]
    headings = ["Dataset", "Memory", "Method", "Metric", "Ours", "n", "Paper", "Margin", "Verdict"]
    return Table(caption, [("", heading) for heading in headings], rows, cells, stubs=4)
