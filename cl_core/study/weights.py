"""The weights that a backbone loads, which are part of a run's key."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from cl_core._internal.seeding import TorchRandomness, libraries_restored, seed_libraries
from cl_core.adapters.backbones import make_body, unwrapped
from cl_core.data.dataset import once_if_unedited
from cl_core.data.own.framing import timm_name
from cl_core.study.codehash import code_digest


def weights_of(backbone: Any) -> str | None:
    """A digest of the weights that a name or a function loads, since a hub or a file can change."""
    if timm_name(backbone):
        return weights_digest(backbone)
    return _made_by(backbone)[0] if _is_function(backbone) else None


def network_of(backbone: Any) -> Any:
    """The name or the module that a `backbone` is, or a module that its function makes."""
    return _made_by(backbone)[1] if _is_function(backbone) else unwrapped(backbone)


@cache
def weights_digest(backbone: str) -> str:
    """Of a network of timm's. Asking also fetches the weights for the workers."""
    with TorchRandomness(0, "network", torch.device("cpu")).active():
        return code_digest(dict(make_body(backbone, torch.empty(1, 3, 1, 1)).state_dict()))


def _is_function(backbone: object) -> bool:
    return callable(backbone) and not isinstance(backbone, nn.Module)


@once_if_unedited
def _made_by(function: Callable[[], nn.Module]) -> tuple[str | None, Any]:
    """A digest of what a backbone's `function` loads, if anything, and a network that it made.

    Tensors were loaded if they are the same under two seeds, unless all of those are plain fills.
    """
    made = []
    for seed in (0, 1):
        with TorchRandomness(seed, "network", torch.device("cpu")).active(), libraries_restored():
            seed_libraries(seed, 0)
            try:
                made.append(_tensors(network := unwrapped(function())))
            except Exception:  # the run will fail in the same way, and report it
                return None, None
    first, second = made
    same = {k: v for k, v in first.items() if k in second and v.equal(second[k])}
    is_loaded = any((values != values.flatten()[:1]).any() for values in same.values())
    return code_digest(same) if is_loaded else None, network


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """The weights, and the plain attributes too, which is where a mask is often kept."""
    held = dict(network.state_dict())
    for path, module in network.named_modules():
        held |= {f"{path}.{name}": value for name, value in vars(module).items()}
    return {
        name: (value.dequantize() if value.is_quantized else value).detach().cpu()
        for name, value in held.items()
        if isinstance(value, Tensor) and not (is_lazy(value) or value.is_sparse)
    }
