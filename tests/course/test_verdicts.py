"""The verdicts on a cell and on a claim, against scipy, worked examples and simulation."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from cl_core.report.estimates import Estimate
from cl_course.inference import Difference, equivalence, margin_for
from cl_course.reproduction import claims


def difference(ours, theirs):
    return Difference.of(Estimate.of(ours), Estimate.of(theirs))


@given(st.integers(0, 10**6), st.integers(2, 15))
def test_both_tests_agree_with_scipy(seed, n):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.normal(rng.uniform(-3, 3), rng.uniform(0.1, 3), n), rng.normal(0, 1, 15)
    gap, welch = difference(ours, theirs), stats.ttest_ind(ours, theirs, equal_var=False)
    sides = [
        stats.ttest_ind(ours + shift, theirs, equal_var=False, alternative=side).pvalue
        for shift, side in [(2, "greater"), (-2, "less")]
    ]
    assert (gap.p_apart, gap.p_within(2)) == approx((welch.pvalue, max(sides)))
    assert gap.mean + gap.ci90 == approx(welch.confidence_interval(0.9).high)
    assert (abs(gap.mean) + gap.ci90 < 2) == (gap.p_within(2) < 0.05)


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ([50.1, 50.0, 49.9], "equivalent"),
        ([51.1, 51.0, 50.9], "equivalent"),  # surely not the same, but too close to matter
        ([50.1, 49.9], "inconclusive"),
        ([40.0, 50.0, 60.0], "inconclusive"),
        ([55.1, 55.0, 54.9], "different"),
        ([55.0, 55.0, 55.0], "different"),
        ([90.0], "inconclusive"),
    ],
)
def test_a_cell(ours, expected):
    gap = Difference.of(Estimate.of(ours), Estimate(50, 0.3, 15))
    assert equivalence([gap], [2]) == [expected]


def test_differences_are_corrected_for_their_number():
    """Of five p-values, the k-th smallest passes if it or a later one is within k × 0.01."""

    def with_p(p):
        return Difference(10 * stats.t.isf(p / 2, 10), 10, 10, 5)

    found = equivalence([with_p(p) for p in (0.045, 0.015, 0.018, 0.5, 0.035)], [2] * 5)
    assert found == ["inconclusive", "different", "different", "inconclusive", "inconclusive"]
    assert equivalence([with_p(0.045)], [2]) == ["different"]
    assert equivalence([], []) == []


def test_the_margins():
    cells = [("accuracy", 80), ("retention", 5), ("bias", 34), ("bias", 0.2)]
    assert [margin_for(*cell) for cell in cells] == [2, 2, 8.5, 0.5]


@pytest.mark.parametrize("n", [3, 15])
def test_noise_never_earns_equivalence(n):
    rng, noises = np.random.default_rng(n), [0.25, 0.5, 1, 2, 4, 8, 16]

    def called(true_gap, noise):
        samples = zip(*(rng.normal(0, 1, (500, size)) for size in (n, 15)), strict=True)
        gaps = [difference(true_gap + noise * ours, theirs) for ours, theirs in samples]
        return np.mean(np.array(equivalence(gaps, [2] * len(gaps))) == "equivalent")

    assert max(called(4, noise) for noise in noises) < 0.05
    without_a_gap = [called(0, noise) for noise in noises[::2]]
    assert without_a_gap == sorted(without_a_gap, reverse=True) and without_a_gap[0] > 0.95

    # More scatter about the same mean never turns a cell into an equivalent one.
    for mean in rng.uniform(0, 4, 50):
        spread, theirs = stats.zscore(rng.normal(size=n)), rng.normal(size=15)
        gaps = [difference(mean + noise * spread, theirs) for noise in noises]
        passes = [word == "equivalent" for word in equivalence(gaps, [2] * len(gaps))]
        assert passes == sorted(passes, reverse=True)


def assessed(gains, places=(("a", 1),)):
    """`gains` maps (memory, method) to what its correction adds in each seed."""
    methods = dict.fromkeys(method for _, method in gains)
    pairs = [(f"{method}+obc", method) for method in methods]
    claim = claims.Claim("", "", "accuracy", claims.better(places, *pairs))

    def results(cell):
        base, _, corrected = cell[2].partition("+")
        return [
            SimpleNamespace(config={"seed": seed}, accuracy=10 * seed + bool(corrected) * gain)
            for seed, gain in enumerate(gains.get((cell[1], base), []))
        ]

    return claims.assess(claim, results)


def test_a_seeds_pairs_are_one_piece_of_evidence():
    found = assessed({(1, "er"): [1, 2, 6], (1, "mir"): [3, 4, 2]})
    interval = stats.ttest_1samp([2, 3, 4], 0).confidence_interval()
    assert (found["pairs"], found["margin"] + found["ci95"]) == approx((3, interval.high))
    assert assessed({(1, method): [5] for method in "abcd"})["verdict"] == "undecided"


def test_every_method_needs_its_own_interval():
    clear, noisy = [9, 9.1, 8.9], [0.5, -0.4, 0.3]
    assert assessed({(1, "er"): clear, (1, "mir"): clear})["verdict"] == "supported"
    found = assessed({(1, "er"): clear, (1, "mir"): noisy})
    assert found["margin"] > found["ci95"] and (found["verdict"], found["agree"]) == (
        "undecided",
        2,
    )
    assert assessed({(1, "er"): clear, (1, "mir"): [-1, -1.1, -0.9]})["verdict"] == "contradicted"


def test_one_memory_size_can_contradict_a_claim_or_leave_it_open():
    sizes, clear = [("a", 1), ("a", 2)], [9, 9.1, 8.9]
    assert (
        assessed({(1, "er"): clear, (2, "er"): [-1, -1.1, -0.9]}, sizes)["verdict"]
        == "contradicted"
    )
    assert assessed({(1, "er"): clear}, sizes)["verdict"] == "undecided"


def test_seeds_that_lack_a_comparison_are_left_out():
    found = assessed({(1, "er"): [1, 50, 50], (1, "mir"): [3]})
    assert (found["pairs"], found["margin"]) == (1, 2)


def test_datasets_are_never_pooled():
    for claim in claims.CLAIMS:
        parts = claim.by_dataset()
        assert sum(len(part.contrasts) for part in parts.values()) == len(claim.contrasts)
        for dataset, part in parts.items():
            assert {cell[0] for contrast in part.contrasts for _, cell in contrast} == {dataset}
