"""How a network of timm's or torchvision's was shown its pictures, and framing one like that."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from PIL import Image, ImageOps
from torch import nn

#: No default is larger. DINOv2's own 518 pixels would cost over five times as much.
LARGEST = 224
#: A torchvision module does not say which weights it holds, and most were tested in this way.
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
IMAGENET_CROP = {"crop_pct": 0.875, "interpolation": "bilinear"}


class Framing(NamedTuple):
    """Scale a picture, and cut a square from its centre.

    Args:
        size: The side of that square, in pixels.
        crop: The share of the picture's shorter side that the square keeps.
        interpolation: `"bilinear"` or `"bicubic"`.
        mode: With one of timm's crop modes, such as `"squash"`, its own transform does the work.
        fill: The colour, from 0 to 1, that the mode `"border"` pads with.
    """

    size: int
    crop: float = 1.0
    interpolation: str = "bilinear"
    mode: str | None = None
    fill: tuple[float, ...] = IMAGENET["mean"]

    @classmethod
    def of(cls, backbone: object) -> "Framing | None":
        """How a `backbone` from timm or torchvision was shown its pictures. None for any other."""
        if not (own := library_config(backbone)):
            return None
        size = min(own["input_size"][-1], LARGEST)
        return cls(size, own["crop_pct"], own["interpolation"], own.get("crop_mode"), own["mean"])

    def apply(self, image: Image.Image, height: int = 0, width: int = 0) -> Image.Image:
        """The framed `image`. A `height` and a `width` take the place of `size`."""
        height, width = height or self.size, width or self.size
        if image.size == (width, height):  # as an array of this size is taken
            return image
        if not self.mode and (self[1:3] == (1.0, "bilinear") or height != width):
            return ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
        from torchvision.transforms import InterpolationMode, functional

        if self.mode:
            from timm.data import create_transform

            own: Any = {"crop_pct": self.crop, "crop_mode": self.mode, "mean": self.fill}
            transform = create_transform(
                (3, height, width), interpolation=self.interpolation, normalize=False, **own
            )
            return functional.to_pil_image(transform(image))
        side, mode = int(height / self.crop), InterpolationMode(self.interpolation)
        return functional.center_crop(functional.resize(image, [side], mode), [height])


def as_framing(size: int | Framing) -> Framing:
    """A `size` by itself stands for the plain framing, which keeps all of the shorter side."""
    return size if isinstance(size, Framing) else Framing(size)


def timm_name(backbone: object) -> str | None:
    """NAME, if `backbone` is `timm/NAME`."""
    found = isinstance(backbone, str) and re.fullmatch(r"timm/([\w.]+)", backbone)
    return found[1] if found else None


def is_torchvisions(module: object) -> bool:
    """Whether `module` is one of torchvision's networks or blocks, or derives from one."""
    return any(kind.__module__.startswith("torchvision.models") for kind in type(module).__mro__)


def library_config(backbone: Any) -> dict[str, Any]:
    """What its library says of a `backbone`'s input, in timm's terms. Empty for any other."""
    if name := timm_name(backbone):
        import timm

        with suppress(RuntimeError):  # an unknown name, which loading the network will report
            if config := timm.get_pretrained_cfg(name):
                return config.to_dict()
    if callable(backbone) and not isinstance(backbone, nn.Module):
        with torch.random.fork_rng([]):
            backbone = backbone()
    if "mean" in (own := getattr(backbone, "pretrained_cfg", None) or {}):
        return {"input_size": (3, LARGEST, LARGEST)} | IMAGENET_CROP | own
    if is_torchvisions(backbone):
        side = getattr(backbone, "image_size", LARGEST)  # which its transformers insist on
        size = {"input_size": (3, side, side), "fixed_input_size": hasattr(backbone, "image_size")}
        return size | IMAGENET_CROP | IMAGENET
    # These only pass their input on. A class of the user's may prepare it in a way of its own.
    wrappers = nn.Sequential, nn.DataParallel, nn.parallel.DistributedDataParallel
    is_wrapper = type(backbone) in wrappers or hasattr(backbone, "_orig_mod")
    return next(filter(None, map(library_config, backbone.children() if is_wrapper else ())), {})
