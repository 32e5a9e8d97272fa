"""Streams without tasks. Each example is given a time, and they arrive in order of time.

Time is counted in tasks: in the papers' stream, the examples of task k fall between k and k + 1.
"""

from collections.abc import Callable

import numpy as np

from cl_core._internal.seeding import generator
from cl_core.streams import Stream

#: From the examples' labels and the classes of each task to the examples' times. NaN is never.
Schedule = Callable[[np.ndarray, list[list[int]], np.random.Generator], np.ndarray]

BLUR = 0.25  #: the standard deviation of an example's delay, in tasks
DRIFT = 0.5  #: the standard deviation of a class's bell curve, in tasks
VISITS = 3
SHARES = 10 ** -np.linspace(0, 2, 5)  #: from all of a class's examples down to a hundredth


def blurred(labels: np.ndarray, tasks: list[list[int]], rng: np.random.Generator) -> np.ndarray:
    """Each example comes a little early or late, so that neighbouring tasks overlap."""
    return _task_of(tasks)[labels] + rng.random(len(labels)) + rng.normal(0, BLUR, len(labels))


def drifting(labels: np.ndarray, tasks: list[list[int]], rng: np.random.Generator) -> np.ndarray:
    """The classes fade in and out one after another, each on a bell curve."""
    place = np.argsort(np.concatenate(tasks))
    return rng.normal((place[labels] + 0.5) * len(tasks) / len(place), DRIFT)


def returning(labels: np.ndarray, tasks: list[list[int]], rng: np.random.Generator) -> np.ndarray:
    """Every class comes three times, with other examples, and in company that is drawn anew."""
    first = _task_of(tasks)
    task_of = np.stack([first, *(rng.permutation(first) for _ in range(VISITS - 1))])
    visit = (_rank(labels, rng) * VISITS // np.bincount(labels)[labels]).astype(int)
    return (visit * len(tasks) + task_of[visit, labels] + rng.random(len(labels))) / VISITS


def imbalanced(labels: np.ndarray, tasks: list[list[int]], rng: np.random.Generator) -> np.ndarray:
    """Blurred, and each class keeps one of `SHARES` (those of Chrysakis and Moens, 2020)."""
    shares = rng.permutation(np.resize(SHARES, sum(map(len, tasks))))
    kept = np.maximum(np.round(shares[labels] * np.bincount(labels)[labels]), 1)
    return np.where(_rank(labels, rng) < kept, blurred(labels, tasks, rng), np.nan)


SCHEDULES: dict[str, Schedule] = {
    schedule.__name__: schedule for schedule in (blurred, drifting, returning, imbalanced)
}


def task_free(
    kind: str,
    labels: np.ndarray,
    tasks: list[list[int]],
    seed: int,
    batch_size: int = 10,
    among: np.ndarray | None = None,
) -> Stream:
    """One pass on a schedule. `tasks` only sets the pace and order: no boundary is announced."""
    among = np.arange(len(labels)) if among is None else among
    times = SCHEDULES[kind](labels[among], tasks, generator(seed, "stream"))
    order = among[np.argsort(times)[: np.isfinite(times).sum()]]  # NaN sorts last
    edges = np.append(np.arange(0, len(order), batch_size), len(order))
    classes = [label for task in tasks for label in task]
    return Stream(order, edges, [classes], [len(edges) - 1], shuffled=False)


def _task_of(tasks: list[list[int]]) -> np.ndarray:
    numbers = np.repeat(np.arange(len(tasks)), [len(task) for task in tasks])
    return numbers[np.argsort(np.concatenate(tasks))]


def _rank(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each example's place in a shuffle of its own class, from 0."""
    by_class = np.lexsort((rng.random(len(labels)), labels))
    counts = np.bincount(labels)
    return np.argsort(by_class) - (np.cumsum(counts) - counts)[labels]
