"""If this fails, stored records no longer match the code. See docs/development.md."""

import json

import pytest

from cl_core import Experiment
from cl_core.names import as_method
from cl_core.study.train import Trajectory
from helpers import EVERY_METHOD, FIXTURES

PINNED = {name: f"{name}+obc" for name in EVERY_METHOD}
PINNED |= {name: name for name in ("er+aobc", "er+ema", "er+even", "slda", "srda")}
#: Rounding differs between processors and training amplifies it, so these take only a few steps.
CONVOLUTIONAL = {"backbone": "cnn", "steps": 6, "probes": 1, "validation": 0.005, "lr": 0.002}
SETTINGS = {"cnn": CONVOLUTIONAL, "resnet": CONVOLUTIONAL | {"backbone": "reduced-resnet18"}}
PINNED |= dict.fromkeys(SETTINGS, "er+obc")


def short_trajectory(name):
    settings = SETTINGS.get(name, {"backbone": "mlp", "lr": 0.02})
    experiment = Experiment("fashion-mini", PINNED[name], 30, per_class=20, **settings)
    run = Trajectory({"": experiment})
    run.run()
    log = run.monitor.records()[""]
    weights = float(run.learner.state.classifier.weight.detach().abs().sum())
    revision = as_method(PINNED[name] if name in SETTINGS else name).revision
    return {"revision": revision, "values": [weights, *log["mean_prediction"]]}


@pytest.mark.parametrize("name", PINNED)
def test_results_do_not_move_without_a_new_revision(name):
    pinned = json.loads((FIXTURES / "trajectories.json").read_bytes())[name]
    now = short_trajectory(name)
    assert now["revision"] == pinned["revision"]
    assert now["values"] == pytest.approx(pinned["values"], rel=2e-4)
