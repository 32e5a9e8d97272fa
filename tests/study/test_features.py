"""A frozen network's features are computed once, and change no result."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

from cl_core import run, sweep
from cl_core.methods import ER
from cl_core.study import features
from cl_core.study.train import Trajectory
from helpers import EVERY_METHOD, experiment, small_network, toy

with torch.random.fork_rng():
    torch.manual_seed(0)
    NETWORK = small_network()


def frozen(method="er", **settings):
    return experiment(method, **{"backbone": NETWORK, "freeze": True} | settings)


@pytest.fixture
def passes(monkeypatch):
    """How many images each call has sent through the network to be cached."""
    counts, make = [], features.whole_chunks

    def counting(*arguments):
        return lambda images: counts.append(len(images)) or make(*arguments)(images)

    monkeypatch.setattr(features, "whole_chunks", counting)
    return counts


def on_pixels(planned, home):
    (trajectory := Trajectory({"": planned})).run()
    return trajectory.monitor.records()[""]


@pytest.mark.parametrize("name", [*EVERY_METHOD, "er+obc", "er+aobc", "er+even", "er+bc", "er+ncm"])
def test_every_method_gets_what_it_gets_on_pixels(name, home, passes):
    cached, plain = run(frozen(name)).record, on_pixels(frozen(name), home)
    assert bool(passes) == (name not in ("gmed", "scr"))
    assert cached["metrics"] == pytest.approx(plain["metrics"], abs=0.02)
    assert cached["confusion"] == plain["confusion"]


def test_a_network_that_a_function_makes_leaves_the_first_weights_as_they_were(home):
    planned = frozen(backbone=small_network, seed=3, validation=0.2)
    assert run(planned).record["metrics"] == pytest.approx(on_pixels(planned, home)["metrics"])


def test_each_image_is_seen_once_and_only_when_it_is_needed(passes):
    run(frozen(steps=2))
    assert passes == [20, 40]
    sweep([frozen(m, seed=seed) for m in ("er", "slda") for seed in (1, 2)], workers=1)
    assert passes == [20, 40, 140]


@pytest.mark.parametrize(
    "change",
    [
        {"dataset": toy(train=41)},
        {"backbone": small_network()},
        {"backbone": nn.Sequential(NETWORK, nn.Tanh())},
        {"mean": [0.1], "std": [0.5]},
        {"image_size": 7},
    ],
    ids=lambda change: next(iter(change)),
)
def test_other_data_weights_or_preprocessing_get_other_features(change, passes):
    run(frozen())
    run(frozen(**change))
    assert sum(passes) >= 400


def test_a_damaged_file_is_computed_again(home):
    first = run(frozen())
    files = sorted(home.rglob("features/*/*/0.npz"))
    files[0].write_bytes(files[0].read_bytes()[:100])
    content = bytearray(files[1].read_bytes())
    content[1000] ^= 64
    files[1].write_bytes(content)
    assert run(frozen(), force=True).record["metrics"] == first.record["metrics"]


@dataclass(frozen=True)
class Mirrored(ER):
    def loss(self, state, new, replayed):
        assert new.x.ndim == 4
        return super().loss(state, new, replayed)


class Blind(ER):
    needs_pixels: ClassVar[bool] = False


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(x.flatten(1)) + torch.rand(len(x), 1)


@pytest.mark.parametrize(
    ("settings", "is_cached"),
    [
        ({"method": Mirrored()}, False),
        ({"method": Blind()}, True),
        ({"augment": "crop-flip"}, False),
        ({"backbone": Noisy(64, 8)}, False),
        ({"freeze": False}, False),
    ],
)
def test_what_may_need_pixels_gets_them(settings, is_cached, passes, home):
    result = run(frozen(**settings))
    assert bool(passes) == is_cached
    assert np.array_equal(result.confusion, on_pixels(frozen(**settings), home)["confusion"])
