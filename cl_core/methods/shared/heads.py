"""Output layers for methods that score by class sets, cosines or distances, and a teacher."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core._internal.devices import send
from cl_core.models import BasicBlock, Classifier, copied
from cl_core.state import State

NEVER = -1e9  #: the logit of a class that is not to be predicted


class Head(Classifier):
    """Linear, or `sigma` times a cosine. Predictions get `scale` and `shift`; training does not."""

    scale: Tensor
    shift: Tensor

    def __init__(self, features: int, classes: int, sigma: float | None = None) -> None:
        super().__init__(features, classes)
        self.sigma = None if sigma is None else nn.Parameter(torch.tensor(sigma))
        self.bias.requires_grad_(sigma is None)
        self.register_buffer("scale", torch.ones(classes))
        self.register_buffer("shift", torch.zeros(classes))

    def cosines(self, features: Tensor) -> Tensor:
        """The cosine of each row of `features` with each class's weights."""
        rows = F.normalize(self.weight[: self.columns], eps=1e-8)
        return F.linear(F.normalize(features, eps=1e-8), rows)

    def forward(self, features: Tensor) -> Tensor:
        z = super().forward(features) if self.sigma is None else self.sigma * self.cosines(features)
        return z if self.training else z * self.scale[: self.columns] + self.shift[: self.columns]


def install_head(state: State, sigma: float | None = None) -> Head:
    """Replace the classifier by a `Head`, which is a cosine layer if `sigma` is given."""
    features, classes = state.classifier.in_features, state.classifier.out_features
    state.classifier = head = Head(features, classes, sigma).to(state.device)
    return head


def head_of(state: State) -> Head:
    """The `Head` that `install_head` put in."""
    assert isinstance(state.classifier, Head)
    return state.classifier


def predict_seen_only(state: State) -> None:
    """A softmax over the seen classes never pushes the others down, so they must be left out."""
    head = head_of(state)
    head.scale.fill_(1)
    head.shift.copy_(send(np.where(state.seen, 0, NEVER).astype(np.float32), state.device))


def drop_last_relu(state: State) -> None:
    """Let our ResNet's features be negative, so that cosines can use the whole sphere."""
    for block in [m for m in state.extractor.modules() if isinstance(m, BasicBlock)][-1:]:
        block.rectify = False


def add_teacher(state: State) -> None:
    """Keep a frozen copy of the network. Call this in `setup`."""
    state.private.teacher = copied(state.network).requires_grad_(False).eval()


def copy_to_teacher(state: State) -> None:
    """Give the teacher the network's present weights."""
    state.private.get_submodule("teacher").load_state_dict(state.network.state_dict())


def ask_teacher(state: State, x: Tensor) -> tuple[Tensor, Tensor]:
    """The features and logits of the network as it was at the end of the last task."""
    extractor, classifier = state.private.get_submodule("teacher").children()
    features = extractor(x)
    return features, classifier(features)


class Distances(nn.Module):
    """Each class's logit is its offset, less half the squared length of (x − mean) · whitener."""

    def __init__(self, means: Tensor, whiteners: Tensor, offsets: Tensor) -> None:
        super().__init__()
        self.count = len(means)
        self.means, self.whiteners, self.offsets = (
            nn.Parameter(part, requires_grad=False) for part in (means, whiteners, offsets)
        )

    def forward(self, features: Tensor) -> Tensor:
        white = ((features - self.means[c]) @ self.whiteners[c] for c in range(self.count))
        return self.offsets - torch.stack([one.square().sum(1) for one in white], 1) / 2
