"""A yardstick for features: the output layer that the whole stream would have allowed."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from cl_core.correction import MemoryView
from cl_core.corrections.bc import BC, refitted
from cl_core.models import Classifier, embed
from cl_core.state import State


class Archive(Classifier):
    """Holds a copy of every batch so far, on the CPU, and is saved with them."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__(features, classes)
        self.batches: list[tuple[Tensor, Tensor]] = []

    def get_extra_state(self) -> list[tuple[Tensor, Tensor]]:
        """The batches, for `state_dict`."""
        return list(self.batches)

    def set_extra_state(self, state: Any) -> None:
        """Take over the batches of a saved `state`."""
        self.batches = list(state)


@dataclass(frozen=True)
class Probe(BC):
    """BC's fit, on every example of the stream so far and not on the memory alone.

    It keeps the whole stream, so it is a measurement and not a way to learn continually. The
    errors that it leaves are those that the features cause.

    Args:
        method: The method whose features are measured. It trains exactly as it would alone.
        penalty, decay: As in `BC`.
    """

    def setup(self, state: State) -> Classifier:
        return Archive(state.classifier.in_features, state.classifier.out_features)

    def step(self, state: State, classifier: Any, memory: MemoryView) -> None:
        new = state.incoming
        classifier.batches.append((new.x.to("cpu", copy=True), torch.tensor(new.labels)))

    def output_layer(self, state: State, classifier: Any, memory: MemoryView) -> nn.Module:
        images, labels = map(torch.cat, zip(*classifier.batches, strict=True))
        features = embed(memory.extractor, images.to(state.device)).cpu()
        return refitted(features, labels, classifier.columns, self.penalty).to(state.device)
