"""What only a real GPU can show. The CPU is the independent truth."""

import pytest
import torch
from torch import nn

from cl_core import Learner, run, sweep
from cl_core._internal.fast import graphs
from cl_core.study.store import Store
from cl_core.study.sweep.jobs import numerics
from cl_core.study.train import Trajectory
from helpers import (
    EVERY_METHOD,
    TOY,
    assert_same,
    batches,
    experiment,
    measured,
    small_network,
    teach,
    toy,
)

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
    pytest.mark.filterwarnings("ignore:The memory holds nothing"),
]
COLOUR = toy(shape=(3, 16, 16))


@pytest.fixture(autouse=True)
def as_in_a_run():
    with numerics(1):
        yield


def without_dropout():
    return nn.Sequential(*(layer for layer in small_network() if not isinstance(layer, nn.Dropout)))


def make(name, device, network=small_network, **settings):
    return Learner(name, network, memory=30, classes=range(4), device=device, **settings)


@pytest.mark.parametrize(
    "name",
    # SCR draws its second view on the device, and each kind of device has its own generator.
    [name for name in EVERY_METHOD if name != "scr"] + ["er+obc", "er+aobc", "er+bc", "er+ncm"],
)
def test_it_learns_what_the_cpu_learns(name):
    cpu, cuda = (teach(make(name, device, without_dropout)) for device in ("cpu", "cuda"))
    assert cuda.state.memory.x.is_cuda
    ours, theirs = (learner.probabilities(TOY.test.images) for learner in (cuda, cpu))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("backbone", ["cnn", "reduced-resnet18", "resnet18"])
def test_the_study_s_networks_take_the_cpu_s_step(backbone):
    learners = [make("er+obc", device, backbone, lr=0.01) for device in ("cpu", "cuda")]
    for learner in learners:
        learner.observe(COLOUR.train.images[::16], COLOUR.train.labels[::16])
    theirs, ours = (learner.features(COLOUR.test.images).cpu() for learner in learners)
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_it_resumes_bit_for_bit(name, home):
    settings = {"optimiser": "adam", "lr": 0.01, "augment": "zoom-grey"}
    whole = teach(make(f"{name}+obc", "cuda", **settings))
    teach(make(f"{name}+obc", "cuda", **settings), batches()[:9]).save(home / "half.pt")
    resumed = Learner.load(home / "half.pt", "cuda", backbone=small_network)
    assert_same(whole.state_dict(), teach(resumed, batches()[9:]).state_dict())


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_saved_learner_goes_on_on_the_other_device(first, second, optimiser, home):
    learner = make("er+aobc", first, without_dropout, optimiser=optimiser, lr=0.001)
    teach(learner, batches()[:9]).save(home / "half.pt")
    moved = Learner.load(home / "half.pt", second, backbone=without_dropout)
    ours, theirs = (
        teach(each, batches()[9:]).probabilities(TOY.test.images) for each in (moved, learner)
    )
    assert moved.state.memory.x.device.type == second
    torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=0)


def test_an_exported_module_predicts_the_same():
    learner, images = teach(make("er+obc", "cuda")), torch.tensor(TOY.test.images)
    logits = learner.export().cpu()(images)
    torch.testing.assert_close(logits.softmax(1), learner.probabilities(images), atol=1e-4, rtol=0)


def test_a_run_repeats_exactly_alone_in_a_group_and_in_a_worker(home):
    grid = [
        experiment(method, dataset=COLOUR, backbone="reduced-resnet18", lr=0.01)
        for method in ("er", "er+obc", "er+bc", "mir+obc", "gmed+obc")
    ]
    sweep(grid, workers=2, device="cuda", store=home / "together")
    together = Store(home / "together").find(e.key() for e in grid)
    for each in grid:
        alone = run(each, device="cuda", store=home / "alone")
        assert alone.record["provenance"]["device"] == torch.cuda.get_device_name()
        assert measured(alone) == measured(together[each.key()])


@pytest.mark.parametrize(
    ("side", "inputs", "outputs", "size", "stride"),
    [
        (32, 3, 20, 3, 1),
        (32, 20, 40, 3, 2),
        (32, 20, 40, 1, 2),
        (8, 160, 160, 3, 1),
        (7, 5, 9, 3, 2),
    ],
)
def test_tensor_cores_convolve_as_exactly_as_float32(side, inputs, outputs, size, stride):
    convolve = pytest.importorskip("cl_core._internal.fast.tensor_cores").convolve
    torch.manual_seed(0)
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2).double()
    x = torch.randn(7, inputs, side, side, dtype=torch.float64, requires_grad=True)
    exact, leaves = conv(x), [x, conv.weight, conv.bias]
    upstream = torch.randn_like(exact)
    copies = [leaf.detach().float().cuda().requires_grad_() for leaf in leaves]
    found = convolve(conv, *copies)
    ours = found, *torch.autograd.grad(found, copies, upstream.float().cuda())
    truths = exact, *torch.autograd.grad(exact, leaves, upstream)
    for value, truth in zip(ours, truths, strict=True):
        assert (value.cpu() - truth).norm() < 3e-6 * truth.norm()  # TF32 alone errs by 3e-4


def trained(method, device, steps, **settings):
    each = experiment(method, dataset=COLOUR, backbone="reduced-resnet18", lr=0.01, **settings)
    run = Trajectory({"": each}, device)
    for _ in range(min(steps, run.feed.steps)):
        run.advance()
    return run.learner


@pytest.mark.parametrize(
    ("method", "precision"),
    [(method, "float32") for method in (*EVERY_METHOD, "er+aobc", "er+even")]
    + [(method, "bfloat16") for method in ("er+obc", "gsa-views", "bic", "ssil")],
)
def test_graphs_change_no_bit(method, precision, monkeypatch):
    monkeypatch.setattr(graphs, "AFTER", 1)
    replayed = trained(method, "cuda", 99, precision=precision)
    assert replayed.state.extractor[1].graphed.passes
    monkeypatch.setattr(graphs, "MOST", 0)
    plain = trained(method, "cuda", 99, precision=precision)
    assert_same(replayed.state_dict(), plain.state_dict())


@pytest.mark.parametrize("method", ["er+obc", "mir", "gmed"])
def test_an_accelerated_run_takes_the_cpu_s_steps(method, monkeypatch):
    monkeypatch.setattr(graphs, "AFTER", 1)
    theirs, ours = (
        trained(method, device, 3).features(COLOUR.test.images).cpu() for device in ("cpu", "cuda")
    )
    assert (ours - theirs).norm() < 1e-2 * theirs.norm()
