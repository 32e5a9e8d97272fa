"""How a learner's feature extractor is put together, once the shape of an example is known."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from cl_core._internal.errors import InputError
from cl_core._internal.fast import winograd
from cl_core.adapters import backbones
from cl_core.adapters.pretrained import fitted, is_pretrained, scaled, usual_side
from cl_core.data.scales import warn_of_scale
from cl_core.method import Method
from cl_core.models import ChannelsLast
from cl_core.settings import NetworkSettings, Optimiser, Training

PLAIN_STATISTICS: backbones.Statistics = ((0.5,), (0.25,))


def optimiser_for(
    network: NetworkSettings, chosen: Optimiser | None, lr: float | None
) -> Optimiser:
    """The `chosen` one. SGD wrecks a pretrained `network`, so it must be asked for, as by `lr`."""
    is_tuned = is_pretrained(network.backbone) and not network.freeze and lr is None
    return chosen or ("fine-tune" if is_tuned else "sgd")


@dataclass(frozen=True, kw_only=True)
class Recipe(NetworkSettings):
    """The network's settings, and the stages that they make: standardising, the body, pooling."""

    #: False for saved learners whose backbone was not unwrapped, nor searched for its channels.
    adapts: bool = True
    #: False for saved learners that framed pictures, and chose sizes and windows, in another way.
    follows_library: bool = True
    #: False once the weights will come from elsewhere, so that nothing is downloaded again.
    downloads: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        backbones.check_backbone(self.backbone)

    def is_frozen_under(self, method: Method) -> bool:
        """Whether the feature extractor never changes, when `method` learns with it."""
        return self.freeze or not method.trains

    def check(self, shape: Sequence[int], is_bytes: bool, training: Training) -> None:
        """Refuse the settings, those of `training` too, that cannot apply to such examples."""
        for name, value in [("image_size", self.image_size), (training.augment, training.augment)]:
            if isinstance(value, int | str) and len(shape) != 3:
                raise InputError(f"{name} is for images, and these have shape {tuple(shape)}.")
        if self.mean and len(shape) != 3:
            raise InputError("mean and std apply to uint8 images. Standardise vectors yourself.")
        if is_bytes and any(len(v) not in (1, shape[0]) for v in (self.mean, self.std) if v):
            raise InputError(
                f"mean and std need one value, or one for each of {shape[0]} channels."
            )

    def warn(self, example: Tensor, method: Method) -> None:
        """Point out the settings that waste examples like the `example`."""
        if example.is_cpu and example.is_floating_point() and method.trains:
            warn_of_scale("This batch", example.numpy(), is_sample=True)
        if self.mean and example.is_floating_point():
            warnings.warn("Floats are used as they are, without mean and std.", stacklevel=4)

    def build(
        self, example: Tensor, method: Method, precision: str, usual: backbones.Statistics
    ) -> tuple[nn.Sequential, int, "Recipe"]:
        """The feature extractor for batches like `example`, on their device, and its width.

        Also returns the recipe that makes the same stages again. `usual` standardises images
        where neither the user nor the network says how.
        """
        side = usual_side(self.backbone, example.shape[1:]) if self.follows_library else None
        body = self._body(example, side := self.image_size or side)
        if self.is_frozen_under(method):
            body.requires_grad_(False)
        for ours in (part for part in body.modules() if isinstance(part, ChannelsLast)):
            winograd.install(ours)
            if example.device.type == "mps":
                ours.use_plain_layout()
        given = self.mean and self.std and (self.mean, self.std)
        mean, std = given or backbones.own_statistics(body, example.shape[1]) or usual
        extractor = backbones.feature_extractor(body, (mean, std), precision).to(example.device)
        width = backbones.feature_width(extractor, example)
        with torch.random.fork_rng([]):  # the extra pass must not shift the first weights
            if self.adapts and backbones.has_channels_last(extractor, example):
                vars(extractor[-1])["positions"] = (1, 2)
                width = backbones.feature_width(extractor, example)
        return extractor, width, replace(self, mean=mean, std=std, image_size=side, downloads=False)

    def _body(self, example: Tensor, size: Any) -> nn.Module:
        """The backbone, made to take the `example` at a side of `size`, if there is one."""
        shape = (example.shape[1], size, size) if size else tuple(example.shape[1:])
        sized = example.new_empty(1, *shape)
        body = backbones.make_body(self.backbone, sized, self.downloads, self.adapts)
        body, needed = fitted(body, shape, keeps_windows=self.follows_library)
        size = needed or size
        if size is None or tuple(example.shape[2:]) in (size, (size, size)):
            return body
        is_square = not isinstance(size, int) and size[0] == size[1]
        return scaled(body, size[0] if is_square else size)
