"""The exercises that are answered with code, other than the lab's."""

from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

from cl_core import metrics
from cl_core.learner import Learner
from cl_core.methods import Method
from cl_course.exercises.marking import Check, function, is_near

_COUNTS = np.array([[6, 0, 3, 1], [2, 10, 4, 4], [0, 1, 8, 1], [1, 0, 0, 9]])
_LOGITS, _LABELS = np.array([[2.0, 0, 1], [0, 1, 3]]), np.array([0, 1])
_SCORES = np.array([[1.0, -5, 9], [2, 3, 9.2], [4, 0, 8.5], [0, 6, 9.1]])
_ACCURACIES = np.array([[60, np.nan, np.nan], [70, 80, np.nan], [40, 55, 90]])
_RUNS = np.array([24.4, 21.7, 22.2, 23.5])


def _more_memory_helps(answer: Any) -> str | None:
    small, large = answer
    if (sizes := (small.config["memory"], large.config["memory"])) != (10, 500):
        return f"These runs have the memories {sizes}. Give that of 10, and then that of 500."
    if large.accuracy > small.accuracy + 5 and large.bias < small.bias:
        return None
    return "The larger memory has not helped here. Check that the method and the rate are as asked."


def _samples_fairly(draw: Any) -> str | None:
    rng, batches = np.random.default_rng(0), []
    for _ in range(2000):
        batches.append(batch := np.asarray(draw(30, 5, rng)))
        if batch.shape != (10,) or len(set(batch)) < 10:
            return f"For a = 30 and b = 5 it should draw ten different numbers, and drew {batch}."
    chances = np.bincount(np.concatenate(batches), minlength=35) / len(batches)
    if is_near(chances, np.full(35, 10 / 35), 0.05):
        return None
    return (
        f"Each example should have the chance {10 / 35:.2f}. The old ones have "
        f"{chances[:30].mean():.2f}, and the new ones {chances[30:].mean():.2f}."
    )


def _same_extractor(answer: Any) -> str | None:
    with_surrogate, without = answer
    if with_surrogate != 0:
        return "The first, for er+obc, is exactly 0 if all three learners see the same batches."
    return None if without > 1e-4 else "The second is for er+obc-sc, which changes the features."


def _keeps_the_newest(method: Any) -> str | None:
    if not isinstance(method, Method):
        return "Answer with an instance of your class, as in Newest()."
    learner = Learner(method, "mlp", memory=10)
    for batch in np.arange(30.0).reshape(6, 5, 1):
        learner.observe(batch / 100, [0, 1, 0, 1, 0])
    held = sorted((100 * learner.state.memory.x[:, 0]).round().int().tolist())
    if held == list(range(20, 30)):
        return None
    return f"After the examples 0 to 29, a memory of ten should hold 20 to 29. It holds {held}."


def _splits_by_session(split: Any) -> str | None:
    sessions = np.repeat(np.arange(1, 12), 20)
    is_test = np.asarray(split(sessions, 3, np.random.default_rng(0)))
    if is_test.dtype != bool or is_test.shape != sessions.shape:
        return "Return a mask, with True or False for each frame."
    if shared := set(sessions[is_test].tolist()) & set(sessions[~is_test].tolist()):
        return f"Session {min(shared)} has frames on both sides. Draw sessions, and not frames."
    count = len(set(sessions[is_test]))
    return None if count == 3 else f"Three sessions were asked for, and the test set has {count}."


def _standardises_columns(answer: Any) -> str | None:
    hint = "Each column should end with a mean of 0 and a standard deviation of 1."
    slips = {
        "A class is a column, so reduce over axis 0.": lambda s: stats.zscore(s, axis=1),
        "Divide by the standard deviation, not the variance.": lambda s: stats.zscore(s) / s.std(0),
    }
    # The variance may divide by n − 1 or by n.
    checks = (function(partial(stats.zscore, ddof=d), [(_SCORES,)], hint, slips) for d in (1, 0))
    return next(checks)(answer) and next(checks)(answer)


def _losses(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]


def _smoothed(logits: np.ndarray, labels: np.ndarray, smoothing: float) -> np.ndarray:
    return (1 - smoothing) * np.eye(logits.shape[1])[labels] + smoothing / logits.shape[1]


def _nearest(stored: np.ndarray, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    unit = stored / np.linalg.norm(stored, axis=1, keepdims=True)
    centres = _centres(unit, labels)
    return (features @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T).argmax(1)


def _centres(stored: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.array([stored[labels == label].mean(0) for label in np.unique(labels)])


def _one_sided(values: np.ndarray, printed: float, margin: float) -> list[float]:
    sides = [(printed - margin, "greater"), (printed + margin, "less")]
    return [stats.ttest_1samp(values, edge, alternative=side).pvalue for edge, side in sides]


def _decomposed(logits: np.ndarray, label: int, is_old: np.ndarray, own: int = 1) -> float:
    odds = np.exp(logits - logits[label])
    return np.log1p(odds[is_old].sum()) + np.log1p(odds[~is_old].sum() - own)


CHECKS: dict[str, Check] = {
    "more memory": _more_memory_helps,
    "task accuracy": function(
        metrics.newest_accuracy,
        [(_COUNTS, [0, 1]), (_COUNTS, [2, 3])],
        "Divide those classes' diagonal entries by the sum of their rows, and give it in percent.",
        {
            "That is the fraction. Give it in percent.": lambda m, c: m[c, c].sum() / m[c].sum(),
            "A column counts predictions. Divide by the rows, which count images.": lambda m, c: (
                100 * m[c, c].sum() / m[:, c].sum()
            ),
        },
    ),
    "fair batch": _samples_fairly,
    "newest share": function(
        metrics.newest_share,
        [(_COUNTS, [2, 3])],
        "Divide the sum of those classes' columns by the sum of their rows.",
        {
            "That is upside down. Columns count predictions, and go on top.": lambda m, c: (
                m[c].sum() / m[:, c].sum()
            ),
            "Divide by those classes' own test images, and not by all.": lambda m, c: (
                m[:, c].sum() / m.sum()
            ),
        },
    ),
    "refitting objective": function(
        lambda z, y, w, b, k: _losses(z @ w.T + b, y).mean() + k * (w**2).sum(),
        [(np.array([[1.0, 2], [0, -1]]), _LABELS, _LOGITS.T, np.array([1.0, 0, -1]), 0.1)],
        "The logits are features @ weight.T + bias.",
        {
            "Take the mean of the cross-entropies, and not their sum.": lambda z, y, w, b, k: (
                _losses(z @ w.T + b, y).sum() + k * (w**2).sum()
            ),
            "The penalty is on the square of the norm.": lambda z, y, w, b, k: (
                _losses(z @ w.T + b, y).mean() + k * np.linalg.norm(w)
            ),
        },
    ),
    "smoothed gradient": function(
        lambda o, y, e: special.softmax(o, axis=1) - _smoothed(o, y, e),
        [(_LOGITS, _LABELS, 0.5), (_LOGITS, _LABELS, 0.1)],
        "Take the softmax of each row, and subtract that row's smoothed target.",
        {
            "That is for a one-hot target. Smooth it first.": lambda o, y, e: (
                special.softmax(o, axis=1) - _smoothed(o, y, 0)
            ),
            "The sign is reversed.": lambda o, y, e: _smoothed(o, y, e) - special.softmax(o, 1),
        },
    ),
    "most interfered": function(
        lambda now, after, k: np.argsort(now - after)[:k],
        [(np.array([3.0, 0.1, 1.0, 0.5, 2.0]), np.array([3.1, 1.6, 0.2, 1.2, 1.8]), 2)],
        "Sort by the rise in the loss, with the largest first.",
        {
            "Those have the highest loss. MIR wants the largest rise.": lambda now, after, k: (
                np.argsort(-after)[:k]
            ),
            "Those gain most from the step. Sort the other way.": lambda now, after, k: np.argsort(
                after - now
            )[:k],
        },
    ),
    "competing classes": function(
        lambda seen, labels: ~seen | np.isin(np.arange(len(seen)), labels),
        [(np.array([True, True, True, True, False]), np.array([1, 2, 2]))],
        "Mark the classes that are in the batch, and those that have never been seen.",
        {
            "The classes that have never been seen compete too.": lambda seen, labels: np.isin(
                np.arange(len(seen)), labels
            ),
            "Those are the classes that are left out. Invert it.": lambda seen, labels: (
                seen & ~np.isin(np.arange(len(seen)), labels)
            ),
        },
    ),
    "same extractor": _same_extractor,
    "nearest mean": function(
        _nearest,
        [
            (
                np.array([[9.0, 1], [11, -1], [1, 1], [1, 1.2]]),
                np.array([0, 0, 1, 1]),
                np.array([[1.0, 0.1], [8, 9]]),
            )
        ],
        "Average each class's stored features, and pick the mean with the highest cosine.",
        {
            "That goes by distance. Use the cosine, which ignores lengths.": lambda s, y, z: (
                np.linalg.norm(z[:, None] - _centres(s, y), axis=2).argmin(1)
            ),
            "A long mean wins every dot product. Scale the means to length 1.": lambda s, y, z: (
                z @ _centres(s, y).T
            ).argmax(1),
        },
    ),
    "split by session": _splits_by_session,
    "pushes and pulls": function(
        lambda p, y: [(p * (1 - np.eye(3)[y])).sum(0), ((1 - p) * np.eye(3)[y]).sum(0)],
        [(np.array([[0.5, 0.3, 0.2], [0.6, 0.2, 0.2], [0.1, 0.2, 0.7]]), np.array([0, 0, 2]))],
        "Return P and then N, each with one sum for each class.",
        {
            "A class's own examples do not push it down.": lambda p, y: [
                p.sum(0),
                ((1 - p) * np.eye(3)[y]).sum(0),
            ],
            "An example pulls with 1 − p, and not with p.": lambda p, y: [
                (p * (1 - np.eye(3)[y])).sum(0),
                (p * np.eye(3)[y]).sum(0),
            ],
        },
    ),
    "decomposed loss": function(
        _decomposed,
        [(np.array([0.0, 1, 0.5, 2]), 2, np.array([True, True, False, False]))],
        "It is ln(1 + a) + ln(1 + b).",
        {
            "That is the plain cross-entropy. Take one logarithm for each group.": lambda o, y, _: (
                special.logsumexp(o) - o[y]
            ),
            "The example's own class is no rival, so leave it out of b.": lambda o, y, old: (
                _decomposed(o, y, old, own=0)
            ),
        },
    ),
    "forgetting function": function(
        metrics.forgetting_rate,
        [(_ACCURACIES,)],
        "Take each earlier column's best before the last row, with np.nanmax, less its last.",
        {
            "A task need not be at its best when it is new.": lambda a: (
                np.diag(a)[:-1] - a[-1, :-1]
            ).mean(),
            "Leave out the last task, which cannot have been forgotten.": lambda a: (
                np.nanmax(a, axis=0) - a[-1]
            ).mean(),
        },
    ),
    "moving average": function(
        lambda old, new, t, d: old + min(1, max(1 - d, 4 / t)) * (new - old),
        [(np.array([1.0, 2]), np.array([3.0, -2]), step, 0.9) for step in (100, 8, 2)],
        "Move the average towards the weights by the share min(1, max(1 − decay, 4 / t)).",
        {
            "Early in the stream the rate is 4 / t.": lambda old, new, t, d: (
                d * old + (1 - d) * new
            ),
            "The decay is the share of the average that stays.": lambda old, new, t, d: (
                (1 - d) * old + d * new
            ),
        },
    ),
    "a method of your own": _keeps_the_newest,
    "two one-sided tests": function(
        lambda *given: max(_one_sided(*given)),
        [(_RUNS, 24.0, 2.0), (_RUNS, 22.0, 2.0)],
        "Test that the mean is above the lower edge, and that it is below the upper one.",
        {
            "Both tests must pass, so return the larger p-value.": lambda *given: min(
                _one_sided(*given)
            ),
            "That tests for a difference, and not for agreement.": lambda *given: (
                stats.ttest_1samp(*given[:2]).pvalue
            ),
        },
    ),
    "standard scores": _standardises_columns,
    "running mean": function(
        lambda mean, count, batch: (count * mean + batch.sum(0)) / (count + len(batch)),
        [(np.array([1.0, 2, 0]), 6, _SCORES)],
        "The old mean stands for `count` examples, and the batch for as many as it has rows.",
        {
            "The two means stand for different numbers of examples.": lambda mean, count, batch: (
                (mean + batch.mean(0)) / 2
            ),
            "That counts the whole batch as one example.": lambda mean, count, batch: (
                (count * mean + batch.mean(0)) / (count + 1)
            ),
        },
    ),
    "equal lengths": function(
        lambda w: w / np.linalg.norm(w, axis=1, keepdims=True) * np.linalg.norm(w, axis=1).mean(),
        [(np.array([[3.0, 4], [0, 1], [-6, 8]]),)],
        "Divide each row by its length, and multiply it by the mean of the lengths.",
        {
            "The rows have length 1. Give them the mean length.": lambda w: (
                w / np.linalg.norm(w, axis=1, keepdims=True)
            ),
            "A class is a row, so take the lengths along axis 1.": lambda w: (
                w / np.linalg.norm(w, axis=0) * np.linalg.norm(w, axis=0).mean()
            ),
        },
    ),
}
