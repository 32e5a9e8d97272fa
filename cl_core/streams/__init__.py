"""The order in which examples arrive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cl_core._internal.errors import InputError
from cl_core._internal.seeding import generator


@dataclass(frozen=True)
class Stream:
    """Step t, counted from 1, delivers the examples `order[edges[t - 1]:edges[t]]`."""

    order: np.ndarray
    edges: np.ndarray
    tasks: list[list[int]]  #: the classes of each task
    task_ends: list[int]  #: the last step of each task
    shuffled: bool = True  #: whether the classes of a task arrive evenly mixed

    def __len__(self) -> int:
        return len(self.edges) - 1

    def batch(self, step: int) -> np.ndarray:
        """The examples that arrive at `step`, as rows of the training set."""
        return self.order[self.edges[step - 1] : self.edges[step]]

    def past(self, step: int) -> np.ndarray:
        """Every example observed up to and including `step`."""
        return self.order[: self.edges[step]]

    def arrivals(self, labels: np.ndarray) -> dict[int, int]:
        """The step at which each class first appears, in order of appearance."""
        classes, first = np.unique(labels[self.order], return_index=True)
        steps = np.searchsorted(self.edges, first, "right")
        return {int(classes[i]): int(steps[i]) for i in np.argsort(first)}


def newest_classes(seen: Sequence[int], tasks: list[list[int]]) -> list[int]:
    """Which of the classes `seen`, given in order of first appearance, count as the newest.

    They are those of the latest task. Without tasks they are the last fifth, rounded up.
    """
    if len(tasks) < 2:
        return sorted(seen[-math.ceil(len(seen) / 5) :])
    return sorted(set(seen) & next(set(task) for task in tasks if seen[-1] in task))


def deal_classes(
    classes: int, tasks: int | Sequence[int], class_order: str | Sequence[int], seed: int
) -> list[list[int]]:
    """Split the classes into `tasks` of nearly one size, or into tasks of those sizes."""
    if isinstance(tasks, Sequence):
        if sum(tasks) != classes:
            raise InputError(f"These tasks hold {sum(tasks)} classes, but there are {classes}.")
    elif tasks > classes:
        raise InputError(f"{tasks} tasks need at least {tasks} classes, but there are {classes}.")
    if isinstance(class_order, str):
        order = np.arange(classes)
        if class_order == "shuffled":
            generator(seed, "class order").shuffle(order)
    elif sorted(class_order) == list(range(classes)):
        order = np.array(class_order)
    else:
        raise InputError(f"class_order must list each class from 0 to {classes - 1} once.")
    cuts = np.cumsum(tasks[:-1], dtype=int) if isinstance(tasks, Sequence) else tasks
    return [task.tolist() for task in np.array_split(order, cuts)]


def class_incremental(
    labels: np.ndarray,
    tasks: list[list[int]],
    seed: int,
    batch_size: int = 10,
    among: np.ndarray | None = None,
) -> Stream:
    """One pass, task after task, shuffled within each. No batch straddles two tasks.

    `among` limits the stream to those examples.
    """
    rng = generator(seed, "stream")
    among = np.arange(len(labels)) if among is None else among
    parts, edges, task_ends = [], [0], []
    for classes in tasks:
        parts.append(rng.permutation(among[np.isin(labels[among], classes)]))
        start, end = edges[-1], edges[-1] + len(parts[-1])
        edges += [min(at + batch_size, end) for at in range(start, end, batch_size)]
        task_ends.append(len(edges) - 1)
    return Stream(np.concatenate(parts), np.array(edges), tasks, task_ends)


def split_by_class(
    labels: np.ndarray, seed: int, held_out: float = 0.0, per_class: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out a share of each class at random, and keep at most `per_class` of the rest."""
    rng = generator(seed, "split")
    kept, held = [], []
    for label in np.unique(labels):
        members = rng.permutation(np.flatnonzero(labels == label))
        count = min(int(np.ceil(held_out * len(members) - 1e-9)), len(members) - 1)
        held.append(members[:count])
        kept.append(members[count:][:per_class])
    return np.sort(np.concatenate(kept)), np.sort(np.concatenate(held))


def split_in_time(
    labels: np.ndarray, seed: int, held_out: float = 0.0, per_class: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The same for a log, of which the latest rows are held out."""
    cut = max(len(labels) - math.ceil(held_out * len(labels) - 1e-9), 1)
    return split_by_class(labels[:cut], seed, 0, per_class)[0], np.arange(cut, len(labels))
