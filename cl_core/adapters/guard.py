"""What surrounds a step and a prediction, so that neither disturbs anything else."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar, cast

import torch

from cl_core._internal.devices import exact_arithmetic
from cl_core._internal.errors import StudyError
from cl_core._internal.interrupts import uninterrupted
from cl_core._internal.seeding import TorchRandomness
from cl_core.state import State

Call = TypeVar("Call", bound=Callable[..., Any])


class Guard:
    """Lets threads take turns, gives steps their own random numbers, and notices one cut short."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.randomness = TorchRandomness(seed, "torch", device)
        self.is_mid_step = False
        self.lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    @contextmanager
    def changing(self, state: State) -> Iterator[None]:
        """Whatever changes `state` does so in this block. One Ctrl-C waits for its end."""
        self.check_whole(state)
        with uninterrupted():
            self.is_mid_step = True
            with self.randomness.active(), _arithmetic(state.device), torch.enable_grad():
                yield
            self.is_mid_step = False
        if state.device.type == "cpu":  # elsewhere the answer is read at the next prediction
            state.check_finite()

    def check_whole(self, state: State) -> None:
        """Raise an error if a change to `state` was cut short."""
        if self.is_mid_step:
            raise StudyError(
                f"This learner was stopped in the middle of step {state.step}, so its parts "
                "may not agree. Go on from a saved one, with Learner.load."
            )


def in_turn(method: Call) -> Call:
    """Make a learner's `method` wait for its other calls. Even a prediction switches modes."""

    @wraps(method)
    def waiting(learner: Any, *arguments: Any, **options: Any) -> Any:
        with learner.guard.lock:
            return method(learner, *arguments, **options)

    return cast(Call, waiting)


@contextmanager
def reading(state: State) -> Iterator[None]:
    """Some networks draw random numbers even in evaluation mode. Those leave `state`'s alone."""
    randomness = TorchRandomness(state.training.seed, "evaluation", state.device)
    with randomness.active(), _arithmetic(state.device):
        yield


def _arithmetic(device: torch.device) -> AbstractContextManager:
    """CUDA rounds to TF32 and picks kernels by speed, unless it is told not to."""
    return exact_arithmetic() if device.type == "cuda" else nullcontext()
