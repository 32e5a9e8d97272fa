"""Convolutions in float32 on a GPU's tensor cores, for maps whose channels lie side by side.

Each factor is split into a large and a small TF32 part, and three products stand for one (Ootomo
and Yokota, 2022), so the result has float32's accuracy. Every sum has a fixed order.
"""
# mypy: disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types.

import warnings
from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

ROWS, COLUMNS, DEPTH = TILES = 64, 32, 32  #: the sides of the tiles that are multiplied
SHARE = 512  #: pixels in each partial sum of a weight's gradient


@triton.jit(do_not_specialize=["pixels"])
def _convolve(
    source, weight, bias, target, pixels,
    SIDE: tl.constexpr, FROM: tl.constexpr, TARGET_SIDE: tl.constexpr, TO: tl.constexpr,
    SIZE: tl.constexpr, STRIDE: tl.constexpr, BACKWARD: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """The convolution, or if `BACKWARD` its transpose, which gives the input's gradient."""
    pixel = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    to = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    image = pixel // (TARGET_SIDE * TARGET_SIDE)
    row, column = pixel // TARGET_SIDE % TARGET_SIDE, pixel % TARGET_SIDE
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SIZE * SIZE * FROM, DEPTH):
        term = start + tl.arange(0, DEPTH)
        tap, channel = term // FROM, term % FROM
        down, right = (tap // SIZE - SIZE // 2)[None, :], (tap % SIZE - SIZE // 2)[None, :]
        used = tap < SIZE * SIZE
        if BACKWARD:
            y, x = row - down, column - right
            inside = (y >= 0) & (x >= 0) & (y % STRIDE == 0) & (x % STRIDE == 0)
            y, x = y // STRIDE, x // STRIDE
            at = ((channel * SIZE * SIZE + tap) * TO)[:, None] + to
        else:
            y, x = row * STRIDE + down, column * STRIDE + right
            inside = (y >= 0) & (x >= 0)
            at = to * (SIZE * SIZE * FROM) + term[:, None]
        inside = inside & (y < SIDE) & (x < SIDE) & (pixel < pixels) & used[None, :]
        place = ((image * SIDE + y) * SIDE + x) * FROM + channel[None, :]
        patch = tl.load(source + place, inside, 0.0)
        factor = tl.load(weight + at, used[:, None] & (to < TO), 0.0)
        total += tl.dot(patch, factor, input_precision="tf32x3")
    if bias is not None:
        total += tl.load(bias + to, to < TO, 0.0)
    tl.store(target + pixel * TO + to, total, (pixel < pixels) & (to < TO))


@triton.jit(do_not_specialize=["pixels"])
def _correlate(
    source, upstream, parts, pixels,
    SIDE: tl.constexpr, FROM: tl.constexpr, TARGET_SIDE: tl.constexpr, TO: tl.constexpr,
    SIZE: tl.constexpr, STRIDE: tl.constexpr, SHARE: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """The weight's gradient from one share of the pixels."""
    term = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    to = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tap, channel, share = term // FROM, term % FROM, tl.program_id(2)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SHARE, DEPTH):
        pixel = share * SHARE + start + tl.arange(0, DEPTH)
        image = (pixel // (TARGET_SIDE * TARGET_SIDE))[None, :]
        y = (pixel // TARGET_SIDE % TARGET_SIDE * STRIDE)[None, :] + tap // SIZE - SIZE // 2
        x = (pixel % TARGET_SIDE * STRIDE)[None, :] + tap % SIZE - SIZE // 2
        inside = (y >= 0) & (y < SIDE) & (x >= 0) & (x < SIDE)
        inside = inside & (tap < SIZE * SIZE) & (pixel < pixels)[None, :]
        patch = tl.load(source + ((image * SIDE + y) * SIDE + x) * FROM + channel, inside, 0.0)
        known = (pixel < pixels)[:, None] & (to < TO)
        factor = tl.load(upstream + pixel[:, None] * TO + to, known, 0.0)
        total += tl.dot(patch, factor, input_precision="tf32x3")
    at = (share * TO + to) * (SIZE * SIZE * FROM) + term
    tl.store(parts + at, total, (tap < SIZE * SIZE) & (to < TO))


def _last(values: Tensor) -> Tensor:
    return values.permute(0, 2, 3, 1).contiguous()


def _product(x: Tensor, weight: Tensor, bias: Any, side: int, stride: int, back: bool) -> Tensor:
    channels = weight.shape[3 if back else 0]
    y, pixels = x.new_empty(len(x), side, side, channels), len(x) * side**2
    grid = triton.cdiv(pixels, ROWS), triton.cdiv(channels, COLUMNS)
    sizes = *x.shape[2:], side, channels, weight.shape[1], stride
    _convolve[grid](x, weight, bias, y, pixels, *sizes, back, *TILES)
    return y


class _Convolution(torch.autograd.Function):
    """All its tensors have their channels last."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return _product(x, weight, bias, triton.cdiv(x.shape[1], stride), stride, back=False)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        (x, weight), upstream = ctx.saved_tensors, upstream.contiguous()
        of_x = of_weight = None
        if ctx.needs_input_grad[0]:
            of_x = _product(upstream, weight, None, x.shape[1], ctx.stride, back=True)
        if ctx.needs_input_grad[1]:
            pixels = upstream.shape[:3].numel()
            parts = x.new_empty(triton.cdiv(pixels, SHARE), *weight.shape)
            rows = triton.cdiv(weight.shape[1:].numel(), ROWS)
            grid = rows, triton.cdiv(len(weight), COLUMNS), len(parts)
            sizes = *x.shape[2:], *upstream.shape[2:], weight.shape[1], ctx.stride
            _correlate[grid](x, upstream, parts, pixels, *sizes, SHARE, *TILES)
            of_weight = parts.sum(0)
        return of_x, of_weight, upstream.sum((0, 1, 2)) if ctx.needs_input_grad[2] else None, None


def convolve(conv: nn.Conv2d, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """In the place of `_conv_forward`, for a square kernel that is padded by half its side."""
    is_plain = not (
        torch._C._are_functorch_transforms_active() or torch.is_autocast_enabled("cuda")
    )
    if not is_plain or x.shape[2] != x.shape[3] or not 0 < x.numel() < 2**26:
        return nn.Conv2d._conv_forward(conv, x, weight, bias)
    return _Convolution.apply(_last(x), _last(weight), bias, conv.stride[0]).permute(0, 3, 1, 2)


@cache
def works(device: torch.device) -> bool:
    """Whether Triton can build the kernels here, which takes a recent card and a C compiler."""
    # For a card without TF32, Triton would build them all the same, without the tensor cores.
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return False
    x, weight = (torch.ones(shape, device=device) for shape in [(1, 32, 32, 20), (20, 3, 3, 20)])
    try:
        with torch.cuda.device_of(x):
            _product(x, weight, None, side=32, stride=1, back=False)
    except Exception as error:
        warnings.warn(f"Runs take the slower path, since Triton failed: {error}", stacklevel=2)
        return False
    return True
