"""The study's stream and measures, for a training loop that is not ours."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_core import metrics
from cl_core._internal.devices import find_device, send
from cl_core._internal.errors import InputError
from cl_core.models import CHUNK, Standardise
from cl_core.names import as_users_name
from cl_core.study.examiner import Examiner
from cl_core.study.experiment import Experiment
from cl_core.study.feed import Feed
from cl_core.study.records import Result, format_of


class Trial:
    """Hands your loop an experiment's stream, and measures your `predict` as the loop goes by.

    Learn each batch before you ask for the next. Labels are class numbers, and pixels are floats
    that are standardised by the training set's statistics, as the study's networks see them.

    Args:
        experiment: Gives the dataset, the seed, the stream and the probes. Its memory, network and
            other settings of training are not applied, and only say where the row goes in a table.
        predict: From a batch of images to logits or probabilities, with a column for each class
            number. It is called without gradients, and with your modules in evaluation mode.
        name: What tables and plots call your method.
        device: Where the batches are put.
        raw: Hand out pixels as the dataset holds them, as bytes, for transforms of your own.

    Example:
        >>> import torch
        >>> network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
        >>> optimiser = torch.optim.SGD(network.parameters(), lr=0.01)
        >>> trial = Trial(Experiment("fashion-mini", per_class=20), network, name="no replay")
        >>> for images, labels in trial:
        ...     optimiser.zero_grad()
        ...     torch.nn.functional.cross_entropy(network(images), labels).backward()
        ...     optimiser.step()
        >>> trial.result.newest_share > 1
        True
    """

    def __init__(
        self,
        experiment: Experiment,
        predict: Callable[[Tensor], Any],
        name: str = "yours",
        *,
        device: str | torch.device = "cpu",
        raw: bool = False,
    ) -> None:
        if not isinstance(experiment, Experiment):
            raise InputError(f"Expected an Experiment, not {experiment!r:.80}.")
        if not callable(predict):
            raise InputError(f"predict must map images to logits, and is {predict!r:.80}.")
        self.experiment, self.predict, self.name = experiment, predict, as_users_name(name)
        self.device, self._feed = find_device(device), Feed(experiment)
        data, own = self._feed.data, [self.name]
        self.classes: list[str] = data.classes  #: the name of each class number
        self._feed.deliver(*(torch.from_numpy(part.images) for part in (data.train, data.test)))
        self._convert: Callable[[Tensor], Tensor] = nn.Identity()
        if not raw and self._feed.images.dtype == torch.uint8:
            given = experiment.mean, experiment.std
            statistics: Any = given if experiment.mean else data.statistics
            self._convert = Standardise(*statistics).to(self.device)
        self._examiner = Examiner(self._feed, self._scores, self.device, own, own, own)
        self.step = 0  #: how many batches have been handed out
        self._measured = 0
        self._answers: list[np.ndarray] = []  # to a few fixed images, at the start and at the end
        self._result: Result | None = None

    def __len__(self) -> int:
        return self._feed.steps

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The batches that have not been handed out yet. There is one pass, and no second."""
        if self.step == len(self):
            raise InputError("This trial's one pass is over. Make a new Trial for another run.")
        while self.step < len(self):
            self._catch_up()
            self._examiner.before(self.step + 1)
            self.step += 1
            images, labels = self._feed.batch(self.step)
            yield self._convert(images.to(self.device)), send(labels, self.device)
        self._catch_up()

    @property
    def ends_task(self) -> bool:
        """Whether the latest batch is the last of a task, for a method that may be told so."""
        return self.step in self._feed.stream.task_ends

    @property
    def result(self) -> Result:
        """What was measured, once the loop has taken every batch. It is stored nowhere."""
        if self.step < len(self):
            raise InputError(
                f"The loop has taken {self.step:,} of the stream's {len(self):,} batches, so there "
                "is no result. For a shorter stream, give the Experiment steps= or per_class=."
            )
        if self._result is None:
            self._catch_up()
            first, last = self._answers
            if len(self) > 1 and np.array_equal(first, last) and (last != self._answer()).any():
                raise InputError(
                    "Your model changed only after the stream had ended, so it was measured "
                    "untrained. Learn each batch before you take the next, without list(trial)."
                )
            config = self.experiment.config() | {"method": self.name, "options": {}}
            config["parts"] = [{"name": self.name}]
            measured = self._examiner.records()[self.name]
            head = {"format": format_of(measured), "key": None, "config": config}
            self._result = Result(head | measured)
        return self._result

    def _catch_up(self) -> None:
        """Measure the step that the loop has just finished."""
        if self._measured < self.step:
            self._examiner.after(self.step)
            self._answers += [self._answer() for end in (1, len(self)) if self.step == end]
            self._measured = self.step

    def _answer(self) -> np.ndarray:
        return self._probabilities(self._feed.images[self._feed.stream.batch(1)])

    def _scores(self, _: list[str], images: Tensor, rows: np.ndarray | None) -> list[np.ndarray]:
        return [self._probabilities(images if rows is None else images[rows])]

    def _probabilities(self, images: Tensor) -> np.ndarray:
        least, most = max(self._feed.seen(self.step)) + 1, len(self.classes)
        parts = []
        with _as_in_a_test(self.device):
            for chunk in images.split(CHUNK):
                scores = self.predict(self._convert(chunk.to(self.device, copy=True)))
                shape = tuple(getattr(scores, "shape", ()))
                if len(shape) != 2 or shape[0] != len(chunk) or not least <= shape[1] <= most:
                    got = f"the shape {shape}" if shape else f"a {type(scores).__name__}"
                    columns = f"{most}" if least == most else f"{most} (or from {least}, so far)"
                    raise InputError(
                        f"predict returned {got} for {len(chunk)} images at step {self.step}. It "
                        f"must return a row for each, with a column for each class: {columns}."
                    )
                parts.append(metrics.array_of(scores))
        try:
            found = metrics.as_probabilities(np.concatenate(parts))
        except InputError as error:
            raise InputError(f"predict failed at step {self.step}. {error}") from None
        return np.pad(found, [(0, 0), (0, most - found.shape[1])])


@contextmanager
def _as_in_a_test(device: torch.device) -> Iterator[None]:
    """No gradients, no random numbers used up, and evaluation mode for each module that is called.

    A plain function hides its modules from us, and one in training mode would learn BatchNorm's
    statistics from the test set. A `predict` that turns gradients on to fit something is let be.
    """
    thread, changed = threading.get_ident(), list[nn.Module]()

    def evaluate(module: nn.Module, _: object) -> None:
        if module.training and threading.get_ident() == thread and not torch.is_grad_enabled():
            changed.extend(each for each in module.modules() if each.training)
            module.eval()

    with nn.modules.module.register_module_forward_pre_hook(evaluate), torch.no_grad():
        try:
            with torch.random.fork_rng([device] * (device.type == "cuda")):
                yield
        finally:
            for module in changed:
                module.training = True
