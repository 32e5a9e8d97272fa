"""Differences between cells, and the verdicts on them (docs/protocol.md)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy import special

from cl_core.report.estimates import ENOUGH, Estimate, t_quantile
from cl_core.study.records import Result
from cl_course.samples import Measure, Network, Sample, Variance, p_alike, pooled

Terms = Sequence[tuple[float, Sample]]  #: cells with their weights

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
    n: int  #: our runs behind it; of several cells, those of the one that has fewest
    least_p: float = 0.0  #: the largest p-value of the other tests that a difference must pass too

    @classmethod
    def of(cls, ours: Estimate, theirs: Estimate) -> "Difference":
        """`ours` less `theirs`, for two independent sets of runs."""
        return cls.summed(ours.mean - theirs.mean, map(_of_the_mean, (ours, theirs)), ours.n)

    @classmethod
    def summed(cls, mean: float, parts: Iterable[Variance], n: int) -> "Difference":
        """A `mean` whose error has independent `parts`, with Satterthwaite's degrees of freedom."""
        # The floor keeps samples without any scatter from dividing 0 by 0.
        floored = [Variance(max(part.value, 1e-24), part.degrees) for part in parts]
        if not floored or min(part.degrees for part in floored) < 1:
            return cls(mean, math.inf, 1, n)
        total = sum(part.value for part in floored)
        degrees = total**2 / sum(part.value**2 / part.degrees for part in floored)
        return cls(mean, math.sqrt(total), degrees, n)

    def less(self, published: Estimate) -> "Difference":
        """The gap from a `published` value to this one."""
        parts = [Variance(self.error**2, self.degrees if self.n > 1 else 0)]
        return self.summed(self.mean - published.mean, [*parts, _of_the_mean(published)], self.n)

    @property
    def estimate(self) -> Estimate:
        """The same with its 95% interval, for a table or a sentence."""
        half = t_quantile(self.degrees) * self.error if self.n > 1 else math.nan
        return Estimate(self.mean, half, self.n)

    @property
    def ci90(self) -> float:
        """Half the 90% interval, which is inside a margin just when `p_within` is below 5%."""
        return t_quantile(self.degrees, 1 - LEVEL) * self.error

    @property
    def p_apart(self) -> float:
        """Welch's two-sided p-value. A small one shows that the means differ."""
        p = 2 * special.stdtr(self.degrees, -abs(self.mean) / self.error)
        return max(float(p), self.least_p)

    def p_within(self, margin: float) -> float:
        """The larger p-value of two one-sided tests. A small one shows a gap below `margin`."""
        return float(special.stdtr(self.degrees, (abs(self.mean) - margin) / self.error))


def _of_the_mean(estimate: Estimate) -> Variance:
    n = estimate.n
    return Variance(estimate.deviation**2 / n, n - 1) if n > 1 else Variance(math.inf, 0)


def share_variance(samples: Sequence[Sample]) -> list[Sample]:
    """The `samples` of one kind, with their pooled variance unless their runs speak against it."""
    enough = [sample for sample in samples if len(sample) >= ENOUGH]
    if len(enough) < 2 or p_alike(enough) < LEVEL:
        return list(samples)
    pool = pooled(enough)
    return [replace(sample, pool=pool) if len(sample) >= ENOUGH else sample for sample in samples]


def contrast(terms: Terms) -> Difference:
    """A weighted sum of cells' means. Runs are paired where they share a network, and only there.

    A cell with a pool gets the pool's degrees of freedom, and the larger of the two variances.
    """
    if not all(sample for _, sample in terms):
        return Difference(math.nan, math.inf, 1, 0)
    mean, sizes, parts = 0.0, [], []
    by_pool: dict[Variance, float] = defaultdict(float)
    for values, pool in _independent(terms):
        n = len(values)
        mean += (centre := fmean(values))
        sizes.append(n)
        variance = sum((value - centre) ** 2 for value in values) / max(n - 1, 1)
        if pool:
            # Cells of one pool rest on one estimate, so their degrees of freedom do not add up.
            by_pool[pool[1]] += max(variance, pool[0] ** 2 * pool[1].value) / n
        else:
            parts.append(Variance(variance / n, n - 1))
    parts += [Variance(variance, pool.degrees) for pool, variance in by_pool.items()]
    return Difference.summed(mean, parts, min(sizes))


def _independent(terms: Terms) -> Iterator[tuple[list[float], tuple[float, Variance] | None]]:
    """Each independent part of the sum: its weighted values, and a lone cell's weight and pool."""
    by_training = defaultdict(list)
    for weight, sample in terms:
        by_training[next(iter(sample.values)).training].append((weight, sample))
    for group in by_training.values():
        shared = sorted(set.intersection(*(set(sample.values) for _, sample in group)))
        if len(group) > 1 and len(shared) >= min(ENOUGH, *(len(sample) for _, sample in group)):
            yield [sum(w * sample.values[net] for w, sample in group) for net in shared], None
        else:
            for weight, sample in group:
                values = [weight * value for value in sample.values.values()]
                yield values, (weight, sample.pool) if sample.pool else None


def paired_gain(ours: Sequence[Result], theirs: Sequence[Result], measure: Measure) -> Estimate:
    """`ours` less `theirs`: paired if they share their networks, and else over all their runs."""
    return contrast([(1, Sample.of(ours, measure)), (-1, Sample.of(theirs, measure))]).estimate


def gain_by_seed(ours: Sequence[Result], theirs: Sequence[Result], measure: Measure) -> Estimate:
    """`ours` less `theirs`, paired by seed even if their networks differ.

    That is for shuffled classes, where a seed's order of them moves every method's score alike.
    """
    first, second = (
        {network.seed: value for network, value in Sample.of(runs, measure).values.items()}
        for runs in (ours, theirs)
    )
    return Estimate.of(first[seed] - second[seed] for seed in first if seed in second)


def cell_gap(ours: Sample, published: Estimate) -> Difference:
    """Our mean less the `published` one.

    A pool understates the scatter of its noisiest cells, and three runs often lie close by chance.
    So a difference must also show with the cell's own scatter, and with the paper's in its place.
    """
    gap = contrast([(1, ours)]).less(published)
    if len(ours) < 2:
        return gap
    others = Difference.of(ours.estimate, published), _borrowing(ours.estimate, published)
    return replace(gap, least_p=max(other.p_apart for other in others))


def _borrowing(ours: Estimate, published: Estimate) -> Difference:
    """The gap, if our runs scatter as the paper's do."""
    error = published.deviation * math.sqrt(1 / ours.n + 1 / published.n)
    return Difference(ours.mean - published.mean, max(error, 1e-12), published.n - 1, ours.n)


def mean_gap(cells: Sequence[tuple[Sample, Estimate]]) -> Difference:
    """Our mean less the published one, averaged over `cells` that have at least two runs each.

    A seed's runs share a stream, so their deviations are added up before they are squared. If by
    chance they cancel, the variance is still that of independent networks. The paper's cells of
    one training may share their networks too, so their errors add up likewise.
    """
    by_seed: dict[int, float] = defaultdict(float)
    by_network: dict[Network, float] = defaultdict(float)
    by_training: dict[str, float] = defaultdict(float)
    for sample, paper in cells:
        n, mean = len(sample), sample.estimate.mean
        for network, value in sample.values.items():
            deviation = (value - mean) / math.sqrt(n * (n - 1))
            by_seed[network.seed] += deviation
            by_network[network] += deviation
        by_training[network.training] += math.sqrt(_of_the_mean(paper).value)
    seeds, networks, theirs = (
        sum(error**2 for error in sums.values()) / len(cells) ** 2
        for sums in (by_seed, by_network, by_training)
    )
    fewest, papers = min(len(s) for s, _ in cells), min(paper.n for _, paper in cells)
    parts = [Variance(max(seeds, networks), fewest - 1), Variance(theirs, papers - 1)]
    return Difference.summed(fmean(s.estimate.mean - p.mean for s, p in cells), parts, fewest)


def judge_claim(comparisons: Sequence[Difference], averages: Sequence[Difference]) -> str:
    """The verdict on a statement that all these differences are positive.

    Args:
        comparisons: Each of those that it makes.
        averages: Those of each pair of methods, averaged over the sizes of memory.
    """
    if not any(gap.n for gap in comparisons):
        return "not run"
    if failures([*comparisons, *averages]):
        return "contradicted"
    is_shown = all(gap.estimate.sign > 0 for gap in averages)
    return "supported" if is_shown and all(gap.mean > 0 for gap in comparisons) else "undecided"


def failures(differences: Sequence[Difference]) -> list[Difference]:
    """Those that are shown to be negative. Any one refutes a claim, so they share its level."""
    tested = [gap for gap in dict.fromkeys(differences) if gap.n >= ENOUGH]
    return [gap for gap in tested if gap.mean < 0 and gap.p_apart < LEVEL / len(tested)]


def verdict(ours: Estimate, published: Estimate) -> str:
    """Welch's test at 5%. With fewer than three runs it borrows the paper's deviation."""
    if not ours.n:
        return "not run"
    gap = (_borrowing if ours.n < ENOUGH else Difference.of)(ours, published)
    if abs(gap.mean) <= TOLERANCE + 1e-9 or gap.p_apart >= LEVEL:
        return "consistent"
    return "higher" if gap.mean > 0 else "lower"


def margin_for(metric: str, published: float) -> float:
    """The largest difference from a published value that still counts as the same result."""
    return max(published / 4, 0.5) if metric == "bias" else 2.0


def equivalence(differences: Sequence[Difference], margins: Sequence[float]) -> list[str]:
    """Judge a family of cells, or of tables: `equivalent`, `different` or `inconclusive`.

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
