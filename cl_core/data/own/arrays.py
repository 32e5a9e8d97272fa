"""Examples that are arrays already: an `.npz` file, or a torch `Dataset`."""

import io
import os
import zipfile
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from cl_core._internal.errors import InputError
from cl_core._internal.progress import Progress
from cl_core._internal.seeding import TorchRandomness
from cl_core.data.own.examples import TEST_WORDS, TRAIN_WORDS, Examples, clean, tested_words
from cl_core.data.own.framing import Framing
from cl_core.data.own.images import MAX_BYTES, channels_first, check_total, opened, square

_X, _Y = ("x", "images", "data", "features"), ("y", "labels", "targets")
_ITEM_X = ("image", "img", "pixel_values", "embedding", "features", "x", "path")
_ITEM_Y = ("label", "labels", "fine_label", "target", "class", "y")


def from_npz(path: Path, notes: list[str] | None = None) -> Examples:
    """The examples of a NumPy archive, read without unpickling anything."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES // 2**30} GB."
                )
        with np.load(path, allow_pickle=False) as saved:
            keys = {key.casefold(): key for key in saved.files}
            unused = list(saved.files)

            def pair(*parts: str) -> list[np.ndarray]:
                found = []
                for words in (_X, _Y):
                    spelt = [n for p in parts for w in words for n in (f"{w}_{p}", f"{p}_{w}")]
                    found += [keys[n.strip("_")] for n in spelt if n.strip("_") in keys][:1]
                if len(found) < 2:
                    return []
                unused[:] = [key for key in unused if key not in found]
                return [saved[key] for key in found]

            pairs = [pair("train", ""), *filter(None, [pair(*TEST_WORDS)])]
            if not pairs[0]:
                raise InputError(
                    f"{path} should hold x and y, or x_train, y_train, x_test and y_test. "
                    f"It holds {', '.join(saved.files)}."
                )
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{path} is refused: it holds Python objects, which could run code. Save "
                "numbers or plain text instead, as with labels.astype(str)."
            ) from None
        raise InputError(f"{path} is truncated, or is not an .npz file.") from None
    if unused and notes is not None:
        notes.append(f"These arrays are left out: {', '.join(unused)}.")
    return from_arrays(pairs, str(path))


def from_arrays(pairs: list[Any], where: str) -> Examples:
    """An (x, y) pair to train on, and perhaps another to test on. Their arrays are taken over."""
    images = [_as_examples(x, where) for x, _ in pairs]
    labels = [_flat_labels(y) for _, y in pairs]
    for x, y in zip(images, labels, strict=True):
        if y.shape != (len(x),) or x.shape[1:] != images[0].shape[1:] or x.dtype != images[0].dtype:
            raise InputError(
                f"{where} needs examples of one shape and type, and one label for each."
            )
    is_test = [bool(part) for part, y in enumerate(labels) for _ in y]
    names = [label_text(value) for y in labels for value in y.tolist()]
    joined = np.concatenate(images) if len(images) > 1 else images[0]
    return Examples(joined, names, is_test, numbers=numbers_in(names))


def from_torch(source: Any, size: int | Framing, label_key: str | None = None) -> Examples:
    """One dataset of items, a (train, test) pair of them, or arrays (x, y).

    An item is an (image, label) pair, or a dictionary with both, as in Hugging Face's datasets.
    """
    if _is_xy(source):
        return from_arrays([[_array(part).copy() for part in source]], "The (x, y) pair")
    parts = _parts(source)
    if not all(
        hasattr(part, "__getitem__") and hasattr(part, "__len__") and len(part) for part in parts
    ):
        raise InputError(
            f"A dataset is a name, a path or a torch Dataset with a length, not {source!r}."
        )
    items = [(part, index, bool(n)) for n, part in enumerate(parts) for index in range(len(part))]
    labels: list[str] = []
    numbers: dict[str, int] = {}
    names_by_source: dict[int, list[str]] = {}
    # A random transform is drawn once for each image, and the same way on every reading.
    randomness = TorchRandomness(0, "reading", torch.device("cpu"))
    with randomness.active(), Progress("Reading examples", len(items)) as progress:
        for row, (part, index, _) in enumerate(items):
            image, label, key = _pair(part[index], index, label_key)
            x = square(image, size) if isinstance(image, Image.Image) else _array(image)
            x = _as_examples(x[None], f"Item {index}")[0]
            if not row:
                check_total(len(items), x.nbytes)
                images = np.empty((len(items), *x.shape), x.dtype)
            if (x.shape, x.dtype) != (images.shape[1:], images.dtype):
                raise InputError(f"Item {index} is {x.dtype} {x.shape}, unlike those before it.")
            images[row] = x
            label = label.tolist() if hasattr(label, "tolist") else label
            if id(inner := _source_of(part, index)) not in names_by_source:
                names_by_source[id(inner)] = _class_names(inner, key)
            names = names_by_source[id(inner)]
            named = isinstance(label, int) and 0 <= label < len(names)
            labels.append(names[label] if named else label_text(label))
            if named:
                numbers.setdefault(labels[-1], label)
            progress.update(row + 1)
    own = numbers if len(set(numbers.values())) == len(set(labels)) else numbers_in(labels)
    return Examples(images, labels, [is_test for _, _, is_test in items], numbers=own)


def name_of(source: Any) -> str:
    """What to call a dataset that has no file name."""
    return "arrays" if _is_xy(source) else type(_parts(source)[0]).__name__


def _is_xy(source: Any) -> bool:
    """Whether it is an array of examples, or their rows as lists, and then their labels."""
    if not (isinstance(source, tuple | list) and len(source) == 2):
        return False
    return getattr(source[0], "ndim", 0) >= 2 or (
        _are_labels(source) and isinstance(source[0][0], list)
    )


def _are_labels(pair: Any) -> bool:
    """Whether the second of the `pair` holds a label for each item of the first."""
    are_lists = all(isinstance(part, list) or getattr(part, "ndim", 0) == 1 for part in pair)
    return are_lists and len(pair[0]) == len(pair[1]) > 0 and all(map(np.isscalar, pair[1]))


def _pair(item: Any, index: int, label_key: str | None) -> tuple[Any, Any, str | None]:
    """An item's example, its label, and the key of that if the item is a dictionary."""
    key = None
    if isinstance(item, Mapping):
        wanted = _ITEM_X, [label_key] if label_key else _ITEM_Y
        first, key = (next((name for name in names if name in item), None) for names in wanted)
        if first is None or key is None:
            raise InputError(
                f"Item {index} needs the keys 'image' and {wanted[1][0]!r}, and has {list(item)}. "
                "Name another key for the label with label_column."
            )
        item = item[first], item[key]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise InputError(f"Item {index} of the dataset is not an (image, label) pair.")
    image = item[0]
    if isinstance(image, Mapping):  # Hugging Face's, before it is decoded
        image = io.BytesIO(image["bytes"]) if image.get("bytes") else image.get("path")
    is_file = isinstance(image, str | os.PathLike | io.BytesIO)
    return opened(image) if is_file else image, item[1], key


def _source_of(data: Any, index: int) -> Any:
    """The dataset that an item comes from, inside torch's wrappers, which hide its class names."""
    if isinstance(data, torch.utils.data.Subset):
        return _source_of(data.dataset, int(data.indices[index]))
    if isinstance(data, torch.utils.data.ConcatDataset):
        part = bisect_right(data.cumulative_sizes, index)
        return _source_of(data.datasets[part], index - [0, *data.cumulative_sizes][part])
    return data


def _class_names(data: Any, key: str | None) -> list[str]:
    """What its label numbers stand for. After a `target_transform` that is not known."""
    if getattr(data, "target_transform", None) is not None:
        return []
    described = getattr(data, "features", None)  # where Hugging Face keeps them
    column = described.get(key) if isinstance(described, Mapping) else None
    names = [label_text(name) for name in getattr(column, "names", getattr(data, "classes", ()))]
    counts = Counter(names)  # ImageNet has two classes called crane
    return [f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names)]


def numbers_in(labels: list[str]) -> dict[str, int] | None:
    """The labels as numbers, if that is what they all are."""
    are_numbers = all(label.isdecimal() and str(int(label)) == label for label in set(labels))
    return {label: int(label) for label in set(labels)} if are_numbers else None


def _array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):  # NumPy has no bfloat16
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    return np.asarray(values)


def _flat_labels(y: np.ndarray) -> np.ndarray:
    """One label for each example, also from a column or from one-hot rows."""
    if y.shape[1:] == (1,):
        return y[:, 0]
    is_one_hot = y.ndim == 2 and np.isin(y, [0, 1]).all() and (y.sum(1) == 1).all()
    return y.argmax(1) if is_one_hot else y


def _parts(source: Any) -> list[Any]:
    """The training items, and the test items if there are any."""
    if isinstance(source, Mapping):
        names = TRAIN_WORDS, tested_words(source)
        train, test = ([source[name] for name in words if name in source][:1] for words in names)
        if not train:
            raise InputError(f"A dictionary of splits needs 'train', and has {list(source)}.")
        return train + test
    if not (isinstance(source, tuple | list) and len(source) == 2):
        return [source]
    if _are_labels(source):
        return [list(zip(*source, strict=True))]
    is_split = all(
        isinstance(part, torch.utils.data.Dataset | list) or hasattr(part, "features")
        for part in source
    )
    return list(source) if is_split else [source]


def _as_examples(x: np.ndarray, where: str) -> np.ndarray:
    """Byte images as NCHW, or finite floats."""
    if x.ndim < 2 or not x.size or x.dtype.kind not in "iuf":
        raise InputError(f"{where} should hold numbers, with one example to a row.")
    if x.dtype.kind != "f" and x.ndim in (3, 4):
        if x.min() < 0 or x.max() > 255:
            raise InputError(
                f"{where} has whole-number pixels outside 0..255. Scale them to floats."
            )
        x = x.astype(np.uint8, copy=False)
    elif not np.isfinite(x := x.astype(np.float32, copy=False)).all():
        raise InputError(f"{where} holds NaN or infinite values.")
    return channels_first(np.ascontiguousarray(x))


def label_text(value: object) -> str:
    """A label as the name of its class."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise InputError(f"A label must be text or a whole number, not {value!r}.")
    return clean(str(value))
