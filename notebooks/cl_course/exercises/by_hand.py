"""The exercises that are answered with a number, an array or a few names."""

import math
from typing import Any

import numpy as np

from cl_core.metrics import accuracy, jensen_shannon, prediction_bias
from cl_core.report.estimates import Estimate
from cl_course.exercises.marking import Check, is_near, value

_FRACTION = "That is the fraction. Give it in percent."
_HALF = jensen_shannon([1] * 10, [1] * 5 + [0] * 5)
_TARGET = np.array([0.05] * 3 + [0.55] + [0.05] * 6)
_GAINS = Estimate.of([9.0, 8.0, 10.0, 9.0])


def _unbiased_and_wrong(answer: Any) -> str | None:
    labels = np.arange(10)
    if (bias := prediction_bias(answer, labels)) > 0.01:
        return f"Its bias is {bias:.1f}. Every column must have the same mean."
    if right := accuracy(answer, labels):
        return f"It has no bias, but is right {right:.0f}% of the time. Avoid the diagonal."
    return None


def _penalised_optimum(w: float) -> str | None:
    slope = -2 / (1 + math.exp(2 * w)) + 0.004 * w
    if abs(slope) < 5e-4:
        return None
    return f"At that w the objective still {'rises' if slope > 0 else 'falls'} as w grows."


def _smoothed_target(answer: Any) -> str | None:
    if is_near(answer, _TARGET) or is_near(answer, _TARGET.max()):
        return None
    if is_near(np.max(answer), 0.5):
        return "The true class also gets its share, ε / c, of what is spread over the classes."
    return "The true class gets 1 − ε + ε / c, and each other class gets ε / c."


def _fair_pairs(answer: Any) -> str | None:
    names, right = {name.lower() for name in answer}, {"mir", "ace", "mro"}
    if "gmed" in names:
        return "GMED uses a reservoir, but look at what it does to the images in it."
    if names - right:
        return "A method that overrides `populate` chooses other examples than ER does."
    return None if names == right else "Some are missing. Only the memory counts, not the loss."


CHECKS: dict[str, Check] = {
    "last task only": value(
        20,
        0.01,
        "It is right on two of ten equally common classes.",
        {_FRACTION: 0.2, "That is one class, and a task has two.": 10},
    ),
    "end of the stream": value(
        4999,
        1.5,  # the paper would round it to 5,000
        "An old example is drawn with probability b / a, and a new one always.",
        {"That is the old one's chance. Divide the new one's by it.": 10 / 49_990}
        | {"That is a alone. Ten old examples are replayed in a step.": 49_990},
    ),
    "replay size": value(
        99,
        0.5,
        "With r replayed examples the ratio is a / r.",
        {"With the usual ten, the ratio is 99.": 10, "Only the 990 old examples count.": 100},
    ),
    "half the classes": value(
        _HALF,
        0.05,
        "The mean prediction is 0.2 on five classes and 0 on the rest.",
        {"Multiply by 100.": _HALF / 100, "That is in nats. Use base 2.": _HALF * math.log(2)},
    ),
    "unbiased and wrong": _unbiased_and_wrong,
    "penalty": _penalised_optimum,
    "smoothed target": _smoothed_target,
    "paired interval": value(
        _GAINS.ci95,
        0.02,
        "Subtract first, and then take t × s / √n with 3 degrees of freedom.",
        {
            "With four seeds, use Student's t and not 1.96.": 1.96 * _GAINS.deviation / 2,
            "The standard deviation of a sample divides by n − 1.": _GAINS.ci95 * 0.75**0.5,
        },
    ),
    "masked loss": value(
        math.log(5),
        5e-3,
        "Classes 0 and 3 leave the softmax.",
        {
            "That is the plain cross-entropy, in which nothing is masked.": math.log(7.5),
            "Class 4 has never appeared, so it stays in the softmax.": math.log(2.5),
        },
    ),
    "fair pairs": _fair_pairs,
    "cost of a step": value(
        260 / 110,
        0.02,
        "Count 3 for each image that is trained on, and 1 for each of OBC's.",
        {
            "That is OBC's part alone. Both steps also pay for ER's.": 4,
            "OBC's images need no backward pass through the extractor.": 220 / 70,
        },
    ),
    "leaking frames": value(
        100 * (1 - 0.27**2),
        0.2,
        "First find the chance that both neighbours are test frames.",
        {_FRACTION: 1 - 0.27**2, "One neighbour in the training set is enough.": 100 * 0.73**2},
    ),
    "pn rates": value(
        [-1.4, -0.625, -4 / 3],
        0.01,
        "P sums a column over the other classes' rows, and N is 1 − p in the class's own row.",
        {
            "The rate has a minus sign.": [1.4, 0.625, 4 / 3],
            "That is −N / P. The push goes on top.": [-1 / 1.4, -1.6, -0.75],
        },
    ),
    "gap of the bound": value(
        math.log(1.4),
        2e-3,
        "Here a is 1 and b is 4 / 3.",
        {
            "Take the logarithm.": 1.4,
            "That is the decomposed loss itself. Subtract the cross-entropy.": math.log(14 / 3),
        },
    ),
    "forgetting rate": value(
        [-10, 30],
        0.01,
        "Compare each earlier task's best accuracy so far with its latest.",
        {
            "The best is taken before the latest task, so the rate can be negative.": [0, 30],
            "The first task was at its best after the second, not when it was new.": [-10, 25],
        },
    ),
    "tail in the memory": value(
        73.3,
        0.3,
        "It is nearly (1 − 67 / 21,632) to the power of 100.",
        {_FRACTION: 0.733, "That is the chance that it holds at least one.": 26.7},
    ),
    "the newest weights": value(
        25.95,
        0.3,
        "Each step multiplies the part of the older weights by the decay.",
        {_FRACTION: 0.2595, "That is the part of the older weights.": 74.05},
    ),
    "half-life": value(
        230.7,
        1,
        "Each step multiplies their share by the decay.",
        {
            "By then their share is 1 / e, and not a half.": 1 / 0.003,
            "Their share shrinks by a factor in each step, and not by a fixed amount.": 0.5 / 0.003,
        },
    ),
    "seeds needed": value(
        9,
        0,
        "Find the least n with t × 3 / √n < 2, where t is the 95% point on n − 1 degrees.",
        {"Use Student's t, not the normal distribution.": 7, "Each test is one-sided.": 12},
    ),
}
