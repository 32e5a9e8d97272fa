"""A folder for each class, with or without `train` and `test` folders above them."""

import os
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from cl_core._internal.errors import InputError
from cl_core.data.own.examples import clean, listing
from cl_core.data.own.images import SUFFIXES, Entry, is_excluded
from cl_core.data.own.splits import TEST_WORDS, TRAIN_WORDS, words_of

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".jsonl")
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}
_LITTER |= {"thumbs.db", "desktop.ini"}
_STORE = re.compile("image|img|photo|jpe?g|png|data|part|batch|fold")


@dataclass(eq=False)
class Folder:
    """What a folder holds, without hidden files and what is excluded."""

    path: Path
    tables: list[Path] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    inner: list["Folder"] = field(default_factory=list)

    def every_image(self) -> list[str]:
        """The images in it, at any depth."""
        return [*self.images, *(path for folder in self.inner for path in folder.every_image())]

    def down_to(self, depth: int) -> list["Folder"]:
        """Itself and the folders below it, as far as paths of `depth` parts."""
        inner = self.inner if len(self.path.parts) < depth else []
        return [self, *(found for folder in inner for found in folder.down_to(depth))]

    def names(self) -> set[str]:
        """The names of the folders in it."""
        return {clean(folder.path.name) for folder in self.inner}

    def rank(self, words: tuple[str, ...]) -> int | None:
        """Where the first of `words` that is a word of its name stands, as in `seg_train`."""
        own = words_of(self.path.name)
        return next((place for place, word in enumerate(words) if word in own), None)


def layout(whole: Folder) -> list[Folder]:
    """The folder that holds the training classes, and any that holds the test classes."""
    top = whole
    while len(top.inner) == 1 and top.inner[0].inner and not _splits(top):
        top = top.inner[0]  # as when an archive unpacks into a folder of its own
    return _splits(top) or [top]


def only_store(names: list[str]) -> bool:
    """Whether folders of these `names` may just store images, as `train` and `part_1` do."""
    plain, splits = {name.casefold() for name in names}, {*TRAIN_WORDS, *TEST_WORDS}
    if len(names) < 2 or (plain & {*TRAIN_WORDS} and plain & {*TEST_WORDS}):
        return True
    are_alike = len({frozenset(words_of(name)) - splits for name in names}) == 1
    return are_alike and any(word in splits or _STORE.match(word) for word in words_of(names[0]))


def list_classes(whole: Folder, notes: list[str]) -> list[Entry]:
    """Every image, with its class and its split. `notes` is told what was left out."""
    root, (train, *test) = whole.path, layout(whole)
    entries = _classes(train, False if test else None)
    entries += [entry for folder in test for entry in _classes(folder, True)]

    used = {entry.path for entry in entries}
    if outside := [Path(path) for path in whole.every_image() if path not in used]:
        places = Counter(path.parent.relative_to(root).parts[:1] for path in outside)
        counts = [f"{count:,} in {root.joinpath(*place)}" for place, count in places.items()]
        warnings.warn(
            f"These images are in no class or split in use, and are left out:{listing(counts)}",
            stacklevel=5,
        )
    if below := _below_the_classes(train):
        notes.append(f"Images in folders within the classes: {below}. `exclude` leaves some out.")
    inner = [folder.names() for folder in train.inner]
    if len(inner) > 1 and len(inner[0]) > 1 and all(names == inner[0] for names in inner):
        warnings.warn(
            f"The classes are read as {sorted(train.names())[:5]}, and each has the folders "
            f"{sorted(inner[0])[:5]}. If those are classes, name the outer ones train and test.",
            stacklevel=5,
        )
    return entries


def _splits(top: Folder) -> list[Folder]:
    """The training folder and any test folder, or nothing if `top` holds the classes itself."""
    trains = [f for f in top.inner if f.inner and f.rank(TRAIN_WORDS) is not None]
    trains = [f for f in trains if f.path.name.casefold() in TRAIN_WORDS] or trains
    tests = [f for f in top.inner if f.rank(TEST_WORDS) is not None and f not in trains]
    others = [f for f in top.inner if f not in trains and f not in tests and f.every_image()]
    if not trains:
        return []
    labelled = [test for test in tests if len(test.inner) > 1 or test.names() & trains[0].names()]
    shares_classes = any(folder.names() & trains[0].names() for folder in (*tests, *others))
    # `train` beside `car` and `ship` is a class, even if it has folders of its own.
    if not shares_classes and (len(others) > 1 or (others and trains[0].images)):
        return []
    if len(trains) > 1:
        raise InputError(
            f"Only one of these can be the training set:{listing(f.path for f in trains)}"
        )
    labelled.sort(key=lambda f: (f.rank(TEST_WORDS), f.path.name.casefold() not in TEST_WORDS))
    return [trains[0], *labelled[:1]]


def _classes(top: Folder, is_test: bool | None) -> list[Entry]:
    if not top.inner:
        raise InputError(f"{top.path} should hold a folder of images for each class, and has none.")
    if not is_test and (empty := [f.path for f in top.inner if not f.every_image()]):
        raise InputError(f"These class folders hold no image. Fill or remove them:{listing(empty)}")
    return [Entry(path, clean(f.path.name), is_test) for f in top.inner for path in f.every_image()]


def _below_the_classes(top: Folder) -> str:
    """How many images lie in folders of each name, which shows up masks and thumbnails."""
    counts = Counter(
        re.sub(r"\d+", "#", Path(path).parent.name)
        for label in top.inner
        for folder in label.inner
        for path in folder.every_image()
    )
    return ", ".join(f"{count:,} in {name}/" for name, count in counts.most_common(10))


def walk(root: Path, exclude: str | None, notes: list[str]) -> Folder:
    """All that lies below `root`. `notes` is told what was passed over."""
    passed_over: dict[str, list[Path]] = {}
    whole = _walk(root, (), exclude, passed_over, root)
    for why, paths in passed_over.items():
        notes.append(f"Left out {len(paths):,} {why}, such as {paths[0].relative_to(root)}.")
    return whole


def _walk(
    path: Path,
    above: tuple[Path, ...],
    exclude: str | None,
    passed_over: dict[str, list[Path]],
    root: Path,
) -> Folder:
    folder, above = Folder(path), (*above, path.resolve())
    with os.scandir(path) as found:
        items = sorted((Path(item.path), item.is_symlink()) for item in found)
    for item, is_link in items:
        why = None
        if item.name.startswith(".") or item.name.casefold() in _LITTER:
            continue
        if is_excluded(item.relative_to(root), exclude):
            why = f"files or folders that match {exclude!r}"
        elif is_link and not item.exists() and item.suffix.lower() not in SUFFIXES:
            warnings.warn(f"{item} is a link that leads nowhere, and is left out.", stacklevel=2)
        elif not item.is_dir():
            is_image = item.suffix.lower() in SUFFIXES
            folder.images += [str(item)] * is_image
            folder.tables += [item] * (item.suffix.lower() in TABLE_SUFFIXES)
            why = None if is_image else "files whose names do not end as an image's"
        elif is_link and any(place.is_relative_to(item.resolve()) for place in above):
            why = "links that lead back up"
        else:
            folder.inner.append(_walk(item, above, exclude, passed_over, root))
        if why:
            passed_over.setdefault(why, []).append(item)
    return folder
