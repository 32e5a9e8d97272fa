"""Online coreset selection."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from cl_core.buffers import Batch
from cl_core.methods.cbrs import CBRS
from cl_core.methods.shared.gradients import directions
from cl_core.state import State


@dataclass(frozen=True)
class OCS(CBRS):
    """Keep the new examples whose gradients are typical, varied and kind to old classes.

    An online adaptation of Yoon et al. (2022). With `train_on_all`, the choice decides only what
    is stored.

    Args:
        smoothing: Must stay 0, since this loss has none.
        keep: How many of the new examples are chosen.
        affinity: The weight of kindness to old classes in the choice.
        replay_weight: The weight of the replayed examples' loss.
        train_on_all: Whether the examples that were not chosen are trained on too.
    """

    keep: int = 5
    affinity: float = 1000.0
    replay_weight: float = 1.0
    train_on_all: bool = False
    cost: ClassVar[float] = 3.0
    smooths: ClassVar[bool] = False

    @property
    def needs_tasks(self) -> bool:
        return True

    def step(self, state: State, new: Batch) -> None:
        replayed, rows = self.retrieve(state, new), list(range(len(new)))
        if len(new) > self.keep:
            gradients = directions(state, [new[[row]] for row in rows], unit=False)
            old = replayed[np.flatnonzero(state.old[replayed.labels])]
            reference = directions(state, [old])[0] if len(old) else None
            ranked = scores(gradients, reference, self.affinity).argsort(
                descending=True, stable=True
            )
            rows = sorted(ranked[: self.keep].tolist())
        chosen = new if self.train_on_all else new[rows]
        for update in range(state.training.updates):
            replayed = self.retrieve(state, new) if update else replayed
            state.update(self.loss(state, state.augment(chosen), state.augment(replayed)))
        for label, row in zip(*np.unique(new.labels, return_index=True), strict=True):
            if not state.memory.stored[label] and label not in new.labels[rows]:
                # Without this, a class that has no stored example might never get one.
                rows.append(int(row))
        self.populate(state, new[rows])

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        both = new + replayed
        losses = F.cross_entropy(state.network(both.x), both.y, reduction="none")
        replay = losses[len(new) :].sum() / max(len(replayed), 1)
        return losses[: len(new)].mean() + self.replay_weight * replay


def scores(gradients: Tensor, reference: Tensor | None, affinity: float) -> Tensor:
    """Cosine with the mean gradient, less the mean cosine, plus that with the unit `reference`."""
    unit = F.normalize(gradients, eps=1e-8)
    score = unit @ F.normalize(gradients.mean(0), dim=0, eps=1e-8) - unit @ unit.mean(0)
    return score if reference is None else score + affinity * (unit @ reference)
