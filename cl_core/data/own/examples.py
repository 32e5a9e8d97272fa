"""From labelled examples, however they were stored, to a dataset with a test set."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cl_core._internal.errors import InputError
from cl_core._internal.seeding import generator
from cl_core.data.dataset import MAX_CLASSES, Dataset, Split, permute

TRAIN_WORDS = ("train", "training")
TEST_WORDS = ("test", "testing", "val", "valid", "validation", "eval", "dev", "holdout")


@dataclass
class Examples:
    """What a reader found, before the classes are numbered and a test set is split off."""

    images: np.ndarray
    labels: list[str]
    is_test: Sequence[bool | None]  #: None throughout where the source has no split of its own
    groups: Sequence[str | None] = ()
    numbers: dict[str, int] | None = None  #: each label's number in the source, if it had one


def clean(text: str) -> str:
    """macOS spells é as two characters and Windows as one, and both mean one class."""
    raw = text.encode(errors="surrogateescape")  # a file name may be in another encoding than ours
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("latin1")
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def tested_words(splits: Iterable[str]) -> tuple[str, ...]:
    """Which names of `splits` mark the test set. `val` does only where there is no `test`."""
    return TEST_WORDS[:2] if set(splits) & set(TEST_WORDS[:2]) else TEST_WORDS


def listing(names: Iterable[object], most: int = 20) -> str:
    """The first `most` of the `names` for a message, one to a line."""
    names = list(names)
    more = f"\n  and {len(names) - most:,} more" if len(names) > most else ""
    return "".join(f"\n  {name}" for name in names[:most]) + more


def check_classes(name: str, labels: list[str], is_test: Sequence[bool | None]) -> list[str]:
    """The classes, with `2` before `10`."""
    trained = {label for label, test in zip(labels, is_test, strict=True) if not test}
    if len(trained) > MAX_CLASSES:
        raise InputError(f"{name} has {len(trained):,} classes; the limit is {MAX_CLASSES:,}.")
    if strangers := sorted(set(labels) - trained):
        raise InputError(
            f"These test classes of {name} never occur in training:{listing(strangers)}"
        )
    if len(trained) < 2:
        raise InputError(f"{name} needs at least two classes, and has {sorted(trained)}.")

    def natural(label: str) -> tuple[list, str]:
        parts = re.split(r"(\d{1,30})", label.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], label

    return sorted(trained, key=natural)


def assemble(name: str, found: Examples, share: float, seed: int, keep_order: bool) -> Dataset:
    """Sort by content, so that file names play no part, and split. The pixels are not copied."""
    classes = check_classes(name, found.labels, found.is_test)
    if len({label.casefold() for label in classes}) < len(classes):
        warnings.warn(f"Some classes of {name} differ only in letter case.", stacklevel=4)
    columns = {label: column for column, label in enumerate(classes)}
    labels = np.array([columns[label] for label in found.labels], np.int64)
    digests = Split(found.images, labels).digests()
    by_content = np.array(sorted(range(len(labels)), key=digests.__getitem__))
    grouped = any(found.groups)
    if any(found.is_test):
        is_test = np.array(found.is_test, bool)
        sides = [{g for g, t in zip(found.groups, is_test, strict=False) if t == s} for s in (0, 1)]
        if grouped and (both := sorted(map(str, sides[0] & sides[1]))):
            raise InputError(f"These groups of {name} are in both splits:{listing(both)}")
    else:
        # Without groups, identical examples still stay on one side of the split.
        groups: Sequence[object] = found.groups if grouped else digests
        is_test = _choose_test(labels, by_content, groups, share, seed)
    if not is_test.any():
        unit = "groups" if grouped else "different images"
        raise InputError(f"{name} cannot spare a test set: a class needs at least two {unit}.")
    if untested := [classes[c] for c in np.setdiff1d(labels, labels[is_test])]:
        warnings.warn(f"These classes have no test example:{listing(untested)}", stacklevel=4)
    train = np.flatnonzero(~is_test) if keep_order else by_content[~is_test[by_content]]
    order = np.concatenate([train, by_content[is_test[by_content]]])
    permute(found.images, order.tolist())
    parts = slice(len(train)), slice(len(train), None)
    first, second = (Split(found.images[part], labels[order][part]) for part in parts)
    numbers = [found.numbers[label] for label in classes] if found.numbers else None
    return Dataset(name, classes, first, second, bool(keep_order), grouped, numbers)


def summary(data: Dataset, has_own_split: bool, notes: Sequence[str]) -> str:
    """What was read, in enough detail to notice that it is not what was meant."""
    train, test = (
        np.bincount(s.labels, minlength=len(data.classes)) for s in (data.train, data.test)
    )
    images, split = data.train.images, "its own" if has_own_split else "held out at random"
    counts = [
        f"{name!r} {a:,} + {b:,}" for name, a, b in zip(data.classes, train, test, strict=True)
    ]
    more = f", and {len(counts) - 20:,} more" if len(counts) > 20 else ""
    lines = [
        f"Read {data.name}: {len(counts):,} classes, {train.sum():,} training and {test.sum():,} "
        f"test examples ({split}), each {images.dtype} {images.shape[1:]}.",
        f"Training + test: {', '.join(counts[:20])}{more}.",
    ]
    pixels = [{(d[4:], d[:4]) for d in part.digests()} for part in (data.train, data.test)]
    if leaked := {p for p, _ in pixels[0]} & {p for p, _ in pixels[1]}:
        lines.append(f"{len(leaked):,} test examples are in the training set too.")
    if torn := len(both := pixels[0] | pixels[1]) - len({p for p, _ in both}):
        lines.append(f"{torn:,} examples occur under more than one label.")
    return "\n  ".join([*lines, *notes])


def _choose_test(
    labels: np.ndarray, order: np.ndarray, groups: Sequence[object], share: float, seed: int
) -> np.ndarray:
    """Take whole groups at random while their classes lack test examples and can spare them."""
    members: dict[object, list[int]] = defaultdict(list)
    for row in order.tolist():
        members[groups[row]].append(row)
    total = np.bincount(labels)
    quota, taken = np.maximum(1, (share * total).round()), np.zeros_like(total)
    is_test, candidates = np.zeros(len(labels), bool), list(members.values())
    for index in generator(seed, "test split").permutation(len(candidates)):
        rows = candidates[index]
        present, counts = np.unique(labels[rows], return_counts=True)
        wanted = counts[taken[present] < quota[present]].sum() * 2 >= len(rows)
        if wanted and (taken[present] + counts < total[present]).all():
            is_test[rows] = True
            taken[present] += counts
    return is_test
