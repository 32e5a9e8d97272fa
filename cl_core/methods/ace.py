"""Asymmetric cross-entropy."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cl_core._internal.devices import send
from cl_core.buffers import Batch
from cl_core.methods.er import ER
from cl_core.methods.shared.losses import masked_cross_entropy
from cl_core.state import State


@dataclass(frozen=True)
class ACE(ER):
    """New examples do not compete with old classes (Caccia et al., 2022).

    Their softmax leaves out every class that has been seen but is not in their batch, so they
    cannot push the representations of those classes away. Replayed examples use all classes.

    Args:
        smoothing: As in `ER`.
    """

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        both = new + replayed
        logits = state.network(both.x)
        hidden = np.zeros(logits.shape, bool)
        hidden[: len(new)] = state.seen[: logits.shape[1]]
        hidden[: len(new), new.labels] = False
        losses = masked_cross_entropy(logits, both.y, send(hidden, state.device), self.smoothing)
        return state.reduce(losses, len(new))
