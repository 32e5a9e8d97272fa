"""Results as a table in the paper's layout, beside the paper's own numbers."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.labels import DIGITS, HEADINGS, INTERVALS, REPAIRED, method_label, setting_label
from cl_core.report.settings import Setting
from cl_core.report.tables import Table
from cl_core.study.records import Result
from cl_course.grid import Runs
from cl_course.inference import TOLERANCE, verdict
from cl_course.reproduction.evidence import COLLAPSED, follows_protocol, has_collapsed
from cl_course.reproduction.published import is_repaired, printed
from cl_course.reproduction.readings import weighted_accuracy

_ARROWS = {"higher": " ↑", "lower": " ↓"}
_RETENTION = " Av. IR is the retention: accuracy on the past examples, averaged over the stream."
_NOTES = {
    "weighted": " Weighted rows give each test class the weight that it has in the stream.",
    "collapsed": f" Collapsed: it ends below {COLLAPSED:g}%, so it is not compared.",
}


def paper_table(caption: str, runs: Runs, metrics: Sequence[str], table: int | str = 0) -> Table:
    """Methods down and settings across. Under each of our rows is that of the paper's `table`.

    Args:
        caption: The sentence above the table.
        runs: The results, as `Study.run` returns them.
        metrics: The measures to show for each setting.
        table: The number of a table of the OBC paper, `"gsa"`, or 0 for no published rows.
    """
    columns = [("", "Method"), ("", "")]
    for setting in runs.settings:
        columns += [(setting_label(setting), h) for h in [*map(HEADINGS.__getitem__, metrics), "n"]]
    rows, data = [], []
    for method in runs.methods:
        lines: dict[str, list[str]] = {"ours": [], "weighted": [], "paper": []}
        for setting in runs.settings:
            texts: dict[str, list[str]] = {}
            if (setting, method) in runs.cells:
                texts, figures = _cell(runs[setting, method], setting, method, metrics, table)
                data += figures
            for name, line in lines.items():
                line += texts.get(name, [""] * (len(metrics) + 1))
        label = method_label(method) + REPAIRED * bool(table and is_repaired(method))
        rows.append([label, "ours", *lines.pop("ours")])
        rows += [["", name, *line] for name, line in lines.items() if any(line)]
    note, stubs = INTERVALS + _RETENTION * ("retention" in metrics), 2
    if any(row[1] == "paper" for row in rows):
        note += (
            " ↑ and ↓ mark where ours is higher or lower than the paper's "
            f"by more than {TOLERANCE} (Welch's test at 5% for that cell alone, with the paper's "
            "scatter where n is below 3). A cell without an arrow may differ too: see notebook 17."
        )
    else:
        columns, rows, stubs = columns[:1] + columns[2:], [r[:1] + r[2:] for r in rows], 1
    note += "".join(text for word, text in _NOTES.items() if any(word in row for row in rows))
    if not all(runs.cells.values()):
        note += f" To fill the cells that were not run: {runs.hint}"
    if not runs.cells:
        note = "This table has no runs under the chosen profile and datasets."
    return Table(caption, columns, rows, pd.DataFrame(data).dropna(axis=1, how="all"), stubs, note)


def _cell(
    results: list[Result], setting: Setting, method: str, metrics: Sequence[str], table: int | str
) -> tuple[dict[str, list[str]], list[dict[str, Any]]]:
    """One method in one setting: the texts of each of its lines, and its figures unformatted."""
    is_comparable = table and all(map(follows_protocol, results))
    if is_collapsed := is_comparable and has_collapsed(results):
        results = []
    mine, theirs, data, papers_n = [], [], [], ""
    for metric in metrics:
        ours = Estimate.of(getattr(result, metric) for result in results)
        paper = printed(table, setting, method, metric) if is_comparable else None
        text = _beside(ours, paper, DIGITS.get(metric, 1))
        mine.append("collapsed" if is_collapsed else "–" if results and not ours.n else text)
        theirs.append(paper.text() if paper else "")
        row = vars(setting) | {"method": method, "metric": metric}
        row |= {"ours_mean": ours.mean, "ours_ci95": ours.ci95, "ours_runs": ours.n}
        if paper:
            papers_n, judged = str(paper.n), "collapsed" if is_collapsed else verdict(ours, paper)
            row |= {"paper_mean": paper.mean, "paper_ci95": paper.ci95, "verdict": judged}
        data.append(row)
    texts = {"ours": [*mine, str(len(results))], "paper": [*theirs, papers_n]}
    if table == "gsa" and results and [*metrics] == ["accuracy"]:
        other = Estimate.of(map(weighted_accuracy, results))
        texts["weighted"] = [_beside(other, paper), str(other.n)]
        data[0] |= {"weighted_mean": other.mean, "weighted_ci95": other.ci95}
    return texts, data


def _beside(ours: Estimate, paper: Estimate | None, digits: int = 1) -> str:
    return ours.text(digits=digits) + _ARROWS.get(verdict(ours, paper) if paper else "", "")
