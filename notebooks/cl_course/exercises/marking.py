"""How an answer is compared with the right one, and how a mistake is named."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

#: Given an answer, a check says what is wrong with it, or returns None if nothing is.
Check = Callable[[Any], str | None]
NOT_ATTEMPTED = "Not attempted yet."


@dataclass(frozen=True)
class Mark:
    """Whether an answer is correct, and what to tell the student."""

    correct: bool
    text: str

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.text


def is_near(given: Any, expected: Any, tolerance: float = 1e-4) -> bool:
    """Whether `given` has the shape of `expected`, and its values to within the `tolerance`."""
    given, expected = as_array(given), as_array(expected)
    return given.shape == expected.shape and np.allclose(given, expected, 0, tolerance)


def as_array(values: Any) -> np.ndarray:
    """A number, a list, an array or a tensor of `values`, as floats."""
    return np.asarray(values.detach() if isinstance(values, torch.Tensor) else values, float)


def value(expected: Any, tolerance: float, hint: str, slips: Mapping[str, Any]) -> Check:
    """A check of a number or an array against the `expected` one, to within the `tolerance`.

    `slips` has what to say for each likely wrong value, and `hint` is for any other.
    """

    def check(answer: Any) -> str | None:
        if is_near(answer, expected, tolerance):
            return None
        return next((s for s, wrong in slips.items() if is_near(answer, wrong, tolerance)), hint)

    return check


def function(
    solution: Callable, cases: Sequence[tuple], hint: str, slips: Mapping[str, Callable]
) -> Check:
    """A check that runs the student's function beside the `solution`, on small `cases`.

    `slips` has what to say if it behaves like a likely wrong function, and `hint` is for any other.
    """

    def check(answer: Any) -> str | None:
        for arguments in cases:
            given, expected = (f(*copy.deepcopy(arguments)) for f in (answer, solution))
            if given is None:
                return "The function returns nothing."
            if not is_near(given, expected, 2e-3):
                like = (s for s, wrong in slips.items() if is_near(given, wrong(*arguments), 2e-3))
                return (
                    f"{next(like, hint)}\nFor the arguments {', '.join(map(_shown, arguments))}\n"
                    f"it returns {_shown(given)}, and should return {_shown(expected)}."
                )
        return None

    return check


def _shown(values: Any) -> str:
    if isinstance(values, torch.Tensor):
        values = values.detach().numpy()
    array = np.asarray(values)
    return str((array.astype(float).round(3) if array.dtype.kind == "f" else array).tolist())
