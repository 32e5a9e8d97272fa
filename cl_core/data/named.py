"""Finding, checking and caching the named datasets."""

import copy
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import cache as remembered
from pathlib import Path

import numpy as np

from cl_core._internal.errors import InputError, one_of
from cl_core._internal.files import folder_from, why_unwritable
from cl_core.data import cache, cifar, core50, fashion, tiny_imagenet
from cl_core.data.catalogue import CATALOGUE, LONG_TAILED
from cl_core.data.dataset import Dataset, Split, in_canonical_order
from cl_core.data.download import download

#: Each dataset's reader, and the names that a copy of it goes by.
READERS: dict[str, tuple[Callable[[Path], Dataset], list[str]]] = {
    "fashion-mnist": (fashion.read, ["FashionMNIST/raw", "FashionMNIST", "."]),
    "cifar10": (cifar.read10, ["cifar-10-batches-py", "cifar-10-python.tar.gz"]),
    "cifar100": (cifar.read100, ["cifar-100-python", "cifar-100-python.tar.gz"]),
    "tiny-imagenet": (
        tiny_imagenet.read_tiny_imagenet,
        ["tiny-imagenet-200", "tiny-imagenet-200.zip"],
    ),
    "core50": (core50.read_core50, ["core50_128x128", "core50_128x128.zip"]),
}
_DAMAGE = (
    *(ValueError, LookupError, AttributeError, TypeError, OSError, EOFError),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error),
)


def data_folder() -> Path:
    """Where datasets are looked for, downloaded to and cached."""
    return folder_from("CL_CORE_DATA") or _user_cache()


def load(name: str) -> Dataset:
    """A built-in dataset: from the cache, else from a copy in the data folder, else downloaded.

    Args:
        name: One of those in docs/datasets.md, such as `"cifar10"`.

    Example:
        >>> load("fashion-mini")
        <Dataset fashion-mini: 10 classes, 12,000 training and 2,000 test examples>
    """
    if one_of("dataset", name, CATALOGUE) == "fashion-mini":
        return copy.deepcopy(_sample())  # so that a user's edits stay in their own copy
    if name in LONG_TAILED:
        whole, largest, decay = LONG_TAILED[name]
        return long_tailed(name, load(whole), largest, decay)
    folder = data_folder()
    place = folder / "cl-core-cache" / f"{name}-v1"
    if dataset := cache.read(place):
        return dataset
    if folder.exists() and why_unwritable(folder):  # a read-only copy for a whole site
        place = _user_cache() / "cl-core-cache" / place.name
    return cache.ensure(place, lambda: _decode(name, folder))


def long_tailed(name: str, whole: Dataset, largest: int, decay: float) -> Dataset:
    """A class is sorted by pixel digest, so its first images are a random sample of it."""
    labels = whole.train.labels
    counts = [int(largest * decay**label + 1e-9) for label in range(len(whole.classes))]
    rows = np.concatenate([np.flatnonzero(labels == c)[:count] for c, count in enumerate(counts)])
    return Dataset(name, whole.classes, Split(whole.train.images[rows], labels[rows]), whole.test)


def _user_cache() -> Path:
    import pooch

    return Path(pooch.os_cache("cl-core"))


@remembered
def _sample() -> Dataset:
    return _read("fashion-mini", lambda _: fashion.read_sample(), fashion.SAMPLE)


def _decode(name: str, folder: Path) -> Dataset:
    if not _copies(name, folder):
        for file in CATALOGUE[name].downloads:
            download(file, folder / name)
    refusals = []
    for path in _copies(name, folder):
        try:
            return _read(name, READERS[name][0], path)
        except InputError as error:
            refusals.append(str(error))
    raise InputError("\n".join(refusals) + "\nReplace it, or move it away to have it downloaded.")


def _copies(name: str, folder: Path) -> list[Path]:
    def present(path: Path) -> bool:
        if name == "fashion-mnist":
            files = [path / file.name for file in CATALOGUE[name].downloads]
            return all(file.is_file() or file.with_suffix("").is_file() for file in files)
        return path.is_file() or (path.is_dir() and any(path.iterdir()))

    candidates = [base / copy for base in (folder / name, folder) for copy in READERS[name][1]]
    return [path for path in candidates if present(path)]


def _read(name: str, reader: Callable[[Path], Dataset], path: Path) -> Dataset:
    """Judge a copy by its content, since many true copies have another checksum."""
    entry = CATALOGUE[name]
    try:
        dataset = reader(path)
        for part, split, size in [
            ("training", dataset.train, entry.train),
            ("test", dataset.test, entry.test),
        ]:
            if split.images.shape != (size, *entry.shape):
                found, expected = split.images.shape, (size, *entry.shape)
                raise ValueError(f"its {part} images have shape {found}, not {expected}")
            counts = np.bincount(split.labels, minlength=entry.classes)
            if entry.balanced and set(counts) != {size // entry.classes}:
                raise ValueError(f"its {part} classes do not have {size // entry.classes} each")
        if entry.fingerprint not in (None, in_canonical_order(dataset).fingerprint):
            raise ValueError("its pixels or labels differ from the published ones")
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, ValueError) else f"it is damaged ({error})"
        raise InputError(f"{path} is not a usable copy of {name}: {cause.rstrip('.')}.") from error
    return dataset
