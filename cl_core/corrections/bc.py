"""Bias correction after training."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core._internal.errors import number
from cl_core.correction import Correction, MemoryView
from cl_core.models import Classifier, linear
from cl_core.state import State


@dataclass(frozen=True)
class BC(Correction):
    """Post-training bias correction (Section 3.4): refit the classifier to the whole memory.

    It minimises the mean cross-entropy plus `penalty` · ‖W‖². Stored features are often
    separable, and then have no optimum without the penalty.

    Args:
        method: The method to correct, such as `ER()`. It trains exactly as it would alone.
        penalty: The weight of that penalty.
        decay: Above 0, the features come from a moving average of the network's weights, with this
            decay.
    """

    penalty: float = 0.001

    def __post_init__(self) -> None:
        number("BC's penalty", self.penalty, positive=True)

    def output_layer(self, state: State, classifier: Classifier, memory: MemoryView) -> nn.Module:
        return refitted(*memory.everything, classifier.columns, self.penalty).to(state.device)


def refitted(features: Tensor, labels: Tensor, classes: int, penalty: float) -> nn.Linear:
    """The linear layer with the least mean cross-entropy plus `penalty` · ‖W‖², by L-BFGS."""
    features = features.double()
    # Fitting centred features finds the same optimum in far fewer iterations.
    centre = features.mean(0)
    features = features - centre
    weight = features.new_zeros(classes, features.shape[1], requires_grad=True)
    bias = features.new_zeros(classes, requires_grad=True)
    solver = torch.optim.LBFGS(
        [weight, bias],
        max_iter=2000,
        history_size=20,
        tolerance_grad=1e-6,
        tolerance_change=1e-12,
        line_search_fn="strong_wolfe",
    )

    def objective() -> Tensor:
        solver.zero_grad()
        loss = F.cross_entropy(F.linear(features, weight, bias), labels)
        loss = loss + penalty * weight.square().sum()
        loss.backward()
        return loss.detach()

    solver.step(objective)
    return linear(weight, bias - weight @ centre)
