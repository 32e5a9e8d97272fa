"""Gradient-based sample selection, in its greedy form."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.methods.shared.gradients import directions
from cl_core.state import State

GROUP = 10  #: stored examples behind each reference gradient


@dataclass(frozen=True)
class GSS(ER):
    """Keep the examples whose gradients are least like the memory's (Aljundi et al., 2019).

    Args:
        smoothing: As in `ER`.
        groups: How many groups of stored examples a new gradient is compared with.
    """

    groups: int = 10
    cost: ClassVar[float] = 2.0

    def step_cost(self, new: int, replayed: int) -> float:
        return super().step_cost(new, replayed) + 125  # the reference gradients

    def setup(self, state: State) -> None:
        state.private.register_buffer("scores", torch.zeros(state.memory.capacity))

    def populate(self, state: State, new: Batch) -> None:
        memory, scores = state.memory, state.private.get_buffer("scores").numpy()
        room = min(memory.capacity - len(memory), len(new))
        slots = list(range(len(memory), len(memory) + room))
        if not len(memory):
            scores[slots] = 0.1
            return memory.put(new, dict(enumerate(slots)))
        drawn = memory.draw(min(self.groups, max(1, len(memory) // GROUP)) * GROUP, state.rng)
        references = directions(
            state, [memory[drawn[i : i + GROUP]] for i in range(0, len(drawn), GROUP)]
        )

        def similarities(batches: list[Batch]) -> np.ndarray:
            return similarity(directions(state, batches), references).cpu().numpy()

        if not room and similarities([new])[0] < 0:
            count = min(len(new), len(memory))
            slots = state.rng.choice(len(memory), count, False, draw_chances(scores)).tolist()
        own = similarities([new[[row]] for row in range(len(slots))]) if slots else np.empty(0)
        chosen = {
            row: slot
            for row, (slot, score) in enumerate(zip(slots, own, strict=True))
            if room or state.rng.random() < replacement_chance(scores[slot], score)
        }
        scores[list(chosen.values())] = [own[row] for row in chosen]
        memory.put(new, chosen)


def similarity(gradients: Tensor, references: Tensor) -> Tensor:
    """Each unit gradient's highest cosine with a unit reference."""
    return (gradients @ references.T).amax(1)


def draw_chances(scores: np.ndarray) -> np.ndarray:
    """The more redundant a stored example, the likelier it is to be challenged."""
    weights = scores.astype(float) - scores.min() + 1e-8
    return weights / weights.sum()


def replacement_chance(old: float, new: float) -> float:
    """The chance that an example scoring `new` takes the slot of one scoring `old`."""
    return (old + 1) / (old + new + 2) if old + new + 2 > 0 else 0.5
