"""A table or a figure says what the runs do."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from cl_core import Experiment, InputError, Result, cli, metrics, run, sweep
from cl_core.cli.compare import class_table
from cl_core.report import compare, plots, results_of, setting_label
from cl_core.study.records import sealed
from cl_core.study.store import Store, scratch_store
from cl_course import explorer
from cl_course.paper_tables import paper_table
from cl_course.shares import bars_along, mean_share, shares_at_task_ends
from cl_course.study import Study
from helpers import experiment, write_photos

pytestmark = pytest.mark.filterwarnings("ignore:.*chance")


@pytest.fixture
def base():
    return sweep((experiment(seed=seed, probes=0, steps=2) for seed in range(3)), 1)


@pytest.mark.parametrize("lacking", [[], ["key"], ["key", "code"]])
def test_rows_from_elsewhere_all_count(base, lacking):
    mine = base.drop(columns=lacking).assign(method="mine", accuracy=[10.0, 50, 90])
    table = compare(frame := pd.concat([base, mine, base]), "er", ["accuracy"])
    assert table.data[["n", "pairs"]].to_numpy().tolist() == [[3, 0], [3, 3]]
    assert table.data["difference"][1] == approx(50 - base["accuracy"].mean())
    with pytest.raises(InputError, match="mine has no key of its own"):
        results_of(frame)


def test_a_frame_needs_only_methods_seeds_and_scores():
    frame = pd.DataFrame({"method": [*"aabb"], "seed": [0, 1] * 2, "accuracy": [1.0, 1, 4, 6]})
    assert compare(frame, metrics=["accuracy"]).data["difference"][1] == 4
    with pytest.raises(InputError, match="a method and a seed"):
        compare(frame.drop(columns="seed"))


def test_two_answers_for_one_run_are_refused(base):
    with pytest.raises(InputError, match="several rows for seed 0"):
        compare(pd.concat([base, base.assign(accuracy=1.0)]))


def test_a_note_names_what_was_switched_off():
    note = compare(sweep([experiment(replay_size=0, standardise=False, steps=2)], 1)).note
    assert "replay_size 0" in note and "standardise False" in note


@pytest.fixture
def forgetful():
    """Without a memory, each run gives its own last task nearly every prediction."""
    orders = [0, 1, 2, 3], [2, 3, 0, 1]
    return [run(experiment(memory=0, class_order=order, updates=3)) for order in orders]


def test_class_orders_are_pooled_by_place(forgetful):
    truth = np.mean([r.newest_share * 50 for r in forgetful])
    assert truth > 80
    _, (bars, matrix) = plots.panels(2)
    plots.class_shares(bars, {"er": forgetful})
    assert sum(bar.get_height() for bar in bars.containers[0][2:]) == approx(truth)
    assert plots.confusion(matrix, forgetful).images[0].get_array()[:, 2:].sum() / 4 == approx(
        truth
    )
    for ax in (bars, matrix):
        assert [label.get_text() for label in ax.get_xticklabels()] == [*"1234"]
    table = class_table({"er": forgetful}).data
    assert table["Acc., ER"][2:].mean() == approx(np.mean([r.newest_accuracy for r in forgetful]))
    assert bars_along(forgetful, "true", np.array([1]))[0] == approx([50, 50, 0, 0])
    with pytest.raises(InputError, match="class order"):
        plots.predicted_share(forgetful)


def test_the_share_at_the_last_tasks_end_is_the_librarys_measure():
    result = run(Experiment("cifar100", "er", seed=3))
    shares = shares_at_task_ends(result)
    assert len(shares) == 9 and shares[-1] == approx(result.newest_share, abs=1e-4)
    assert 1 < shares[0] <= 2  # of two tasks, one can have at most twice its due
    assert shares[0] < mean_share(result) < shares[-1]


def test_the_explorer_agrees_with_the_records_of_the_long_tail():
    runs = [run(Experiment.under("gsa-light", "cifar100-lt", "er"))]
    runs += explorer.recorded()["cifar100-lt"][1000]["er"][:3]
    ends = [r.curve["predicted"][-5:].sum(0) for r in runs]
    last = sum(
        end[r.record["stream"]["tasks"][-1]].sum() for end, r in zip(ends, runs, strict=True)
    )
    shown = explorer.moment({"er": runs}, 100).axes[1].containers[0][-1].get_height()
    assert shown == approx(100 * last / np.sum(ends))


def test_the_explorer_keeps_other_settings_apart_and_counts_a_run_once():
    usual = run(Experiment("cifar10", "er"))
    other = Result(usual.record | {"key": "0" * 16, "config": usual.config | {"lr": 0.5}})
    found = explorer.recorded([usual, other])
    assert found["CIFAR-10, lr 0.5"] == {1000: {"er": [other]}}
    assert sorted(r.config["seed"] for r in found["cifar10"][1000]["er"]) == list(range(15))


COUNTS = np.array([[5, 0, 5, 0], [0, 5, 0, 5], [0, 0, 10, 0], [0, 0, 2, 8]])


@pytest.mark.parametrize("newest", [[2, 3], {3, 2}, range(2, 4), [2.0, 3.0], np.arange(4) > 1])
def test_the_newest_classes_may_be_numbers_or_a_mask(newest):
    assert metrics.newest_share(COUNTS, newest) == 1.5
    assert metrics.newest_accuracy(COUNTS, newest) == 90


@pytest.mark.parametrize("newest", [[0, 0, 1, 1], [True, False], [4], [-1], [2.5], ["2"]])
def test_anything_else_is_refused(newest):
    for metric in (metrics.newest_share, metrics.newest_accuracy):
        with pytest.raises(InputError, match="newest must"):
            metric(COUNTS, newest)
        with pytest.raises(InputError, match="square"):
            metric(np.ones((9, 4)), [2])


@pytest.mark.parametrize(
    ("dataset", "settings", "named", "is_evidence"),
    [
        ("cifar10", {}, "", True),
        ("cifar10", {"lr": 0.1, "each_task": True}, "", True),
        ("cifar10", {"lr": 0.01, "updates": 2}, ", updates 2, lr 0.01", False),
        ("cifar10", {"backbone": "resnet18"}, ", backbone resnet18", False),
        ("cifar100-lt", {"protocol": "gsa"}, "", True),
        ("cifar100-lt", {"protocol": "gsa-light"}, ", gsa-light protocol", True),
        ("cifar100-lt", {"protocol": "gsa", "augment": None}, ", augment none", False),
    ],
)
def test_a_departure_is_named_and_kept_out_of_the_evidence(
    dataset, settings, named, is_evidence, home
):
    study = Study("paper", seeds=1, train=False)
    runs = study.run(grid := study.grid([dataset], ["er"], **settings))
    heading = paper_table("", runs, ["accuracy"]).columns[-1][0]
    plain = setting_label(replace(runs.settings[0], departures=None))
    assert heading == plain.replace(", memory", f"{named}, memory")
    assert (study.store(grid).folder == home / "results") == is_evidence
    assert replace(study, publishes=True).store(grid).folder == home / "results"


def test_the_command_under_a_table_asks_for_that_table():
    asked = {"methods": ["+ace", "er+obc(lr=1, smoothing=0.1)"], "memory": [5, 7], "per_class": 3}
    study = Study("paper", seeds=2, datasets=["cifar10"], notebook="05_applying_obc", **asked)
    options = cli.make_parser().parse_args(shlex.split(study.hint)[1:])
    assert (options.notebooks, options.dataset, options.seeds) == (["05"], ["cifar10"], 2)
    assert (options.memory, options.per_class) == ("5,7", 3)
    assert options.methods == ",".join(asked["methods"])


def test_a_repeat_goes_only_to_the_call_that_forced_it(home):
    planned = experiment(steps=2)
    record = run(planned, store="elsewhere").record
    Store(home / "results").put(sealed(record | {"metrics": record["metrics"] | {"accuracy": 1.5}}))
    repeat = sweep([planned], 1, force=True)
    assert results_of(repeat)["er"][0].accuracy == record["metrics"]["accuracy"] != 1.5
    assert run(planned, force=True).accuracy != 1.5
    assert run(planned).accuracy == results_of(sweep([planned], 1))["er"][0].accuracy == 1.5
    assert scratch_store(forced=True).find([planned.key()])[planned.key()].accuracy != 1.5


def compared(dataset, home):
    flags = "--backbone mlp --seeds 1 --workers 1 --probes 2 --output out"
    assert cli.main(["compare", "--dataset", dataset, *flags.split()]) == 0
    scores = pd.read_csv(home / "out" / "scores.csv").query("metric == 'accuracy'")
    return scores.set_index("method"), (home / "out" / "scores.md").read_text("utf-8")


def test_a_table_is_compared_with_slda_on_its_columns(home):
    rng, labels = np.random.default_rng(0), np.arange(80) % 4
    pd.DataFrame(rng.normal(9 * np.eye(4)[labels])).add_prefix("x").assign(label=labels).to_csv(
        "table.csv", index=False
    )
    slda = compared("table.csv", home)[0].loc["slda"]
    assert (slda["backbone"], slda["mean"]) == ("identity", 100)


def test_photos_are_compared_with_slda_on_a_pretrained_network_or_told_why_not(home, monkeypatch):
    timm = pytest.importorskip("timm")
    write_photos(home / "photos", count=5)
    monkeypatch.setattr("cl_core.cli.compare.RECOMMENDED", "timm/test_efficientnet")
    scores, text = compared("photos", home)
    assert list(scores.index) == ["er", "er+obc"] and "is missing. timm could not load" in text
    with monkeypatch.context() as patch:
        patch.setattr("cl_core.adapters.backbones.find_spec", lambda _: None)
        assert "pip install timm" in compared("photos", home)[1]
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda n, **k: create(n, **k | {"pretrained": False}))
    scores, text = compared("photos", home)
    assert scores.loc["slda", "dataset"] == "photos at 160 pixels" and "is missing" not in text
