"""`cl-core audit`: whether the predictions in a CSV file lean to the newest classes."""

import argparse
import csv
from typing import Any

from cl_core._internal.errors import InputError
from cl_core._internal.files import workspace
from cl_core.data.own import csv_files, vectors
from cl_core.data.own.examples import Reading, clean
from cl_core.data.own.framing import as_framing
from cl_core.data.own.tables import Table, heading
from cl_core.report.auditing import audit
from cl_core.report.style import save_png_and_pdf

#: The headings that need not be named, without their case and punctuation.
PREDICTED = ("prediction", "predicted", "pred", "ypred", "predictedlabel", "predictedclass")
TRUE = ("label", "true", "truth", "ytrue", "truelabel", "trueclass", "actual", "groundtruth", "y")


def main(options: argparse.Namespace) -> None:
    """Print the verdict, and write its figure."""
    named = {"label": options.label_column, "prediction": options.prediction_column}
    chosen = {role: name for role, name in named.items() if name}
    how = Reading(as_framing(32), 0, 0, False, chosen, options.encoding, options.decimal, None)
    table = csv_files.parse(options.file, how)
    for role, usual in {"prediction": PREDICTED, "label": TRUE}.items():
        matches = [i for i in table.others() if heading(table.header[i]) in usual]
        if role not in table.roles and len(matches) == 1:
            table.roles[role] = matches[0]
    labels = table.labels({})
    predictions, classes = _predictions(table, labels, how)
    newest = next(csv.reader([options.newest], skipinitialspace=True))
    found = audit(predictions, labels, newest, classes=classes)
    print(found)
    folder = options.output or workspace() / "build" / "audit"
    save_png_and_pdf(found.figure(), folder, "audit")
    print(f"Figure: {folder / 'audit.png'}")


def _predictions(table: Table, labels: list[str], how: Reading) -> tuple[Any, list[str] | None]:
    """The scores and their classes, if every class has a column, and else the predicted labels."""
    if "prediction" not in how.columns and (columns := _score_columns(table, set(labels))):
        return vectors.numbers_of(table, list(columns), how), list(columns.values())
    if "prediction" not in table.roles:
        raise InputError(
            f"{table.where} needs a column 'prediction', or a column of scores for each class, "
            "with a heading such as cat or prob_cat. Name another column with --prediction-column. "
            f"The columns are {', '.join(table.header[:20])}."
        )
    return table.text("prediction"), None


def _score_columns(table: Table, classes: set[str]) -> dict[int, str]:
    """The class of each column whose heading is a shared prefix, perhaps none, and that class."""
    headings = {column: clean(table.header[column]) for column in table.others()}
    first = min(classes)
    for prefix in sorted(h.removesuffix(first) for h in headings.values() if h.endswith(first)):
        found = {i: h.removeprefix(prefix) for i, h in headings.items() if h.startswith(prefix)}
        if classes <= {*found.values()}:
            others = sorted({*found.values()} - classes)
            if others and not prefix and not all(map(str.isdigit, others)):
                raise InputError(
                    f"{table.where}: {others[:5]} could be classes that have no example, or no "
                    "scores at all. Remove them, or give the classes' headings a prefix, as prob_."
                )
            return found
    return {}
