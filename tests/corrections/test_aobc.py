import copy

import numpy as np
import pytest
import torch
from pytest import approx
from torch import nn

import cl_core.learner
from cl_core import AOBC, Experiment, InputError, Learner, run, sweep
from cl_core.correction import MemoryView
from cl_core.methods import ER
from cl_core.methods.shared.averaging import start_average, update_average
from cl_core.names import as_method, method_name
from cl_core.study.store import Store
from cl_core.study.sweep.run import plan
from helpers import (
    EVERY_METHOD,
    TOY,
    assert_same,
    batches,
    experiment,
    linear_state,
    measured,
    small_network,
    teach,
)


def make(name="er+aobc", **settings):
    return Learner(name, small_network, **{"memory": 30, "classes": range(4)} | settings)


def test_the_average_forgets_its_start_and_then_decays():
    """Steps 5 to 9 get weights of 4/5, 4/6, 4/7, and then the 1/2 of the decay."""
    network = nn.Sequential(nn.BatchNorm1d(1))
    average, seen = start_average(network), []
    for step, value in enumerate([7, 7, 7, 10, 0, 5, 11, 0, 8], start=1):
        nn.init.constant_(network[0].weight, value)
        network[0].running_mean.fill_(-value)
        update_average(average, network, 0.5, step)
        seen.append(average[0].weight.item())
    assert seen == approx([7, 7, 7, 10, 2, 4, 8, 4, 6])
    assert average[0].running_mean.item() == approx(-6)


def test_the_vote_worked_example():
    """From the centre, the features are (5, 0). The rows point along (3, 4) and (0, -1)."""
    state, method = linear_state([[30, 40], [0, -2], [9, 0]]), AOBC(ER(), vote=2)
    state.seen[:2] = True
    classifier = method.setup(state)
    classifier.weight.data, classifier.bias.data = torch.zeros(3, 2), torch.tensor([0.1, 0.2, 0.3])
    classifier.centre += torch.tensor([1.0, 7])
    layer = method.output_layer(state, classifier, MemoryView(state))
    assert layer(torch.tensor([6.0, 7])).tolist() == approx([6.1, 0.2, 0.3], abs=1e-5)


def test_the_centre_is_the_mean_of_the_memory():
    learner = Learner("er+aobc", nn.Identity(), memory=4, classes=[0, 1], standardise=False)
    learner.observe(torch.tensor([[1.0, 0], [3, 8]]), [0, 1])
    learner.observe(torch.tensor([[9.0, 0], [3, 0]]), [0, 1])
    centre = learner.state_dict()["classifiers"][0]["centre"]
    assert centre.tolist() == approx([(2 + 4) / 2, (4 + 2) / 2])


def test_without_its_two_parts_it_is_obc():
    ours, theirs = (teach(make(name)) for name in ("er+aobc(decay=0,vote=0)", "er+obc"))
    assert torch.equal(ours.probabilities(TOY.test.images), theirs.probabilities(TOY.test.images))


def test_it_predicts_with_the_average_and_not_with_the_network():
    learner = teach(make())
    before = learner.probabilities(TOY.test.images)
    for parameter in learner.state.network.parameters():
        nn.init.zeros_(parameter)
    learner.outputs.refresh(learner.state)
    assert torch.equal(learner.probabilities(TOY.test.images), before)


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_it_wraps_every_method_resumes_and_exports(name, home):
    name += "+aobc(vote=0)" if name == "scr" else "+aobc"
    whole = teach(make(name))
    teach(make(name), batches()[:9]).save(home / "half.pt")
    resumed = teach(Learner.load(home / "half.pt", backbone=small_network), batches()[9:])
    assert_same(whole.state_dict(), resumed.state_dict())
    before = copy.deepcopy(whole.state_dict())
    exported = whole.export()(torch.tensor(TOY.test.images)).softmax(1)
    torch.testing.assert_close(exported, whole.probabilities(TOY.test.images))
    assert_same(before, whole.state_dict())


def test_classes_may_appear_at_any_time():
    learner = make(classes=None, memory=60, updates=3)
    names = np.array(["a", "b", "c", "d"])
    teach(learner, [(images, names[labels]) for images, labels in batches()])
    assert np.mean(learner.predict(TOY.test.images) == names[TOY.test.labels]) > 0.5


def test_a_step_stays_on_its_device_and_reads_nothing_back(monkeypatch):
    monkeypatch.setattr(cl_core.learner, "find_device", torch.device)
    assert teach(make(device="meta"), batches(3)).output_layer().weight.is_meta


GROUP = ["er", "er+obc", "er+aobc", "er+aobc(vote=0)", "er+aobc(decay=0)", "er+bc(decay=0.5)"]


def test_a_result_is_the_same_alone_and_in_a_group_that_was_interrupted(monkeypatch):
    grid = [experiment(name) for name in GROUP]
    monkeypatch.setattr("cl_core.study.checkpoints.SECONDS", 0)

    def dies(fraction):
        if fraction > 0.6:
            raise KeyboardInterrupt

    (job,) = plan(grid, Store("group"))
    with pytest.raises(KeyboardInterrupt):
        job.run("cpu", dies)
    assert job.file("checkpoint").exists()
    sweep(grid, workers=1, store="group")
    for one in grid:
        assert measured(run(one, store="group")) == measured(run(one, store="alone"))


def test_corrections_with_one_decay_share_their_pass():
    learner, passes = make(), []
    learner.attach(as_method("er+aobc(vote=0)"))
    teach(learner, batches(2))
    assert (
        learner.outputs[0].memory.extractor
        is learner.outputs[1].memory.extractor
        is not learner.state.extractor
    )
    learner.outputs[0].memory.extractor.register_forward_hook(lambda *_: passes.append(1))
    for images, labels in batches(3):
        learner.learn(learner.inputs.batch(images), labels.tolist())
    assert len(passes) == 3


def test_its_name_reads_back_and_bad_options_are_refused():
    assert method_name(as_method("er+aobc(decay=0,vote=0.5)")) == "er+aobc(decay=0,vote=0.5)"
    assert method_name(AOBC(ER(), decay=0.997)) == "er+aobc"
    for name, cause in [
        ("er+aobc(decay=1)", "decay must be .* below 1"),
        ("er+aobc(vote=-1)", "vote must be"),
        ("er+aobc(smoothing=2)", "smoothing must be"),
        ("scr+aobc", r"use aobc\(vote=0\)"),
    ]:
        with pytest.raises(InputError, match=cause):
            Experiment(method=name)
