"""Many short tasks are where an online adaptation of a baseline falls to chance."""

from functools import cache

import numpy as np
import pytest
from torch import nn

from cl_core import Learner
from cl_core.names import METHODS
from helpers import toy

DATA = toy(classes=100, train=24, test=5)
#: A-GEM never minimises a replay loss (notebook 14 checks it against Avalanche's), and BiC leaves
#: a late task a twentieth of its loss.
WEAK_BY_DESIGN = {"agem", "bic"}


def network():
    layers = (
        layer for _ in range(2) for layer in (nn.Linear(64, 64), nn.BatchNorm1d(64), nn.ReLU())
    )
    return nn.Sequential(nn.Flatten(), *layers)


@cache
def accuracy(method, optimiser):
    """In percent, after twenty tasks of twelve steps. Chance is 1."""
    learner = Learner(method, network, 300, classes=range(100), optimiser=optimiser, replay_size=20)
    rng, (images, labels) = np.random.default_rng(0), (DATA.train.images, DATA.train.labels)
    for task in range(20):
        for rows in rng.permutation(np.flatnonzero(labels // 5 == task)).reshape(-1, 10):
            learner.observe(images[rows], labels[rows])
        learner.end_task()
    return 100 * np.mean(learner.predict(DATA.test.images) == DATA.test.labels)


@pytest.mark.filterwarnings("ignore:The memory holds nothing")
@pytest.mark.parametrize("optimiser", ["sgd", "adam-gsa"])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "er"])
def test_no_baseline_falls_far_below_plain_replay(method, optimiser):
    floor = 8 if method in WEAK_BY_DESIGN else 0.4 * accuracy("er", optimiser)
    assert accuracy(method, optimiser) > floor


@pytest.mark.filterwarnings("ignore:The memory holds nothing")
def test_lucir_s_scale_is_large_enough_for_a_hundred_classes():
    assert accuracy("lucir", "adam-gsa") > accuracy("lucir(sigma=1)", "adam-gsa") + 10
