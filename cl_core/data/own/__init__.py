"""A user's own data: a folder, a table, arrays or a dataset of items."""

import os
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from cl_core._internal.errors import InputError, number, one_of, whole
from cl_core._internal.progress import tell
from cl_core.data.catalogue import CATALOGUE
from cl_core.data.dataset import Dataset
from cl_core.data.own import arrays, folders, images, items
from cl_core.data.own.examples import Examples, Reading, assemble, check_classes, summary
from cl_core.data.own.framing import Framing, as_framing

# A grid of experiments names one source many times, and should hold its pixels once.
_in_use: WeakValueDictionary[object, Dataset] = WeakValueDictionary()
_as_read: WeakKeyDictionary[Dataset, int] = WeakKeyDictionary()  # checksums, to notice edits
_sharing: ContextVar[bool] = ContextVar("sharing", default=False)


def read(
    source: Any,
    *,
    size: int | Framing = 32,
    test_share: float = 0.2,
    split_seed: int = 0,
    keep_order: bool = False,
    skip_unreadable: bool = False,
    path_column: str | int | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    exclude: str | None = None,
) -> Dataset:
    """Read and check your own data, and print what was found. docs/your-data.md has the formats.

    Args:
        source: A folder of images, with a folder for each class or with label files. A CSV file
            or a DataFrame, with labels and either images or numbers. An `.npz` file, or arrays
            (x, y). A torch or Hugging Face dataset, or a (train, test) pair of those.
        size: Image files become RGB squares with this side. `Framing.of("timm/NAME")` prepares
            them as that network expects.
        test_share: The share of each class that is held out, if the source has no test set.
        split_seed: The seed of that split.
        keep_order: The rows are a log in time order. They are streamed in that order, each batch
            is tested before it is learned, and the rows that are held out are the latest.
        skip_unreadable: Leave out the images that cannot be read, instead of stopping.
        path_column, label_column: Those columns' headings, or their positions, as 0 or -1.
        group_column: Rows that agree in this column stay on one side of the split.
        encoding: That of a CSV file which is not in UTF-8, as `"cp1252"` or `"utf-16"`.
        decimal: `"."` or `","`, for a table whose numbers do not show which is the decimal sign.
        exclude: Leave out the files and folders that match this pattern, as `"maps"`. In a table
            of numbers it names columns, as `"remarks,site"`.
    """
    size, split_seed = as_framing(size), whole("split_seed", split_seed)
    size = size._replace(size=whole("size", size.size, least=4))
    number("test_share", test_share, below=1, positive=True)
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    named = {"path": path_column, "label": label_column, "group": group_column}
    columns = {role: str(name) for role, name in named.items() if name not in (None, "")}
    how = Reading(size, test_share, split_seed, keep_order, columns, encoding, decimal, exclude)

    is_path = isinstance(source, str | os.PathLike)
    name = Path(source).expanduser().resolve().name if is_path else items.name_of(source)
    found = _from_path(Path(source).expanduser(), how) if is_path else _from_memory(source, how)
    options = name, size, test_share, split_seed, keep_order, skip_unreadable
    key: object
    if isinstance(found, Examples):
        data = assemble(name, found, how)
        key = (
            options,
            data.fingerprint,
            data.train.images.shape,
            str([data.labels, data.classes, data.headings]),
        )
        return _shared(key) or _announce(key, data, found, how)
    check_classes(name, [e.label for e in found], [e.is_test for e in found], keep_order)
    images.check_total(len(found), 3 * size.size**2)
    if known := _shared(key := (options, hash(tuple(entry.signature() for entry in found)))):
        return known
    decoded = images.decode_all(found, size, skip_unreadable)
    return _announce(key, assemble(name, decoded, how), decoded, how)


def _from_path(path: Path, how: Reading) -> Examples | list[images.Entry]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.suffix.lower() == ".npz":
        how.refuse_unused("path", "label", "group")
        return arrays.from_npz(path, how.notes)
    from cl_core.data.own import csv_files, label_files  # These load pandas, which takes a while.

    if path.is_dir():
        return label_files.from_folder(path, how)
    if path.suffix.lower() in folders.TABLE_SUFFIXES:
        return label_files.from_table(csv_files.parse(path, how), path.parent, how)
    is_sheet = path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
    way_out = "Save it as CSV." if is_sheet else "If it is an archive, unpack it first."
    raise InputError(f"{path} is not a folder, a .csv file or an .npz file. {way_out}")


def _from_memory(source: Any, how: Reading) -> Examples | list[images.Entry]:
    if not (hasattr(source, "iloc") and source.ndim == 2):
        how.refuse_unused("path", "group")
        return items.from_items(source, how)
    if any(map(items.is_held_picture, source[:1].to_numpy().flat)):
        return items.from_items(source.to_dict("records"), how)
    from cl_core.data.own import label_files, tables

    return label_files.from_table(tables.of_frame("The DataFrame", source, how), Path(), how)


def _shared(key: object) -> Dataset | None:
    """Experiments share what they read for themselves. A user gets a copy of their own to edit."""
    known = _in_use.get(key) if _sharing.get() else None
    return known if known and known.derived()["checksum"] == _as_read[known] else None


def _announce(key: object, data: Dataset, found: Examples, how: Reading) -> Dataset:
    tell(summary(data, any(found.is_test), how.notes))
    if _sharing.get():
        _in_use[key], _as_read[data] = data, data.derived()["checksum"]
    return data


def resolve(dataset: Any, framing: Framing | None = None, **options: Any) -> str | Dataset:
    """What an experiment keeps: a named dataset's name, or a user's data in memory.

    Its pictures get the network's `framing`, unless the `options` give a size.
    """
    if isinstance(dataset, Dataset):
        return dataset
    if isinstance(dataset, str):
        is_path = any(sign in dataset for sign in "/\\.") or (dataset and Path(dataset).exists())
        if dataset in CATALOGUE or not is_path:
            if one_of("dataset", dataset, CATALOGUE) and options:
                name = next(iter(options))
                way_out = " To scale it inside the network, use image_size." * (name == "size")
                raise InputError(f"{name} is for your own data, not for {dataset}.{way_out}")
            return dataset
    options.setdefault("size", framing or 32)
    token = _sharing.set(True)
    try:
        return read(dataset, **options)
    finally:
        _sharing.reset(token)
