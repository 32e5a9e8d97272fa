"""A learner in one file of tensors and plain values, which loads without running any code."""

import pickle
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch

from cl_core._internal.errors import InputError
from cl_core._internal.files import atomically
from cl_core.adapters.inputs import DEFAULT_CLASSES
from cl_core.adapters.predictor import Predictor
from cl_core.names import BUILT_IN, as_built_in, as_method, method_name, wrapped

FORMAT = 1
_KIND = "cl-core learner"
Loaded = TypeVar("Loaded", bound=Predictor)


def save(learner: Predictor, path: Path) -> None:
    """Write `learner` to `path`, whole or not at all."""
    learner.check_sound()
    settings = vars(learner.training) | {"backbone": learner.backbone, "freeze": learner.freeze}
    settings |= {"max_classes": learner.labels.width}
    settings |= {"image_size": learner.image_size} if learner.image_size else {}
    settings["classes"] = learner.classes if learner.labels.fixed else None
    # The user's code is not stored. Its name is, so that `load` can ask for it.
    yours = {name: _name_of(value) for name, value in settings.items() if callable(value)}
    if not all(map(_is_built_in, learner.outputs)):
        yours["method"] = method_name(learner.outputs[0])
    contents = {
        "kind": _KIND,
        "format": FORMAT,
        "outputs": [method_name(output) for output in learner.outputs],
        "settings": {name: value for name, value in settings.items() if name not in yours},
        "yours": yours,
        "grows": learner.labels.grows,
        "learner": learner.state_dict(),
    }
    with atomically(path) as file:
        torch.save(contents, file)


def load(kind: Callable[..., Loaded], path: Path, device: str, given: dict[str, Any]) -> Loaded:
    """A learner of this `kind` from `path`. `given` has the user's code, which no file holds."""
    contents = _read(path)
    if missing := {k: name for k, name in contents["yours"].items() if k not in given}:
        arguments = ", ".join(f"{argument}=<{name}>" for argument, name in missing.items())
        raise InputError(f"{path} holds no code, so pass yours: Learner.load(path, {arguments}).")
    if extra := [name for name in given if name not in (*contents["yours"], "method", "backbone")]:
        raise InputError(f"{path} already holds its {extra[0]}, which cannot be changed.")
    first, *others = contents["outputs"]
    method = as_method(given.pop("method")) if "method" in given else as_built_in(first)
    if method_name(method) != first:
        raise InputError(f"{path} was saved with the method {first}, not {method_name(method)}.")
    if "optimiser" in contents["yours"]:  # its rates are among its own saved state
        contents["settings"]["lr"] = None
    learner = kind(method, **(contents["settings"] | given), device=device)
    # An older file does not say whether its limit was chosen, so the default counts as none.
    is_default = not learner.labels.fixed and learner.labels.width == DEFAULT_CLASSES
    learner.labels.grows = contents.get("grows", is_default)
    base = method_name(learner.method)
    for name in others:  # only the correction is read from the name, since the base may be code
        other: Any = as_built_in(f"er{name.removeprefix(base)}")
        learner.attach(replace(other, method=learner.method) if wrapped(other) else learner.method)
    try:
        learner.load_state_dict(contents["learner"])
    except (RuntimeError, KeyError, ValueError) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} does not fit this backbone and method: {cause}") from None
    return learner


def read_tensors(path: Path) -> Any:
    """What `torch.save` wrote, if it is undamaged and holds only tensors and plain values."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify the checksums itself
            if archive.testzip():
                raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is refused: it holds more than data, and could run code."
        ) from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError):
        raise InputError(f"{path} is truncated or damaged, or is not a saved learner.") from None


def _read(path: Path) -> dict[str, Any]:
    contents = read_tensors(path)
    if not isinstance(contents, dict) or contents.get("kind") != _KIND:
        raise InputError(f"{path} is not a saved learner.")
    if contents["format"] > FORMAT:
        raise InputError(
            f"{path} has format {contents['format']}, but this cl-core reads up to {FORMAT}. "
            "Upgrade it."
        )
    return contents


def _is_built_in(method: Any) -> bool:
    return method is None or (type(method) in BUILT_IN and _is_built_in(wrapped(method)))


def _name_of(value: object) -> str:
    return getattr(value, "__name__", type(value).__name__)
