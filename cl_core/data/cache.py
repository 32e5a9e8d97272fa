"""Decoded datasets as plain arrays on disk. Workers map them, and so share one copy."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from cl_core._internal.errors import InputError
from cl_core._internal.files import atomically
from cl_core.data.dataset import Dataset, Split

PARTS = ("train", "test")
_FACTS = ("name", "classes", "ordered", "grouped", "numbers", "fingerprint", "statistics")


def write(dataset: Dataset, folder: Path) -> None:
    """Put the `dataset` in `folder`, in place of whatever was cached there."""
    index = folder / "index.json"
    index.unlink(missing_ok=True)
    for stale in folder.glob("*.partial"):
        stale.unlink()
    for part in PARTS:
        for field in ("images", "labels"):
            with atomically(folder / f"{part}-{field}.npy") as file:
                np.save(file, getattr(getattr(dataset, part), field))
    facts = {name: getattr(dataset, name) for name in _FACTS} | dataset.derived()
    # The index is written last, so that its presence shows the other files to be whole.
    with atomically(index) as file:
        file.write(json.dumps(facts).encode())


def read(folder: Path) -> Dataset | None:
    """The cached dataset, or None if it is absent, incomplete or damaged."""
    try:
        facts = json.loads((folder / "index.json").read_bytes())
        train, test = (
            Split(
                np.load(folder / f"{part}-images.npy", mmap_mode="c"),
                np.load(folder / f"{part}-labels.npy"),
            )
            for part in PARTS
        )
        more = {name: facts[name] for name in ("ordered", "grouped", "numbers") if name in facts}
        dataset = Dataset(facts["name"], facts["classes"], train, test, **more)
        if (known := dataset.derived())["checksum"] == facts.get("checksum"):
            known.update({name: facts[name] for name in ("fingerprint", "statistics")})
        elif dataset.fingerprint != facts["fingerprint"]:
            return None
    except (OSError, ValueError, EOFError, KeyError):
        return None
    return dataset


def ensure(folder: Path, make: Callable[[], Dataset]) -> Dataset:
    """The dataset in `folder`. If it is not there, one process makes it while the others wait."""
    if not (dataset := read(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not read(folder):
                write(make(), folder)
        if not (dataset := read(folder)):
            raise InputError(f"The cache in {folder} cannot be read back. Delete it and try again.")
    return dataset
