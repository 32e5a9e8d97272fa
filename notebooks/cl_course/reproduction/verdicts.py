"""The verdicts on the papers' claims, tables and cells (docs/protocol.md)."""

import math
from collections.abc import Callable
from statistics import fmean

import pandas as pd

from cl_core.report.estimates import ENOUGH, Estimate
from cl_course.inference import (
    Difference,
    cell_gap,
    equivalence,
    judge_claim,
    margin_for,
    mean_gap,
    verdict,
)
from cl_course.reproduction.claims import CLAIMS
from cl_course.reproduction.evidence import Evidence, Scores
from cl_course.reproduction.published import is_repaired, published
from cl_course.reproduction.readings import READINGS, Reading

#: These columns name a cell. The OBC paper prints some cells in several tables.
CELL = ["paper", "dataset", "memory", "method", "metric"]
#: These name one measure in the part of a table that is about one dataset.
BLOCK = ["paper", "table", "dataset", "metric"]

_OF_A_GAP = ["difference", "difference_ci90", "distance", "margin"]
_OPEN, _AGAINST = {"inconclusive", "undecided"}, {"different", "contradicted"}


class Verdicts:
    """The three frames of verdicts. Each row says on which other readings its verdict depends.

    `scores` has the cells' values under each of those readings, by its name.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.scores = {reading.name: reading.scores(evidence) for reading in READINGS}
        self.claims = self._marked(judge_claims, "verdict", "n")
        self.tables = self._marked(judge_tables, "verdict", "n")
        self.cells = self._marked(judge_cells, "equivalence", "ours_runs")
        for row in self.cells.query("ours_runs == 0").itertuples():
            cell = row.dataset, row.memory, row.method
            if cell in evidence.collapsed or cell in evidence.off_protocol:
                why = "collapsed" if cell in evidence.collapsed else "other protocol"
                self.cells.loc[row.Index, ["verdict", "equivalence"]] = why

    def under(self, reading: Reading, judge: Callable[[Scores], pd.DataFrame]) -> pd.DataFrame:
        """One of the three frames as it would be if that `reading` were ours, without marks."""
        return judge(self.scores[reading.name]).assign(depends_on="")

    def _marked(self, judge: Callable[[Scores], pd.DataFrame], word: str, n: str) -> pd.DataFrame:
        ours = judge(self.evidence.scores)
        reasons = []
        for name, scores in self.scores.items():
            other = judge(scores)
            # Fewer runs decide less, and that alone is no reason to doubt an agreement.
            is_weaker = other[word].isin(_OPEN) & (other[n] < ours[n]) & ~ours[word].isin(_AGAINST)
            is_concerned = other["difference"] != ours["difference"]
            changed = (other[word] != ours[word]) & is_concerned & ~is_weaker
            reasons.append([name * flag for flag in changed])
        names = ["; ".join(filter(None, row)) for row in zip(*reasons, strict=True)]
        return ours.assign(depends_on=names)


def judge_claims(scores: Scores) -> pd.DataFrame:
    """Every claim within each dataset. `difference` is its mean margin over the comparisons run."""
    rows = []
    for claim in CLAIMS:
        for dataset, part in claim.by_dataset().items():
            comparisons, averages = part.comparisons(scores), part.averages(scores)
            run = [gap for gap in comparisons if gap.n]
            weakest = min((gap.estimate for gap in averages), key=_least, default=Estimate.of([]))
            methods = [method for terms in part.contrasts for _, (_, _, method) in terms]
            rows.append(
                {"section": claim.source, "claim": claim.text, "metric": claim.metric}
                | {"dataset": dataset, "verdict": judge_claim(comparisons, averages)}
                | {"difference": fmean(gap.mean for gap in run) if run else math.nan}
                | {"n": min((gap.n for gap in run), default=0)}
                | {"margin": weakest.mean, "ci95": weakest.ci95, "margin_n": weakest.n}
                | {"agree": sum(gap.mean > 0 for gap in run), "run": len(run)}
                | {"cells": len(comparisons), "repaired": any(map(is_repaired, methods))}
            )
    return pd.DataFrame(rows)


def _least(lead: Estimate) -> tuple[int, float]:
    """Sorts the leads that are not shown first, and then by the lower end of their interval."""
    return lead.sign, lead.mean - lead.ci95 if lead.n > 1 else -math.inf


def judge_tables(scores: Scores) -> pd.DataFrame:
    """The mean gap to each table, for each of its datasets and measures."""
    blocks: dict[tuple, list] = {}
    for row in published().itertuples():
        ours = scores((row.dataset, row.memory, row.method), row.metric)
        entry = ours, Estimate(row.mean, row.ci95, row.runs), row.method
        blocks.setdefault(tuple(getattr(row, name) for name in BLOCK), []).append(entry)
    rows, gaps = [], {}
    for place, (names, entries) in enumerate(blocks.items()):
        row = dict(zip(BLOCK, names, strict=True)) | {"printed": len(entries), "n": 0}
        cells = [(ours, paper) for ours, paper, _ in entries if len(ours) >= ENOUGH]
        row |= {"verdict": "inconclusive" if any(e[0] for e in entries) else "not run"}
        row |= {"cells": len(cells)} | dict.fromkeys(_OF_A_GAP, math.nan)
        row["repaired"] = any(is_repaired(m) for ours, _, m in entries if len(ours) >= ENOUGH)
        if cells:
            gaps[place] = gap = mean_gap(cells)
            row |= {"n": gap.n, "difference": gap.mean, "difference_ci90": gap.ci90}
            row["distance"] = fmean(abs(ours.estimate.mean - paper.mean) for ours, paper in cells)
            row["margin"] = margin_for(row["metric"], fmean(paper.mean for _, paper in cells))
        rows.append(row)
    words = equivalence([*gaps.values()], [rows[place]["margin"] for place in gaps])
    for place, word in zip(gaps, words, strict=True):
        # Large gaps to either side can cancel in the mean, which is no agreement.
        cancels = word == "equivalent" and rows[place]["distance"] > rows[place]["margin"]
        rows[place]["verdict"] = "inconclusive" if cancels else word
    return pd.DataFrame(rows)


def judge_cells(scores: Scores) -> pd.DataFrame:
    """Every row of `published.csv`, with our value and both verdicts.

    `distinct` marks the first row that prints a cell. Later ones repeat its `equivalence`.
    """
    frame, added = published(), []
    gaps: list[Difference] = []
    for row in frame.itertuples():
        sample = scores((row.dataset, row.memory, row.method), row.metric)
        ours, theirs = sample.estimate, Estimate(row.mean, row.ci95, row.runs)
        added.append((ours.mean, ours.ci95, ours.n, verdict(ours, theirs)))
        gaps.append(cell_gap(sample, theirs))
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
    nearest = frame["difference"].abs() - frame["difference_ci90"]
    frame["beyond_margin"] = nearest > frame["margin"]
    return frame
