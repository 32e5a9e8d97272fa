"""The verdicts on claims, tables and cells, against scipy, worked examples and simulation."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from cl_core import Experiment, Result, run
from cl_core.report.estimates import Estimate
from cl_core.study.store import Store
from cl_course.grid import Runs
from cl_course.inference import (
    Difference,
    cell_gap,
    contrast,
    equivalence,
    gain_by_seed,
    judge_claim,
    margin_for,
    mean_gap,
    paired_gain,
    share_variance,
)
from cl_course.paper_tables import paper_table
from cl_course.reproduction import claims, simulation, tables
from cl_course.reproduction.effects import effects
from cl_course.reproduction.evidence import Evidence
from cl_course.reproduction.readings import weighted_accuracy
from cl_course.reproduction.simulation import WORLDS, false_verdicts
from cl_course.reproduction.verdicts import Verdicts, judge_tables
from cl_course.samples import Network, Sample, Variance
from cl_course.timing import recorded_benchmark
from helpers import ROOT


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


def sample(values, training="a", hardware=""):
    return Sample({Network(training, seed, hardware): v for seed, v in enumerate(values)})


def interval(gap):
    return gap.mean - gap.estimate.ci95, gap.mean + gap.estimate.ci95


@given(st.integers(0, 10**6), st.integers(2, 15))
def test_only_runs_that_share_a_network_are_paired(seed, n):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.normal(1, 2, n), rng.normal(0, 1, 15)
    shared = contrast([(1, sample(ours)), (-1, sample(theirs))])
    assert interval(shared) == approx(stats.ttest_rel(ours, theirs[:n]).confidence_interval())
    welch = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    for other in (sample(theirs, training="b"), sample(theirs, hardware="gpu")):
        assert interval(contrast([(1, sample(ours)), (-1, other)])) == approx(welch)


def test_the_records_say_which_runs_share_a_network():
    """The gradients that a record keeps of the method's own classifier tell the truth."""
    names = ["er", "er+obc", "er+ema", "er+obc(lr=1)", "er+obc-sc", "mir", "mir+obc"]
    keys = [Experiment("cifar100", name, seed=seed).key() for name in names for seed in (1, 5)]
    runs = [run for run in Store(ROOT / "results").each(keys) if run.diagnostics]
    pairs = [(a, b, a.diagnostics == b.diagnostics) for a, b in combinations(runs, 2)]
    assert all((Network.of(a) == Network.of(b)) == is_shared for a, b, is_shared in pairs)
    assert 3 < sum(is_shared for *_, is_shared in pairs) < len(pairs) / 2


def test_a_record_that_lacks_the_measure_makes_no_pair():
    old, new = (run(Experiment("cifar100", "er", seed=seed)) for seed in (0, 3))
    assert old.anytime is None and paired_gain([old, new], [old, new], "anytime").n == 1


def test_pairs_by_seed_join_different_networks_in_any_order():
    ours, theirs = (
        [run(Experiment("cifar100", name, seed=seed)) for seed in seeds]
        for name, seeds in [("ace", (0, 1, 2, 3)), ("er", (4, 3, 2, 1))]
    )
    scores = [[r.accuracy for r in runs] for runs in (ours[1:], theirs[:0:-1])]
    low, high = stats.ttest_rel(*scores).confidence_interval()
    gain = gain_by_seed(ours, theirs, "accuracy")
    assert (gain.mean - gain.ci95, gain.mean + gain.ci95, gain.n) == approx((low, high, 3))


def test_two_cells_of_one_pool_give_students_test():
    a, b = [1.0, 2, 4], [5.0, 7, 8]
    first, second = share_variance([sample(a), sample(b, "b")])
    expected = stats.ttest_ind(a, b).confidence_interval()
    assert interval(contrast([(1, first), (-1, second)])) == approx(expected)


def test_a_pool_needs_like_variances_and_three_runs_and_narrows_no_variance():
    calm, wild = np.linspace(0, 1, 9), np.linspace(0, 10, 9)
    assert not any(s.pool for s in share_variance([sample(calm), sample(wild)]))
    wider, _, pair = share_variance([sample(1.5 * calm), sample(calm), sample([0, 1])])
    assert wider.pool.degrees == 16 and not pair.pool
    assert contrast([(1, wider)]).error == approx(stats.sem(1.5 * calm))


def test_a_seed_is_one_piece_of_evidence_about_a_table():
    exact, by_seed = Estimate(0, 0, 15), [1.0, 2, 6]
    gap = mean_gap([(sample(by_seed, training), exact) for training in "abcd"])
    assert interval(gap) == approx(stats.ttest_1samp(by_seed, 0).confidence_interval())
    cancelling = mean_gap([(sample([1, 0, -1]), exact), (sample([-1, 0, 1], "b"), exact)])
    assert cancelling.error == approx(np.sqrt(2 / 3) / 2)


def test_three_runs_that_lie_close_by_chance_show_no_difference():
    paper = Estimate(50, 1.7, 15)  # single runs scatter by 3
    assert equivalence([cell_gap(sample([53.0, 53.1, 52.9]), paper)], [2]) == ["inconclusive"]
    assert equivalence([cell_gap(sample([58.0, 58.1, 57.9]), paper)], [2]) == ["different"]


@pytest.mark.parametrize("name", WORLDS)
def test_false_verdicts_stay_at_five_percent_and_are_those_that_notebook_17_shows(name):
    recorded = recorded_benchmark("false-verdicts")
    rates = false_verdicts(WORLDS[name], seeds=3, studies=recorded["studies"])
    assert rates == pytest.approx(recorded["rates"][f"{name}, n = 3"], abs=0.2)
    assert max(rates.values()) <= 8 and 3.5 < rates["A claim on one network is decided"] < 6.5


def test_the_simulation_catches_a_pool_that_the_runs_do_not_justify(monkeypatch):
    def always(samples):
        return [replace(s, pool=Variance(0.0, 1000)) for s in samples]

    monkeypatch.setattr(simulation, "share_variance", always)
    assert max(false_verdicts.__wrapped__(WORLDS["unlike"], seeds=3, studies=100).values()) > 8


CLEAR, NOISY, WRONG = [9, 9.1, 8.9], [0.5, -0.4, 0.3], [-1, -1.1, -0.9]


@pytest.mark.parametrize(
    ("gains", "expected"),
    [
        ({"er": [[], []]}, "not run"),
        ({"er": [CLEAR[:2]]}, "undecided"),
        ({"er": [[5]], "mir": [[5]], "cbrs": [[5]]}, "undecided"),
        ({"er": [CLEAR], "mir": [CLEAR]}, "supported"),
        ({"er": [CLEAR], "mir": [NOISY]}, "undecided"),
        ({"er": [CLEAR], "mir": [WRONG]}, "contradicted"),
        ({"er": [CLEAR], "mir": [[-1]]}, "undecided"),
        ({"er": [CLEAR, NOISY]}, "supported"),
        ({"er": [CLEAR, [-0.5, 0.4, -0.3]]}, "undecided"),
        ({"er": [CLEAR, []]}, "undecided"),
        ({"er": [CLEAR, WRONG]}, "contradicted"),
        ({"er": [[-1, -1.3, -0.7]]}, "contradicted"),
        ({"er": [[-1, -1.3, -0.7]], "mir": [CLEAR]}, "undecided"),  # p = 0.03, and one of two
    ],
)
def test_a_claim(gains, expected):
    """`gains` has what OBC adds to each method, at each size of memory, in each seed."""
    places = [("a", size) for size in range(len(gains["er"]))]
    pairs = [(f"{method}+obc", method) for method in gains]
    claim = claims.Claim("", "", "accuracy", claims.better(places, *pairs))

    def scores(cell, _):
        base, _, corrected = cell[2].partition("+")
        values = [10 * seed + bool(corrected) * g for seed, g in enumerate(gains[base][cell[1]])]
        return sample(values, f"{base} {cell[1]}")

    assert judge_claim(claim.comparisons(scores), claim.averages(scores)) == expected


@pytest.fixture
def invent():
    """Adds made-up records to a store that never leaves the test's folder."""
    template, store = run(Experiment("cifar100", "er")).record, Store("invented")

    def add(dataset, method, **values):
        protocol = "gsa" if dataset == "cifar100-lt" else "obc"
        for seed, scores in enumerate(zip(*values.values(), strict=True)):
            planned = Experiment.under(protocol, dataset, method, seed=seed)
            metrics = template["metrics"] | dict(zip(values, scores, strict=True))
            head = {"key": planned.key(), "config": planned.config(), "metrics": metrics}
            store.put(template | head)
        return store

    return add


def test_a_collapsed_baseline_counts_nowhere_and_returns_once_it_is_mended(invent):
    invent("cifar100-lt", "gsa", accuracy=[2.0, 2.1, 2.2])
    for accuracy, is_out in [(1.3, True), (5.0, False)]:
        store = invent("cifar100-lt", "agem", accuracy=[accuracy])
        judged = Verdicts(Evidence(store))
        cells = judged.cells.query("paper == 'gsa' and memory == 1000").set_index("method")
        assert (cells.loc["agem", "equivalence"] == "collapsed") == is_out
        assert cells.loc["gsa", "equivalence"] == "different"
        assert (
            judged.claims["run"].sum() == effects(judged.evidence.scores)["n"].sum() == 1 - is_out
        )
        runs = Runs([Experiment.under("gsa", "cifar100-lt", "agem")], store)
        shown = paper_table("", runs, ["accuracy"], table="gsa").rows[0][2]
        assert shown == ("collapsed" if is_out else "5.0")


def test_a_verdict_is_marked_if_another_reading_changes_it(invent):
    """The paper has a bias of 6.6 and an accuracy of 51.6, and 4.76 × 2 ln 2 is 6.6."""
    invent("cifar10", "er+bc", bias=[4.7, 4.76, 4.8], accuracy=[54.3, 54.4, 54.5])
    invent("cifar10", "ace", accuracy=[40.0, 40.1, 40.2])
    store = invent("cifar10", "ace-cosine", accuracy=[51.5, 51.6, 51.7])
    cells = Verdicts(evidence := Evidence(store)).cells.query("distinct and ours_runs > 0")
    marks = cells.set_index(["method", "metric"])["depends_on"]
    assert marks[marks != ""].to_dict() == {
        ("er+bc", "bias"): "the other unit",
        ("ace", "accuracy"): "cosine layer",
    }
    checks = tables.causes(cells.query("metric == 'accuracy'"), evidence)
    assert checks["cause"].tolist() == ["none yet", "cosine layer"]
    assert checks["gap"].iloc[1] == approx(0)


def test_gaps_that_cancel_do_not_make_a_table_equivalent(invent):
    """Table 1 has 84.8 for ER+BC and 83.7 for MRO."""
    for gap, expected in [(0.5, "equivalent"), (5, "inconclusive")]:
        invent("fashion-mnist", "er+bc", accuracy=84.8 + gap + np.array([-0.1, 0, 0.1]))
        store = invent("fashion-mnist", "mro", accuracy=83.7 - gap + np.array([-0.1, 0, 0.1]))
        first = judge_tables(Evidence(store).scores).iloc[0]
        assert (first["difference"], first["verdict"]) == (approx(0, abs=1e-6), expected)


def test_an_effect_has_the_papers_gain_and_counts_less_bias_as_one(invent):
    invent("cifar10", "er", accuracy=[40], bias=[20])
    found = effects(Evidence(invent("cifar10", "er+obc", accuracy=[47], bias=[2])).scores)
    rows = found.query("n > 0").set_index("metric").loc[["accuracy", "bias"], ["paper", "ours"]]
    assert rows.to_numpy() == approx(np.array([[54.3 - 45.5, 7], [17.0 - 0.9, 18]]))


def test_a_weighted_test_set_follows_the_stream():
    record = {"confusion": [[9, 1], [5, 5]], "stream": {"seen": [30, 10]}}
    assert weighted_accuracy(Result(record)) == approx(0.75 * 90 + 0.25 * 50)


def test_datasets_are_never_pooled():
    for claim in claims.CLAIMS:
        parts = claim.by_dataset()
        assert sum(len(part.contrasts) for part in parts.values()) == len(claim.contrasts)
        for dataset, part in parts.items():
            assert {cell[0] for contrast in part.contrasts for _, cell in contrast} == {dataset}
