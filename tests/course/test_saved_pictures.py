import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from cl_course.pictures import TOLERANCE, with_palette
from cl_course.presenter import png


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"), dtype=int)


def plot(seed):
    figure = Figure(figsize=(4, 3))
    figure.subplots().plot(np.random.default_rng(seed).normal(size=(50, 4)).cumsum(0))
    return figure


@pytest.mark.parametrize("seed", range(3))
def test_a_plot_takes_half_the_space_and_looks_the_same(seed):
    full = png(plot(seed))
    small = with_palette(full)
    assert len(small) < len(full) / 2
    assert np.abs(pixels(small) - pixels(full)).max() <= TOLERANCE
    assert small == with_palette(full)


def test_a_picture_of_many_colours_keeps_them():
    figure = Figure(figsize=(2, 2))
    figure.subplots().imshow(np.random.default_rng(0).random((64, 64, 3)))
    assert with_palette(full := png(figure)) == full


def test_a_transparent_background_stays_transparent():
    figure = plot(0)
    figure.patch.set_alpha(0)
    assert pixels(with_palette(png(figure)))[0, 0, 3] == 0
