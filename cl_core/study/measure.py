"""What is measured along the stream and after it. Nothing here changes training."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from cl_core import metrics
from cl_core._internal.devices import send
from cl_core._internal.seeding import generator
from cl_core.correction import Correction
from cl_core.learner import Learner
from cl_core.streams import Stream, newest_classes

PROBE_SIZE = 100  #: past examples scored at each probe
#: Test examples scored at each probe. Over 200 probes their sampling error is at most 0.33 points,
#: and they add less than a tenth to the time of the cheapest method.
TEST_PROBE_SIZE = 120
DENSE_CLASSES = 200  #: with more, a record lists only the confusion matrix's cells that are not 0


def probe_steps(steps: int, probes: int, seed: int) -> list[int]:
    """One random step from each of `probes` equal stretches of the stream.

    A regular grid would line up with the task boundaries, and always look just before the drop.
    """
    edges = np.linspace(0, steps, min(probes, steps) + 1).round().astype(int)
    return (generator(seed, "probe steps").integers(edges[:-1], edges[1:]) + 1).tolist()


def sample_of(past: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every example is equally likely to be taken, and the classes keep their proportions."""
    if len(past) <= PROBE_SIZE:
        return past
    by_class = past[np.argsort(labels[past], kind="stable")]
    offset = rng.integers(len(past))
    return by_class[(np.arange(PROBE_SIZE) * len(past) + offset) // PROBE_SIZE]


def balanced_sample(classes: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """An equal number of each class's rows, as far as it has them and the sample has room."""
    turns = np.arange(TEST_PROBE_SIZE) * len(classes) + rng.integers(len(classes))
    quotas = np.bincount(turns // TEST_PROBE_SIZE, minlength=len(classes))
    return [
        rng.choice(rows, min(quota, len(rows)), replace=False)
        for rows, quota in zip(classes, quotas, strict=True)
        if quota
    ]


def curve_error(curve: Sequence[float]) -> float | None:
    """The standard error of a curve's mean.

    Neighbouring probes estimate nearly the same value, so their differences are noise.
    """
    return np.sqrt(np.mean(np.diff(curve) ** 2) / 2 / len(curve)) if len(curve) > 1 else None


def confusion_field(counts: np.ndarray) -> dict[str, Any]:
    """A confusion matrix as a record holds it. A whole one grows with the square of the classes."""
    if len(counts) <= DENSE_CLASSES:
        return {"confusion": counts.tolist()}
    return {"confusion_cells": np.stack([*counts.nonzero(), counts[counts > 0]]).tolist()}


class Monitor:
    """Keeps a log of plain values for each of the learner's output layers."""

    def __init__(self, learner: Learner, stream: Stream) -> None:
        self.learner, self.stream = learner, stream
        self.logs: list[dict[str, Any]] = [
            {"probes": {"step": [], "retention": [], "bias": [], "predicted": []}, "task_ends": []}
            for _ in learner.outputs
        ]
        self.online = [
            number
            for number, output in enumerate(learner.outputs)
            if not isinstance(output, Correction) or output.online
        ]
        self.at_task_ends = self.online  #: the outputs that are tested after every task

    def probe(self, step: int, images: Tensor, labels: np.ndarray) -> None:
        """Information retention: accuracy on a sample of everything observed so far."""
        rng = generator(self.learner.training.seed, "probe", step)
        rows = sample_of(self.stream.past(step), labels, rng)
        for number, scores in self._scores(self.online, images, send(rows, images.device)):
            probes = self.logs[number]["probes"]
            probes["step"].append(step)
            probes["retention"].append(round(metrics.accuracy(scores, labels[rows]), 2))
            probes["bias"].append(round(metrics.prediction_bias(scores, labels[rows]), 2))
            probes["predicted"].append(_counts(scores))
            if not self.stream.shuffled:
                true = np.bincount(labels[rows], minlength=scores.shape[1])
                probes.setdefault("true", []).append(true.tolist())

    def probe_test(self, step: int, seen: list[int], images: Tensor, labels: np.ndarray) -> None:
        """Accuracy on a sample of test examples, with equal weight for each class `seen`."""
        by_class = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
        classes = [by_class[c] for c in seen if c < len(by_class) and len(by_class[c])]
        if not classes:
            return
        drawn = balanced_sample(classes, generator(self.learner.training.seed, "test probe", step))
        rows = np.concatenate(drawn)
        weights = np.concatenate([np.full(len(part), 1 / len(part)) for part in drawn])
        newest = newest_classes(seen, self.stream.tasks)
        is_new = np.isin(labels[rows], newest)

        def ratio(part: np.ndarray, whole: np.ndarray, scale: int = 100) -> float | None:
            value = scale * weights[part].sum() / weights[whole].sum() if whole.any() else None
            return None if value is None else round(float(value), 2)

        for number, scores in self._scores(self.online, images, send(rows, images.device)):
            right = scores.argmax(1) == labels[rows]
            values = {
                "step": step,
                "accuracy": ratio(right, np.ones_like(right)),
                "old_accuracy": ratio(right & ~is_new, ~is_new),
                "newest_accuracy": ratio(right & is_new, is_new),
                "newest_share": ratio(np.isin(scores.argmax(1), newest), is_new, scale=1),
            }
            for name, value in values.items():
                self.logs[number].setdefault("test_probes", {}).setdefault(name, []).append(value)

    def end_task(self, task: int, images: Tensor, labels: np.ndarray) -> None:
        """Test on the tasks so far."""
        rows = np.flatnonzero(np.isin(labels, np.concatenate(self.stream.tasks[: task + 1])))
        if len(rows):
            outputs = self.at_task_ends
            for number, scores in self._scores(outputs, images, send(rows, images.device)):
                self._log_task(number, task, scores, labels[rows])

    def finish(self, task: int | None, images: Tensor, labels: np.ndarray) -> None:
        """Test on everything. `task` is the one that the last step ended, if it ended one."""
        for number, scores in self._scores(range(len(self.logs)), images):
            log = self.logs[number]
            if task is not None:
                seen = np.isin(labels, np.concatenate(self.stream.tasks[: task + 1]))
                if seen.any():
                    self._log_task(number, task, scores[seen], labels[seen])
            past, test = log["probes"]["retention"], log.get("test_probes", {}).get("accuracy", [])
            values = {
                "accuracy": metrics.accuracy(scores, labels),
                "retention": np.mean(past) if past else None,
                "retention_error": curve_error(past),
                "anytime": np.mean(test) if test else None,
                "anytime_error": curve_error(test),
                "bias": metrics.prediction_bias(scores, labels),
                "argmax_bias": metrics.argmax_bias(scores, labels),
            }
            log["metrics"] = {
                k: None if v is None else round(float(v), 4) for k, v in values.items()
            }
            log["mean_prediction"] = scores.mean(0, dtype=np.float64).round(6).tolist()
            log |= confusion_field(metrics.confusion(scores, labels))

    def _scores(
        self, outputs: Iterable[int], images: Tensor, rows: Tensor | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each output's probabilities, from one pass for each distinct feature extractor."""
        features = {}
        for number in outputs:
            if (extractor := self.learner.extractor(number)) not in features:
                features[extractor] = self.learner.features(images, rows, number)
            is_correction = isinstance(self.learner.outputs[number], Correction)
            self.learner.busy_with = number if is_correction else None
            scores = self.learner.classify(features[extractor], number).numpy()
            self.learner.busy_with = None
            yield number, scores

    def _log_task(self, number: int, task: int, scores: np.ndarray, labels: np.ndarray) -> None:
        members = [np.isin(labels, classes) for classes in self.stream.tasks[: task + 1]]
        accuracy = [
            round(metrics.accuracy(scores[m], labels[m]), 2) if m.any() else None for m in members
        ]
        bias = round(metrics.prediction_bias(scores, labels), 4)
        entry = {"task": task, "accuracy": accuracy, "bias": bias, "predicted": _counts(scores)}
        self.logs[number]["task_ends"].append(entry)


def _counts(scores: np.ndarray) -> list[int]:
    return np.bincount(scores.argmax(1), minlength=scores.shape[1]).tolist()
