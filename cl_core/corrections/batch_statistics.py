"""OBC with the other reading of BatchNorm, which its paper leaves open."""

from dataclasses import dataclass

import torch
from torch.func import functional_call

from cl_core._internal.errors import InputError
from cl_core.correction import MemoryView
from cl_core.models import Classifier
from cl_core.obc import OBC, smoothed_step
from cl_core.state import State


@dataclass(frozen=True)
class OBCBatch(OBC):
    """OBC whose pass over the memory normalises by that draw, as the pass of OBC − SC does.

    It still predicts with the running statistics.

    Args:
        method, batch_size, smoothing, lr: As in `OBC`.
        decay: Must stay 0, since an averaged network is never in training mode.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decay:
            raise InputError("obc-batch takes no decay, since an average has no training mode.")

    def images_read(self, new: int, stored: int) -> tuple[int, int]:
        return 0, min(self.batch_size, stored)

    def step(self, state: State, classifier: Classifier, memory: MemoryView) -> None:
        # The pass is in training mode, and its dropout must not use up the method's random numbers.
        with torch.random.fork_rng([state.device] * (state.device.type == "cuda")):
            step_on_batch_statistics(self, state, classifier)


def step_on_batch_statistics(obc: OBC, state: State, classifier: Classifier) -> None:
    """One of `obc`'s steps for the `classifier`, on a draw that goes through in training mode."""
    if len(drawn := state.memory.sample(obc.batch_size, state.randomness("correction"))):
        buffers = {name: buffer.clone() for name, buffer in state.extractor.named_buffers()}
        with torch.no_grad():  # on copies of the running statistics, which so stay as they are
            features = functional_call(state.extractor, buffers, drawn.x)
        smoothed_step(classifier, features, drawn.y, obc.smoothing, obc.rate(state, features))
