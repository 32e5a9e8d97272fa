import copy
import pickle

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from cl_core import Experiment, Learner, gflops
from cl_core._internal.fast import winograd

SMALL = st.integers(1, 4)
LAYOUTS = st.sampled_from([torch.contiguous_format, torch.channels_last])


@given(SMALL, SMALL, SMALL, st.integers(2, 13), st.integers(2, 13), st.booleans(), LAYOUTS)
def test_it_is_a_convolution(count, inputs, outputs, height, width, has_bias, layout):
    random = torch.Generator().manual_seed(0)
    shapes = [(count, inputs + 1, height, width), (outputs + 1, inputs + 1, 3, 3), (outputs + 1,)]
    x, weight, bias = (torch.randn(shape, generator=random) for shape in shapes)
    given = [t.requires_grad_() for t in (x.contiguous(memory_format=layout), weight, bias)]
    given = given[: 2 + has_bias]
    ours, exact = winograd.convolve(*given), F.conv2d(*(t.double() for t in given), padding=1)
    assert ours.is_contiguous(memory_format=layout)
    gradient = torch.randn(exact.shape, generator=random)
    found, expected = ([y, *torch.autograd.grad(y, given, gradient)] for y in (ours, exact.float()))
    torch.testing.assert_close(found, expected, atol=3e-4, rtol=1e-4)


class Flattening(nn.Module):
    """`view` would fail if a convolution changed the memory layout."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1)

    def forward(self, x):
        return self.second(self.first(x).relu()).view(len(x), -1)


@pytest.mark.parametrize("backbone", [Flattening, "reduced-resnet18"])
def test_it_is_used_and_changes_only_the_rounding(backbone, monkeypatch):
    calls, real, answers = [], winograd.convolve, []
    monkeypatch.setattr(winograd, "convolve", lambda *a: calls.append(winograd.is_on) or real(*a))
    images = torch.rand(20, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    for on in (False, True):
        with winograd.switched(on):
            learner = Learner("er+aobc", backbone, lr=0.001)
            learner.observe(images, [0, 1] * 10)
            answers.append(learner.probabilities(images))
    assert calls and all(calls)
    torch.testing.assert_close(*answers, atol=1e-4, rtol=0)
    assert b"_internal.winograd" not in pickle.dumps(learner.export())


def test_a_copy_of_a_network_keeps_its_own_settings():
    winograd.install(conv := nn.Conv2d(1, 1, 3, padding=1))
    (other := copy.deepcopy(conv)).stride = 2, 2
    assert [layer(torch.ones(1, 1, 4, 4)).shape[-1] for layer in (conv, other)] == [4, 2]


def test_the_count_of_operations_is_the_same_on_every_processor():
    counts = set()
    for on in (False, True):
        with winograd.switched(on):
            counts.add(gflops(Experiment("fashion-mini", memory=10)))
    assert len(counts) == 1
