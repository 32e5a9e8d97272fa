"""Each check rejects two mistakes that a student could make, and names them.

`test_notebooks.py` has each accept the solution that its notebook prints.
"""

import re
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import special, stats

from cl_core import Experiment, run
from cl_core.methods import ER
from cl_course import notebooks
from cl_course.exercises import check, yours_or_ours
from cl_course.notebooks import tagged

SOLUTIONS, STUBS = {}, {}
for notebook in map(notebooks.read, notebooks.find([])):
    for stub, solution in zip(
        *(tagged(notebook, t) for t in ("exercise", "solution")), strict=True
    ):
        name, answer = re.search(r'check\("(.*)", (\w+)\)', stub.source).groups()
        SOLUTIONS[name] = re.search(r"```python\n(.*)```", solution.source, re.DOTALL)[1], answer
        STUBS[name] = stub.source.rpartition("check(")[0], answer


def value_of(code, name):
    names = {"np": np, "torch": torch, "F": F, "special": special, "stats": stats, "ER": ER}
    exec(code, names)
    return names[name]


def slip(name, *edits):
    """The printed solution, with each old piece of text changed to the new one after it."""
    code, answer = SOLUTIONS[name]
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    return value_of(code, answer)


def short(memory, **settings):
    return run(Experiment("fashion-mini", "er", memory, backbone="mlp", steps=2, **settings))


#: For each exercise, words that the hint must have, and the answer that earns it. A tuple is a
#: list of edits to the printed solution.
MISTAKES = {
    "last task only": {"in percent": 0.2, "has two": 10},
    "task accuracy": {
        "in percent": ("100 * ", ""),
        "the rows": ("[classes].sum", "[:, classes].sum"),
    },
    "more memory": {
        "Give that of 10": partial(lambda: [short(500), short(10)]),
        "has not helped": partial(lambda: [short(10), short(500)]),
    },
    "end of the stream": {"Divide": 10 / 49_990, "Ten old": 49_990},
    "replay size": {"usual ten": 10, "990 old": 100},
    "fair batch": {
        "different numbers": ("False", "True"),
        "new ones 1.00": (
            "rng.choice(a + b, 2 * b, replace=False)",
            "[*rng.choice(a, b, False), *range(a, a + b)]",
        ),
    },
    "half the classes": {"by 100": ("100 * ", ""), "base 2": ("log2", "log")},
    "unbiased and wrong": {"diagonal": np.eye(10), "same mean": np.eye(10)[[1] + [0] * 9]},
    "newest share": {
        "upside down": lambda m, c: m[c].sum() / m[:, c].sum(),
        "should return": lambda m, c: m[:, 2:].sum() / m[2:].sum(),
        "not by all": ("confusion[classes]", "confusion"),
    },
    "refitting objective": {
        "not their sum": (".mean()", ".sum()"),
        "square": ("(weight**2).sum()", "np.linalg.norm(weight)"),
    },
    "penalty": {"still falls": 1, "still rises": 10},
    "smoothed target": {"ε / c, of what": 0.5, "each other class": 0.95},
    "smoothed gradient": {
        "one-hot": ("- target", "- np.eye(classes)[labels]"),
        "sign": ("return ", "return 2 * target - "),
    },
    "paired interval": {
        "Student": ("stats.t.ppf(0.975, df=3)", "1.96"),
        "n − 1": ("stats.sem(gains)", "gains.std() / 2"),
    },
    "most interfered": {
        "largest rise": ("now - after", "-after"),
        "other way": ("now - after", "after - now"),
    },
    "masked loss": {"nothing is masked": np.log(15 / 2), "Class 4": np.log(5 / 2)},
    "competing classes": {
        "never been seen": ("~seen", "seen & False"),
        "Invert": ("return ", "return ~"),
    },
    "same extractor": {"same batches": [0.3, 0.4], "changes the features": [0, 0]},
    "fair pairs": {
        "images": {"MIR", "ACE", "MRO", "GMED"},
        "missing": {"MIR"},
        "populate": {"CBRS"},
    },
    "nearest mean": {
        "cosine": (
            "unit(stored)",
            "stored",
            "(features @ unit(centres).T).argmax",
            "((features[:, None] - centres) ** 2).sum(2).argmin",
        ),
        "length 1": ("unit(stored)", "stored", "unit(centres)", "centres"),
    },
    "cost of a step": {"pay for ER": 4, "no backward": (20 + 200) / (20 + 50)},
    "leaking frames": {"in percent": 1 - 0.27**2, "One neighbour": 53.3},
    "split by session": {
        "both sides": lambda sessions, count, rng: rng.random(len(sessions)) < count / 11,
        "a mask": lambda sessions, count, rng: rng.choice(np.unique(sessions), count),
    },
    "pn rates": {"minus": ("= -(", "= ("), "on top": [-0.714, -1.6, -0.75]},
    "pushes and pulls": {
        "own examples": (" * (1 - own)", ""),
        "1 − p": ("(1 - probabilities)", "probabilities"),
    },
    "gap of the bound": {"logarithm": 1.4, "Subtract": np.log(2) + np.log(7 / 3)},
    "decomposed loss": {
        "no rival": ("np.log(", "np.log1p("),
        "plain cross-entropy": lambda logits, label, _: -special.log_softmax(logits)[label],
    },
    "forgetting rate": {"negative": [0, 30], "at its best": [-10, 25]},
    "forgetting function": {
        "when it is new": ("np.nanmax(column[:-1])", "column[~np.isnan(column)][0]"),
        "last task": ("[:-1]", ""),
    },
    "tail in the memory": {"in percent": ("100 * ", ""), "at least one": 26.7},
    "the newest weights": {"in percent": ("100 * ", ""), "older weights": 74},
    "half-life": {"1 / e": 333, "by a factor": 167},
    "moving average": {
        "4 / t": ("min(1, max(1 - decay, 4 / step))", "1 - decay"),
        "stays": ("1 - decay", "decay"),
    },
    "a method of your own": {"an instance": ("Newest()", "Newest"), "It holds": ER()},
    "seeds needed": {
        "Student": ("stats.t.ppf(0.95, n - 1)", "1.645"),
        "one-sided": ("0.95", "0.975"),
    },
    "two one-sided tests": {
        "larger p-value": ("max(", "min("),
        "for a difference": lambda values, printed, _: stats.ttest_1samp(values, printed).pvalue,
    },
    "standard scores": {
        "axis 0": ("axis=0", "axis=1, keepdims=True"),
        "variance": (".std", ".var"),
    },
    "running mean": {
        "different numbers": lambda mean, _, batch: (mean + batch.mean(0)) / 2,
        "one example": (".sum", ".mean", "len(batch)", "1"),
    },
    "equal lengths": {"mean length": (" * lengths.mean()", ""), "axis 1": ("axis=1", "axis=0")},
    "whitening": {"the inverse": ("np.sqrt(spreads)", "spreads"), "the root": (" / ", " * ")},
    "reservoir": {
        "0.80, and yours keeps it with 1.00": ("randint(seen,", "randint(seen - 1,"),
        "slots 0 to 3": ("return seen - 1", "return seen"),
        "no slot 4": ("slot < capacity", "slot <= capacity"),
        "same chance": ("return slot if", "return 0 if"),
    },
    "replay step": {
        "zero_grad": ("optimiser.zero_grad()", ""),
        "new examples alone": ("replayed[", "new["),
        "not changed": ("optimiser.step()", ""),
        "softmax itself": ("network(images)", "network(images).softmax(1)"),
        "BatchNorm together": (
            "network(images)",
            "torch.cat([network(new[0]), network(replayed[0])])",
        ),
        "not those that the task": ("labels).backward", "labels).square().backward"),
        "one mean": ("labels).backward", 'labels, reduction="sum").backward'),
    },
    "bias metric": {
        "nats": (" / torch.tensor(2.0).log()", ""),
        "never predicted": ("torch.xlogy(q, q / middle)", "q * (q / middle).log()"),
        "balanced": (
            "labels.bincount(minlength=probabilities.shape[1]) / len(labels)",
            "torch.ones_like(probabilities[0]) / probabilities.shape[1]",
        ),
    },
    "obc step": {
        "BatchNorm": ("extractor.eval()", ""),
        "left in evaluation": ("extractor.train()", ""),
        "no_grad": ("torch.no_grad", "torch.enable_grad"),
        "label_smoothing": (", label_smoothing=0.5", ""),
        "not changed": ("optimiser.step()", ""),
        "softmax itself": ("classifier(features)", "classifier(features).softmax(1)"),
        "the sum": ("=0.5", '=0.5, reduction="sum"'),
    },
    "ace loss": {
        "never been seen": ("= seen", "= True"),
        "new rows alone": ("hidden[:new] =", "hidden[:] =", "hidden[:new,", "hidden[:,"),
        "number 4 in place": (
            "hidden[:new] = seen",
            "seen[labels[:new]] = False; hidden[:new] = seen",
        ),
        "no gradient": ("labels)", "labels).item()"),
    },
}


def test_every_exercise_has_two_mistakes():
    assert set(SOLUTIONS) == set(MISTAKES)
    assert min(map(len, MISTAKES.values())) >= 2


@pytest.mark.filterwarnings("ignore:.*of chance")
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_rejected_and_named(name):
    for words, wrong in MISTAKES[name].items():
        answer = slip(name, *wrong) if isinstance(wrong, tuple) else wrong
        mark = check(name, answer() if isinstance(answer, partial) else answer)
        assert not mark and words in mark.text


@pytest.mark.parametrize("name", STUBS)
def test_no_exercise_passes_by_itself(name):
    assert check(name, value_of(*STUBS[name])).text == "Not attempted yet."
    assert not any(check(name, answer) for answer in (None, 0, 1.5, "er", [0, 0], lambda *_: 0))


def test_at_least_half_of_the_exercises_ask_for_code():
    in_code = [code for code, _ in SOLUTIONS.values() if re.search("(?m)^(def|class) ", code)]
    assert len(in_code) >= len(SOLUTIONS) / 2


def test_both_answers_to_the_smoothed_target_are_right():
    assert check("smoothed target", 0.55) and check("smoothed target", 0.5 * np.eye(10)[3] + 0.05)


def test_an_error_in_a_students_code_is_shown_as_a_hint():
    assert (
        "NameError: name 'slots'"
        in check("reservoir", slip("reservoir", "slot if", "slots if")).text
    )


def test_the_lab_trains_with_a_students_code_only_if_it_is_right(capsys):
    right, wrong = slip("reservoir"), slip("reservoir", "slot < capacity", "slot <= capacity")
    assert yours_or_ours("reservoir", right) is right and not capsys.readouterr().out
    assert yours_or_ours("reservoir", wrong) is not wrong and "stands in" in capsys.readouterr().out
