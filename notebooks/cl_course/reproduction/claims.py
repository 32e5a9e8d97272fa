"""What the papers claim, as differences between cells, paired by seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.labels import dataset_label
from cl_core.report.tables import Table
from cl_core.study.protocol import PROTOCOL
from cl_core.study.records import Result
from cl_course.inference import paired

Cell = tuple[str, int, str]  #: dataset, memory, method
#: Cells with their weights. The claim is that the weighted sum is positive.
Contrast = list[tuple[int, Cell]]
Place = tuple[str, int]
Lookup = Callable[[Cell], Sequence[Result]]

FOUR = [(d, PROTOCOL[d].memory) for d in ("fashion-mnist", "cifar10", "cifar100", "tiny-imagenet")]
CIFAR, CORE50 = FOUR[1:3], [("core50", 2400)]
SIZES = {"cifar10": (500, 1000, 2500), "cifar100": (1000, 2500, 5000)}
ALL_SIZES = [(dataset, size) for dataset, sizes in SIZES.items() for size in sizes]
FIGURE2 = [("cifar100", 1000), ("cifar100", 2500)]
WRAPPED = [(f"{method}+obc", method) for method in ("er", "mir", "cbrs", "gmed")]
LONG_TAIL = [("cifar100-lt", size) for size in (100, 1000, 5000)]
GSA_BASELINES = ["agem", "er", "mir", "gss", "aser", "er-aml", "gdumb", "scr"]
GSA_BASELINES += ["lucir", "ccil", "ocs", "bic", "ssil"]
IMPLICIT = ("gdumb", "mro", "ace")


@dataclass(frozen=True)
class Claim:
    """A statement from section `source` of a paper: each contrast in `metric` is in its favour."""

    source: str
    text: str
    metric: str
    contrasts: list[Contrast]

    def by_dataset(self) -> dict[str, "Claim"]:
        """The same statement about each of its datasets alone."""
        return self._split(lambda contrast: contrast[0][1][0])

    def by_method(self) -> dict[str, "Claim"]:
        """The same statement about each of the comparisons of methods that it makes."""
        return self._split(lambda contrast: " ".join(method for _, (_, _, method) in contrast))

    def _split(self, name: Callable[[Contrast], str]) -> dict[str, "Claim"]:
        return {
            part: replace(self, contrasts=[c for c in self.contrasts if name(c) == part])
            for part in map(name, self.contrasts)
        }


def better(places: Iterable[Place], *pairs: tuple[str, str]) -> list[Contrast]:
    """In each place, the first method of each pair does better than the second."""
    return [[(1, (*place, a)), (-1, (*place, b))] for place in places for a, b in pairs]


def _gap_grows() -> list[Contrast]:
    return [
        [
            *[(1, (dataset, large, "er+obc")), (-1, (dataset, large, other))],
            *[(-1, (dataset, small, "er+obc")), (1, (dataset, small, other))],
        ]
        for dataset, (small, _, large) in SIZES.items()
        for other in IMPLICIT
    ]


def _obc(**options: float) -> str:
    ((name, value),) = options.items()
    return f"er+obc({name}={value})"


_OVER_MEMORY_ONLY = better(ALL_SIZES, ("er+obc", "gdumb"), ("er+obc", "mro"))
# The paper calls the smallest memory a tie, so it makes no claim there.
_OVER_ACE = better(ALL_SIZES[1:], ("er+obc", "ace"))
_DIMINISHING: list[Contrast] = [
    [(2, (*p, "er+obc")), (-1, (*p, _obc(batch_size=10))), (-1, (*p, _obc(batch_size=200)))]
    for p in FIGURE2
]
_RAISES = {"accuracy": "raises accuracy", "retention": "raises retention", "bias": "lowers bias"}

CLAIMS = [
    Claim("3.4", "MRO is less biased than ER", "bias", better(FOUR, ("mro", "er"))),
    Claim("3.4", "ER beats MRO, but for FashionMNIST", "accuracy", better(FOUR[1:], ("er", "mro"))),
    Claim("3.4", "BC lowers ER's bias", "bias", better(FOUR, ("er+bc", "er"))),
    Claim("3.4", "BC raises ER's accuracy", "accuracy", better(FOUR, ("er+bc", "er"))),
    Claim("3.4", "ER+BC beats MRO", "accuracy", better(FOUR, ("er+bc", "mro"))),
    *(
        Claim("4.2", f"OBC {does} for every method", metric, better(FOUR, *WRAPPED))
        for metric, does in _RAISES.items()
    ),
    Claim(
        "4.3",
        "GDumb, MRO and ACE are less biased than ER",
        "bias",
        better(ALL_SIZES, *((method, "er") for method in IMPLICIT)),
    ),
    *(Claim("4.3", "ER+OBC beats GDumb and MRO", metric, _OVER_MEMORY_ONLY) for metric in _RAISES),
    *(Claim("4.3", "ER+OBC beats ACE, from a memory of 1,000", m, _OVER_ACE) for m in _RAISES),
    *(
        Claim("4.3", "OBC's lead over those three grows with the memory", metric, _gap_grows())
        for metric in ("accuracy", "retention")
    ),
    *(
        Claim("4.4", "The surrogate is needed", metric, better(CIFAR, ("er+obc", "er+obc-sc")))
        for metric in _RAISES
    ),
    Claim(
        "note 5",
        "Smoothing the whole model hurts",
        "accuracy",
        better(CIFAR, ("er", "er(smoothing=0.5)")),
    ),
    Claim(
        "A",
        "An OBC batch of 200 beats one of 10",
        "accuracy",
        better(FIGURE2, (_obc(batch_size=200), _obc(batch_size=10))),
    ),
    Claim("A", "From 10 to 50 gains more than from 50 to 200", "accuracy", _DIMINISHING),
    Claim(
        "A",
        "Smoothing of 0.7 or 0.8 is worse than 0.5",
        "accuracy",
        better(FIGURE2, *(("er+obc", _obc(smoothing=s)) for s in (0.7, 0.8))),
    ),
    Claim(
        "A",
        "With the small memory, so is 0.2 or 0.3",
        "accuracy",
        better(FIGURE2[:1], *(("er+obc", _obc(smoothing=s)) for s in (0.2, 0.3))),
    ),
    *(
        Claim("C", f"On CORe50, OBC {does} for every method", metric, better(CORE50, *WRAPPED))
        for metric, does in _RAISES.items()
    ),
    Claim(
        "GSA 8",
        "GSA beats every baseline on the long tail",
        "accuracy",
        better(LONG_TAIL, *(("gsa", m) for m in GSA_BASELINES)),
    ),
]


def differences(claim: Claim, results: Lookup) -> list[list[float]]:
    """For each contrast, its value at each seed that all of its cells have."""
    sign = -1 if claim.metric == "bias" else 1  # less bias is better
    return [
        paired(((sign * weight, results(cell)) for weight, cell in contrast), claim.metric)
        for contrast in claim.contrasts
    ]


def by_seed(claim: Claim, results: Lookup) -> list[float]:
    """One value for each seed: the mean of the contrasts that were run, in the claim's favour.

    A seed's contrasts share a stream or a network, so they are one piece of evidence. A seed that
    lacks one of them is left out, or seeds would differ in what they measure.
    """
    found = zip(claim.contrasts, differences(claim, results), strict=True)
    run = replace(claim, contrasts=[contrast for contrast, values in found if values])
    seeds = [{r.config["seed"] for r in results(cell)} for c in run.contrasts for _, cell in c]
    shared = set.intersection(*seeds) if seeds else set()
    table = differences(run, lambda cell: [r for r in results(cell) if r.config["seed"] in shared])
    return np.mean(table, axis=0).tolist() if shared else []


def judge(found: list[list[float]]) -> str:
    """The verdict on a statement that must hold in each of these samples, of one value a seed."""
    signs = {Estimate.of(values).sign for values in found}
    if not any(found):
        return "not run"
    return "contradicted" if -1 in signs else "supported" if signs == {1} else "undecided"


def assess(claim: Claim, results: Lookup) -> dict[str, Any]:
    """The verdict on a claim about one dataset, and the figures behind it."""
    found, overall = differences(claim, results), by_seed(claim, results)
    methods = [by_seed(part, results) for part in claim.by_method().values()]
    # One comparison that clearly fails outweighs a good average, and one not run leaves it open.
    exceptions = [values for values in found if not values or Estimate.of(values).sign < 0]
    margin = Estimate.of(overall)
    return {
        "verdict": judge([overall, *methods, *exceptions]),
        "margin": margin.mean,
        "ci95": margin.ci95,
        "pairs": margin.n,
        "agree": sum(sum(values) > 0 for values in found),
        "run": sum(map(bool, found)),
        "cells": len(found),
    }


def claims_table(results: Lookup) -> Table:
    """Every claim, judged within each dataset. `results` gives the runs of a cell."""
    rows, data = [], []
    for claim in CLAIMS:
        for dataset, part in claim.by_dataset().items():
            row = {"section": claim.source, "claim": claim.text, "metric": claim.metric}
            row |= (judged := assess(part, results)) | {"dataset": dataset}
            margin = Estimate(judged["margin"], judged["ci95"], judged["pairs"])
            words = [claim.source, claim.text, claim.metric, dataset_label(dataset), row["verdict"]]
            signs = f"{row['agree']} / {row['run']} / {row['cells']}"
            rows.append([*words, margin.text(True) if margin.n else "–", str(margin.n), signs])
            data.append(row)
    headings = ["Section", "Claim", "Metric", "Dataset", "Verdict", "Margin", "n", "Signs"]
    note = (
        "The margin is the mean difference in the claim's favour, with its 95% interval over the "
        "n seeds that have every comparison that was run. Signs counts the comparisons whose mean "
        "agrees with the claim, those that were run, and all that it makes."
    )
    caption = "The papers' claims. Sections are the OBC paper's unless marked."
    return Table(caption, [("", h) for h in headings], rows, pd.DataFrame(data), 5, note)
