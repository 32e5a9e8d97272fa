"""Intervals over seeds, and the verdicts on a cell (docs/protocol.md)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from cl_core.study.records import Result

TOLERANCE = 0.5  #: means this close are consistent, however narrow their intervals
LEVEL = 0.05  #: of every test, and the false discovery rate over a family of them
ENOUGH = 3  #: fewer runs than this never show that two things agree, or that a claim holds


def t_quantile(degrees: float, point: float = 0.975) -> float:
    """A quantile of Student's t, by default the one that a 95% interval needs."""
    return float(special.stdtrit(degrees, point))


@dataclass(frozen=True)
class Estimate:
    """A mean over n runs, with the half-width of its 95% t interval. One run has no interval."""

    mean: float
    ci95: float
    n: int

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Estimate":
        """From one value for each run. Missing values do not count."""
        sample = np.array([v for v in values if v is not None and not math.isnan(v)], float)
        n = len(sample)
        half = t_quantile(n - 1) * sample.std(ddof=1) / math.sqrt(n) if n > 1 else math.nan
        return cls(float(sample.mean()) if n else math.nan, float(half), n)

    @property
    def deviation(self) -> float:
        """The standard deviation of single runs that this interval implies."""
        return self.ci95 * math.sqrt(self.n) / t_quantile(self.n - 1)

    @property
    def sign(self) -> int:
        """+1 or −1 if at least three runs put the whole interval on that side of 0, or else 0."""
        return int(np.sign(self.mean)) if self.n >= ENOUGH and abs(self.mean) > self.ci95 else 0

    def text(self, signed: bool = False, digits: int = 1) -> str:
        """The mean and, with more than one run, its interval, as in `45.0 ± 5.0`."""
        if not self.n:
            return "not run"
        mean = f"{self.mean:{'+' if signed else ''}z.{digits}f}"
        return mean if self.n == 1 else f"{mean} ± {self.ci95:.{digits}f}"

    def cited(self, signed: bool = False, digits: int = 1) -> str:
        """The same for a sentence, with its number of runs: `45.0 ± 5.0 (n = 4)`."""
        return f"{self.text(signed, digits)} (n = {self.n})" if self.n else "(not run)"


@dataclass(frozen=True)
class Difference:
    """One mean less another, with Welch's standard error and degrees of freedom.

    A single run says nothing about its own scatter, so its error is infinite.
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


def verdict(ours: Estimate, published: Estimate) -> str:
    """Welch's test at 5%. With fewer than three runs it borrows the paper's deviation."""
    if not ours.n:
        return "not run"
    gap, theirs = ours.mean - published.mean, published.deviation**2 / published.n
    if abs(gap) <= TOLERANCE + 1e-9:
        return "consistent"
    degrees: float = published.n - 1
    if ours.n < 3:
        mine = published.deviation**2 / ours.n
    elif (mine := ours.deviation**2 / ours.n) > 0:
        degrees = (mine + theirs) ** 2 / (mine**2 / (ours.n - 1) + theirs**2 / degrees)
    if abs(gap) <= t_quantile(degrees) * math.sqrt(mine + theirs):
        return "consistent"
    return "higher" if gap > 0 else "lower"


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
