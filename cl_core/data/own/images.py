"""Image files of any size and colour mode, as RGB squares of bytes."""

import os
import warnings
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, TypeVar, cast

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from cl_core._internal.errors import InputError
from cl_core._internal.progress import Progress
from cl_core.data.own.examples import Examples, listing
from cl_core.data.own.framing import Framing, as_framing

MAX_PIXELS = 64_000_000
MAX_BYTES = 16 * 2**30
#: Not every format that Pillow knows: opening an EPS file would run Ghostscript on it.
FORMATS = [
    "JPEG",
    "PNG",
    "BMP",
    "GIF",
    "TIFF",
    "WEBP",
    "PPM",
    *["AVIF"] * (".avif" in Image.registered_extensions()),
]
#: Includes formats that we cannot read, so that those files are reported and not passed over.
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
SUFFIXES |= {".ppm", ".pgm", ".pbm", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".eps"}

Batch = TypeVar("Batch", np.ndarray, Tensor)


class Entry(NamedTuple):
    """An image file that has been listed, and not yet opened."""

    path: str
    label: str
    is_test: bool | None = None
    group: str | None = None

    def signature(self) -> tuple:
        """A value that changes when the file does."""
        try:
            status = Path(self.path).stat()
        except (OSError, ValueError):
            return (self,)
        return self, status.st_size, status.st_mtime_ns, status.st_ino


def is_excluded(path: PurePath, pattern: str | None) -> bool:
    """Whether the `path`, its name or that of one of its folders matches a shell `pattern`."""
    return bool(pattern) and any(
        fnmatch(part, pattern or "") for part in (path.as_posix(), *path.parts)
    )


def check_total(count: int, bytes_each: int) -> None:
    """Refuse examples that would not fit in the limit on a dataset's size."""
    if count * bytes_each > MAX_BYTES:
        raise InputError(
            f"{count:,} examples would take {count * bytes_each / 2**30:,.0f} GB, and the limit is "
            f"{MAX_BYTES // 2**30} GB. Choose a smaller size, or fewer examples."
        )


def channels_first(x: Batch) -> Batch:
    """A batch of images whose channels are first, last or absent, with them first."""
    if x.ndim == 3:
        return x[:, None]
    if x.ndim != 4 or x.shape[1] <= 4 or x.shape[3] not in (1, 3, 4):
        return x
    if isinstance(x, Tensor):
        return x.permute(0, 3, 1, 2).contiguous()
    return np.ascontiguousarray(x.transpose(0, 3, 1, 2))


def square(image: Image.Image, size: int | Framing) -> np.ndarray:
    """Upright, on white where it is transparent, scaled and cropped to its centre, as CHW."""
    return np.asarray(as_framing(size).apply(upright(image))).transpose(2, 0, 1)


def opened(path: str | os.PathLike | BinaryIO) -> Image.Image:
    """The picture in a file, upright and in RGB."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's remarks on odd metadata
            with Image.open(cast(str, path), formats=FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                return upright(image)
    except Exception as error:  # decoders raise many kinds
        raise InputError(f"{path}: {_cause(error)}") from None


def upright(image: Image.Image) -> Image.Image:
    """The picture as it is meant to be seen, in RGB, on white where it is transparent."""
    is_wide_tiff = (image.format, image.mode) == ("TIFF", "I")
    image = ImageOps.exif_transpose(image) or image
    if is_wide_tiff and 0 < np.asarray(image).max() < 256:
        raise ValueError("its 32-bit pixels have no known scale, so save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # `convert` would clip 16 bits at 255 instead of scaling them
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        raise ValueError("its pixels are floats, whose scale is unknown")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def decode_all(entries: list[Entry], size: int | Framing, skip_unreadable: bool) -> Examples:
    """Open every file, and report together all those that cannot be read."""
    framing = as_framing(size)
    images = np.empty((len(entries), 3, framing.size, framing.size), np.uint8)
    kept: list[Entry] = []
    unreadable = []
    with Progress("Reading images", len(entries)) as progress:
        for done, entry in enumerate(entries):
            try:
                images[len(kept)] = np.asarray(framing.apply(opened(entry.path))).transpose(2, 0, 1)
                kept.append(entry)
            except InputError as error:
                unreadable.append(str(error))
            progress.update(done + 1)
    if unreadable:
        report = f"{len(unreadable):,} image(s) cannot be read:{listing(unreadable, most=100)}"
        if not skip_unreadable:
            raise InputError(
                f"{report}\nMend them, or skip them with --skip-unreadable (in Python, "
                "cl_core.data.read(..., skip_unreadable=True))."
            )
        warnings.warn(f"{report}\nThey are skipped.", stacklevel=3)
    if emptied := sorted({e.label for e in entries} - {e.label for e in kept}):
        raise InputError(f"These classes have no readable image:{listing(emptied)}")
    _, labels, is_test, groups = zip(*kept, strict=True)
    return Examples(images[: len(kept)], list(labels), is_test, groups)


def _cause(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than the limit of {MAX_PIXELS // 10**6} million pixels"
    if isinstance(error, Image.UnidentifiedImageError):
        return f"it is damaged, or is none of {', '.join(FORMATS)}"
    return getattr(error, "strerror", None) or str(error)
