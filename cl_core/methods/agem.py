"""Averaged gradient episodic memory."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from cl_core._internal.devices import send
from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.methods.shared.gradients import flat_gradient, trained
from cl_core.state import State


@dataclass(frozen=True)
class AGEM(ER):
    """Train on the new batch, but never against the memory's gradient (Chaudhry et al., 2019).

    The replay loss itself is never minimised, so expect little more than no replay at all. What is
    projected is the optimiser's step. Under the paper's SGD that is the same as projecting the
    gradient, but Adam would turn a projected gradient against the memory again.

    Args:
        smoothing: Must stay 0, since this loss has none.
    """

    cost: ClassVar[float] = 1.2
    smooths: ClassVar[bool] = False

    def step(self, state: State, new: Batch) -> None:
        for _ in range(state.training.updates):
            replayed, batch = state.augment(self.retrieve(state, new)), state.augment(new)
            weights = [weight.detach() for weight in trained(state)] if len(replayed) else []
            if weights:
                reference, before = flat_gradient(state, replayed), _flat(weights)
            state.update(F.cross_entropy(state.network(batch.x), batch.y))
            if weights:
                descent = project(before - _flat(weights), reference * _movable(state))
                parts = (before - descent).split([weight.numel() for weight in weights])
                for weight, part in zip(weights, parts, strict=True):
                    weight.copy_(part.view(weight.shape))
        self.populate(state, new)


def project(g: Tensor, h: Tensor) -> Tensor:
    """Remove from g its component against h, if it has one."""
    return g - torch.where(h @ h < 1e-12, 0, (g @ h).clamp(max=0) / (h @ h)) * h


def _flat(tensors: list[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _movable(state: State) -> Tensor | float:
    """1 for each trained weight, but 0 for those of the classes to come while they are frozen."""
    if state.training.unseen != "frozen" or state.seen.all():
        return 1.0
    seen, own = send(state.seen, state.device), {*map(id, state.classifier.parameters())}
    ones = [(torch.ones_like(weight), id(weight) in own) for weight in trained(state)]
    return _flat([(one.t() * seen).t() if is_own else one for one, is_own in ones])
