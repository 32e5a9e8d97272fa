"""When a stream's learners are tested, and what is kept of it. Nothing here changes training."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.seeding import generator
from cl_core.streams import newest_classes
from cl_core.study import measure
from cl_core.study.feed import Feed
from cl_core.study.provenance import provenance
from cl_core.study.records import Record

#: From some keys, images and which rows of those (or all), to each key's probabilities in turn.
Scores = Callable[[list[str], Tensor, np.ndarray | None], Iterable[np.ndarray]]


class Examiner:
    """Keeps a log of plain values for each key. It knows a learner only by its `scores`.

    Args:
        feed: The stream and the test set.
        scores: Asks the learners.
        device: Where they run.
        keys: All of them, which are tested after the stream.
        at_task_ends: Those that are also tested after each task.
        online: Those that are also probed along the stream.
    """

    def __init__(
        self,
        feed: Feed,
        scores: Scores,
        device: torch.device,
        keys: list[str],
        at_task_ends: list[str],
        online: list[str],
    ) -> None:
        self.feed, self.scores, self.device = feed, scores, device
        self.at_task_ends, self.online = at_task_ends, online
        self.seed = feed.experiment.training().seed
        self.probes = set(measure.probe_steps(feed.steps, feed.experiment.probes, self.seed))
        self.logs = {key: measure.empty_log() for key in keys}
        self.seconds = dict.fromkeys(["training", "retention", "anytime", "testing", "cpu"], 0.0)
        self.origin = provenance(device)

    def before(self, step: int) -> None:
        """Test a log's batch before it is learned, and start the clock of training."""
        if self.feed.experiment.keeps_order and step > 1:
            with self.timed("testing"):
                rows = self.feed.stream.batch(step)
                for log, scores in self._ask(self.online, self.feed.images, rows):
                    right = scores.argmax(1) == self.feed.labels[rows]
                    measure.count_arrivals(log, step, self.feed.steps, right)
        self._began = _clocks()

    def after(self, step: int) -> None:
        """Measure whatever is due once `step` has been taken."""
        ends, is_last = self.feed.stream.task_ends, step == self.feed.steps
        task = ends.index(step) if step in ends else None
        measures_next = task is not None or bool({step, step + 1} & self.probes)
        self._count("training", self._began, waits=measures_next)
        if step in self.probes:
            with self.timed("retention"):
                self.probe_past(step)
            with self.timed("anytime"):
                self.probe_test(step)
        if task is not None or is_last:
            with self.timed("testing"):
                self._test(task, is_last)

    def records(self, **more: Any) -> dict[str, Record]:
        """All that was measured and `more`, by key, once the stream has ended."""
        feed, stream = self.feed, self.feed.stream
        seen = np.bincount(feed.labels[stream.past(feed.steps)], minlength=len(feed.data.classes))
        shared = {
            "data": {"fingerprint": feed.data.fingerprint, "classes": feed.data.classes},
            "stream": {
                "steps": feed.steps,
                "tasks": stream.tasks,
                "task_ends": stream.task_ends,
                "seen": seen.tolist(),
                "stored": more.pop("stored", None),
                "newest": newest_classes(feed.seen(feed.steps), stream.tasks),
            },
            **more,
            "provenance": self.origin,
            "seconds": {name: round(value, 2) for name, value in self.seconds.items()},
            "shared_by": len(self.logs),
        }
        return {key: {"metrics": log["metrics"]} | shared | log for key, log in self.logs.items()}

    @contextmanager
    def timed(self, what: str) -> Iterator[None]:
        """Add the block's time to the seconds of `what`."""
        began = _clocks()
        yield
        self._count(what, began)

    def _count(self, what: str, began: np.ndarray, waits: bool = True) -> None:
        """A GPU's queue is drained before anything is measured, and that wait is training's."""
        if waits and self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()
        wall, cpu = (_clocks() - began).tolist()
        self.seconds[what] += wall
        self.seconds["cpu"] += cpu

    def probe_past(self, step: int) -> None:
        """Information retention: accuracy on a sample of everything observed so far."""
        feed, rng = self.feed, generator(self.seed, "probe", step)
        rows = measure.sample_of(feed.stream.past(step), feed.labels, rng)
        for log, scores in self._ask(self.online, feed.images, rows):
            values = measure.of_past(scores, feed.labels[rows], feed.stream.shuffled)
            _append(log["probes"], {"step": step} | values)

    def probe_test(self, step: int) -> None:
        """Accuracy on a sample of test examples, with equal weight for each class so far."""
        (images, labels), seen = self.feed.test, self.feed.seen(step)
        drawn = measure.balanced_sample(labels, seen, generator(self.seed, "test probe", step))
        if drawn:
            newest = newest_classes(seen, self.feed.stream.tasks)
            for log, scores in self._ask(self.online, images, np.concatenate(drawn)):
                values = measure.of_sample(scores, labels, drawn, newest)
                _append(log.setdefault("test_probes", {}), {"step": step} | values)

    def _test(self, task: int | None, is_last: bool) -> None:
        """Test on the tasks up to `task`, if one has ended, and after the stream on everything."""
        images, labels = self.feed.test
        tasks = [] if task is None else self.feed.stream.tasks[: task + 1]
        seen = np.flatnonzero(np.isin(labels, [label for each in tasks for label in each]))
        if is_last:
            for log, scores in self._ask(list(self.logs), images):
                if len(seen):
                    log["task_ends"].append(measure.of_tasks(scores[seen], labels[seen], tasks))
                log |= measure.of_run(scores, labels, log)
        elif len(seen):
            for log, scores in self._ask(self.at_task_ends, images, seen):
                log["task_ends"].append(measure.of_tasks(scores, labels[seen], tasks))

    def _ask(
        self, keys: list[str], images: Tensor, rows: np.ndarray | None = None
    ) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
        return zip((self.logs[key] for key in keys), self.scores(keys, images, rows), strict=True)


def _append(columns: dict[str, list], row: dict[str, Any]) -> None:
    for name, value in row.items():
        columns.setdefault(name, []).append(value)


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])
