"""Experience replay."""

from dataclasses import dataclass
from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from cl_core._internal.errors import InputError, number
from cl_core.buffers import Batch, reservoir
from cl_core.method import Method
from cl_core.state import State


@dataclass(frozen=True)
class ER(Method):
    """Train on the new examples together with a few stored ones (Chaudhry et al., 2019).

    A step is retrieve, loss, populate. Most other methods override one of the three.

    Args:
        smoothing: Label smoothing for the whole network (OBC, footnote 5).
    """

    smoothing: float = 0.0
    smooths: ClassVar[bool] = True  #: False in a subclass whose loss would ignore `smoothing`

    def __post_init__(self) -> None:
        super().__post_init__()
        if number("smoothing", self.smoothing, below=1) and not self.smooths:
            raise InputError(f"{type(self).__name__} has no label smoothing.")

    def step(self, state: State, new: Batch) -> None:
        for _ in range(state.training.updates):
            replayed = self.retrieve(state, new)
            state.update(self.loss(state, state.augment(new), state.augment(replayed)))
        # Last, so that an example is never replayed in the step in which it arrives.
        self.populate(state, new)

    def retrieve(self, state: State, new: Batch) -> Batch:
        """The stored examples to replay beside `new`."""
        return state.memory.sample(state.training.replay_size, state.rng)

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        """What one update minimises. `replayed` is empty until something is stored."""
        both = new + replayed
        logits = state.network(both.x)
        losses = F.cross_entropy(logits, both.y, reduction="none", label_smoothing=self.smoothing)
        return state.reduce(losses, len(new))

    def populate(self, state: State, new: Batch) -> None:
        """Offer the `new` examples to the memory."""
        state.memory.offer(new, reservoir, state.rng)
