"""Even beside a loop of the user's own."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cl_core import Even, EvenClassifier, InputError, Learner
from cl_core.methods import ER
from helpers import TOY, assert_same, batches, small_network

TEST = torch.tensor(TOY.test.images)


@pytest.mark.parametrize("options", [{}, {"decay": 0}, {"decay": 0.5, "vote": 5, "window": 7}])
def test_it_equals_the_correction_given_the_same_weights_and_draws(options):
    learner = Learner(Even(ER(), **options), small_network, 60, classes=range(4))
    learner.prepare(TEST)
    state = learner.state
    even = EvenClassifier(state.extractor, state.classifier, **options)
    for images, labels in batches():
        learner.observe(images, labels)
        drawn = state.memory.sample(50, state.randomness("correction"))
        even.update(images, labels, drawn.x, drawn.y)
        assert_same(even(TEST), learner.output_layer()(learner.features(TEST)))


def parts(classes):
    torch.manual_seed(0)
    return small_network(), nn.Linear(16, classes)


def learn(even, stream):
    for images, labels in stream:
        even.update(images / 255, labels, images[:5] / 255, labels[:5])


def test_it_only_reads_the_network_and_saves_none_of_it():
    extractor, head = parts(4)
    before, randomness = copy.deepcopy(extractor.state_dict()), torch.get_rng_state()
    learn(even := EvenClassifier(extractor, head).eval(), batches(8))
    assert even(TEST / 255).isfinite().all(0).tolist() == [True, True, False, False]
    assert_same([extractor.state_dict(), torch.get_rng_state()], [before, randomness])
    assert all(module.training for module in extractor.modules())
    assert not any(parameter.requires_grad for parameter in even.parameters())


@pytest.mark.parametrize("how", ["replaced", "inside a module", "in place"])
def test_a_head_may_grow_and_a_saved_one_goes_on(how):
    extractor, whole = parts(4)
    small = nn.Linear(16, 2, bias=False)
    small.weight.data = whole.weight.data[:2].clone()
    head = nn.Sequential(small) if how == "inside a module" else small
    fixed, growing = EvenClassifier(extractor, whole), EvenClassifier(extractor, head)
    resumed = EvenClassifier(extractor, head)
    learn(fixed, batches()), learn(growing, batches()[:8])
    if how == "replaced":
        growing.head = resumed.head = whole
    elif how == "in place":
        small.weight = whole.weight
    else:
        head[0] = whole
    learn(growing, batches()[8:12])
    torch.save(growing.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    learn(resumed, batches()[12:])
    torch.testing.assert_close(resumed(TEST / 255), fixed(TEST / 255))


@pytest.mark.parametrize("kind", ["double", "autocast"])
def test_any_precision(kind):
    extractor, head = parts(4)
    learn(plain := EvenClassifier(extractor, head), batches())
    dtype = torch.float64 if kind == "double" else torch.float32
    even = EvenClassifier(extractor.to(dtype), head.to(dtype))
    with torch.autocast("cpu", enabled=kind == "autocast"):
        learn(even, [(images.to(dtype), labels) for images, labels in batches()])
        predicted = even(TEST.to(dtype) / 255).argmax(1)
    assert (predicted == plain(TEST / 255).argmax(1)).float().mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEST[:3] / 255, [0, 1, 4]), "head has 4 classes, and these labels are from 0 to 4"),
        ((TEST[:3] / 255, [0, 1]), "for each of 3 images"),
        ((TEST[:3] / 255, F.one_hot(torch.arange(3))), "for each of 3 images"),
        ((TEST[:3] / 255, ["a", "b", "c"]), "class numbers"),
        ((TEST[:3] / 255, [0, 1, 2], TEST[:3] / 255), "for each of 3 images"),
        ((TEST[:0] / 255, []), "got none"),
    ],
)
def test_a_refused_update_changes_nothing(arguments, message):
    learn(even := EvenClassifier(*parts(4)), batches(2))
    before = copy.deepcopy(even.state_dict())
    with pytest.raises(InputError, match=message):
        even.update(*arguments)
    assert_same(dict(even.state_dict()), dict(before))


def test_parts_that_do_not_fit_are_named():
    with pytest.raises(InputError, match=r"takes 16 features, but the extractor gave .*\(1, 64\)"):
        learn(EvenClassifier(nn.Flatten(), nn.Linear(16, 4)), batches(1))
    with pytest.raises(InputError, match=r"one nn\.Linear, and has 2"):
        EvenClassifier(nn.Flatten(), nn.Sequential(nn.Linear(64, 8), nn.Linear(8, 4)))
    with pytest.raises(InputError, match="must be a torch module"):
        EvenClassifier(torch.flatten, nn.Linear(16, 4))
