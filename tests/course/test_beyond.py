from types import SimpleNamespace

import numpy as np
import pytest
import torch

from cl_core.methods.shared.averaging import move_towards
from cl_core.names import METHODS, WRAPPERS
from cl_core.report import plots
from cl_core.study.store import Store
from cl_course.grid import Runs
from cl_course.paper_tables import paper_table
from cl_course.reproduction.published import published
from cl_course.study import Study
from cl_course.timing import recorded_benchmark
from helpers import ROOT
from without_kernels import functions_of

beyond = functions_of("15")


def scored(**by_seed):
    return [SimpleNamespace(config={"seed": int(s[1:])}, accuracy=v) for s, v in by_seed.items()]


@pytest.mark.parametrize("decay", [0.99, 0.997, 0.999])
@pytest.mark.parametrize("ends", [[500, 1000], [4900, 5000]])
def test_a_span_leaves_one_over_e_of_the_old_weights_in_the_average(ends, decay):
    old = torch.ones(1)
    for step in range(ends[0] + 1, ends[1] + 1):
        move_towards([old], [torch.zeros(1)], decay, step)
    assert beyond.in_spans(ends, decay) == pytest.approx(-np.log(old.item()), rel=0.01)


def test_our_results_have_the_columns_of_the_published_ones():
    grid = Study().grid(["cifar10"], ["er", "er(smoothing=0.123)"], seeds=[0])  # one is never run
    runs = Runs(grid, Store(ROOT / "results"))
    frame = beyond.as_published(paper_table("", runs, ["accuracy"]))
    assert list(frame) == list(published())[2:]
    assert frame["runs"].tolist() == [1, 0]
    assert frame["mean"][0] == next(iter(runs.found.values())).accuracy


@pytest.mark.parametrize("stem", ["step-times-obc", "step-times-obc-fashion-mnist"])
def test_every_method_is_timed(stem):
    timed = recorded_benchmark(stem)["milliseconds"]
    assert {*METHODS, *(f"er+{name}" for name in WRAPPERS)} <= set(timed)


def test_streams_are_never_averaged_together_or_set_beside_the_paper():
    grid = Study(seeds=5).grid(["cifar10"], ["er"], streams=["tasks", "drifting"], max_seeds=3)
    runs = Runs(grid, Store("none"))
    assert len(grid) == 6 and [setting.stream for setting in runs.settings] == [None, "drifting"]
    printed = paper_table("", runs, ["accuracy"], table=2).data["paper_mean"]
    assert printed.isna().tolist() == [False, True]


def test_classes_are_grouped_by_rarity():
    confusion = np.diag([10, 8, 2, 4]) + np.roll(np.diag([0, 2, 8, 6]), 1, axis=1)
    run = SimpleNamespace(record={"stream": {"seen": [5, 90, 7, 70]}}, confusion=confusion)
    ax = beyond.accuracy_by_rarity(plots.panels(1)[1][0], {"er": [run]}, groups=4)
    assert ax.lines[0].get_ydata().tolist() == [80, 40, 20, 100]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["90", "70", "7", "5"]


def test_the_interval_of_two_seeds_does_not_squash_a_plot():
    """That of 30 and 44 is ± 89."""
    ax = plots.scores(plots.panels(1)[1][0], {"er": scored(s0=30, s1=44), "ace": scored(s0=50)})
    low, high = ax.get_xlim()
    assert 20 < low < 37 and 50 < high < 70


def test_scores_keep_their_times_when_sorted():
    results = {
        "er": [SimpleNamespace(accuracy=60, retention=70)],
        "er+bc": [SimpleNamespace(accuracy=65, retention=None)],
    }
    milliseconds = {"er": [10, 11, 90], "er+bc": [20, 22, 23]}
    assert beyond.scores_and_times("", results, milliseconds).rows == [
        ["ER+BC", "65.0", "–", "1", "22"],
        ["ER", "60.0", "70.0", "1", "11"],
    ]


def test_an_outlying_run_stays_on_the_axes():
    runs = scored(s0=12, s1=49, s2=50, s3=50, s4=51, s5=90)
    low, high = plots.scores(plots.panels(1)[1][0], {"er": runs}).get_xlim()
    assert low < 12 and high > 90
