"""The GSA appendix's diagnostics, for any method. They only watch."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core._internal.devices import send
from cl_core.learner import Learner
from cl_core.models import CHUNK


class Diagnostics:
    """Sums the gradients that really reach the logits, so it needs to know nothing of the loss.

    Under cross-entropy the positive parts are the P, and the negative parts the N, of the
    appendix, divided by the size of the batch.
    """

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.log: dict[str, Any] = {
            "gradients": {"positive": [], "negative": []},
            "losses": {"step": [], "new": [], "stored": []},
        }
        self.sums = torch.zeros(2, len(learner.classes), device=learner.device)

    def attach(self) -> None:
        """Call this once the learner has its final network."""
        self.learner.state.classifier.register_forward_hook(self._watch)

    def end_task(self) -> None:
        """Log the sums of the task that has ended, and start anew."""
        for rows, sums in zip(self.log["gradients"].values(), self.sums.tolist(), strict=True):
            rows.append([float(f"{value:.4g}") for value in sums])
        self.sums.zero_()

    def probe(self, images: Tensor, labels: list[int]) -> None:
        """The cross-entropy of a batch that is about to be learned, and of stored examples."""
        state, own = self.learner.state, self.learner.outputs.own
        rng = state.randomness("diagnostics")
        stored = state.memory.sample(max(CHUNK - len(labels), 10), rng)
        if len(stored):
            losses = self.log["losses"]
            losses["step"].append(state.step + 1)
            pairs = {"new": (images, send(labels, images.device)), "stored": (stored.x, stored.y)}
            for name, (x, y) in pairs.items():
                log_p = own.logits(own.features(x)).log_softmax(1)
                # A class that cannot be predicted yet would otherwise have an infinite loss.
                losses[name].append(round(F.nll_loss(log_p.clamp(min=-30), y.cpu()).item(), 3))

    def _watch(self, _: nn.Module, __: tuple, logits: Tensor) -> None:
        if logits.requires_grad:
            logits.register_hook(self._add)

    def _add(self, gradient: Tensor) -> None:
        # A method's trial steps and scoring passes have gradients too, which must not count.
        if self.learner.state.updating:
            self.sums[0] += gradient.clamp(min=0).sum(0)
            self.sums[1] -= gradient.clamp(max=0).sum(0)
