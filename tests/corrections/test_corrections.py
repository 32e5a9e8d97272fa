import math

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import optimize, special

from cl_core import BC, NCM, OBC, Experiment, Learner, OBCClassifier, run, sweep
from cl_core.methods import ER
from helpers import batches, small_network, teach


def test_obc_worked_gradient():
    classifier = OBCClassifier(1, 3, lr=1)
    classifier.bias.data = torch.tensor([1.0, 2, 5]).log()
    before = classifier.bias.clone()
    loss = torch.nn.functional.cross_entropy(before, torch.tensor(0), label_smoothing=0.5)
    assert loss.item() == approx(1.695677, abs=1e-5)
    classifier.update(torch.nn.Identity(), torch.zeros(1, 1), torch.tensor([0]))
    assert (before - classifier.bias).tolist() == approx([-0.541667, 0.083333, 0.458333], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "rate"), [({"lr": 0.03}, 0.03), ({"optimiser": "adam", "lr": 0.001}, 0.1)]
)
def test_obc_takes_one_step_at_the_right_rate(settings, rate):
    learner = Learner(
        OBC(ER()), torch.nn.Identity(), classes=[0, 1], updates=3, **settings, standardise=False
    )
    learner.observe(torch.zeros(2, 1), [0, 0])
    before = learner.output_layer().bias.detach().clone()
    learner.observe(torch.zeros(2, 1), [0, 0])
    expected = before - rate * (before.softmax(0) - torch.tensor([0.75, 0.25]))
    torch.testing.assert_close(learner.output_layer().bias.detach(), expected)


def test_bc_reaches_the_optimum_that_scipy_finds():
    learner = teach(Learner(BC(ER()), small_network, memory=40, classes=range(4)))
    memory = learner.state.memory
    z, y = learner.features(memory.x).double().numpy(), memory.labels

    def objective(flat):
        weight, bias = flat[4:].reshape(4, -1), flat[:4]
        log_p = special.log_softmax(z @ weight.T + bias, axis=1)
        return -log_p[np.arange(len(y)), y].mean() + 0.001 * np.sum(weight**2)

    best = optimize.minimize(objective, np.zeros(4 + 4 * z.shape[1]), tol=1e-8)
    layer = learner.output_layer()
    ours = torch.cat([layer.bias, layer.weight.flatten()]).detach().double().numpy()
    assert objective(ours) == approx(best.fun, abs=1e-6)


def test_ncm_worked_example():
    learner = Learner(NCM(ER()), torch.nn.Identity(), classes=[0, 1, 2], standardise=False)
    learner.observe(torch.tensor([[10.0, 0], [0, 1], [9, 0]]), [0, 0, 1])
    query = torch.tensor([[3.0, 1]])
    cosines = learner.output_layer()(query / query.norm())[0]
    assert (2 - 2 * cosines[:2]).tolist() == approx([0.211146, 0.102633], abs=1e-5)
    assert cosines[2] == -math.inf
    assert learner.probabilities(query).tolist() == [[0, 1, 0]]
    assert learner.predict(-query) == [0]  # never class 2, of which nothing is stored


def on_sample(method, memory, seed=0):
    return Experiment("fashion-mini", method, memory, seed, backbone="mlp", lr=0.03, probes=40)


def test_replay_prevents_forgetting():
    without, replay = (run(on_sample("er", memory)) for memory in (0, 100))
    assert without.accuracy < 25
    assert replay.accuracy > 55


def test_obc_removes_the_bias():
    frame = sweep([on_sample(m, 100, seed) for m in ("er", "er+obc") for seed in range(3)], 1)
    means = frame.groupby("method")[["accuracy", "retention", "bias", "argmax_bias"]].mean()
    er, obc = means.loc["er"], means.loc["er+obc"]
    assert obc.accuracy > er.accuracy + 1
    assert obc.retention > er.retention + 1
    assert obc.bias < er.bias / 2
    assert obc.argmax_bias < er.argmax_bias


def test_the_probe_is_bc_with_a_memory_that_holds_everything(home):
    """A frozen network has the same features whatever is replayed."""
    frozen = {"backbone": small_network, "freeze": True, "classes": range(4), "standardise": False}
    teach(Learner("er+probe", memory=5, **frozen), batches()[:9]).save(home / "half.pt")
    probe = teach(Learner.load(home / "half.pt", backbone=small_network), batches()[9:])
    whole, small = (teach(Learner("er+bc", memory=size, **frozen)) for size in (10_000, 5))
    ours, expected, other = (each.output_layer().weight for each in (probe, whole, small))
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)
    assert not torch.allclose(ours, other, atol=0.1)
