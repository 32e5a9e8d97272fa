"""Moving a learner's contents into parts that have room for more classes."""

from typing import Any

import torch
from torch import Tensor

_BY_CLASS = ("seen", "arrived", "offered", "slots")  # the lists that have an entry for each class


def widened(saved: dict, fresh: dict, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    """The `saved` contents, with the further classes' entries from those of `fresh` parts.

    It goes by shapes alone, so it also widens whatever a user's method keeps for each class.
    """
    parameters = [p for group in optimiser.param_groups for p in group["params"]]
    fresh["state"]["optimiser"]["state"] = {
        number: dict.fromkeys(moments, torch.zeros_like(parameters[number]))
        for number, moments in saved["state"]["optimiser"]["state"].items()
    }
    return _merged(saved, fresh)


def _merged(old: Any, new: Any, name: object = None) -> Any:
    if isinstance(old, dict):
        return {key: _merged(value, new.get(key), key) for key, value in old.items()}
    if name == "classifiers":
        return [_merged(*pair) for pair in zip(old, new, strict=True)]
    if name in _BY_CLASS and isinstance(old, list):
        return old + new[len(old) :]
    if isinstance(old, Tensor) and old.ndim == new.ndim and old.numel() < new.numel():
        new = new.clone()
        new[tuple(map(slice, old.shape))] = old
        return new
    return old
