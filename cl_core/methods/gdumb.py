"""GDumb, adapted to predict at any time."""

from dataclasses import dataclass

import numpy as np

from cl_core.buffers import Batch, Memory
from cl_core.methods.mro import MRO
from cl_core.state import State


@dataclass(frozen=True)
class GDumb(MRO):
    """MRO on the greedily balanced memory of Prabhu et al. (2020); see OBC, footnote 3.

    Args:
        smoothing: As in `ER`.
    """

    def populate(self, state: State, new: Batch) -> None:
        state.memory.offer(new, greedy_balancing, state.rng)


def greedy_balancing(memory: Memory, label: int, rng: np.random.Generator) -> int | None:
    """Keep the first examples of each class, up to an equal quota."""
    known = memory.offered[label] > 1
    if known and memory.stored[label] >= memory.capacity // np.count_nonzero(memory.offered):
        return None
    if len(memory) < memory.capacity:
        return len(memory)
    return memory.any_of(memory.largest(), rng)
