"""How an answer is compared with the right one, and how a mistake is named."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

#: Given an answer, a check says what is wrong with it, or returns None if nothing is.
Check = Callable[[Any], str | None]
CASES = 12  #: random ones for each function, after the first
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


@dataclass(frozen=True)
class Function:
    """A check that runs the student's function beside the `solution`, on fresh copies of cases.

    Args:
        solution: The right function.
        first: A case that is small enough to work through by hand.
        draw: Makes one of the other cases, from a NumPy generator.
        slips: What to say if it behaves in every case like a likely wrong function.
    """

    solution: Callable
    first: tuple
    draw: Callable[[np.random.Generator], tuple]
    slips: Mapping[str, Callable]

    def __call__(self, answer: Any) -> str | None:
        rng = np.random.default_rng(0)
        cases, given = [self.first, *(self.draw(rng) for _ in range(CASES))], []
        for arguments in cases:
            given.append(answer(*(handed := copy.deepcopy(arguments))))
            if given[-1] is None:
                return "The function returns nothing."
            for number, pair in enumerate(zip(handed, arguments, strict=True), start=1):
                if not np.array_equal(as_array(pair[0]), as_array(pair[1]), equal_nan=True):
                    return f"It changes its argument number {number} in place. Work on a copy."

        def differing(function: Callable) -> Iterator[tuple[tuple, Any, Any]]:
            for arguments, value in zip(cases, given, strict=True):
                if not is_near(value, expected := function(*copy.deepcopy(arguments)), 2e-3):
                    yield arguments, value, expected

        for arguments, value, expected in differing(self.solution):
            like = [f"{slip}\n" for slip, wrong in self.slips.items() if not any(differing(wrong))]
            return (
                f"{''.join(like[:1])}For the arguments {', '.join(map(_shown, arguments))}\n"
                f"it returns {_shown(value)}, and should return {_shown(expected)}."
            )
        return None


def _shown(values: Any) -> str:
    if isinstance(values, torch.Tensor):
        values = values.detach().numpy()
    array = np.asarray(values)
    return str((array.astype(float).round(3) if array.dtype.kind == "f" else array).tolist())
