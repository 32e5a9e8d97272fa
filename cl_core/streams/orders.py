"""Streams whose order comes from a function: Si-Blurry, or a user's own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cl_core._internal.errors import InputError, number, whole
from cl_core._internal.seeding import generator
from cl_core.streams import Stream

#: From the examples' labels and the seed's generator to their positions, in order of arrival.
Order = Callable[[np.ndarray, np.random.Generator], ArrayLike]


@dataclass(frozen=True)
class SiBlurry:
    """Stochastic incremental blurry task boundaries (Moon et al., 2023).

    Every seed deals the classes into tasks of random sizes. A disjoint class stays within its
    task. The others are blurry: some of their examples are pooled and dealt out again.

    Args:
        tasks: How many tasks there are. Some may get no class of one kind, or none at all.
        disjoint: The share of the classes that are disjoint, rounded down to a multiple of `tasks`.
        blurred: The share of the blurry classes' examples that go into the pool.
    """

    tasks: int = 5
    disjoint: float = 0.5
    blurred: float = 0.1

    def __post_init__(self) -> None:
        whole("Si-Blurry's tasks", self.tasks, least=1)
        for name in ("disjoint", "blurred"):
            if number(f"Si-Blurry's {name}", getattr(self, name)) > 1:
                raise InputError(f"Si-Blurry's {name} is a share, from 0 to 1.")

    def __call__(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate(self.deal(labels, rng))

    def deal(self, labels: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The positions of each task's examples, from their `labels` and the seed's `rng`."""

        def cuts(count: int) -> np.ndarray:
            return np.sort(rng.integers(max(count, 1), size=self.tasks - 1))

        classes = rng.permutation(np.unique(labels))
        count = int(self.disjoint * len(classes) + 1e-9) // self.tasks * self.tasks
        disjoint, blurry = (
            [rng.permutation(np.flatnonzero(np.isin(labels, c))) for c in np.split(g, cuts(len(g)))]
            for g in np.split(classes, [count])
        )
        # Each task gives a random number of examples to the pool, and gets as many back.
        total = int(self.blurred * sum(map(len, blurry)) + 1e-9)
        quotas = np.diff([0, *cuts(total), total])
        given, kept = zip(*map(np.split, blurry, quotas[:, None]), strict=True)
        returned = np.split(rng.permutation(np.concatenate(given)), quotas.cumsum()[:-1])
        tasks = zip(disjoint, kept, returned, strict=True)
        return [rng.permutation(np.concatenate(parts)) for parts in tasks]


ORDERS: dict[str, Order] = {"si-blurry": SiBlurry()}


def in_order(
    order: Order, labels: np.ndarray, seed: int, batch_size: int, among: np.ndarray
) -> Stream:
    """One pass over the examples `among`, as `order` arranges them. No boundary is announced."""
    positions = np.asarray(order(labels[among], generator(seed, "stream")))
    is_list = positions.ndim == 1 and len(positions) and positions.dtype.kind in "iu"
    if not is_list or positions.min() < 0 or positions.max() >= len(among):
        raise InputError(
            f"A stream's function must return positions from 0 to {len(among) - 1}, in the order "
            f"in which those examples arrive, and not {positions!r:.80}."
        )
    if len(np.unique(positions)) < len(positions):
        raise InputError("A stream's function returned a position twice, but a stream is one pass.")
    rows, edges = among[positions], [*range(0, len(positions), batch_size), len(positions)]
    classes = list(dict.fromkeys([*labels[rows].tolist(), *np.unique(labels).tolist()]))
    return Stream(rows, np.array(edges), [classes], [len(edges) - 1], shuffled=False)
