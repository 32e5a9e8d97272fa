"""The method's own classifier, on its averaged weights."""

import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import nn

from cl_core._internal.errors import InputError, number
from cl_core.correction import Correction, MemoryView
from cl_core.methods import Method
from cl_core.models import Classifier
from cl_core.settings import Training
from cl_core.state import State


@dataclass(frozen=True)
class EMA(Correction):
    """Predict with a moving average of the whole network (Soutif-Cormerais et al., 2023).

    It learns nothing and never looks at the memory, so it is the baseline that a correction on
    averaged features has to beat.

    Args:
        method: The method whose weights are averaged. It trains exactly as it would alone.
        decay: The share of the average that survives each step.
    """

    decay: float = field(default=0.997, kw_only=True)
    online: ClassVar[bool] = True
    needs_memory: ClassVar[bool] = False

    def check(self, training: Training) -> None:
        super().check(training)
        number("EMA's decay", self.decay, below=1, positive=True)
        if type(self.method).logits is not Method.logits:
            name = type(self.method).__name__
            raise InputError(f"{name} does not predict with its classifier, so it has no EMA.")

    def output_layer(self, state: State, classifier: Classifier, memory: MemoryView) -> nn.Module:
        """The surrogate of `memory`'s averaged network, with `classifier`'s columns in use."""
        layer: Any = copy.deepcopy(memory.surrogate)
        layer.columns = classifier.columns
        # A mask of the classes yet to come is not learned, and an average would never lift it.
        for name, buffer in state.classifier.named_buffers():
            layer.get_buffer(name).copy_(buffer)
        return layer
