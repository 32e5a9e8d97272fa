"""Which examples a run is scored on, and what a record keeps of their probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cl_core import metrics
from cl_core._internal.seeding import generator

PROBE_SIZE = 100  #: past examples scored at each probe
#: Test examples scored at each probe. Over 200 probes their sampling error is at most 0.33 points,
#: and they add less than a tenth to the time of the cheapest method.
TEST_PROBE_SIZE = 120
STRETCHES = 200  #: the tests of a log's batches are kept as at most this many sums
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


def balanced_sample(
    labels: np.ndarray, seen: list[int], rng: np.random.Generator
) -> list[np.ndarray]:
    """An equal number of rows of each class `seen`, as far as it has them and there is room."""
    by_class = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum())
    classes = [by_class[c] for c in seen if c < len(by_class) and len(by_class[c])]
    if not classes:
        return []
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


def empty_log() -> dict[str, Any]:
    """The fields of a record that grow along the stream."""
    return {"probes": {"step": [], "retention": [], "bias": [], "predicted": []}, "task_ends": []}


def count_arrivals(log: dict[str, Any], step: int, steps: int, right: np.ndarray) -> None:
    """Add to the `log` which examples of `step` were `right` before they were learned."""
    counts = log.setdefault("prequential", {"step": [], "right": [], "tested": []})
    if not counts["step"] or counts["step"][-1] % -(-steps // STRETCHES) == 0:
        for column in counts.values():
            column.append(0)
    counts["step"][-1] = step
    counts["right"][-1] += int(right.sum())
    counts["tested"][-1] += len(right)


def of_past(scores: np.ndarray, labels: np.ndarray, is_shuffled: bool) -> dict[str, Any]:
    """A probe of past examples. In a shuffled stream their true counts follow from the step."""
    values = {
        "retention": round(metrics.accuracy(scores, labels), 2),
        "bias": round(metrics.prediction_bias(scores, labels), 2),
        "predicted": _counts(scores),
    }
    true = np.bincount(labels, minlength=scores.shape[1]).tolist()
    return values if is_shuffled else values | {"true": true}


def of_sample(
    scores: np.ndarray, labels: np.ndarray, drawn: list[np.ndarray], newest: list[int]
) -> dict[str, float | None]:
    """A probe of the test examples that `balanced_sample` has `drawn`."""
    truth = labels[np.concatenate(drawn)]
    weights = np.concatenate([np.full(len(part), 1 / len(part)) for part in drawn])
    right, is_new = scores.argmax(1) == truth, np.isin(truth, newest)

    def ratio(part: np.ndarray, whole: np.ndarray, scale: int = 100) -> float | None:
        value = scale * weights[part].sum() / weights[whole].sum() if whole.any() else None
        return None if value is None else round(float(value), 2)

    return {
        "accuracy": ratio(right, np.ones_like(right)),
        "old_accuracy": ratio(right & ~is_new, ~is_new),
        "newest_accuracy": ratio(right & is_new, is_new),
        "newest_share": ratio(np.isin(scores.argmax(1), newest), is_new, scale=1),
    }


def of_tasks(scores: np.ndarray, labels: np.ndarray, tasks: list[list[int]]) -> dict[str, Any]:
    """The test at the end of the last of these `tasks`, on the examples of all of them."""
    members = [np.isin(labels, classes) for classes in tasks]
    accuracy = [
        round(metrics.accuracy(scores[m], labels[m]), 2) if m.any() else None for m in members
    ]
    bias = round(metrics.prediction_bias(scores, labels), 4)
    return {
        "task": len(tasks) - 1,
        "accuracy": accuracy,
        "bias": bias,
        "predicted": _counts(scores),
    }


def of_run(scores: np.ndarray, labels: np.ndarray, log: dict[str, Any]) -> dict[str, Any]:
    """The test after the stream, and the means of the probes in its `log`."""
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
    return {
        "metrics": {k: None if v is None else round(float(v), 4) for k, v in values.items()},
        "mean_prediction": scores.mean(0, dtype=np.float64).round(6).tolist(),
    } | confusion_field(metrics.confusion(scores, labels))


def _counts(scores: np.ndarray) -> list[int]:
    return np.bincount(scores.argmax(1), minlength=scores.shape[1]).tolist()
