"""The networks of timm and torchvision, at any size of image."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from cl_core._internal.errors import InputError
from cl_core._internal.seeding import TorchRandomness, libraries_restored
from cl_core.data.own.framing import library_config, timm_name
from cl_core.models import copied, evaluating

SMALL = 64  #: below this side, a network that was trained on photographs recognises little
ENLARGED = 112  #: so it sees such images at this side
STRIDE = 32  #: by which most networks shrink an image, and some need that to leave no remainder


def is_pretrained(backbone: object) -> bool:
    """Whether `backbone` names a network of timm's, or gives a library's trained module."""
    if isinstance(backbone, nn.Module):
        return bool(library_config(backbone)) and any(map(_has_learned, backbone.modules()))
    if callable(backbone):
        return _makes_pretrained(backbone) if isinstance(backbone, Hashable) else False
    return bool(timm_name(backbone))


@lru_cache(maxsize=32)
def _makes_pretrained(function: Callable[[], Any]) -> bool:
    """Kept, since every look at an experiment's settings asks, and a call may take seconds."""
    with TorchRandomness(0, "network", torch.device("cpu")).active(), libraries_restored():
        try:
            return is_pretrained(network) if isinstance(network := function(), nn.Module) else False
        except Exception:  # the run will fail in the same way, and report it
            return False


def _has_learned(layer: Any) -> bool:
    """A normalising layer's scales start out equal, and a convolution's biases within a bound."""
    if isinstance(layer, nn.Conv2d) and layer.bias is not None and not is_lazy(layer.bias):
        return bool(layer.bias.abs().max() > 2 * layer.weight[0].numel() ** -0.5)
    scales = getattr(layer, "weight", None)
    is_scale = isinstance(scales, nn.Parameter) and not is_lazy(scales) and scales.ndim == 1
    return is_scale and bool(layer.weight.min() < layer.weight.max())


def usual_side(backbone: object, shape: tuple[int, ...]) -> int | None:
    """The `image_size` for examples of this `shape`, unless the user gives one."""
    return (
        ENLARGED if len(shape) == 3 and max(shape[1:]) < SMALL and is_pretrained(backbone) else None
    )


def from_timm(name: str, channels: int, pretrained: bool) -> nn.Module:
    """The network without its classifier. Unless `pretrained`, nothing is downloaded."""
    import timm

    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0, in_chans=channels)
    except Exception as error:  # timm and the model hub raise many kinds
        cause = str(error).partition("\n")[0]
        way_out = (
            " Without the model hub, copy its cache to HF_HOME, or pass the module "
            f"timm.create_model({name!r}, checkpoint_path=WEIGHTS) as the backbone."
        )
        is_known = bool(library_config(f"timm/{name}"))
        raise InputError(f"timm could not load {name}: {cause}{way_out * is_known}") from None


def fitted(body: Any, shape: tuple[int, ...], keeps_windows: bool) -> tuple[nn.Module, Any]:
    """A `body` for images of this `shape`, and the height and width to scale them to, if any.

    A transformer's position embeddings are resampled, and the images grow to whole patches, or
    else to whole strides. A network that takes neither, such as MLP-Mixer, gets its own size.
    """
    own = library_config(body)
    if len(shape) != 3 or not own or _takes(body, shape):
        return body, None
    is_resizable = hasattr(body, "set_input_size")
    patch = getattr(getattr(body, "patch_embed", None), "patch_size", (1, 1))
    steps = [patch] * is_resizable + [(STRIDE, STRIDE)]
    if own.get("fixed_input_size") and not is_resizable:
        steps = []
    for high, wide in steps:
        size = -(-shape[1] // high) * high, -(-shape[2] // wide) * wide
        resized = _resized(body, size, keeps_windows) if is_resizable else body
        if _takes(resized, (shape[0], *size)):
            return resized, None if size == shape[1:] else size
    size = tuple(own["input_size"][1:])
    return body, size if _takes(body, (shape[0], *size)) else None


def scaled(body: Any, size: int | tuple[int, int]) -> nn.Module:
    """`body` behind a layer that scales its images. One number cuts a central square too."""
    from torchvision import transforms

    mode = library_config(body).get("interpolation", "bilinear")
    resize = transforms.Resize(size, transforms.InterpolationMode(mode))
    whole = nn.Sequential(resize, transforms.CenterCrop(size), body)
    vars(whole)["output_fmt"] = getattr(body, "output_fmt", None)
    return whole


def _resized(body: Any, size: tuple[int, int], keeps_windows: bool) -> nn.Module:
    """Swin keeps the windows that it was trained with. Each version of timm would choose others."""
    options, resized = {}, copied(body)
    if keeps_windows and "swin" in type(body).__module__:
        windows = (part.window_size for part in body.modules() if hasattr(part, "window_size"))
        options["window_size"] = next(windows)
    try:
        resized.set_input_size(size, **options)
    except (AssertionError, RuntimeError, ValueError):
        return body
    return resized


def _takes(body: nn.Module, shape: tuple[int, ...]) -> bool:
    device = next((weight.device for weight in body.parameters()), None)
    try:
        with evaluating(body), torch.random.fork_rng([]):
            body(torch.zeros(1, *shape, device=device))
    except (AssertionError, RuntimeError, ValueError):
        return False
    return True
