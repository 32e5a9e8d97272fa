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


def answers(backbone, monkeypatch, on=True):
    """A learner's probabilities after a step, and how often the faster convolution ran."""
    calls, real = [], winograd.convolve
    images = torch.rand(20, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    with winograd.switched(on), monkeypatch.context() as patch:
        patch.setattr(winograd, "convolve", lambda *a: calls.append(1) or real(*a))
        learner = Learner("er+aobc", backbone, lr=0.001)
        learner.observe(images, [0, 1] * 10)
        assert b"winograd" not in pickle.dumps(learner.export())
        return learner.probabilities(images), len(calls)


def test_it_is_used_and_changes_only_the_rounding(monkeypatch):
    (direct, never), (ours, calls) = (answers("reduced-resnet18", monkeypatch, on) for on in (0, 1))
    assert calls and not never
    torch.testing.assert_close(ours, direct, atol=1e-4, rtol=0)


def test_a_users_network_keeps_its_own_convolutions(monkeypatch):
    network = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), nn.Conv2d(64, 64, 3, padding=1))
    assert not answers(network, monkeypatch)[1]


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="PyTorch before 2.9.")
def test_it_stands_back_where_matrix_products_may_be_coarse(monkeypatch):
    before, torch.backends.mkldnn.matmul.fp32_precision = (
        torch.backends.mkldnn.matmul.fp32_precision,
        "bf16",
    )
    try:
        assert not answers("reduced-resnet18", monkeypatch)[1]
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = before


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
