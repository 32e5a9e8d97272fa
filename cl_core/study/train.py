"""One pass over a stream, for all the experiments that share its training."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.devices import send
from cl_core._internal.files import atomically
from cl_core._internal.seeding import seed_libraries
from cl_core.adapters.saving import read_tensors
from cl_core.learner import Learner
from cl_core.names import as_method
from cl_core.streams import Stream, class_incremental, deal_classes, newest_classes, split_by_class
from cl_core.streams.orders import in_order
from cl_core.streams.task_free import task_free
from cl_core.study import features
from cl_core.study.acceleration import accelerate
from cl_core.study.diagnostics import Diagnostics
from cl_core.study.experiment import Experiment
from cl_core.study.measure import Monitor, probe_steps
from cl_core.study.provenance import provenance
from cl_core.study.records import Record

CHECKPOINT_SECONDS = 60.0
LOGGED_POINTS = 200  #: what a method logs is stored as at most this many means


def learn(
    learner: Learner,
    stream: Stream,
    examples: tuple[Tensor, np.ndarray],
    steps: Iterable[int],
    measuring: Callable[[int, Tensor, np.ndarray], AbstractContextManager],
) -> None:
    """The study's training loop. `measuring` only looks, before and after each step."""
    images, labels = examples
    for step in steps:
        rows = stream.batch(step)
        batch = images[send(rows, images.device)], labels[rows]
        with measuring(step, *batch):
            learner.observe(*batch)
            if step in stream.task_ends:
                learner.end_task()


class Trajectory:
    """The learner, the stream and the measurements of experiments that differ in correction.

    With a `cache` folder to keep them in, a frozen network's features stand in for the images.
    """

    def __init__(
        self, experiments: dict[str, Experiment], device: str = "cpu", cache: Path | None = None
    ) -> None:
        self.keys = list(experiments)
        first, *others = experiments.values()
        settings, seed = first.settings(), first.training().seed
        self.data = data = first.data()
        self.learner = first.learner(device)
        self.learner.default_statistics = data.statistics
        for other in others:
            self.learner.attach(as_method(other.method))

        self.labels = data.train.labels.astype(np.int64)
        kept, held = split_by_class(self.labels, seed, first.validation, first.per_class)
        tasks = deal_classes(len(data.classes), settings["tasks"], settings["class_order"], seed)
        if first.order:
            self.stream = in_order(first.order, self.labels, seed, first.batch_size, kept)
        elif first.stream == "tasks":
            self.stream = class_incremental(self.labels, tasks, seed, first.batch_size, kept)
        else:
            self.stream = task_free(
                str(first.stream), self.labels, tasks, seed, first.batch_size, kept
            )
        if first.keeps_order:
            self.stream = replace(self.stream, order=kept, shuffled=False)
        self.steps = min(first.steps or len(self.stream), len(self.stream))
        self.probes = set(probe_steps(self.steps, first.probes, seed))
        self.arrivals = self.stream.arrivals(self.labels)

        self.seconds = dict.fromkeys(["training", "retention", "anytime", "testing", "cpu"], 0.0)
        train, test = torch.from_numpy(data.train.images), torch.from_numpy(data.test.images)
        if cache and all(map(features.runs_on_features, experiments.values())):
            with self._timed("training"):
                needed = np.concatenate([self.stream.past(self.steps), held])
                train, test = features.of_dataset(self.learner, first, needed, cache)
        self.images, labels = train.to(self.learner.device), data.test.labels.astype(np.int64)
        if first.validation:
            test, labels = train[held], self.labels[held]
        self.test = test.to(self.learner.device), labels
        self.monitor = Monitor(self.learner, self.stream)
        self.monitor.at_task_ends = [
            n for n, e in enumerate(experiments.values()) if e.is_scored_at_each_task
        ]
        self.logged: dict[str, dict[str, list]] = {}
        self.diagnostics = Diagnostics(self.learner)
        self.step = 0
        self.will_accelerate = True  #: at the next step, when the learner has its final network

    def advance(self) -> None:
        """One step, and whatever is measured around it."""
        self._learn([self.step + 1])

    def finish_unmeasured(self, report: Callable[[float], None]) -> None:
        """Train to the end without measuring anything, and tell `report` how far it is."""

        @contextmanager
        def only_seeded(step: int, *_: object) -> Iterator[None]:
            seed_libraries(self.learner.training.seed, step)
            yield
            self.step = step
            report(step / self.steps)

        steps = range(self.step + 1, self.steps + 1)
        learn(self.learner, self.stream, (self.images, self.labels), steps, only_seeded)

    def seen(self) -> list[int]:
        """The classes so far, in order of first appearance."""
        return [label for label, step in self.arrivals.items() if step <= self.step]

    def run(self, checkpoint: Path, report: Callable[[float], None]) -> dict[str, Record]:
        """Train to the end, from `checkpoint` if it is usable, and tell `report` how far it is."""
        self._resume(checkpoint)
        origin = provenance(self.learner.device)
        self._learn(self._steps_left(checkpoint, report))
        return self._records(origin)

    def _learn(self, steps: Iterable[int]) -> None:
        learn(self.learner, self.stream, (self.images, self.labels), steps, self._measuring)

    def _steps_left(self, checkpoint: Path, report: Callable[[float], None]) -> Iterator[int]:
        """Between two steps, progress is reported and now and then a checkpoint is written."""
        # The first comes early, or a job with a short time limit might never get any further.
        saved_at, share = time.monotonic(), 0.25
        report(self.step / self.steps)
        while self.step < self.steps:
            yield self.step + 1
            report(self.step / self.steps)
            if time.monotonic() - saved_at >= share * CHECKPOINT_SECONDS and self.step < self.steps:
                self._save(checkpoint)
                saved_at, share = time.monotonic(), 1.0

    @contextmanager
    def _measuring(self, step: int, images: Tensor, labels: np.ndarray) -> Iterator[None]:
        self.step, ends = step, self.stream.task_ends
        task = ends.index(step) if step in ends else None
        images = self.learner.prepare(images)
        self.diagnostics.attach()
        if self.will_accelerate:
            accelerate(self.learner)
            self.will_accelerate = False
        if step in self.probes:
            with self._timed("testing"):
                self.diagnostics.probe(images, labels)
        measures_next = task is not None or bool({step, step + 1} & self.probes)
        seed_libraries(self.learner.training.seed, step)
        with self._timed("training", waits=measures_next):
            yield
        if step % -(-self.steps // LOGGED_POINTS) == 0 or step == self.steps:
            for name, mean in self.learner.state.take_logged().items():
                log = self.logged.setdefault(name, {"step": [], "value": []})
                log["step"].append(step)
                log["value"].append(float(f"{mean:.6g}") if np.isfinite(mean) else None)
        if step in self.probes:
            with self._timed("retention"):
                self.monitor.probe(step, self.images, self.labels)
            with self._timed("anytime"):
                self.monitor.probe_test(step, self.seen(), *self.test)
        if task is not None or step == self.steps:
            with self._timed("testing"):
                self.diagnostics.end_task()
                if step == self.steps:
                    self.monitor.finish(task, *self.test)
                elif task is not None:
                    self.monitor.end_task(task, *self.test)

    def _records(self, origin: dict[str, Any]) -> dict[str, Record]:
        memory = self.learner.state.memory
        seen = np.bincount(self.labels[self.stream.past(self.steps)], minlength=len(memory.stored))
        shared = {
            "data": {"fingerprint": self.data.fingerprint, "classes": self.data.classes},
            "stream": {
                "steps": self.steps,
                "tasks": self.stream.tasks,
                "task_ends": self.stream.task_ends,
                "seen": seen.tolist(),
                "stored": memory.stored.tolist(),
                "newest": newest_classes(self.seen(), self.stream.tasks),
            },
            "diagnostics": self.diagnostics.log,
            "provenance": origin,
            "seconds": {name: round(value, 2) for name, value in self.seconds.items()},
            "shared_by": len(self.keys),
        }
        shared |= {"logged": self.logged} if self.logged else {}
        logs = zip(self.keys, self.monitor.logs, strict=True)
        return {key: {"metrics": log["metrics"]} | shared | log for key, log in logs}

    @contextmanager
    def _timed(self, what: str, waits: bool = True) -> Iterator[None]:
        """A GPU's queue is drained before anything is measured, and that wait is training's."""
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        if waits and self.learner.device.type == "cuda":
            torch.cuda.current_stream(self.learner.device).synchronize()
        self.seconds[what] += time.perf_counter() - wall
        self.seconds["cpu"] += time.process_time() - cpu

    def _save(self, path: Path) -> None:
        saved = {"keys": self.keys, "learner": self.learner.state_dict(), "logs": self.monitor.logs}
        saved["diagnostics"] = self.diagnostics.log, self.diagnostics.sums
        saved["logged"] = self.logged, self.learner.state.logged
        with atomically(path) as file:
            torch.save(saved | {"seconds": self.seconds}, file)

    def _resume(self, path: Path) -> None:
        """A checkpoint is only a cache: one that is damaged or lacks an output is passed over."""
        try:
            saved: dict[str, Any] = read_tensors(path)
            log, sums = saved["diagnostics"]
            logged, pending = saved["logged"]
            seconds = {name: saved["seconds"][name] for name in self.seconds}
            ours = [saved["keys"].index(key) for key in self.keys]
        except (ValueError, LookupError):
            return
        learner = saved["learner"]
        learner["classifiers"] = [learner["classifiers"][number] for number in ours]
        self.learner.load_state_dict(learner)
        self.monitor.logs = [saved["logs"][number] for number in ours]
        self.logged, self.learner.state.logged = logged, pending
        self.diagnostics.log = log
        self.diagnostics.sums.copy_(sums)
        self.step, self.seconds = self.learner.state.step, seconds
