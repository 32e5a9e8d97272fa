"""A user's network or batch gives the clean one's result, or a message with the way out."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from cl_core import InputError, Learner, metrics, run
from cl_core.adapters import labels
from cl_core.data import Dataset, Split
from helpers import EVERY_METHOD, TOY, batches, experiment, measured, small_network, teach

IMAGES = torch.tensor(TOY.test.images)


class Wrapping(nn.Module):
    def __init__(self, after):
        super().__init__()
        self.conv, self.after = nn.Conv2d(1, 12, 3), after

    def forward(self, x):
        return self.after(self, self.conv(x))


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda n: torch.compile(n, backend="eager")])
def test_a_wrapper_changes_neither_features_nor_normalisation_nor_key(wrap):
    network = pytest.importorskip("timm").create_model("test_resnet", in_chans=1)
    plain, wrapped = (teach(Learner("er", n), batches(2)) for n in (network, wrap(network)))
    assert plain.recipe.mean == wrapped.recipe.mean
    assert torch.equal(plain.features(IMAGES), wrapped.features(IMAGES))
    assert experiment(backbone=network).key() == experiment(backbone=wrap(network)).key()


def test_a_learner_that_was_saved_with_its_wrapper_still_loads():
    network = nn.DataParallel(small_network())
    earlier = Learner("er", network)
    earlier.recipe = replace(earlier.recipe, adapts=False)  # as the first release built it
    teach(earlier).save("learner.pt")
    contents = torch.load("learner.pt")
    del contents["learner"]["adapts"]
    torch.save(contents, "learner.pt")
    later = Learner.load("learner.pt", backbone=network)
    assert torch.equal(later.probabilities(IMAGES), earlier.probabilities(IMAGES))


def test_maps_with_channels_last_are_pooled_over_their_positions():
    networks = [lambda: Wrapping(lambda _, h: h), lambda: Wrapping(lambda _, h: h.movedim(1, 3))]
    first, last = (teach(Learner("er", network)) for network in networks)
    torch.testing.assert_close(last.probabilities(IMAGES), first.probabilities(IMAGES))
    torch.testing.assert_close(last.export()(IMAGES), first.export()(IMAGES))


@pytest.mark.parametrize(
    "after", [lambda _, h: (h, h), lambda _, h: {"h": h}, lambda n, h: (h, h) if n.training else h]
)
def test_several_outputs_are_refused_with_advice(after):
    with pytest.raises(InputError, match="must return one tensor"):
        teach(Learner("er", Wrapping(after)))


def test_a_dataframes_columns_go_by_name_also_after_loading():
    table = pd.DataFrame(np.eye(3), columns=list("abc"))
    learner = Learner("er+ncm", nn.Identity())
    learner.observe(table, list("ABC"))
    learner.save("learner.pt")
    learner = Learner.load("learner.pt", backbone=nn.Identity())
    assert learner.predict(table[["c", "a", "b"]]) == list("ABC")
    with pytest.raises(InputError, match="had the columns"):
        learner.predict(table.rename(columns={"c": "d"}))


@pytest.mark.parametrize("name", ["er+aobc", "er+even", "er+ema", "er+bc", "er+ncm"])
def test_bfloat16_learns_as_float32_does(name):
    with torch.autocast("cpu", torch.bfloat16):
        learner = teach(Learner(name, small_network, memory=60, updates=3))
        scores = learner.probabilities(IMAGES).bfloat16()
    columns = [learner.classes.index(label) for label in TOY.test.labels]
    assert metrics.accuracy(scores, columns) > 70 and metrics.prediction_bias(scores, columns) < 10


def test_labels_of_any_integer_type_give_one_result():
    parts = (Split(split.images, split.labels.astype("i4")) for split in (TOY.train, TOY.test))
    narrow = experiment(dataset=Dataset("toy", TOY.classes, *parts))
    assert measured(run(narrow, store="a")) == measured(run(experiment(), store="b"))


def test_a_refused_first_batch_fixes_nothing():
    learner, image = Learner("er", "mlp"), np.zeros((3, 8, 8), "f4")
    with pytest.raises(InputError, match=r"x\[None\]"):
        learner.observe(image, ["cat"])
    learner.observe(image[None], ["cat"])
    with pytest.raises(InputError, match="NaN"):
        learner.predict(image[None] * np.nan)


def test_room_for_many_classes_costs_nothing_until_they_come():
    learner = teach(Learner("er+obc", small_network, max_classes=100_000), batches(1))
    assert len(learner.state.classifier.weight) <= 1000


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
@pytest.mark.parametrize("name", EVERY_METHOD)
def test_making_room_keeps_all_that_was_learned(name, optimiser, monkeypatch):
    monkeypatch.setattr(labels, "FIRST_ALLOCATION", 2)
    learner = Learner(f"{name}+even", small_network, 30, max_classes=5000, optimiser=optimiser)
    own = learner.attach(learner.method)
    teach(learner, batches(8))
    before = [learner.probabilities(IMAGES, n, raw=True) for n in (0, own)]
    with monkeypatch.context() as patch:  # a step that admits two more classes and learns nothing
        patch.setattr(type(learner.method), "step", lambda *_: None)
        patch.setattr(type(learner.outputs), "step", type(learner.outputs).refresh)
        learner.observe(IMAGES[:2], [2, 3])
    assert len(learner.state.classifier.weight) > 2
    for number, old in enumerate(before):
        now = learner.probabilities(IMAGES, number, raw=True)[:, :2]
        torch.testing.assert_close(now / now.sum(1, keepdim=True), old)
    teach(learner, batches()[8:]).save("wide.pt")
    predicted = Learner.load("wide.pt", backbone=small_network).predict(IMAGES)
    assert np.mean(predicted == TOY.test.labels) > 0.5
