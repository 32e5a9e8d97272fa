"""Storing a picture in 256 colours, where nobody would see the difference."""

import io

import numpy as np
from PIL import Image, ImageChops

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
