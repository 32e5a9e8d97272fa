"""Examples that are arrays already, in memory or in an `.npz` file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from cl_core._internal.errors import InputError
from cl_core.data.own.examples import Examples, label_text, numbers_in
from cl_core.data.own.images import MAX_BYTES, channels_first, to_bytes
from cl_core.data.own.splits import TEST_WORDS

_X, _Y = ("x", "images", "data", "features"), ("y", "labels", "targets")


def from_npz(path: Path, notes: list[str]) -> Examples:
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
    if unused:
        notes.append(f"These arrays are left out: {', '.join(unused)}.")
    return from_arrays(pairs, str(path))


def from_arrays(pairs: list[Any], where: str) -> Examples:
    """An (x, y) pair to train on, and perhaps another to test on. Their arrays are taken over."""
    xs, labels = [x for x, _ in pairs], [_flat_labels(y) for _, y in pairs]
    kinds = {(x.shape[1:], x.ndim > 2 and x.dtype.kind == "f") for x in xs}
    if len(kinds) > 1 or any(y.shape != x.shape[:1] for x, y in zip(xs, labels, strict=True)):
        raise InputError(f"{where} needs examples of one shape and type, and one label for each.")
    examples = as_examples(np.concatenate(xs) if len(xs) > 1 else xs[0], where)
    is_test = [bool(part) for part, y in enumerate(labels) for _ in y]
    names = [label_text(value) for y in labels for value in y.tolist()]
    return Examples(examples, names, is_test, numbers=numbers_in(names))


def as_examples(x: np.ndarray, where: str) -> np.ndarray:
    """Byte images as NCHW, or finite floats."""
    if x.ndim < 2 or not x.size or x.dtype.kind not in "iuf":
        raise InputError(f"{where} should hold numbers, with one example to a row.")
    if x.dtype.kind != "f" and x.ndim in (3, 4):
        try:
            return channels_first(np.ascontiguousarray(to_bytes(x)[0]))
        except InputError as error:
            raise InputError(f"{where}: {error}.") from None
    with np.errstate(over="ignore"):
        rounded = np.ascontiguousarray(x, np.float32)
    if not np.isfinite(rounded).all():
        raise InputError(f"{where} holds NaN or infinite values.")
    if x.ndim == 2 and x.dtype != np.float32 and _is_blurred(x, rounded):
        return np.ascontiguousarray(x, np.float64)
    return channels_first(rounded)


def _is_blurred(x: np.ndarray, rounded: np.ndarray) -> bool:
    """Whether float32 loses too much of a column that lies far from zero, such as timestamps."""
    low, high = (ends.astype(np.float64) for ends in (x.min(0), x.max(0)))
    # A column that differs only by float64's own rounding is constant.
    far = (high - low < np.abs(low) / 2) & (high - low > 1e-14 * np.abs(low))
    error = np.ptp(x[:, far] - rounded[:, far].astype(np.float64), axis=0)
    # Whole units count too, since the difference of two such columns may be a few seconds.
    return bool((error >= np.minimum(1, 1e-3 * x[:, far].std(0, np.float64))).any())


def _flat_labels(y: np.ndarray) -> np.ndarray:
    """One label for each example, also from a column or from one-hot rows."""
    if y.shape[1:] == (1,):
        return y[:, 0]
    is_one_hot = y.ndim == 2 and np.isin(y, [0, 1]).all() and (y.sum(1) == 1).all()
    return y.argmax(1) if is_one_hot else y
