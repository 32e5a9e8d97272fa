import pytest
import torch
from torch import nn

from cl_core import Learner
from cl_core.adapters.backbones import BACKBONES
from cl_core.data import load
from cl_core.models import ConvNorm


@pytest.mark.parametrize(
    ("name", "shape", "output", "parameters"),
    [
        ("cnn", (1, 28, 28), (64, 7, 7), 320 + 9248 + 18496 + 36928 + 2 * (64 + 128)),
        ("reduced-resnet18", (3, 32, 32), (160, 8, 8), 1_094_750 - 1610),
        ("reduced-resnet18-stride2", (3, 32, 32), (160, 4, 4), 1_094_750 - 1610),
        ("resnet18", (3, 32, 32), (512, 4, 4), 11_173_962 - 5130),
    ],
)
def test_shapes_and_sizes(name, shape, output, parameters):
    """The ResNets' totals are the well-known ones, less a classifier for ten classes."""
    network = BACKBONES[name](shape[0])
    assert network(torch.zeros(2, *shape)).shape[1:] == output
    assert sum(p.numel() for p in network.parameters()) == parameters


def test_folding_batchnorm_changes_nothing():
    torch.manual_seed(0)
    pair, x = ConvNorm(3, 5, 3, stride=2), 3 * torch.rand(4, 3, 9, 9)
    nn.init.normal_(pair.norm.weight)
    nn.init.normal_(pair.norm.bias)
    pair(x)
    pair.eval()
    torch.testing.assert_close(pair(x), pair.norm(pair.conv(x)))


@pytest.mark.parametrize(
    ("backbone", "pinned"),
    [("cnn", [0.113039, 0.097368, 0.103551]), ("reduced-resnet18", [0.095472, 0.098488, 0.112466])],
)
def test_the_networks_still_train_as_in_the_records(backbone, pinned):
    train = load("fashion-mini").train
    learner = Learner("er+obc", backbone, classes=range(10), lr=0.01)
    for start in range(2):
        learner.observe(train.images[start::1200], train.labels[start::1200])
    now = learner.probabilities(train.images[:1], raw=True)[0, :3].tolist()
    assert now == pytest.approx(pinned, rel=1e-3)
