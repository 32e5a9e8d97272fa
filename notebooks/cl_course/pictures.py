"""Saving a figure: laid out once, and in 256 colours where nobody would see the difference."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image, ImageChops

from cl_core._internal.files import atomically

TOLERANCE = 12  #: the most, out of 255, by which a pixel's red, green, blue or opacity may change


def with_palette(png: bytes) -> bytes:
    """The PNG in 256 colours, or unchanged if it needs more, as a photograph does.

    A plot takes less than half the space, and pictures are much of the repository.
    """
    picture = Image.open(io.BytesIO(png)).convert("RGBA")
    reduced = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    if np.asarray(ImageChops.difference(picture, reduced.convert("RGBA"))).max() > TOLERANCE:
        return png
    file = io.BytesIO()
    reduced.save(file, format="png")
    return min(png, file.getvalue(), key=len)


@contextmanager
def laid_out(figure: Figure) -> Iterator[Bbox]:
    """Yields the figure's outline. Layout is most of the cost of saving, so it is done once."""
    engine = figure.get_layout_engine()
    figure.draw_without_rendering()
    outline = figure.get_tightbbox().padded(0.1)
    with mpl.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        try:
            yield outline
        finally:
            figure.set_layout_engine(engine)


def save_figure(figure: Figure, stem: Path, outline: Bbox | Literal["tight"] = "tight") -> None:
    """PNG and PDF, without a date, so that the same figure gives the same bytes."""
    picture, save = io.BytesIO(), partial(figure.savefig, dpi=150, bbox_inches=outline)
    save(picture, format="png", metadata={"Software": None})
    with atomically(Path(f"{stem}.png")) as file:
        file.write(with_palette(picture.getvalue()))
    with atomically(Path(f"{stem}.pdf")) as file:
        save(file, format="pdf", metadata={"CreationDate": None})
