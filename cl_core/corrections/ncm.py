"""The nearest class mean."""

from dataclasses import dataclass

from torch import nn

from cl_core.correction import Correction, MemoryView
from cl_core.models import Classifier, nearest_mean
from cl_core.state import State


@dataclass(frozen=True)
class NCM(Correction):
    """Predict the class whose mean stored feature has the highest cosine (Mai et al., 2021).

    It has no probabilities of its own, so they are reported as one-hot.

    Args:
        method: The method to correct, such as `ER()`. It trains exactly as it would alone.
        decay: Above 0, the features come from a moving average of the network's weights, with this
            decay.
    """

    def output_layer(self, state: State, classifier: Classifier, memory: MemoryView) -> nn.Module:
        return nearest_mean(*memory.everything, classifier.columns).to(state.device)
