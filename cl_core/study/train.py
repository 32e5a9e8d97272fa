"""One pass over a stream, for all the experiments that share its training. Start at `run`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from cl_core import units
from cl_core._internal.seeding import seed_libraries
from cl_core.names import as_method
from cl_core.study import features
from cl_core.study.acceleration import accelerate
from cl_core.study.checkpoints import Checkpoint
from cl_core.study.experiment import Experiment
from cl_core.study.feed import Feed
from cl_core.study.monitor import Monitor


class Trajectory:
    """The learner, the examples and the measurements of experiments that differ in correction.

    Args:
        experiments: By their keys.
        device: Where to train.
        cache: With this folder to keep them in, a frozen network's features stand in for images.
        checkpoint: A file to go on from if it is usable, and to write now and then.
        measured: False leaves a plain learner, with nothing attached that watches or speeds it.
        attempt: Names a forced sweep, which uses no features that were cached before it.
    """

    def __init__(
        self,
        experiments: dict[str, Experiment],
        device: str = "cpu",
        cache: Path | None = None,
        checkpoint: Path | None = None,
        measured: bool = True,
        attempt: str = "",
    ) -> None:
        first, *others = experiments.values()
        self.feed, self.learner = Feed(first), first.learner(device)
        for other in others:
            self.learner.attach(as_method(other.method))
        self.monitor = Monitor(self.learner, self.feed, experiments)
        on_features = all(map(features.runs_on_features, experiments.values()))
        with self.monitor.examiner.timed("training"):
            self._prepare(cache if on_features else None, attempt)
        self.checkpoint = Checkpoint(checkpoint, self.learner, self.monitor)
        self.checkpoint.resume()
        self.step, self.measured = self.learner.state.step, measured
        if measured:
            self.monitor.diagnostics.attach()
            accelerate(self.learner)

    def run(self, report: Callable[[float], None] = lambda _: None, until: int = 0) -> None:
        """The study's training loop, to the end or `until` a step. `report` hears how far."""
        learner, feed, monitor = self.learner, self.feed, self.monitor
        report(self.step / feed.steps)
        for step in range(self.step + 1, (until or feed.steps) + 1):
            images, labels = feed.batch(step)
            if self.measured:
                monitor.before(step, images, labels)
            seed_libraries(learner.training.seed, step)
            learner.learn(images, labels, calibrating=not self.measured)
            if step in feed.stream.task_ends:
                learner.end_task()
            if self.measured:
                monitor.after(step)
            self.step = step
            report(step / feed.steps)
            if step < feed.steps:
                self.checkpoint.save_if_due()

    def advance(self) -> None:
        """One step, and whatever is measured around it."""
        self.run(until=self.step + 1)

    def _prepare(self, cache: Path | None, attempt: str) -> None:
        """Convert the dataset, once, and build the learner for it."""
        learner, feed, data = self.learner, self.feed, self.feed.data
        train, test = learner.inputs.dataset(data.train.images, data.test.images)
        example = train[:1].to(learner.device)
        is_float_image = learner.inputs.are_pixels and train.is_floating_point()
        learner.prepare(example, units.statistics(train) if is_float_image else data.statistics)
        extractor = learner.state.extractor[:3]  # without the stage that rescales its features
        if cache and features.is_fixed(extractor, example):
            learner.prepare(example, on_features=True)
            needed = np.concatenate([feed.stream.past(feed.steps), feed.held])
            train, test = features.of_dataset(
                extractor, feed.experiment, train, test, needed, cache, attempt
            )
        feed.deliver(train.to(learner.device), test.to(learner.device))
