"""The paths under which users' saved exports name our code, where that code is no longer."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

#: A pickled module, the one name that exports take from it, and where that is today.
HOMES = {
    "backbones": ("_lone_value", "adapters.backbones"),
    "export": ("_Logits", "adapters.export"),
    "methods.heads": ("Head", "methods.shared.heads"),
    "_internal.winograd": ("_faster", "_internal.fast.winograd"),
}


def register() -> None:
    """Let `torch.load` find each of those names. Nothing is imported until it asks."""
    for path, (name, home) in HOMES.items():
        module = sys.modules[f"cl_core.{path}"] = ModuleType(f"cl_core.{path}")
        vars(module)["__getattr__"] = partial(_find, name, home)


def _find(name: str, home: str, asked: str) -> object:
    if asked != name:
        raise AttributeError(asked)
    return getattr(import_module(f"cl_core.{home}"), name)
