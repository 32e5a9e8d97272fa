"""Images whose labels are in tables, as Kaggle, Roboflow and Hugging Face lay them out."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from os.path import isfile, relpath
from pathlib import Path, PureWindowsPath

from cl_core._internal.errors import InputError
from cl_core.data.own import csv_files
from cl_core.data.own.examples import Examples, Reading, clean, listing
from cl_core.data.own.folders import Folder, layout, list_classes, only_store, walk
from cl_core.data.own.images import ENDING, Entry, is_excluded
from cl_core.data.own.splits import TEST_WORDS, TRAIN_WORDS, own_split, split_named
from cl_core.data.own.tables import NoLabelsError, Table, heading
from cl_core.data.own.vectors import from_numbers

Rows = list[tuple[Entry, str]]  #: images, each with the split that its row names, or ""
Find = Callable[[str, str], str]


def from_table(table: Table, base: Path, how: Reading) -> Examples | list[Entry]:
    """The images that a table lists, which lie below `base`, or else its numbers."""
    find = _finder(base, how.exclude)
    if _lists_images(table, find):
        return _split(_rows(table, find, how), how)
    return from_numbers(table, how)


def from_folder(root: Path, how: Reading) -> list[Entry]:
    """The images below `root`, labelled by their folders or else by the tables that list them."""
    if how.keep_order:
        raise InputError("A folder has no order to keep. List its images in a CSV file.")
    passed_over: list[str] = []
    whole = walk(root, how.exclude, passed_over)
    if not whole.every_image():
        raise InputError(
            f"{root} holds no image. Give the path of a table in it, or unpack its archives. Open "
            "Parquet files with datasets.load_dataset or pandas, and pass what that returns."
        )
    classes = {f.path.name: images for f in layout(whole)[0].inner if (images := f.every_image())}
    needs_table = bool(how.columns) or only_store(list(classes))
    listed, refusals = _label_files(whole, how, needs_table)
    if needs_table and listed:
        return _joined(root, listed, how)
    if needs_table and (how.columns or refusals or any(map(split_named, classes))):
        raise InputError(
            f"{root} needs a folder for each of at least two classes, or a table that labels its "
            f"images.{listing(refusals)}"
        )
    for path, rows in listed.items():
        if not _agrees(rows, classes):
            raise InputError(
                f"The folders of {root} and the labels in {path} give different classes. For the "
                "labels, give that file's path. For the folders, leave it out with --exclude."
            )
    how.notes += passed_over
    return list_classes(whole, how.notes)


def _label_files(whole: Folder, how: Reading, is_sure: bool) -> tuple[dict[Path, Rows], list[str]]:
    """The tables near the top that label images, and what is wrong with the others."""
    listed, refusals = {}, []
    for folder in whole.down_to(len(layout(whole)[0].path.parts) + 1):
        find = _finder(folder.path if folder.every_image() else whole.path, how.exclude)
        # Dozens of tables in one folder each describe one image, and label nothing.
        for path in folder.tables if len(folder.tables) < 24 else []:
            if "submission" in (name := path.name.casefold()):  # Kaggle's has made-up labels.
                continue
            try:
                table = csv_files.parse(path, how)
                labels = is_sure or "label" in table.roles or re.search("train|label|class", name)
                if labels and _lists_images(table, find, among_images=True):
                    listed[path] = _rows(table, find, how)
            except InputError as error:
                if is_sure and not isinstance(error, NoLabelsError):
                    raise
                refusals += [str(error)] * (path.suffix != ".txt")
    return listed, refusals


def _agrees(rows: Rows, classes: dict[str, list[str]]) -> bool:
    """Whether the labels are the folders' classes, or coarser or finer ones."""
    labels = {entry.path: entry.label for entry, _ in rows}
    pairs = {(name, labels[p]) for name, paths in classes.items() for p in paths if p in labels}
    folders, named = ({pair[side] for pair in pairs} for side in (0, 1))
    return len(folders) == len(pairs) or (len(named) == len(pairs) and len(folders) > 1)


def _finder(base: Path, exclude: str | None) -> Find:
    """The one rule for finding a named image. Slashes, letter case and accents play no part.

    It is the file at that path, or else the image below `base` whose path ends most like it, with
    or without its ending. Of equals, it is the one in the folder of the row's split.
    """

    def backwards(path: str) -> tuple[str, ...]:
        return PureWindowsPath(clean(path).casefold()).parts[::-1] or ("",)

    @cache
    def index(top: Path) -> tuple[dict[str, list[tuple[tuple, str]]], set[object]]:
        named, known = defaultdict(list), set[object]()
        with suppress(OSError):  # The image is then reported as missing.
            for path in walk(top, exclude, []).every_image():
                name, folders = (parts := backwards(relpath(path, base)))[0], parts[1:]
                known.update([folders, *folders])
                for key in (name, name.rpartition(".")[0]):
                    named[key].append((folders, path))
        return named, known

    def find(cell: str, split: str) -> str:
        if isfile(written := str(base / cell.replace("\\", "/"))):  # noqa: PTH113
            return written
        name, wanted = (parts := backwards(cell))[0], parts[1:]
        (named, known), ranked = index(base.joinpath(*[".."] * (".." in wanted))), defaultdict(list)
        for folders, path in named.get(name, []):
            same = [a == b for a, b in zip(wanted, folders, strict=False)]
            shared, place = [*same, False].index(False), split_named("/".join(folders))
            # A file that is missing from `cat/` or `train/` is not its namesake somewhere else.
            is_other = folders != wanted and (
                (wanted and wanted in known)
                or (not all(same) and wanted[shared] in known)
                or (split in TRAIN_WORDS and place in TEST_WORDS)
            )
            if not is_other:
                ranked[shared, place == (split or "train")].append(path)
        if len(best := ranked[max(ranked)] if ranked else [written]) > 1:
            raise InputError(f"{cell} could be any of these. Exclude all but one:{listing(best)}")
        return best[0]

    return find


def _lists_images(table: Table, find: Find, among_images: bool = False) -> bool:
    """Whether some column names images, by its heading or by its cells. It gets that role."""
    # Beside features an `id` only counts the rows, whatever images lie nearby.
    has_features = not among_images and "label" in table.roles and len(table.others()) > 0
    ids = "^(image|img|photo|file)(id|name)$" if has_features else "^id|id$|name$|^image|^img|^file"
    for column, name in enumerate(map(heading, table.header)):
        if "path" in table.roles or column in table.roles.values():
            continue
        cells = [str(cell).strip() for cell in table.cells[column].iloc[:5]]
        is_id = re.search(ids, name) or (table.others() == [column] and name.endswith("id"))
        if any(re.search(rf"(?i){ENDING}$", cell) for cell in cells) or (
            is_id and any(isfile(find(cell, "")) for cell in cells)  # noqa: PTH113
        ):
            table.roles["path"] = column
    return "path" in table.roles


def _rows(table: Table, find: Find, how: Reading) -> Rows:
    others, own = table.others(), split_named(Path(table.where).name) or ""
    if "label" not in table.roles and len(others) == 1:
        table.roles["label"] = others[0]
    labels = table.labels({column: table.header[column] for column in others})
    splits, groups = (
        cells or [""] * len(labels) for cells in (table.splits(), table.text("group"))
    )
    rows, clashes, first = [], [], dict[str, tuple[int, str, bool]]()
    for row, cell in enumerate(table.text("path")):
        if is_excluded(PureWindowsPath(cell), how.exclude):
            continue
        path, line = find(cell, splits[row] or own), table.cells.index[row]
        rows.append((Entry(path, labels[row], None, groups[row]), splits[row]))
        earlier, *was = first.setdefault(path, (line, labels[row], splits[row] in TRAIN_WORDS))
        if was != [labels[row], splits[row] in TRAIN_WORDS]:
            way = "under two labels" if was[0] != labels[row] else "for training and for testing"
            clashes.append(f"lines {earlier} and {line} list one file {way}")
    if clashes:
        raise InputError(f"{table.where} contradicts itself. Keep one of each:{listing(clashes)}")
    if excluded := len(labels) - len(rows):
        how.notes.append(f"{excluded:,} rows match {how.exclude!r}, and are left out.")
    if repeated := len(rows) - len(first):
        how.notes.append(f"{repeated:,} rows list a file again, and are kept.")
    return rows


def _joined(root: Path, listed: dict[Path, Rows], how: Reading) -> list[Entry]:
    """The images of all tables. A row's split is in its cell, its table's path or its folder."""
    joined, tables = [], dict[str, Path]()
    for table, rows in listed.items():
        own = split_named(relpath(table, root))
        for entry, split in rows:
            if (other := tables.setdefault(entry.path, table)) != table:
                raise InputError(
                    f"{other} and {table} both label {entry.path}. Give the path of one of them, "
                    "or leave the other out with --exclude."
                )
            folder = relpath(Path(entry.path).parent, root)
            joined.append((entry, split or own or split_named(folder) or ""))
    how.notes.append(f"The labels are from {', '.join(relpath(path, root) for path in listed)}.")
    return _split(joined, how)


def _split(rows: Rows, how: Reading) -> list[Entry]:
    kept = own_split([split or "train" for _, split in rows], how.notes)
    return [rows[row][0]._replace(is_test=is_test) for row, is_test in kept.items()]
