"""How often the rules give a false verdict, in made-up studies whose truth is known."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cl_core.report.estimates import Estimate
from cl_core.study.protocol import PAPER_SEEDS
from cl_course.inference import (
    Difference,
    cell_gap,
    contrast,
    equivalence,
    judge_claim,
    mean_gap,
    share_variance,
)
from cl_course.samples import Network, Sample

METHODS = 8  #: each is trained once a seed, and scored with and without a correction
SHARED_NETWORK = 0.6  #: the correlation between those two scores
MARGIN = 2.0


@dataclass(frozen=True)
class World:
    """How the made-up runs scatter.

    Args:
        spread: The largest standard deviation of a method over the smallest.
        shared_seed: The share of our variance that all the methods have in common at one seed.
        wider: Our standard deviations over the paper's.
        pools: False leaves every cell its own variance, as the rules do for bias.
    """

    spread: float = 1
    shared_seed: float = 0
    wider: float = 1
    pools: bool = True


WORLDS = {
    "alike": World(),
    "unlike": World(spread=2, shared_seed=0.4, wider=1.5),
    "unpooled": World(spread=8, pools=False),
}


@cache
def false_verdicts(world: World, seeds: int, studies: int, seed: int = 0) -> dict[str, float]:
    """The percentage of each kind of false verdict, where the truth makes that kind likeliest.

    Args:
        world: How the runs scatter.
        seeds: The runs of each method but the first, which has the paper's number.
        studies: How many to make up.
        seed: Of the random numbers.
    """
    rng = np.random.default_rng(seed)
    wrong: dict[str, list[bool]] = defaultdict(list)
    for _ in range(studies):
        deviations = rng.permutation(np.geomspace(1, world.spread, METHODS))
        deviations /= deviations.mean()
        sides = _study(rng, seeds, world.wider * deviations, world.shared_seed)
        plain, corrected = map(share_variance, sides) if world.pools else sides
        papers = [s.estimate for side in _study(rng, PAPER_SEEDS, deviations, 0) for s in side]
        cells = list(zip([*plain, *corrected], papers, strict=True))
        for kind, mistakes in (_of_claims(plain, corrected) | _of_numbers(cells)).items():
            wrong[kind] += mistakes
    return {kind: 100 * float(np.mean(mistakes)) for kind, mistakes in wrong.items()}


def _study(
    rng: np.random.Generator, seeds: int, deviations: np.ndarray, shared_seed: float
) -> list[list[Sample]]:
    """Every method's runs without the correction, and with it. Every true mean is 0."""
    shares = np.array([shared_seed, SHARED_NETWORK - shared_seed, 1 - SHARED_NETWORK])
    shapes = [(PAPER_SEEDS,), (METHODS, PAPER_SEEDS), (2, METHODS, PAPER_SEEDS)]
    noise = sum(rng.normal(0, s**0.5, shape) for s, shape in zip(shares, shapes, strict=True))
    return [
        [
            Sample({Network(str(m), s): row[s] for s in range(seeds if m else PAPER_SEEDS)})
            for m, row in enumerate(side)
        ]
        for side in (noise * deviations[:, None]).tolist()
    ]


def _of_claims(plain: list[Sample], corrected: list[Sample]) -> dict[str, list[bool]]:
    paired = [contrast([(1, a), (-1, b)]) for a, b in zip(corrected, plain, strict=True)]
    apart = [contrast([(1, a), (-1, b)]) for a, b in zip(plain[::2], plain[1::2], strict=True)]
    groups = {
        "A claim on one network is decided": [[gap] for gap in paired],
        "A claim on two networks is decided": [[gap] for gap in apart],
        "A claim of eight comparisons is decided": [paired],
    }
    return {
        kind: [judge_claim(claim, claim) != "undecided" for claim in claims]
        for kind, claims in groups.items()
    }


def _of_numbers(cells: list[tuple[Sample, Estimate]]) -> dict[str, list[bool]]:
    table = [mean_gap(cells)]
    each = [cell_gap(ours, paper) for ours, paper in cells]

    def any_differs(gaps: list[Difference]) -> list[bool]:
        """With no margin nothing is equivalent, so no false difference can hide as that."""
        return ["different" in equivalence(gaps, [0] * len(gaps))]

    def agree(gaps: list[Difference]) -> list[bool]:
        shifted = [replace(gap, mean=gap.mean + MARGIN) for gap in gaps]
        return [word == "equivalent" for word in equivalence(shifted, [MARGIN] * len(gaps))]

    return {
        "A table with no gap is different": any_differs(table),
        "A table at the margin is equivalent": agree(table),
        "Any of 16 cells with no gap is different": any_differs(each),
        "A cell at the margin is equivalent": agree(each),
    }
