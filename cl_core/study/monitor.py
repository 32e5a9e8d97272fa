"""When a run is measured, and the records that this makes. Nothing here changes training."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.devices import send
from cl_core._internal.seeding import generator
from cl_core.learner import Learner
from cl_core.streams import newest_classes
from cl_core.study import measure
from cl_core.study.diagnostics import Diagnostics
from cl_core.study.experiment import Experiment
from cl_core.study.feed import Feed
from cl_core.study.provenance import provenance
from cl_core.study.records import Record

LOGGED_POINTS = 200  #: what a method logs is stored as at most this many means


class Monitor:
    """Keeps a log of plain values for each of the `experiments`, one for each output."""

    def __init__(self, learner: Learner, feed: Feed, experiments: dict[str, Experiment]) -> None:
        self.learner, self.feed, self.seed = learner, feed, learner.training.seed
        self.outputs = dict(zip(experiments, learner.outputs, strict=True))
        self.online = [key for key, output in self.outputs.items() if output.online]
        self.at_task_ends = [k for k, e in experiments.items() if e.each_task or k in self.online]
        self.probes = set(measure.probe_steps(feed.steps, feed.experiment.probes, self.seed))
        self.logs = {key: measure.empty_log() for key in experiments}
        self.logged: dict[str, dict[str, list]] = {}
        self.diagnostics = Diagnostics(learner)
        self.seconds = dict.fromkeys(["training", "retention", "anytime", "testing", "cpu"], 0.0)
        self.origin = provenance(learner.device)

    def before(self, step: int, images: Tensor, labels: list[int]) -> None:
        """Look at the batch of `step` before it is learned, and start the clock of training."""
        if step in self.probes:
            with self.timed("testing"):
                self.diagnostics.probe(images, labels)
        self._began = _clocks()

    def after(self, step: int) -> None:
        """Measure whatever is due once `step` has been taken."""
        ends, is_last = self.feed.stream.task_ends, step == self.feed.steps
        task = ends.index(step) if step in ends else None
        measures_next = task is not None or bool({step, step + 1} & self.probes)
        self._count("training", self._began, waits=measures_next)
        if step % -(-self.feed.steps // LOGGED_POINTS) == 0 or is_last:
            self._take_logged(step)
        if step in self.probes:
            with self.timed("retention"):
                self.probe_past(step)
            with self.timed("anytime"):
                self.probe_test(step)
        if task is not None or is_last:
            with self.timed("testing"):
                self.diagnostics.end_task()
                self._test(task, is_last)

    def records(self) -> dict[str, Record]:
        """All that was measured, by key, once the stream has ended."""
        feed, stream, memory = self.feed, self.feed.stream, self.learner.state.memory
        seen = np.bincount(feed.labels[stream.past(feed.steps)], minlength=len(memory.stored))
        shared = {
            "data": {"fingerprint": feed.data.fingerprint, "classes": feed.data.classes},
            "stream": {
                "steps": feed.steps,
                "tasks": stream.tasks,
                "task_ends": stream.task_ends,
                "seen": seen.tolist(),
                "stored": memory.stored.tolist(),
                "newest": newest_classes(feed.seen(feed.steps), stream.tasks),
            },
            "diagnostics": self.diagnostics.log,
            "provenance": self.origin,
            "seconds": {name: round(value, 2) for name, value in self.seconds.items()},
            "shared_by": len(self.logs),
        }
        shared |= {"logged": self.logged} if self.logged else {}
        return {key: {"metrics": log["metrics"]} | shared | log for key, log in self.logs.items()}

    def state_dict(self) -> dict[str, Any]:
        """What has been measured so far."""
        return {
            "logs": self.logs,
            "logged": (self.logged, self.learner.state.logged),
            "diagnostics": (self.diagnostics.log, self.diagnostics.sums),
            "seconds": self.seconds,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Take over what `state_dict` had `saved`, which may be of more experiments than these."""
        self.logs, self.seconds = {key: saved["logs"][key] for key in self.logs}, saved["seconds"]
        self.logged, self.learner.state.logged = saved["logged"]
        self.diagnostics.log, sums = saved["diagnostics"]
        self.diagnostics.sums.copy_(sums)

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        """Add the block's time to the seconds of `what`."""
        began = _clocks()
        yield
        self._count(what, began)

    def _count(self, what: str, began: np.ndarray, waits: bool = True) -> None:
        """A GPU's queue is drained before anything is measured, and that wait is training's."""
        if waits and self.learner.device.type == "cuda":
            torch.cuda.current_stream(self.learner.device).synchronize()
        wall, cpu = (_clocks() - began).tolist()
        self.seconds[what] += wall
        self.seconds["cpu"] += cpu

    def _take_logged(self, step: int) -> None:
        for name, mean in self.learner.state.take_logged().items():
            log = self.logged.setdefault(name, {"step": [], "value": []})
            log["step"].append(step)
            log["value"].append(float(f"{mean:.6g}") if np.isfinite(mean) else None)

    def probe_past(self, step: int) -> None:
        """Information retention: accuracy on a sample of everything observed so far."""
        feed, rng = self.feed, generator(self.seed, "probe", step)
        rows = measure.sample_of(feed.stream.past(step), feed.labels, rng)
        for log, scores in self._scores(self.online, feed.images, rows):
            values = measure.of_past(scores, feed.labels[rows], feed.stream.shuffled)
            _append(log["probes"], {"step": step} | values)

    def probe_test(self, step: int) -> None:
        """Accuracy on a sample of test examples, with equal weight for each class so far."""
        (images, labels), seen = self.feed.test, self.feed.seen(step)
        drawn = measure.balanced_sample(labels, seen, generator(self.seed, "test probe", step))
        if drawn:
            newest = newest_classes(seen, self.feed.stream.tasks)
            for log, scores in self._scores(self.online, images, np.concatenate(drawn)):
                values = measure.of_sample(scores, labels, drawn, newest)
                _append(log.setdefault("test_probes", {}), {"step": step} | values)

    def _test(self, task: int | None, is_last: bool) -> None:
        """Test on the tasks up to `task`, if one has ended, and after the stream on everything."""
        images, labels = self.feed.test
        tasks = [] if task is None else self.feed.stream.tasks[: task + 1]
        seen = np.flatnonzero(np.isin(labels, [label for each in tasks for label in each]))
        if is_last:
            for log, scores in self._scores(list(self.logs), images):
                if len(seen):
                    log["task_ends"].append(measure.of_tasks(scores[seen], labels[seen], tasks))
                log |= measure.of_run(scores, labels, log)
        elif len(seen):
            for log, scores in self._scores(self.at_task_ends, images, seen):
                log["task_ends"].append(measure.of_tasks(scores, labels[seen], tasks))

    def _scores(
        self, keys: list[str], images: Tensor, rows: np.ndarray | None = None
    ) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        """Each one's log and probabilities, from one pass for each distinct feature extractor."""
        self.learner.check_whole()
        index, features = None if rows is None else send(rows, images.device), {}
        for key in keys:
            output = self.outputs[key]
            if output.decay not in features:
                features[output.decay] = output.features(images, index)
            yield self.logs[key], output.probabilities(features[output.decay]).numpy()


def _append(columns: dict[str, list], row: dict[str, Any]) -> None:
    for name, value in row.items():
        columns.setdefault(name, []).append(value)


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])
