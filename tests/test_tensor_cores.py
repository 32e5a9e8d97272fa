"""The GPU's convolution, run on the CPU by Triton's interpreter. test_cuda.py has the real one."""

from importlib.util import find_spec

import pytest

from helpers import python

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed.")

AGAINST_FLOAT64 = """
import torch
from cl_core._internal.fast.tensor_cores import convolve, works

assert works(torch.device("cpu"))
torch.manual_seed(0)
for side, inputs, outputs, size, stride in [(14, 3, 40, 3, 1), (7, 5, 9, 3, 2), (8, 4, 6, 1, 2)]:
    conv = torch.nn.Conv2d(inputs, outputs, size, stride, size // 2).double()
    x = torch.randn(3, inputs, side, side, dtype=torch.float64, requires_grad=True)
    exact, leaves = conv(x), [x, conv.weight, conv.bias]
    copies = [leaf.detach().float().requires_grad_() for leaf in leaves]
    found, upstream = convolve(conv, *copies), torch.randn_like(exact)
    ours = found, *torch.autograd.grad(found, copies, upstream.float())
    truths = exact, *torch.autograd.grad(exact, leaves, upstream)
    for value, truth in zip(ours, truths, strict=True):
        print(((value - truth).norm() / truth.norm()).item())
"""


def test_the_convolution_and_its_gradients_are_pytorch_s():
    errors = python("-c", AGAINST_FLOAT64, env={"TRITON_INTERPRET": "1"}).stdout.split()
    assert len(errors) == 12
    assert all(float(error) < 3e-6 for error in errors)


def test_where_triton_cannot_build_the_kernels_it_warns_and_does_not_fail():
    code = "from cl_core._internal.fast.tensor_cores import *; print(works(torch.device('cpu')))"
    done = python("-c", code, env={"TRITON_INTERPRET": "0"})
    assert done.stdout.strip() == "False"
    assert "slower path" in done.stderr


def test_a_card_without_tf32_takes_the_plain_path(monkeypatch):
    import torch

    from cl_core._internal.fast.tensor_cores import works

    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert not works(torch.device("cuda", 63))
