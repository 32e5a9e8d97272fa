"""LUCIR: a unified classifier by rebalancing."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cl_core._internal.devices import send
from cl_core.buffers import Batch
from cl_core.methods.shared import heads
from cl_core.methods.shared.distilling import Distilling
from cl_core.methods.shared.losses import cross_entropy_over
from cl_core.models import embed
from cl_core.state import State


@dataclass(frozen=True)
class LUCIR(Distilling):
    """A cosine classifier, features tied to the teacher's, and a margin (Hou et al., 2019).

    Args:
        smoothing: Must stay 0, since this loss has none.
        weight: The weight of the tie to the teacher's features.
        margin: The lead in cosine that an old class should have over new ones.
        negatives: How many of the closest new classes the margin applies to.
        sigma: Where the learned scale of the cosines starts. The authors' 1 needs many epochs to
            grow, and until then the softmax is nearly flat.
    """

    weight: float = 5.0
    margin: float = 0.5
    negatives: int = 2
    sigma: float = 10.0
    revision: ClassVar[int] = 2

    def setup(self, state: State) -> None:
        heads.drop_last_relu(state)
        heads.install_head(state, float(self.sigma))
        heads.add_teacher(state)

    def step(self, state: State, new: Batch) -> None:
        rows = state.classifier.weight.detach()
        counts = np.bincount(new.labels, minlength=len(state.seen))
        if state.old.any():
            length = rows[send(np.flatnonzero(state.old), state.device)].norm(dim=1).mean()
            for label in np.flatnonzero((counts > 0) & (counts == state.arrived)).tolist():
                features = embed(state.extractor, new[np.flatnonzero(new.labels == label)].x)
                rows[label] = length * F.normalize(F.normalize(features).mean(0), dim=0)
        before = rows.clone()
        super().step(state, new)
        # Put back, and not just given no gradient: momentum and weight decay would move them.
        rows.copy_(torch.where(send(state.old, state.device)[:, None], before, rows))

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        both, head = new + replayed, heads.head_of(state)
        features = state.extractor(both.x)
        loss = cross_entropy_over(head(features), both.y, state.seen)
        if not state.old.any():
            return loss
        current = np.flatnonzero(state.current)
        weight = self.weight * math.sqrt(state.old.sum() / max(len(current), 1))
        taught, _ = heads.ask_teacher(state, both.x)
        loss = loss + weight * (1 - F.cosine_similarity(features, taught)).mean()
        old = Batch(head.cosines(features), both.y)[np.flatnonzero(state.old[both.labels])]
        if len(old) and len(current):
            rivals = old.x[:, send(current, state.device)].topk(min(self.negatives, len(current)))
            loss = (
                loss + (self.margin - old.x.gather(1, old.y[:, None]) + rivals.values).relu().mean()
            )
        return loss
