"""Momentum knowledge distillation."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from cl_core._internal.errors import number
from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.methods.shared.averaging import update_average
from cl_core.methods.shared.losses import softened_divergence
from cl_core.models import copied
from cl_core.state import State


@dataclass(frozen=True)
class MKD(ER):
    """ER that distils from a moving average of its own weights (Michel et al., 2024).

    The average is the teacher. It sees the augmented batch, and the student must match its answer
    on both that and the plain batch. Between steps the network holds the mean of the two's weights,
    which is what predicts, and what a correction reads.

    Args:
        smoothing: Must stay 0, since this loss has none.
        decay: The share of the teacher that survives each step.
        weight: The weight of the distillation, beside the cross-entropy's 1.
        temperature: Both softmaxes of the distillation are softened by this.
    """

    decay: float = 0.99
    weight: float = 5.5
    temperature: float = 4.0
    cost: ClassVar[float] = 1.3  #: without augmentation, and so with one view
    keeps_plain_view: ClassVar[bool] = True
    smooths: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        number("MKD's decay", self.decay, below=1)

    def setup(self, state: State) -> None:
        # The teacher stays in training mode, so it normalises by the batch, as the student does.
        for name in ("teacher", "student"):
            state.private.add_module(name, copied(state.network).requires_grad_(False))

    def step(self, state: State, new: Batch) -> None:
        teacher, student = map(state.private.get_submodule, ("teacher", "student"))
        weights = [parameter.detach() for parameter in state.network.parameters()]
        for weight, own in zip(weights, student.parameters(), strict=True):
            weight.copy_(own)
        for _ in range(state.training.updates):
            state.update(self.loss(state, new, self.retrieve(state, new)))
            update_average(teacher, state.network, self.decay, state.step)
        for weight, own, taught in zip(
            weights, student.parameters(), teacher.parameters(), strict=True
        ):
            own.copy_(weight)
            weight.lerp_(taught, 0.5)
        self.populate(state, new)

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        """Unlike ER's, it is given the examples before their augmentation."""
        plain = new + replayed
        varied = state.augment(plain).x
        views = [state.network(varied)]
        if state.training.augment is not None:
            views.append(state.network(plain.x))
        with torch.no_grad():
            taught = state.private.get_submodule("teacher")(varied)[:, : views[0].shape[1]]
        apart = sum(softened_divergence(view, taught, self.temperature) for view in views)
        losses = F.cross_entropy(views[0], plain.y, reduction="none")
        return state.reduce(losses, len(new)) + self.weight * apart / len(views)
