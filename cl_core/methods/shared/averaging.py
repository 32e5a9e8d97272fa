"""A moving average of a network's weights, to predict with or to learn from."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from cl_core.models import copied

Network = TypeVar("Network", bound=nn.Module)
WARM_UP = 4  #: early on, step t gets a weight of at least 4 / t, so the random start is forgotten


def start_average(network: Network) -> Network:
    """A frozen copy of the `network`, for `update_average` to move."""
    return copied(network).requires_grad_(False).eval()


def update_average(average: nn.Module, network: nn.Module, decay: float, step: int) -> None:
    """Move the average, and its BatchNorm statistics, towards the network after `step`."""
    move_towards(_floats(average), _floats(network), decay, step)


def move_towards(averages: list[Tensor], values: list[Tensor], decay: float, step: int) -> None:
    """Move each of the `averages` towards its value after `step`."""
    if averages:
        move = get_ema_multi_avg_fn(min(decay, max(1 - WARM_UP / step, 0)))
        move(averages, values, torch.tensor(step))


def _floats(network: nn.Module) -> list[Tensor]:
    return [t for t in (*network.parameters(), *network.buffers()) if t.is_floating_point()]
