"""From an experiment's settings to the key under which its record is kept."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from cl_core._internal.seeding import TorchRandomness, libraries_restored, seed_libraries
from cl_core.adapters.backbones import make_body, unwrapped
from cl_core.adapters.recipe import Recipe
from cl_core.correction import Correction
from cl_core.data import Dataset
from cl_core.data.dataset import once_if_unedited
from cl_core.data.own.framing import library_config, timm_name
from cl_core.methods import Method
from cl_core.names import BUILT_IN, layers_of, options, wrapped
from cl_core.settings import Training
from cl_core.study.codehash import code_digest

#: A key leaves out the settings that have these values. Give each new setting an entry here with
#: the value that older runs had in effect, and their keys stay as they are. Never change one.
FIRST_FORMAT = {
    "class_order": "fixed",
    "batch_size": 10,
    "replay_size": 10,
    "updates": 1,
    "augment": None,
    "optimiser": "sgd",
    "reduction": "union",
    "steps": None,
    "per_class": None,
    "validation": 0.0,
    "probes": 200,
    "freeze": False,
    "mean": None,
    "std": None,
    "unseen": "trained",
    "stream": "tasks",
    "each_task": False,
    "image_size": None,
    "precision": "float32",
}
_COLUMNS = ("dataset", "memory", "seed", "tasks", "lr", "backbone", "data", "code", "key", "bias")
# These only spell out what `parts` already holds, so a key leaves them out.
_DESCRIPTIVE = ("method", "options")


def key_of(config: dict[str, Any]) -> str:
    """Sixteen hexadecimal digits that stand for `Experiment.config()`."""
    kept = {
        k: v
        for k, v in config.items()
        if k not in _DESCRIPTIVE and (k, v) not in FIRST_FORMAT.items()
    }
    return hashlib.sha256(json.dumps(kept, sort_keys=True).encode()).hexdigest()[:16]


def parts_of(method: Method | Correction) -> list[dict[str, Any]]:
    """The method and its wrappers, innermost first."""
    return [{"revision": part.revision} | _identity(part) for part in layers_of(method)]


def _identity(part: Method | Correction) -> dict[str, Any]:
    if type(part) not in BUILT_IN:
        return {"name": type(part).__name__, "code": code_digest(part)}
    changed = {name: plain(value) for name, value in options(part).items()}
    return {"name": BUILT_IN[type(part)], "options": changed}


def options_of(method: Method | Correction) -> dict[str, Any]:
    """Every option that is a number or text, by the name of its column in a frame.

    The method's own go by their names, and a correction's as in `obc_smoothing`.
    """
    inner, name = wrapped(method), BUILT_IN.get(type(method), type(method).__name__).lower()
    found = {} if inner is None else options_of(inner)
    for option, given in vars(method).items():
        value = given.item() if isinstance(given, np.generic) else given
        if isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value)):
            is_taken = option in (*FIRST_FORMAT, *_COLUMNS)
            found[f"{name}_{option}" if inner is not None or is_taken else option] = value
    return found


def plain(value: object) -> object:
    """A setting as JSON can hold it, with a digest in the place of a user's code."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if isinstance(value, Dataset):
        return value.name
    return f"{getattr(value, '__name__', type(value).__name__)}@{code_digest(value)}"


def identity_of(data: Dataset) -> str:
    """A user's data, by its content. The usual shapes follow from the number of bytes."""
    images = data.train.images
    shape, identity = images.shape[1:], f"{data.fingerprint}-{code_digest(data.classes)}"
    if images.dtype == np.uint8:
        is_usual = len(shape) == 3 and shape[0] in (1, 3) and shape[1] == shape[2]
    else:
        is_usual = images.dtype == np.float32 and len(shape) == 1
    return identity if is_usual else f"{identity}-{images.dtype}{list(shape)}"


def weights_of(backbone: Any) -> str | None:
    """A digest of the weights that a name or a function loads, since a hub or a file can change."""
    if timm_name(backbone):
        return weights_digest(backbone)
    return _made_by(backbone)[0] if _is_function(backbone) else None


@cache
def weights_digest(backbone: str) -> str:
    """Of a network of timm's. Asking also fetches the weights for the workers."""
    with TorchRandomness(0, "network", torch.device("cpu")).active():
        return code_digest(dict(make_body(backbone, torch.empty(1, 3, 1, 1)).state_dict()))


def mended_faults(training: Training, recipe: Recipe, shape: tuple[int, ...]) -> list[str]:
    """Settings that older records name though their runs ignored them. Those must not be found."""
    own, network = callable(training.optimiser), unwrapped(recipe.backbone)
    decays = own or training.optimiser == "adam-gsa"
    is_guessed = _made_by(network)[1] if _is_function(network) else _was_guessed(network)
    swin = "swin" in (timm_name(network) or "") and library_config(network)
    sides = (recipe.image_size,) * 2 if recipe.image_size else tuple(shape[1:])
    faults = {
        "lr": own and training.lr is not None,
        "unseen": decays and training.unseen == "frozen",
        "mean": is_guessed and not recipe.mean,
        "image_size": swin and sides != swin["input_size"][1:],  # which shrank its windows
    }
    return [name for name in faults if faults[name]]


def _is_function(backbone: object) -> bool:
    return callable(backbone) and not isinstance(backbone, nn.Module)


def _was_guessed(network: object) -> bool:
    """Whether older runs gave the `network` the dataset's statistics, in the place of its own."""
    is_module = isinstance(network, nn.Module)
    return is_module and not hasattr(network, "pretrained_cfg") and bool(library_config(network))


@once_if_unedited
def _made_by(function: Callable[[], nn.Module]) -> tuple[str | None, bool]:
    """A digest of what a backbone's `function` loads, if anything, and `_was_guessed` of it.

    Tensors were loaded if they are the same under two seeds, unless all of those are plain fills.
    """
    made = []
    for seed in (0, 1):
        with TorchRandomness(seed, "network", torch.device("cpu")).active(), libraries_restored():
            seed_libraries(seed, 0)
            try:
                made.append(_tensors(network := unwrapped(function())))
            except Exception:  # the run will fail in the same way, and report it
                return None, False
    first, second = made
    same = {k: v for k, v in first.items() if k in second and v.equal(second[k])}
    is_loaded = any((values != values.flatten()[:1]).any() for values in same.values())
    return code_digest(same) if is_loaded else None, _was_guessed(network)


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """The weights, and the plain attributes too, which is where a mask is often kept."""
    held = dict(network.state_dict())
    for path, module in network.named_modules():
        held |= {f"{path}.{name}": value for name, value in vars(module).items()}
    return {
        name: (value.dequantize() if value.is_quantized else value).detach().cpu()
        for name, value in held.items()
        if isinstance(value, Tensor) and not (is_lazy(value) or value.is_sparse)
    }
