"""Even and EMA, against their definitions and against the nearest mean."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import linalg
from torch import nn

from cl_core import EMA, NCM, Even, InputError, Learner, run, sweep
from cl_core.methods import CBRS, ER
from helpers import TOY, assert_same, batches, experiment, measured, small_network, teach


def clusters(classes, scale=1.0, count=100, noise=2.0):
    """Unit vectors around one random direction for each class, then scaled."""
    random = torch.Generator().manual_seed(classes)
    centres = F.normalize(torch.randn(classes, 1, 64, generator=random), dim=2)
    spread = noise * torch.randn(classes, count, 64, generator=random) / 8
    return scale * F.normalize(centres + spread, dim=2)


def solved(classes=5, width=7, **options):
    random = torch.Generator().manual_seed(0)
    means, rows, root = torch.randn(3, width, width, generator=random, dtype=torch.float64)
    means, rows, scatter = means[:classes] + 3, rows[:classes], root @ root.T / width
    return means, scatter, *Even(ER(), **options).solve(means, scatter, rows)


@pytest.mark.parametrize("own", [0, 0.25, 1])
def test_every_score_is_standard_over_its_mix_of_classes(own):
    means, scatter, weight, bias = (part.numpy() for part in solved(own=own))
    rng = np.random.default_rng(0)
    for c in range(len(means)):
        chances = np.where(np.arange(len(means)) == c, own, 1.0)
        labels = rng.choice(len(means), 40_000, p=chances / chances.sum())
        noise = rng.multivariate_normal(np.zeros(len(scatter)), scatter, len(labels))
        scores = (means[labels] + noise) @ weight[c] + bias[c]
        assert (scores.mean(), scores.std()) == pytest.approx((0, 1), abs=0.02)


def test_without_the_vote_the_directions_are_fishers():
    means, scatter, weight, _ = solved(vote=0, shrinkage=1e-9)
    fisher = linalg.solve(scatter, (means - means.mean(0)).T, assume_a="pos").T
    torch.testing.assert_close(F.normalize(weight), F.normalize(torch.tensor(fisher)))


def test_within_its_window_a_mean_is_exact():
    learner, points = (
        Learner(Even(ER(), batch_size=1), nn.Identity(), memory=1, standardise=False),
        clusters(2),
    )
    learner.observe(points[0, :10], [0] * 10)
    drawn = learner.state.memory.x[:1]
    mean = learner.state_dict()["classifiers"][0]["means"][0]
    torch.testing.assert_close(mean, torch.cat([points[0, :10], drawn]).mean(0))


@pytest.mark.filterwarnings("ignore:The memory holds nothing")
@pytest.mark.parametrize("scale", [0.05, 1, 20])
@pytest.mark.parametrize("classes", [8, 150])
def test_on_fixed_features_it_keeps_up_with_the_nearest_mean(classes, scale):
    points, newest = clusters(classes, scale), []
    learner = Learner(Even(CBRS()), nn.Identity(), 20 * classes, classes=range(classes))
    learner.attach(NCM(CBRS()))
    for c in range(classes):
        for start in range(0, 80 if classes < 100 else 30, 10):
            learner.observe(points[c, start : start + 10], [c] * 10)
            if start == 10 and c >= classes - 4:  # twenty examples, and no further step
                newest.append([np.equal(learner.predict(points[c, 80:], o), c) for o in (0, 1)])
    labels = np.repeat(range(classes), 20)
    even, ncm = (
        np.mean(learner.predict(points[:, 80:].flatten(0, 1), o) == labels) for o in (0, 1)
    )
    assert ncm > 0.6 and even > ncm - 0.05
    even, ncm = np.mean(newest, axis=(0, 2))
    assert ncm > 0.6 and even > ncm - 0.15


def test_one_example_of_each_class_is_enough_and_classes_to_come_are_never_predicted():
    learner, points = Learner("er+even", nn.Identity(), classes=range(5)), clusters(3)[:, 0]
    for c in range(3):
        learner.observe(points[c : c + 1], [c])
        assert learner.predict(points[: c + 1]) == list(range(c + 1))
    assert not learner.probabilities(points)[:, 3:].any()


@pytest.mark.parametrize("name", ["er+even", "er+ema", "scr+even", "bic+ema", "er-aml+ema"])
def test_saving_resuming_and_exporting(name, home):
    whole = teach(Learner(name, small_network, memory=30))
    teach(Learner(name, small_network, memory=30), batches()[:11]).save("half.pt")
    resumed = teach(Learner.load("half.pt", backbone=small_network), batches()[11:])
    assert_same(whole.state_dict(), resumed.state_dict())
    images = torch.tensor(TOY.test.images)
    with torch.no_grad():
        torch.testing.assert_close(whole.export()(images).softmax(1), whole.probabilities(images))


def test_they_only_read_and_score_the_same_alone_as_in_a_group():
    grid = [experiment(name) for name in ("er", "er+aobc", "er+ema", "er+even")]
    sweep(grid, workers=1, store="together")
    for one in grid:
        assert measured(run(one, store="alone")) == measured(run(one, store="together"))


def test_ema_predicts_with_the_averaged_network_and_needs_no_memory():
    learner = Learner(
        EMA(ER(), decay=0.5), nn.Identity(), memory=0, classes=range(2), standardise=False
    )
    points, average = clusters(2), None
    for step in range(1, 21):
        learner.observe(points[:, step], [0, 1])
        now = [part.detach().clone() for part in learner.state.classifier.parameters()]
        keep = min(0.5, max(1 - 4 / step, 0))
        average = [
            keep * old + (1 - keep) * new for old, new in zip(average or now, now, strict=True)
        ]
    expected = F.linear(points[:, 50], *average).softmax(1)
    torch.testing.assert_close(learner.probabilities(points[:, 50]), expected)


def test_ema_lifts_the_mask_of_a_class_as_soon_as_it_arrives():
    learner = teach(Learner("gsa+ema", small_network, memory=30, classes=range(4)), batches()[:9])
    assert learner.probabilities(TOY.test.images).min() > 0


@pytest.mark.parametrize("name", ["scr+ema", "er+ema(decay=0)", "er+even(shrinkage=0)"])
def test_bad_settings_are_refused(name):
    with pytest.raises(InputError):
        Learner(name)
