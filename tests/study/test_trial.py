"""A loop that is not ours, measured by `Trial`."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cl_core import Experiment, InputError, Learner, Result, Trial, report, run, sweep
from cl_core.report.curves import series
from cl_core.study.records import MEASURES
from helpers import TOY, assert_same, experiment, small_network


def network(classes=4):
    torch.manual_seed(0)
    return nn.Sequential(small_network(), nn.Linear(16, classes))


def teach(model, batches):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for images, labels in batches:
        optimiser.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimiser.step()


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("er+obc", {}),
        ("er+even", {"class_order": "shuffled", "validation": 0.2, "seed": 3}),
        ("bic", {"augment": "crop-flip"}),
        ("ace", {"stream": "si-blurry", "steps": 11}),
    ],
)
def test_a_trial_around_a_learner_equals_run(method, settings):
    described = experiment(method, **settings)
    mean, std = TOY.statistics
    learner = Learner(
        method,
        small_network,
        30,
        described.seed,
        classes=range(4),
        mean=mean,
        std=std,
        augment=described.augment,
    )
    trial = Trial(described, lambda x: learner.probabilities(x, raw=True), raw=True)
    for images, labels in trial:
        learner.observe(images, labels)
        if trial.ends_task:
            learner.end_task()
    ours, theirs = run(described), trial.result
    for field in ("confusion", "task_ends", "probes", "test_probes", "data"):
        assert theirs.record[field] == ours.record[field]
    for measure in MEASURES:
        assert getattr(theirs, measure) == pytest.approx(getattr(ours, measure), abs=1e-3)
    assert {*series(ours)} - {*series(theirs)} == {"new_loss", "stored_loss"}


def test_pixels_come_standardised_and_in_the_order_of_the_tasks():
    images, labels = map(torch.cat, zip(*Trial(experiment(), network()), strict=True))
    assert [images.mean(), images.std()] == pytest.approx([0, 1], abs=1e-3)
    assert (labels // 2).tolist() == [0] * 80 + [1] * 80


@pytest.mark.parametrize("hidden", [False, True])
def test_measuring_changes_neither_the_network_nor_its_random_numbers(hidden):
    batches = list(Trial(experiment(), network()))
    teach(alone := network(), batches)
    watched = network()
    teach(watched, Trial(experiment(), (lambda x: watched(x)) if hidden else watched))
    assert_same(watched.state_dict(), alone.state_dict())
    assert all(module.training for module in watched.modules())


def test_a_head_that_grows_scores_as_one_with_its_later_classes_masked():
    def scored(finish):
        model = network()
        trial = Trial(experiment(), lambda x: finish(model(x), 2 + 2 * (trial.step > 8)))
        teach(model, trial)
        return trial.result.record

    grown = scored(lambda logits, known: logits[:, :known])
    masked = scored(lambda logits, known: logits.masked_fill(torch.arange(4) >= known, -np.inf))
    assert grown["probes"] == masked["probes"] and grown["metrics"] == masked["metrics"]


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (network(5), r"shape \(10, 5\) for 10 images at step 1"),
        (network(3), r"shape \(\d+, 3\) .* at step \d+.* each class: 4"),
        (lambda x: torch.zeros(len(x)), r"shape \(10,\)"),
        (lambda x: torch.zeros(1, 4), r"shape \(1, 4\)"),
        (lambda x: {"logits": x}, "returned a dict"),
        (lambda x: torch.full((len(x), 4), np.nan), "step 1.*NaN"),
    ],
)
def test_a_wrong_predict_is_named(predict, message):
    with pytest.raises(InputError, match=message):
        list(Trial(experiment(), predict))


def test_a_loop_that_stops_early_has_no_result_until_it_goes_on():
    trial = Trial(experiment(), model := network())
    teach(model, (batch for _, batch in zip(range(5), trial, strict=False)))
    with pytest.raises(InputError, match="taken 5 of the stream's 16 batches"):
        trial.result  # noqa: B018
    teach(model, (batch for _, batch in zip(range(11), trial, strict=False)))
    teach(whole := network(), again := Trial(experiment(), whole))
    assert trial.result.record["probes"] == again.result.record["probes"]
    with pytest.raises(InputError, match="one pass is over"):
        list(trial)


def test_a_loop_that_takes_every_batch_before_it_learns_is_refused():
    trial = Trial(experiment(), model := network())
    teach(model, list(trial))
    with pytest.raises(InputError, match="measured untrained"):
        trial.result  # noqa: B018


def test_the_result_is_the_users_and_stands_beside_ours(home):
    trial = Trial(experiment(seed=1), model := network(), name="ER+obc")
    teach(model, trial)
    result = Result(json.loads(json.dumps(trial.result.record)))
    assert result.key is None and not list(home.rglob("*.json*"))
    ours = sweep([experiment(memory=m, seed=s) for m in (10, 30) for s in range(2)], workers=1)
    table = report.compare([ours, result], "er", ["accuracy"])
    row = table.data.set_index("method").loc["your-ER+obc"]
    rival = ours.query("memory == 30 and seed == 1")["accuracy"].item()
    assert (row["memory"], row["difference"]) == ("30", pytest.approx(result.accuracy - rival))
    assert "may not describe your-ER+OBC" in table.note
    _, (ax,) = report.plots.panels(1)
    line = report.plots.curves(ax, {"mine": [result]}, "retention", window=1).lines[0]
    assert line.get_ydata().tolist() == result.curve["retention"].tolist()


def test_what_is_no_experiment_or_no_function_is_refused():
    with pytest.raises(InputError, match="Expected an Experiment"):
        Trial("cifar10", network())
    with pytest.raises(InputError, match="predict must map"):
        Trial(Experiment(), torch.zeros(3))
