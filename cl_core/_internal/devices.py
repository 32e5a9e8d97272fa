"""Choosing a device, and reaching it without waiting for it."""

import ctypes
import platform
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.errors import InputError, one_of


def find_device(name: str | torch.device) -> torch.device:
    """The device called `name`, if this machine has it."""
    kind, colon, index = str(name).partition(":")
    one_of("device", kind, ["cpu", "cuda", "mps"])
    count = 1
    if kind == "cuda":
        count = torch.cuda.device_count()
    elif kind == "mps":
        count = int(torch.backends.mps.is_available())
    if not count or (colon and not (index.isdecimal() and int(index) < count)):
        raise InputError(
            f"Device {str(name)!r} is not available: PyTorch {torch.__version__} finds {count} "
            f"{kind} device(s) here. Use 'cpu', or see docs/install.md."
        )
    return torch.device(name)


def find_devices(names: str) -> list[str]:
    """The devices of a sweep: `cuda` means every GPU, and `cuda:0,cuda:2` just those."""
    devices = [str(find_device(name.strip())) for name in str(names).split(",")]
    if devices == ["cuda"]:
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return devices


def check_usable(device: torch.device, precision: str) -> None:
    """Refuse a `device` that cannot start, and point out one that must emulate the `precision`."""
    # A GPU is counted even when its driver is too old for this PyTorch to start it.
    if device.type == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"PyTorch {torch.__version__} sees a GPU and cannot start it. Its driver may be too "
            "old: update that, or install a build of PyTorch for it (docs/install.md)."
        )
    if precision == "bfloat16" and device.type == "cpu" and not has_bfloat16():
        warnings.warn(
            "This processor has no bfloat16 instructions, so precision='bfloat16' will be slower "
            "than float32, perhaps many times.",
            stacklevel=3,
        )


def has_bfloat16() -> bool:
    """Whether this processor multiplies in bfloat16 itself, so that nothing is emulated."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()  # every processor with AMX has these too


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Full float32 and repeatable kernels, whatever shortcuts the caller has allowed PyTorch."""
    backends: Any = torch.backends
    wanted: list[tuple[Any, str, Any]]
    wanted = [(backends.cudnn, "deterministic", True), (backends.cudnn, "benchmark", False)]
    # PyTorch raises when it reads an older flag that disagrees with those of 2.9, as `cudnn.flags`
    # and `torch.export` do. So both kinds are set, and the older first, since they overwrite.
    wanted.append((backends.cudnn, "allow_tf32", False))
    if hasattr(backends, "fp32_precision"):
        parts = [backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
        parts += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        wanted += [(part, "fp32_precision", "ieee") for part in parts]
    before = [(o, name, _or_default(partial(getattr, o, name), True)) for o, name, _ in wanted]
    matmul = _or_default(torch.get_float32_matmul_precision, "highest")
    try:
        torch.set_float32_matmul_precision("highest")
        for setting in wanted:
            setattr(*setting)
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        for setting in before:
            setattr(*setting)


def _or_default(read: Callable[[], Any], default: Any) -> Any:
    """An older flag cannot be read once the caller has set only the newer ones."""
    try:
        return read()
    except RuntimeError:
        return default


def send(values: np.ndarray | list[int], device: torch.device) -> Tensor:
    """Copy a few host values to the device. Under CUDA the copy is queued, not awaited."""
    tensor = torch.from_numpy(np.array(values, dtype=getattr(values, "dtype", np.int64)))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@cache
def keep_freed_memory() -> None:
    """Ask glibc to reuse a step's freed tensors, instead of having their pages faulted in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 256 * 2**20)
        libc.mallopt(mmap_threshold, 32 * 2**20)
