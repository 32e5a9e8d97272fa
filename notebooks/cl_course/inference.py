"""Differences between cells, and the verdicts on them (docs/protocol.md)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from cl_core.report.estimates import ENOUGH, Estimate, t_quantile
from cl_core.study.records import Result

TOLERANCE = 0.5  #: means this close are consistent, however narrow their intervals
LEVEL = 0.05  #: of every test, and the false discovery rate over a family of them


@dataclass(frozen=True)
class Difference:
    """One mean less another, with Welch's standard error and degrees of freedom.

    A single run says nothing about its own scatter, so its error is infinite. SciPy's
    `ttest_ind_from_stats` gives the same p-values, but not the degrees that an interval needs.
    """

    mean: float
    error: float
    degrees: float
    n: int  #: the runs behind the first mean

    @classmethod
    def of(cls, ours: Estimate, theirs: Estimate) -> "Difference":
        """`ours` less `theirs`, for two independent sets of runs."""
        gap = ours.mean - theirs.mean
        if min(ours.n, theirs.n) < 2:
            return cls(gap, math.inf, 1, ours.n)
        # The floor keeps two samples without any scatter from dividing 0 by 0.
        a, b = (max(side.deviation**2 / side.n, 1e-24) for side in (ours, theirs))
        degrees = (a + b) ** 2 / (a**2 / (ours.n - 1) + b**2 / (theirs.n - 1))
        return cls(gap, math.sqrt(a + b), degrees, ours.n)

    @property
    def ci90(self) -> float:
        """Half the 90% interval, which is inside a margin just when `p_within` is below 5%."""
        return t_quantile(self.degrees, 1 - LEVEL) * self.error

    @property
    def p_apart(self) -> float:
        """Welch's two-sided p-value. A small one shows that the means differ."""
        return float(2 * special.stdtr(self.degrees, -abs(self.mean) / self.error))

    def p_within(self, margin: float) -> float:
        """The larger p-value of two one-sided tests. A small one shows a gap below `margin`."""
        return float(special.stdtr(self.degrees, (abs(self.mean) - margin) / self.error))


def paired(terms: Iterable[tuple[int, Sequence[Result]]], metric: str) -> list[float]:
    """The weighted sum of several cells, at each seed for which all of them have the measure."""
    by_seed = [
        {r.config["seed"]: weight * v for r in results if (v := getattr(r, metric)) is not None}
        for weight, results in terms
    ]
    seeds = sorted(set.intersection(*map(set, by_seed)))
    return [sum(term[seed] for term in by_seed) for seed in seeds]


def paired_gain(ours: Sequence[Result], theirs: Sequence[Result], metric: str) -> Estimate:
    """The mean difference over the seeds that both have."""
    return Estimate.of(paired([(1, ours), (-1, theirs)], metric))


def verdict(ours: Estimate, published: Estimate) -> str:
    """Welch's test at 5%. With fewer than three runs it borrows the paper's deviation."""
    if not ours.n:
        return "not run"
    gap = Difference.of(ours, published)
    if ours.n < ENOUGH:
        error = published.deviation * math.sqrt(1 / ours.n + 1 / published.n)
        gap = Difference(gap.mean, max(error, 1e-12), published.n - 1, ours.n)
    if abs(gap.mean) <= TOLERANCE + 1e-9 or gap.p_apart >= LEVEL:
        return "consistent"
    return "higher" if gap.mean > 0 else "lower"


def margin_for(metric: str, published: float) -> float:
    """The largest difference from a published value that still counts as the same result."""
    return max(published / 4, 0.5) if metric == "bias" else 2.0


def equivalence(differences: Sequence[Difference], margins: Sequence[float]) -> list[str]:
    """Judge a family of distinct cells: `equivalent`, `different` or `inconclusive`.

    Each of the first two must be shown by a test, so noise alone earns neither. The tests for a
    difference are corrected for their number (Benjamini and Hochberg, 1995).
    """
    from scipy.stats import false_discovery_control  # it takes most of a second to import

    adjusted = false_discovery_control([gap.p_apart for gap in differences]) if differences else []
    return [
        "equivalent"
        if gap.n >= ENOUGH and gap.p_within(margin) < LEVEL
        else "different"
        if p <= LEVEL
        else "inconclusive"
        for gap, margin, p in zip(differences, margins, np.atleast_1d(adjusted), strict=True)
    ]
