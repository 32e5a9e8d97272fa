"""OBC without its surrogate classifier."""

from dataclasses import dataclass, field

from cl_core._internal.errors import InputError
from cl_core.buffers import Batch
from cl_core.corrections.batch_statistics import step_on_batch_statistics
from cl_core.method import Method
from cl_core.methods.er import ER
from cl_core.models import Classifier
from cl_core.obc import OBC
from cl_core.settings import Training
from cl_core.state import State


@dataclass(frozen=True)
class NoSurrogate(Method):
    """OBC − SC (Table 5): the replay loss flows through OBC's classifier but does not update it.

    That changes what the feature extractor learns, so this is a method and not a correction.

    Args:
        method: The method whose loss trains the features.
        batch_size, smoothing: As in `OBC`.
    """

    method: Method = field(default_factory=ER)
    batch_size: int = 50
    smoothing: float = 0.5

    @property
    def obc(self) -> OBC:
        """The OBC whose settings and checks this shares."""
        return OBC(self.method, self.batch_size, self.smoothing)

    @property
    def needs_tasks(self) -> bool:
        return self.method.needs_tasks

    def step_cost(self, new: int, replayed: int) -> float:
        return self.method.step_cost(new, replayed) + self.batch_size / 3  # OBC's pass

    def check_tasks(self, tasks: list[list[int]]) -> None:
        self.method.check_tasks(tasks)

    def check(self, training: Training) -> None:
        self.obc.check(training)

    def setup(self, state: State) -> None:
        self.method.setup(state)
        if (
            type(state.classifier) is not Classifier
            or type(self.method).logits is not Method.logits
        ):
            raise InputError("obc-sc needs a method whose output layer is plainly linear.")
        state.classifier.requires_grad_(False)

    def step(self, state: State, new: Batch) -> None:
        self.method.step(state, new)
        # Not the running statistics. Those lag behind at a task boundary, and one batch of huge
        # features would wreck the classifier, and through it the rest.
        step_on_batch_statistics(self.obc, state, state.classifier)

    def end_task(self, state: State) -> None:
        self.method.end_task(state)
