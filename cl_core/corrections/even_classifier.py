"""Even, for a training loop that is not ours."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core._internal.errors import InputError, number
from cl_core.corrections.even import Even, add_statistics
from cl_core.methods import ER
from cl_core.methods.shared.averaging import move_towards, start_average, update_average
from cl_core.models import embed


class EvenClassifier(nn.Module):
    """Even for a training loop of your own: `update` it after each step, and predict with it.

    It keeps its own moving average of your network, which it only reads. So it takes images, and
    not the features of your extractor. Its `state_dict` holds all that it has learned.

    Args:
        extractor: Your module from a batch of images to a row of features for each.
        head: Your `nn.Linear` on those features, or a module with just one in it. It may gain
            classes. If you replace it by a new module, assign that to `head`.
        **options: `decay`, `vote`, `shrinkage`, `own` and `window`, as in `Even`.

    Example:
        >>> import torch
        >>> even = EvenClassifier(torch.nn.Linear(8, 4), torch.nn.Linear(4, 2))
        >>> even.update(torch.rand(10, 8), torch.ones(10).long())  # nothing is stored yet
        >>> even.update(torch.rand(10, 8), [0] * 10, torch.rand(50, 8), [1] * 50)
        >>> even(torch.rand(3, 8)).shape
        torch.Size([3, 2])
    """

    extractor: nn.Module
    head: nn.Module
    rows: Tensor  #: the average of the head's weights

    def __init__(self, extractor: nn.Module, head: nn.Module, **options: Any) -> None:
        super().__init__()
        if not isinstance(extractor, nn.Module):
            raise InputError(f"The extractor must be a torch module, not {extractor!r:.80}.")
        self.extractor, self.head, self.even = extractor, head, Even(ER(), **options)
        self.decay = number("Even's decay", self.even.decay, below=1)
        self.average = start_average(extractor) if self.decay else None
        weight, self.steps = self._weight(), 0
        add_statistics(self, *weight.shape)
        self.register_buffer("rows", weight.clone())
        self.register_load_state_dict_pre_hook(_resize_for_loading)
        self._solved: list[nn.Linear] = []  # in a list, since it is no part of the state
        self.to(weight.device)

    def __setattr__(self, name: str, value: Any) -> None:
        """Your modules do not become its children, so it never saves, moves or switches them."""
        if name in ("extractor", "head"):
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    @torch.no_grad()
    def update(
        self, new_images: Tensor, new_labels: Any, drawn_images: Any = (), drawn_labels: Any = ()
    ) -> None:
        """Follow one step of your loop. A call that is refused changes nothing.

        Args:
            new_images, new_labels: The batch that has just arrived, and its columns of the head.
            drawn_images, drawn_labels: A uniform draw of about 50 examples from your memory, which
                may be left out while that is empty.
        """
        weight = self._keep_up()
        given = [(new_images, new_labels), (drawn_images, drawn_labels)]
        parts = [(x, _columns(y, len(x), weight)) for x, y in given if len(x) or len(y)]
        if not len(new_images):
            raise InputError("Even needs the new examples of the step, and got none.")
        if not self.steps:
            self._features(self.extractor, new_images[:1])
        self.steps, self._solved = self.steps + 1, []
        if self.average is not None:
            update_average(self.average, self.extractor, self.decay, self.steps)
        move_towards([self.rows], [weight], self.decay, self.steps)
        batches = [(self._features(self._reader, x), y) for x, y in parts]
        with torch.autocast(weight.device.type, enabled=False):
            self.even.follow(self, len(weight), batches, self.steps)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """A row of logits for each of the `images`. A class that has not been seen has −inf."""
        weight = self._keep_up()
        self._solved = self._solved or [self.even.layer(self, self.rows).to(weight.device)]
        features = self._features(self._reader, images)
        with torch.autocast(weight.device.type, enabled=False):
            return self._solved[0](features)

    def get_extra_state(self) -> Tensor:
        """The number of updates, for `state_dict`."""
        return torch.tensor(self.steps)

    def set_extra_state(self, state: Tensor) -> None:
        """Take that number over from a saved `state`."""
        self.steps, self._solved = int(state), []

    @property
    def _reader(self) -> nn.Module:
        return self.extractor if self.average is None else self.average

    def _weight(self) -> Tensor:
        modules = self.head.modules() if isinstance(self.head, nn.Module) else []
        if len(layers := [each for each in modules if isinstance(each, nn.Linear)]) != 1:
            raise InputError(f"The head must hold one nn.Linear, and has {len(layers)}.")
        return layers[0].weight.detach().float()

    def _keep_up(self) -> Tensor:
        """Go to the head's device, make room for the classes that it has gained, and return it."""
        weight = self._weight()
        if weight.shape[1] != self.rows.shape[1] or len(weight) < len(self.rows):
            now, before = tuple(weight.shape), tuple(self.rows.shape)
            raise InputError(f"The head's weights have the shape {now}, and had {before}.")
        if weight.device != self.rows.device:
            self.to(weight.device)._solved = []
        if more := len(weight) - len(self.rows):
            self.rows, self._solved = torch.cat([self.rows, weight[-more:]]), []
            self.means = F.pad(self.get_buffer("means"), (0, 0, 0, more))
            self.counts = F.pad(self.get_buffer("counts"), (0, more))
        return weight

    def _features(self, network: nn.Module, images: Tensor) -> Tensor:
        width = self.rows.shape[1]
        if not len(images):
            return self.rows.new_zeros(0, width)
        return embed(_Checked(network, width), images.to(self.rows.device)).float()


class _Checked(nn.Module):
    """A user's extractor, whose features must be those that the head takes."""

    def __init__(self, network: nn.Module, width: int) -> None:
        super().__init__()
        self.network, self.width, self.training = network, width, False

    def forward(self, images: Tensor) -> Tensor:
        features = self.network(images)
        if (shape := tuple(getattr(features, "shape", ()))) != (len(images), self.width):
            got = f"the shape {shape}" if shape else f"a {type(features).__name__}"
            raise InputError(f"The head takes {self.width} features, but the extractor gave {got}.")
        return features


def _columns(labels: Any, count: int, weight: Tensor) -> Tensor:
    try:
        labels = torch.as_tensor(labels, device=weight.device)
    except (TypeError, ValueError):
        raise InputError(f"Labels must be the head's class numbers, not {labels!r:.60}.") from None
    if labels.shape != (count,) or labels.is_floating_point():
        found = f"{labels.dtype} of shape {tuple(labels.shape)}"
        raise InputError(f"Expected a class number for each of {count} images, not {found}.")
    if not 0 <= labels.min() <= labels.max() < len(weight):
        found = f"{labels.min()} to {labels.max()}"
        raise InputError(f"The head has {len(weight)} classes, and these labels are from {found}.")
    return labels.long()


def _resize_for_loading(even: nn.Module, saved: dict[str, Any], prefix: str, *_: Any) -> None:
    """The saved head may have had another number of classes than this one began with."""
    for name in ("rows", "means", "counts"):
        own, theirs = even.get_buffer(name), saved.get(prefix + name)
        if theirs is not None:
            setattr(even, name, own.new_zeros(len(theirs), *own.shape[1:]))
