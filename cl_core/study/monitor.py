"""What a run records of our own learner: the examiner's tests, and what only its insides show."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from cl_core._internal.devices import send
from cl_core.learner import Learner
from cl_core.study.diagnostics import Diagnostics
from cl_core.study.examiner import Examiner
from cl_core.study.experiment import Experiment
from cl_core.study.feed import Feed
from cl_core.study.records import Record

LOGGED_POINTS = 200  #: what a method logs is stored as at most this many means


class Monitor:
    """Watches a `learner` that has an output for each of the `experiments`, and changes nothing."""

    def __init__(self, learner: Learner, feed: Feed, experiments: dict[str, Experiment]) -> None:
        self.learner, self.feed = learner, feed
        self.outputs = dict(zip(experiments, learner.outputs, strict=True))
        online = [key for key, output in self.outputs.items() if output.online]
        by_task = [key for key, e in experiments.items() if e.each_task or key in online]
        self.examiner = Examiner(
            feed, self._scores, learner.device, list(experiments), by_task, online
        )
        self.logged: dict[str, dict[str, list]] = {}
        self.diagnostics = Diagnostics(learner)

    def before(self, step: int, images: Tensor, labels: list[int]) -> None:
        """Look at the batch of `step` before it is learned."""
        if step in self.examiner.probes:
            with self.examiner.timed("testing"):
                self.diagnostics.probe(images, labels)
        self.examiner.before(step)

    def after(self, step: int) -> None:
        """Measure whatever is due once `step` has been taken."""
        self.examiner.after(step)
        is_last = step == self.feed.steps
        if step % -(-self.feed.steps // LOGGED_POINTS) == 0 or is_last:
            self._take_logged(step)
        if step in self.feed.stream.task_ends or is_last:
            self.diagnostics.end_task()

    def records(self) -> dict[str, Record]:
        """All that was measured, by key, once the stream has ended."""
        stored = self.learner.state.memory.stored.tolist()
        logged = {"logged": self.logged} if self.logged else {}
        return self.examiner.records(stored=stored, diagnostics=self.diagnostics.log, **logged)

    def state_dict(self) -> dict[str, Any]:
        """What has been measured so far."""
        return {
            "logs": self.examiner.logs,
            "logged": (self.logged, self.learner.state.logged),
            "diagnostics": (self.diagnostics.log, self.diagnostics.sums),
            "seconds": self.examiner.seconds,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Take over what `state_dict` had `saved`, which may be of more experiments than these."""
        self.examiner.logs = {key: saved["logs"][key] for key in self.outputs}
        self.examiner.seconds = saved["seconds"]
        self.logged, self.learner.state.logged = saved["logged"]
        self.diagnostics.log, sums = saved["diagnostics"]
        self.diagnostics.sums.copy_(sums)

    def _take_logged(self, step: int) -> None:
        for name, mean in self.learner.state.take_logged().items():
            log = self.logged.setdefault(name, {"step": [], "value": []})
            log["step"].append(step)
            log["value"].append(float(f"{mean:.6g}") if np.isfinite(mean) else None)

    def _scores(
        self, keys: list[str], images: Tensor, rows: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """Each one's probabilities, from one pass for each distinct feature extractor."""
        self.learner.check_whole()
        index, features = None if rows is None else send(rows, images.device), {}
        for key in keys:
            output = self.outputs[key]
            if output.decay not in features:
                features[output.decay] = output.features(images, index)
            yield output.probabilities(features[output.decay]).numpy()
