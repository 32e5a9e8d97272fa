"""What the papers claim, as differences between cells, paired by seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from cl_core.report.statistics import Estimate, paired
from cl_core.report.tables import Table
from cl_core.study.protocol import PROTOCOL
from cl_core.study.records import Result

Cell = tuple[str, int, str]  #: dataset, memory, method
#: Cells with their weights. The claim is that the weighted sum is positive.
Contrast = list[tuple[int, Cell]]
Place = tuple[str, int]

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
    source: str
    text: str
    metric: str
    contrasts: list[Contrast]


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
_OVER_ACE = better(ALL_SIZES[1:], ("er+obc", "ace"))  # the paper calls the smallest a tie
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


def differences(claim: Claim, results: Callable[[Cell], Sequence[Result]]) -> list[list[float]]:
    """For each contrast, its value at each seed that all of its cells have."""
    sign = -1 if claim.metric == "bias" else 1  # less bias is better
    return [
        paired(((sign * weight, results(cell)) for weight, cell in contrast), claim.metric)
        for contrast in claim.contrasts
    ]


def judge(found: list[list[float]]) -> str:
    """A claim covers each of its cells, so one clear exception outweighs a good average."""
    pooled = Estimate.of(value for values in found for value in values)
    cells = [Estimate.of(values) for values in found if values]
    if pooled.n < 3:
        return "undecided" if pooled.n else "not run"
    if any(e.n >= 3 and e.mean + e.ci95 < 0 for e in [pooled, *cells]):
        return "contradicted"
    if pooled.mean - pooled.ci95 > 0 and all(cell.mean > 0 for cell in cells):
        return "supported"
    return "undecided"


def claims_table(results: Callable[[Cell], Sequence[Result]]) -> Table:
    rows, data = [], []
    for claim in CLAIMS:
        found = differences(claim, results)
        pooled = Estimate.of(value for values in found for value in values)
        run, agree = sum(map(bool, found)), sum(sum(values) > 0 for values in found)
        words = {"section": claim.source, "claim": claim.text, "metric": claim.metric}
        words["verdict"] = judge(found)
        margin = pooled.text(signed=True) if pooled.n else "–"
        rows.append([*words.values(), margin, str(pooled.n), f"{agree} / {run} / {len(found)}"])
        numbers = {"margin": pooled.mean, "ci95": pooled.ci95, "pairs": pooled.n}
        data.append(words | numbers | {"agree": agree, "run": run, "cells": len(found)})
    headings = ["Section", "Claim", "Metric", "Verdict", "Margin", "Pairs", "Agree / run / cells"]
    note = (
        "The margin is the mean difference in the claim's favour, paired by seed, with its 95% "
        "interval. Each pair counts once, so a cell with more seeds weighs more. A verdict speaks "
        "only for the cells that were run, and needs three pairs."
    )
    columns = [("", heading) for heading in headings]
    return Table(
        "The papers' claims. Sections are the OBC paper's unless marked.",
        columns,
        rows,
        pd.DataFrame(data),
        4,
        note,
    )
