"""Adversarial Shapley value experience replay."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.models import embed
from cl_core.state import State


@dataclass(frozen=True)
class ASER(ER):
    """Replay what helps a neighbour vote on the memory and hinders one on the new batch.

    After Shim et al. (2021). It is ER until the memory is full.

    Args:
        smoothing: As in `ER`.
        neighbours: How many vote.
        per_class: How many stored examples of each class are drawn: by default 9, or 2 with 100
            classes or more.
    """

    neighbours: int = 3
    per_class: int | None = None

    def step_cost(self, new: int, replayed: int) -> float:
        return super().step_cost(new, replayed) + 60  # the candidates' features

    def retrieve(self, state: State, new: Batch) -> Batch:
        memory, wanted = state.memory, state.training.replay_size
        if not 0 < memory.capacity == len(memory):
            return super().retrieve(state, new)
        candidates, probes = self.stratified(state)
        pool = features_of(state, memory[candidates])
        score = -shapley(pool, features_of(state, new), self.neighbours).mean(0)
        if probes:
            score += shapley(pool, features_of(state, memory[probes]), self.neighbours).mean(0)
        best = [
            candidates[i] for i in score.argsort(descending=True, stable=True)[:wanted].tolist()
        ]
        return memory[best + self.others(state, best, wanted - len(best))]

    def populate(self, state: State, new: Batch) -> None:
        memory, classes = state.memory, len(state.seen)
        is_full = 0 < memory.capacity == len(memory)
        probes = self.stratified(state)[0] if is_full else []
        stored = self.others(state, probes, self.quota(state) * classes) if is_full else []
        if not stored:
            return super().populate(state, new)
        threshold = state.rng.uniform(0, 1 / classes)
        rare = new[np.flatnonzero(memory.stored[new.labels] / len(memory) < threshold)]
        pool, voters = (
            features_of(state, memory[stored] + new),
            features_of(state, memory[probes] + rare),
        )
        memory.put(new, swaps(shapley(pool, voters, self.neighbours).sum(0), stored))

    def quota(self, state: State) -> int:
        """How many stored examples of each class a draw takes."""
        return self.per_class or (2 if len(state.seen) >= 100 else 9)

    def stratified(self, state: State) -> tuple[list[int], list[int]]:
        """Two disjoint draws from each class. The first takes at most half, to leave a second."""
        first, second, quota = [], [], self.quota(state)
        for slots in filter(None, state.memory.slots):
            picks = state.rng.choice(len(slots), min(2 * quota, len(slots)), replace=False)
            split = min(quota, -(-len(slots) // 2))
            first += [slots[i] for i in picks[:split]]
            second += [slots[i] for i in picks[split : split + quota]]
        return first, second

    def others(self, state: State, taken: list[int], count: int) -> list[int]:
        """Up to `count` uniformly drawn slots that are not `taken`."""
        drawn, excluded = state.memory.draw(count + len(taken), state.rng), set(taken)
        return [slot for slot in drawn if slot not in excluded][:count]


def features_of(state: State, batch: Batch) -> Batch:
    """The `batch` with features in the place of its images."""
    return replace(batch, x=embed(state.extractor, batch.x))


def shapley(candidates: Batch, probes: Batch, neighbours: int) -> Tensor:
    """Row e, column i: how much candidate i helps a nearest-neighbour vote on probe e."""
    order = torch.cdist(probes.x, candidates.x).argsort(dim=1, stable=True)
    right = (candidates.y[order] == probes.y[:, None]).float()
    ranks = torch.arange(1, len(candidates), device=order.device).clamp(min=neighbours)
    steps = torch.cat([(right[:, :-1] - right[:, 1:]) / ranks, right[:, -1:] / len(candidates)], 1)
    return torch.empty_like(steps).scatter_(1, order, steps.flip(1).cumsum(1).flip(1))


def swaps(values: Tensor, stored: list[int]) -> dict[int, int]:
    """New rows, whose values follow the stored ones, take the slots of those that they beat."""
    ranked, size = values.argsort(descending=True, stable=True).tolist(), len(stored)
    entering = [index - size for index in ranked[:size] if index >= size]
    leaving = [stored[index] for index in ranked[size:] if index < size]
    return dict(zip(entering, leaving, strict=True))
