"""Users' examples, checked and turned into one tensor."""

import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.errors import InputError
from cl_core.adapters import pictures
from cl_core.adapters.recipe import Recipe
from cl_core.data.own.framing import Framing
from cl_core.data.own.images import channels_first


class Inputs:
    """Makes a batch on the `device` of whatever a user passes, shaped as the first one was."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe, self.device = recipe, device
        self.example: Any = None  #: a batch of one blank example, once there has been a first
        self.headings: list[str] | None = None  #: of the first DataFrame, if one was observed

    def is_single(self, images: Any) -> bool:
        """Whether `images` is one example by itself."""
        return pictures.is_single(images, self.example)

    def to_learn(self, images: Any) -> Tensor:
        """The `images` as the memory holds them."""
        x = self._batch(images)
        if self.example is not None and x.dtype != self.example.dtype:
            raise InputError(f"The memory holds {self.example.dtype} examples, not {x.dtype}.")
        return x

    def to_predict(self, images: Any) -> Tensor:
        """The `images` as the network takes them."""
        x = self._batch(images)
        if x.dtype != self.example.dtype:
            warnings.warn(
                f"It has learned from {self.example.dtype}, and these are {x.dtype}. Bytes are "
                "scaled and standardised and floats are not, so pass them as they were observed.",
                stacklevel=4,
            )
        return x

    def whole(self, examples: np.ndarray) -> Tensor:
        """A dataset's `examples` as the memory holds them, on the CPU, and seldom copied."""
        return self._checked(self._from_array(torch.from_numpy(examples)))

    def remember(self, images: Any) -> None:
        """Note what later batches must agree with, from `images` that are about to be learned."""
        if self.headings is None and _is_table(images):
            self.headings = list(map(str, images.columns))

    def state_dict(self) -> dict[str, Any]:
        """What has been remembered."""
        return {"example": self.example, "headings": self.headings}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Take over what `state_dict` had `saved`."""
        self.headings = saved["headings"]

    def _batch(self, images: Any) -> Tensor:
        if _is_table(images):
            images = self._by_headings(images)
        items = [images] if pictures.is_picture(images) else pictures.as_bytes(images)
        x = self._from_array(images) if items is None else self._from_pictures(items)
        return self._checked(x).to(self.device)

    def _checked(self, x: Tensor) -> Tensor:
        # On a GPU, asking would stall the step.
        if x.is_cpu and x.is_floating_point() and not x.isfinite().all():
            raise InputError("These examples hold NaN or infinite values.")
        return x

    def _by_headings(self, table: Any) -> Any:
        given = list(map(str, table.columns))
        if self.headings in (None, given):
            return table.astype("float32")
        if sorted(given) != sorted(set(self.headings or ())):
            raise InputError(
                f"The first table had the columns {self.headings}, and this one has {given}."
            )
        return table.iloc[:, list(map(given.index, self.headings or ()))].astype("float32")

    def _from_pictures(self, items: list[Any]) -> Tensor:
        first = partial(pictures.first_shape, self.recipe, self._framing)
        return pictures.framed(items, self.example, first)

    @cached_property
    def _framing(self) -> Framing | None:
        return pictures.own_framing(self.recipe)

    def _from_array(self, images: Any) -> Tensor:
        x, like, backbone = as_tensor(images), self.example, self.recipe.backbone
        if like is None:
            convolves = isinstance(backbone, str) and backbone not in ("mlp", "identity")
            return channels_first(x) if convolves and x.ndim == 4 else x
        if x.shape[1:] == like.shape[1:]:
            return x
        if x.dtype == like.dtype == torch.uint8:
            return self._from_pictures(list(x))
        if x.ndim == 4 and (turned := channels_first(x)).shape[1:] == like.shape[1:]:
            return turned
        raise InputError(
            f"These examples have shape {tuple(x.shape[1:])}, "
            f"but the first ones had {tuple(like.shape[1:])}."
        )


def as_tensor(images: Any) -> Tensor:
    """A batch of `uint8` NCHW images or of `float32` arrays, of whatever shape they have."""
    try:
        x = images if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
    except (TypeError, ValueError):
        raise InputError(
            "Examples must be one tensor or array with the batch first, or a list of PIL images, "
            "paths or uint8 arrays."
        ) from None
    if x.ndim < 2 or not len(x):
        raise InputError(f"Expected a batch of at least one example, not shape {tuple(x.shape)}.")
    if x.is_floating_point():
        return x.detach().float()
    if x.dtype != torch.uint8:
        raise InputError(f"Images must be uint8 or floats, not {x.dtype}.")
    if x.ndim not in (3, 4):
        raise InputError(
            f"uint8 images must be (batch, channels, height, width), not {tuple(x.shape)}. "
            "Their channels may also come last, or be absent."
        )
    return channels_first(x)


def _is_table(images: Any) -> bool:
    return hasattr(images, "iloc") and images.ndim == 2
