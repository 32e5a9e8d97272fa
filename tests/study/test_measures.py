"""Test accuracy along the stream, the newest classes and forgetting."""

import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_core import cli, metrics, run, sweep
from cl_core.data import Split
from cl_core.streams import newest_classes
from cl_core.streams.task_free import SCHEDULES
from cl_core.study.measure import TEST_PROBE_SIZE, balanced_sample
from cl_core.study.records import Result
from cl_core.study.store import Store, evidence_store
from cl_core.study.train import Trajectory
from helpers import FIXTURES, TOY, experiment, measured, toy

NEW = ["anytime", "newest_accuracy", "newest_share", "forgetting"]


def test_the_newest_classes_of_a_worked_confusion_matrix():
    counts = [[6, 0, 3, 1], [0, 5, 0, 5], [0, 0, 9, 1], [1, 0, 2, 7]]
    assert metrics.newest_accuracy(counts, [2, 3]) == 80  # 16 of 20
    assert metrics.newest_share(counts, [2, 3]) == 1.4  # 28 predictions for 20 examples
    assert metrics.newest_share(counts, [0]) == 0.7
    assert np.isnan(metrics.newest_share(counts, []))


def test_which_classes_are_the_newest():
    tasks = [[4, 0], [3, 1, 2]]
    assert newest_classes([0, 4], tasks) == [0, 4]
    assert newest_classes([0, 4, 3, 1], tasks) == [1, 3]
    assert newest_classes([5, 9, 0, 1, 2, 3, 4, 6, 8, 7], [list(range(10))]) == [7, 8]
    assert newest_classes([2, 1], [[0, 1, 2]]) == [1]


@given(st.lists(st.integers(1, 150), min_size=1, max_size=300), st.integers(0, 99))
def test_a_test_sample_is_even_over_classes_and_repeats_nothing(sizes, seed):
    seen = list(range(len(sizes)))
    drawn = balanced_sample(np.repeat(seen, sizes), seen, np.random.default_rng(seed))
    rows = np.concatenate(drawn)
    assert len(set(rows)) == len(rows) <= TEST_PROBE_SIZE
    assert len(drawn) == min(len(sizes), TEST_PROBE_SIZE)
    assert max(map(len, drawn)) <= -(-TEST_PROBE_SIZE // len(sizes))


def exact_curves(one):
    """At every step, from every test example, class by class."""
    trajectory, data, curves = Trajectory({"": replace(one, probes=0)}), one.data(), []
    while trajectory.step < trajectory.feed.steps:
        trajectory.advance()
        learner = trajectory.learner
        predicted = learner.probabilities(data.test.images).argmax(1).numpy()
        past = list(dict.fromkeys(data.train.labels[trajectory.feed.stream.past(trajectory.step)]))
        new = [c for c in past if c // 2 == past[-1] // 2] if one.stream == "tasks" else past[-1:]
        guesses = {c: predicted[data.test.labels == c] for c in past}
        right = {c: 100 * np.mean(guess == c) for c, guess in guesses.items()}
        old = [right[c] for c in past if c not in new]
        share = sum(np.isin(guess, new).mean() for guess in guesses.values()) / len(new)
        newest = np.mean([right[c] for c in new])
        curves.append([np.mean([*right.values()]), np.mean(old or np.nan), newest, share])
    return np.array(curves).T


@pytest.mark.parametrize("stream", ["tasks", "blurred"])
def test_the_curves_are_exact_on_a_small_test_set_of_uneven_classes(stream):
    rows = np.r_[0:10, 10:13, 20:26, 30:32]
    data = replace(TOY, test=Split(TOY.test.images[rows], TOY.test.labels[rows]))
    one = experiment("er+obc", dataset=data, probes=16, stream=stream)
    result, exact = run(one), exact_curves(one)
    names = ["accuracy", "old_accuracy", "newest_accuracy", "newest_share"]
    for name, values in zip(names, exact, strict=True):
        assert result.test_curve[name] == pytest.approx(values, abs=0.006, nan_ok=True)
    assert result.anytime == pytest.approx(exact[0].mean(), abs=0.006)


def test_anytime_estimates_the_exact_average_from_samples():
    one = experiment(dataset=toy(train=400, test=150), memory=5, lr=0.3, probes=80)
    exact, result = exact_curves(one)[0].mean(), run(one)
    assert 50 < exact < 99
    assert abs(result.anytime - exact) < 3 * result.record["metrics"]["anytime_error"]


def worked_record(steps, task_ends):
    stream = {"steps": steps, "tasks": [[2], [0], [1]], "task_ends": [5, 10, 15], "seen": [9] * 3}
    ends = [{"task": task, "accuracy": row} for task, row in enumerate(task_ends)]
    counts = [[5, 5, 0], [1, 9, 0], [2, 5, 3]]
    return Result({"stream": stream, "task_ends": ends, "confusion": counts, "metrics": {}})


@pytest.mark.parametrize("steps", [15, 12])
def test_a_record_without_test_probes_gives_the_other_measures(steps):
    result = worked_record(steps, [[60], [70, 80], [30, 50, 90]][: steps // 5])
    assert (result.anytime, result.test_curve) == (None, {})
    assert (result.newest_accuracy, result.newest_share) == (90, 1.9)
    assert result.forgetting == ((70 - 30) + (80 - 50)) / 2


def test_the_released_record_gives_what_it_can():
    (result,) = Store(FIXTURES).each(["d2262454a7518c4c"])
    assert result.row()["anytime"] is None
    assert result.newest_share == pytest.approx(result.confusion[:, 8:].sum() / 400)
    assert result.forgetting == pytest.approx(metrics.forgetting_rate(result.task_accuracy))


def test_every_kind_of_stream_has_the_measures():
    kinds = [{"stream": name} for name in SCHEDULES]
    kinds += [{"dataset": replace(TOY, ordered=True)}, {"tasks": 1}]
    frame = sweep([experiment(), *(experiment(**kind) for kind in kinds)], workers=1)
    assert frame[NEW[:3]].notna().all(axis=None)
    assert frame["forgetting"].notna().tolist() == [True] + [False] * len(kinds)
    assert run(experiment(dataset=replace(TOY, ordered=True))).newest_classes == [3]


def test_a_correction_fitted_afterwards_has_only_the_final_measures():
    row = run(experiment("er+bc")).row()
    assert [name for name in NEW if row[name] is not None] == ["newest_accuracy", "newest_share"]


def test_the_command_prints_them_as_strict_json(capsys):
    flags = "run --backbone mlp --per-class 10 --probes 3 --stream blurred --json"
    assert cli.main(flags.split()) == 0
    row = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert row["anytime"] > 0 and row["newest_share"] >= 0 and row["forgetting"] is None


def test_the_studys_own_records_are_compressed_and_open_anywhere(home):
    result = run(experiment(), store=evidence_store())
    (path,) = (home / "results").glob("*/*")
    assert json.loads(gzip.decompress(path.read_bytes())) == result.record
    assert measured(run(experiment(), store="results", force=True)) == measured(result)
    assert list((home / "results").rglob("*.json*")) == [path]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.warns(UserWarning, match="incomplete or was edited"):
        assert not Store("results").everything()
