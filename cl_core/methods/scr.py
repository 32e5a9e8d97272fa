"""Supervised contrastive replay."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core.buffers import Batch
from cl_core.correction import MemoryView
from cl_core.data.augment import contrastive_view
from cl_core.methods.er import ER
from cl_core.methods.shared.losses import contrastive
from cl_core.models import nearest_mean
from cl_core.state import State


@dataclass(frozen=True)
class SCR(ER):
    """A contrastive loss on two views, and class means to predict with (Mai et al., 2021).

    Its second view is augmented even where the protocol has no augmentation.

    Args:
        smoothing: Must stay 0, since this loss has none.
        temperature: Divides the cosines.
    """

    temperature: float = 0.1
    cost: ClassVar[float] = 2.1
    smooths: ClassVar[bool] = False
    needs_pixels: ClassVar[bool] = True

    def setup(self, state: State) -> None:
        width = state.classifier.in_features
        layers = nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128)
        state.private.projector = nn.Sequential(*layers).to(state.device)

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        both, projector = new + replayed, state.private.get_submodule("projector")
        views = [projector(state.extractor(x)) for x in (both.x, contrastive_view(both.x))]
        return supervised_contrastive(torch.cat(views), both.y.repeat(2), self.temperature)

    def logits(self, state: State, features: Tensor) -> Tensor:
        if not len(state.memory):
            return features.new_zeros(len(features), state.classifier.columns)
        return self._fitted(state)(features)

    def output_layer(self, state: State) -> Callable[[Tensor], Tensor]:
        """The class means take a pass over the memory, which then serves many predictions."""
        inherited = type(self).logits is SCR.logits and len(state.memory)
        return self._fitted(state) if inherited else super().output_layer(state)

    def _fitted(self, state: State) -> Callable[[Tensor], Tensor]:
        means = nearest_mean(*MemoryView(state).everything, state.classifier.columns)
        return Cosines(means.to(state.device), self.temperature)


class Cosines(nn.Module):
    """Each class's logit is the cosine with its row of `means`, over the `temperature`."""

    def __init__(self, means: nn.Module, temperature: float) -> None:
        super().__init__()
        self.means, self.temperature = means, temperature

    def forward(self, features: Tensor) -> Tensor:
        return _cosines(self.means, self.temperature, features)


def _cosines(means: nn.Module, temperature: float, features: Tensor) -> Tensor:
    """Saved exports name this function, so it keeps its name and its place."""
    return means(F.normalize(features, eps=1e-8)) / temperature


def supervised_contrastive(vectors: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Pull the `vectors` of one label together, and push the others apart."""
    unit, itself = F.normalize(vectors), torch.eye(len(labels), device=labels.device).bool()
    similarity = (unit @ unit.T / temperature).masked_fill(itself, torch.finfo(unit.dtype).min)
    return contrastive(similarity, (labels[:, None] == labels) & ~itself)
