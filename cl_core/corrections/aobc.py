"""Averaged OBC, which is a row of notebook 15's ablation."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import nn

from cl_core._internal.devices import send
from cl_core._internal.errors import InputError, number
from cl_core.correction import MemoryView
from cl_core.methods import Method
from cl_core.models import Classifier, linear
from cl_core.obc import OBC
from cl_core.settings import Training
from cl_core.state import State

CENTRE_STEPS = 20  #: the centre is a running mean over about this many draws from the memory


@dataclass(frozen=True)
class AOBC(OBC):
    """OBC on a moving average of the network, plus a vote from the surrogate classifier.

    OBC's classifier knows a class only by its few stored examples, which the network has
    overfitted. The surrogate has learned from all of them, and most of its bias is in the lengths
    and offsets of its rows. So we keep only each row's direction, measure the features from their
    mean over the memory, and add the result to OBC's logit:

        logit(c) = OBC(z)[c] + vote · (w[c] / ‖w[c]‖) · (z − centre)

    Equal lengths follow Hou et al. (2019), and centring follows Wang et al. (2019).

    Args:
        method, batch_size, smoothing, lr: As in `OBC`.
        vote: The weight of the surrogate's vote. 0 turns it off.
        decay: That of the moving average. 0 turns it off.
    """

    decay: float = field(default=0.997, kw_only=True)
    vote: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        number("AOBC's vote", self.vote)

    def check(self, training: Training) -> None:
        super().check(training)
        if self.vote and type(self.method).logits is not Method.logits:
            name = type(self.method).__name__
            raise InputError(f"{name} does not predict with its classifier, so use aobc(vote=0).")

    def setup(self, state: State) -> Classifier:
        classifier = super().setup(state)
        classifier.register_buffer("centre", torch.zeros(classifier.in_features))
        return classifier

    def step(self, state: State, classifier: Classifier, memory: MemoryView) -> None:
        super().step(state, classifier, memory)
        if len(state.memory):
            # This is the draw that OBC's step has used, so it needs no second pass.
            features, _ = memory.draw(self.batch_size)
            rate = 1 / min(state.step, CENTRE_STEPS)
            classifier.get_buffer("centre").lerp_(features.mean(0), rate)

    def output_layer(self, state: State, classifier: Classifier, memory: MemoryView) -> nn.Module:
        """`classifier` plus the vote of `memory`'s surrogate, added up into one linear layer."""
        surrogate = memory.surrogate.get_parameter("weight")
        # The rows of classes yet to come point nowhere in particular.
        votes = self.vote * F.normalize(surrogate) * send(state.seen, state.device)[:, None]
        weight = classifier.weight + votes
        bias = classifier.bias - votes @ classifier.get_buffer("centre")
        return linear(weight[: classifier.columns], bias[: classifier.columns])
