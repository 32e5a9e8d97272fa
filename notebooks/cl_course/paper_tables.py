"""Results as a table in the paper's layout, beside the paper's own numbers."""

from collections.abc import Sequence

import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.labels import DIGITS, HEADINGS, INTERVALS, REPAIRED, method_label, setting_label
from cl_core.report.tables import Table
from cl_course.grid import Runs
from cl_course.inference import TOLERANCE, verdict
from cl_course.reproduction.published import is_repaired, printed
from cl_course.reproduction.verdicts import follows_protocol

_ARROWS = {"higher": " ↑", "lower": " ↓"}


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
        label = method_label(method) + REPAIRED * bool(table and is_repaired(method))
        mine, theirs = [label, "ours"], ["", "paper"]
        for setting in runs.settings:
            results, papers_n = runs[setting, method], ""
            if (setting, method) not in runs.cells:
                mine += [""] * (len(metrics) + 1)
                theirs += [""] * (len(metrics) + 1)
                continue
            comparable = table and all(map(follows_protocol, results))
            for metric in metrics:
                ours = Estimate.of(getattr(result, metric) for result in results)
                paper = printed(table, setting, method, metric) if comparable else None
                judged = verdict(ours, paper) if paper else ""
                text = ours.text(digits=DIGITS.get(metric, 1)) + _ARROWS.get(judged, "")
                mine.append("–" if results and not ours.n else text)
                theirs.append(paper.text() if paper else "")
                papers_n = str(paper.n) if paper else papers_n
                row = vars(setting) | {"method": method, "metric": metric}
                row |= {"ours_mean": ours.mean, "ours_ci95": ours.ci95, "ours_runs": ours.n}
                if paper:
                    row |= {"paper_mean": paper.mean, "paper_ci95": paper.ci95, "verdict": judged}
                data.append(row)
            mine.append(str(len(results)))
            theirs.append(papers_n)
        rows += [mine, theirs] if any(theirs[2:]) else [mine]
    note, stubs = INTERVALS, 2
    if any(row[1] == "paper" for row in rows):
        note += (
            " ↑ and ↓ mark where ours is higher or lower than the paper's "
            f"by more than {TOLERANCE} (Welch's test at 5% for that cell alone, with the paper's "
            "scatter where n is below 3). No arrow does not mean the same: see notebook 17."
        )
    else:
        columns, rows, stubs = columns[:1] + columns[2:], [r[:1] + r[2:] for r in rows], 1
    if not all(runs.cells.values()):
        note += f" To fill the cells that were not run: {runs.hint}"
    if not runs.cells:
        note = "This table has no runs under the chosen profile and datasets."
    return Table(caption, columns, rows, pd.DataFrame(data).dropna(axis=1, how="all"), stubs, note)
