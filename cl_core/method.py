"""What `Learner` asks of a method."""

import sys
import weakref
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

from torch import Tensor

from cl_core._internal.errors import InputError, number, whole
from cl_core.buffers import Batch
from cl_core.settings import Training
from cl_core.state import State

_defined: list[weakref.ref] = []


def defined() -> list[type]:
    """Every subclass of `Method` and of `Correction` that exists, in order of definition."""
    return [kind for reference in _defined if (kind := reference()) is not None]


def note_definition(kind: type) -> None:
    """Let a name, such as one from a sweep's frame, stand for this class."""
    _defined.append(weakref.ref(kind, _defined.remove))


@dataclass(frozen=True)
class Method:
    """A frozen description of how to learn. Whatever changes along the stream is in `State`."""

    #: Part of a record's key. Raise it when a change to the code moves the results.
    revision: ClassVar[int] = 1
    #: A rough time for each image of a step, over ER's. See `step_cost`.
    cost: ClassVar[float] = 1.0
    #: Whether it trains on each image as it came too, beside the augmented one, which takes time.
    keeps_plain_view: ClassVar[bool] = False
    #: False if it takes no gradient step and stores no example, and so needs no memory.
    trains: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        note_definition(cls)

    def __post_init__(self) -> None:
        """Our own methods' options must be of the kind of their defaults."""
        for field in fields(self) if type(self).__module__.startswith("cl_core.") else ():
            what, value = f"{type(self).__name__}'s {field.name}", getattr(self, field.name)
            if isinstance(field.default, bool):
                if not isinstance(value, bool):
                    raise InputError(f"{what} must be True or False, not {value!r}.")
            elif isinstance(field.default, float):
                number(what, value, positive=field.name == "temperature")
            elif isinstance(field.default, int) or (field.default is None and value is not None):
                whole(what, value, least=1)

    @property
    def needs_tasks(self) -> bool:
        """Whether the method must be told where tasks end."""
        return type(self).end_task is not Method.end_task

    def step_cost(self, new: int, replayed: int) -> float:
        """How many images ER trains on in the time of a step, to estimate and order runs."""
        return self.cost * (new + replayed)

    def check_tasks(self, tasks: list[list[int]]) -> None:
        """Refuse a stream that the method cannot learn. `tasks` has each task's classes."""
        if self.needs_tasks and len(tasks) < 2:
            name = type(self).__name__
            raise InputError(f"{name} needs task boundaries, and this stream has none.")

    def check(self, training: Training) -> None:
        """Refuse settings that the method cannot work with, before anything is trained."""

    def room(self, features: int, least: int) -> int:
        """How many classes it can hold with that many `features`. It refuses fewer than `least`."""
        return sys.maxsize

    def setup(self, state: State) -> None:
        """Prepare `state`, once, before the optimiser is made."""

    def step(self, state: State, new: Batch) -> None:
        """Learn from the incoming batch `new`, by changing `state`."""
        raise NotImplementedError

    def end_task(self, state: State) -> None:
        """React to a task boundary. A task-free method leaves this alone, and so sees none."""

    def logits(self, state: State, features: Tensor) -> Tensor:
        """The scores that predictions come from, for each row of `features`."""
        return state.classifier(features)

    def output_layer(self, state: State) -> Callable[[Tensor], Tensor]:
        """`logits` as a function of the features alone, which holds until `state` next changes."""
        plain = type(self).logits is Method.logits
        return state.classifier if plain else partial(self.logits, state)
