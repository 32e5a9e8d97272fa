"""Independent random streams from one seed, so that one use never shifts another."""

import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

#: torch has one generator for the whole process, so threads that swap its state take turns.
_TURN = threading.RLock()


def generator(seed: int, purpose: str, *more: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *more])


def seed_libraries(seed: int, step: int) -> None:
    """Seed NumPy's and Python's global generators, which a user's method may draw from."""
    start = zlib.crc32(f"{seed} {step}".encode())
    np.random.seed(start)
    random.seed(start)


@contextmanager
def libraries_restored() -> Iterator[None]:
    """Give the caller back those two generators as they were."""
    before = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(before[0])
        random.setstate(before[1])


class TorchRandomness:
    """A private copy of torch's global random state, which initialisers and dropout draw from."""

    def __init__(self, seed: int, purpose: str, device: torch.device) -> None:
        self.device = device
        start = int(generator(seed, purpose).integers(2**63))
        devices = [torch.device("cpu"), device][: 2 if device.type in ("cuda", "mps") else 1]
        self.states = [torch.Generator(d).manual_seed(start).get_state() for d in devices]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Draw from this state inside the block, and leave the caller's untouched."""
        with _TURN:
            callers = self._swap(self.states)
            try:
                yield
            finally:
                self.states = self._swap(callers)

    def restore(self, states: list[torch.Tensor]) -> None:
        """Take over saved states, as far as they come from the same kind of device."""
        for index, state in enumerate(states[: len(self.states)]):
            if state.shape == self.states[index].shape:
                self.states[index] = state

    def _swap(self, states: list[torch.Tensor]) -> list[torch.Tensor]:
        before = [torch.get_rng_state()]
        torch.set_rng_state(states[0])
        if len(states) > 1:
            backend = getattr(torch, self.device.type)
            before.append(backend.get_rng_state(self.device))
            backend.set_rng_state(states[1], self.device)
        return before
