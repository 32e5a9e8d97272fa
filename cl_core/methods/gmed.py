"""Gradient-based memory editing."""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
import torch.nn.functional as F

from cl_core._internal.devices import send
from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.methods.shared.lookahead import look_ahead
from cl_core.state import State


@dataclass(frozen=True)
class GMED(ER):
    """Nudge stored images towards being forgotten, then replay them (Jin et al., 2021).

    The edit is x ← x + stride · (g′ − g − penalty · g), where g and g′ are the gradients of the
    replay loss on the pixels, before and after a virtual step on the new batch.

    Args:
        smoothing: As in `ER`.
        stride: The size of an edit, for pixels in 0..1. With the authors' 0.1, the learner
            forgets most of FashionMNIST (notebook 05).
        penalty: How strongly an edit also lowers the image's own loss.
    """

    stride: float = 0.01
    penalty: float = 0.01
    revision: ClassVar[int] = 2
    cost: ClassVar[float] = 2.5
    needs_pixels: ClassVar[bool] = True

    def setup(self, state: State) -> None:
        # Bytes would round the edits away, so the memory holds standardised floats. The stride
        # is meant for pixels in 0..1, and on that scale it has to be divided by the variance.
        scale = torch.ones((), device=state.device)
        if state.memory.x.dtype == torch.uint8:
            scale = state.standardise.get_buffer("std") ** -2
        state.private.register_buffer("scale", scale)
        state.memory.x = torch.empty_like(state.memory.x, dtype=torch.float32)

    def step(self, state: State, new: Batch) -> None:
        is_bytes = new.x.dtype == torch.uint8
        super().step(state, replace(new, x=state.standardise(new.x)) if is_bytes else new)

    def retrieve(self, state: State, new: Batch) -> Batch:
        slots = state.memory.draw(state.training.replay_size, state.rng)
        stored = state.memory[slots]
        if not slots:
            return stored
        x = stored.x.detach().requires_grad_()
        now, after = (
            torch.autograd.grad(F.cross_entropy(network(x), stored.y), x)[0]
            for network in look_ahead(state, new)
        )
        stride = self.stride * state.private.get_buffer("scale")
        edited = stored.x + stride * (after - now - self.penalty * now)
        state.memory.x[send(slots, state.device)] = edited
        return replace(stored, x=edited)
