from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from cl_core import Experiment, InputError, run
from cl_core.streams import deal_classes
from cl_core.streams.task_free import SCHEDULES, task_free
from helpers import experiment

LABELS = np.repeat(np.arange(10), 6000)
TASKS = [[7, 2], [0, 9], [4, 1], [8, 3], [6, 5]]


def arrivals(kind, seed=0):
    return LABELS[task_free(kind, LABELS, TASKS, seed).order]


@pytest.mark.parametrize("kind", SCHEDULES)
@given(st.lists(st.integers(0, 25), min_size=2, max_size=9), st.integers(1, 12), st.integers(0, 99))
def test_no_example_arrives_twice_and_no_class_is_lost(kind, counts, size, seed):
    labels = np.repeat(np.arange(len(counts)), np.add(counts, 1))
    among = np.setdiff1d(np.arange(len(labels)), np.unique(labels, return_index=True)[1][1:])
    tasks = deal_classes(len(counts), 1 + seed % len(counts), "shuffled", seed)
    stream = task_free(kind, labels, tasks, seed, size, among)
    steps = [stream.batch(step) for step in range(1, len(stream) + 1)]
    rows = np.concatenate(steps).tolist()
    assert len(set(rows)) == len(rows) and set(rows) <= set(among)
    assert kind == "imbalanced" or len(rows) == len(among)
    assert set(labels[rows]) == set(labels[among])
    assert {len(step) for step in steps[:-1]} <= {size} and len(steps[-1])
    assert stream.task_ends == [len(stream)]


@pytest.mark.parametrize("kind", SCHEDULES)
def test_the_seed_fixes_the_stream(kind):
    assert (arrivals(kind, 1) == arrivals(kind, 1)).all()
    assert arrivals(kind, 1).tolist() != arrivals(kind, 2).tolist()


def test_blurring_moves_the_expected_share_into_each_neighbour():
    late, _ = integrate.quad(lambda u: stats.norm.sf(1 - u, scale=0.25), 0, 1)
    middle = arrivals("blurred")[24_000:36_000]
    shares = [np.isin(middle, task).mean() for task in TASKS]
    assert shares == pytest.approx([0, late, 1 - 2 * late, late, 0], abs=0.01)


def test_drifting_classes_overlap_as_two_bell_curves_do():
    """Neighbours are half a task apart, and each has a deviation of half a task."""
    labels, order = arrivals("drifting"), np.concatenate(TASKS)
    for first, second in pairwise(order):
        early, late = np.flatnonzero(labels == first), np.flatnonzero(labels == second)
        overtaken = stats.mannwhitneyu(early, late).statistic / 6000**2
        assert overtaken == pytest.approx(stats.norm.cdf(-(0.5**0.5)), abs=0.015)


def test_each_class_returns_in_each_third_and_in_other_company():
    rounds = [
        [set(visit) for visit in third] for third in arrivals("returning").reshape(3, 5, 4000)
    ]
    assert rounds[0] == list(map(set, TASKS)) and rounds[0] != rounds[1] != rounds[2]
    for visits in rounds:
        assert set().union(*visits) == set(range(10)) and {len(v) for v in visits} == {2}


def test_the_imbalance_is_a_hundredfold_and_falls_on_classes_by_seed():
    counts = [np.bincount(arrivals("imbalanced", seed)) for seed in (0, 1)]
    assert sorted(counts[0]) == sorted(counts[1]) == sorted(2 * [6000, 1897, 600, 190, 60])
    assert counts[0].tolist() != counts[1].tolist()


def test_a_run_records_the_stream_that_it_saw(home):
    result = run(experiment("er+obc", stream="imbalanced", probes=6))
    assert sorted(result.record["stream"]["seen"]) == [1, 4, 13, 40]
    assert result.record["stream"]["steps"] == 6
    assert result.curve["true"][-1] == pytest.approx(np.array(result.record["stream"]["seen"]) / 58)
    assert result.row()["stream"] == "imbalanced"


def test_bad_streams_are_refused():
    with pytest.raises(InputError, match="Did you mean 'blurred'"):
        Experiment(stream="blured")
    with pytest.raises(InputError, match="BiC needs task boundaries"):
        Experiment(method="bic", stream="drifting")
