"""The settings of training that every method shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from cl_core._internal.errors import number, one_of, whole
from cl_core.data.augment import AUGMENTATIONS, Augment

Optimiser = str | Callable[[list[nn.Parameter]], torch.optim.Optimizer]
OPTIMISERS: dict[str, Any] = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "fine-tune": torch.optim.Adam,  # with a slower rate for the feature extractor
    "adam-gsa": partial(torch.optim.Adam, betas=(0.9, 0.99), weight_decay=1e-4),
}
ADAMS = ("adam", "adam-gsa", "fine-tune")
ADAM_LR = 0.001
#: Under `fine-tune`, `lr` is the feature extractor's rate, and the output layer keeps `ADAM_LR`.
FINE_TUNE_LR = 3e-5


class Unchosen(str):
    """A default that reads as its text, and can be told from the same text given on purpose."""


SGD = Unchosen("sgd")


def optimiser_for(optimiser: Optimiser, lr: float | None, is_fine_tuned: bool) -> Optimiser:
    """SGD at its usual rate wrecks a pretrained network, so that must be asked for."""
    if not isinstance(optimiser, Unchosen):
        return optimiser
    return "fine-tune" if is_fine_tuned and lr is None else str(optimiser)


@dataclass(frozen=True)
class Training:
    """The part of a protocol that every method shares. docs/protocol.md explains each field."""

    memory: int = 1000
    seed: int = 0
    replay_size: int = 10
    updates: int = 1
    optimiser: Optimiser = "sgd"
    lr: Any = None  #: by default 0.1, 0.001 under Adam, and a user's own optimiser keeps its own
    reduction: str = "union"
    augment: Augment | None = None
    unseen: str | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        for name, least in [("memory", 0), ("seed", 0), ("replay_size", 0), ("updates", 1)]:
            object.__setattr__(self, name, whole(name, getattr(self, name), least))
        if self.lr is not None:
            object.__setattr__(self, "lr", number("lr", self.lr, positive=True))
        elif not callable(self.optimiser):
            rates = dict.fromkeys(ADAMS, ADAM_LR) | {"fine-tune": FINE_TUNE_LR}
            object.__setattr__(self, "lr", rates.get(self.optimiser, 0.1))
        one_of("reduction", self.reduction, ["union", "sum"])
        one_of("precision", self.precision, ["float32", "bfloat16"])
        # Adam scales up the faint gradients on classes that have yet to come, and drives their
        # logits so low that their arrival wrecks the features.
        default = "frozen" if self.optimiser in ADAMS else "trained"
        unseen = one_of("value of unseen", self.unseen or default, ["trained", "frozen"])
        object.__setattr__(self, "unseen", unseen)
        if not callable(self.optimiser):
            one_of("optimiser", self.optimiser, OPTIMISERS)
        if self.augment is not None and not callable(self.augment):
            one_of("augmentation", self.augment, AUGMENTATIONS)
