"""Each method's worked examples, calculated by hand."""

import copy
import math

import numpy as np
import pytest
import torch
from pytest import approx

from cl_core import InputError, Learner
from cl_core.buffers import reservoir
from cl_core.methods import ACE, ER, GMED, MIR, MRO
from cl_core.methods.mir import interference
from cl_core.methods.shared.losses import masked_cross_entropy
from helpers import assert_same, batch, batches, linear_state, small_network, teach


@pytest.mark.parametrize(
    ("reduction", "replayed", "loss", "gradient"),
    [
        ("union", [0, 1], 0.693147, -0.25),
        ("sum", [0, 1], 1.386294, -0.5),
        ("union", [1], 0.693147, -1 / 6),
        ("sum", [1], 1.386294, 0),
    ],
)
def test_er_reductions(reduction, replayed, loss, gradient):
    state = linear_state([[0], [0]], bias=True, reduction=reduction)
    value = ER().loss(state, batch([0, 0], [0, 0]), batch([0] * len(replayed), replayed))
    value.backward()
    assert value.item() == approx(loss, abs=1e-5)
    assert state.classifier.bias.grad.tolist() == approx([gradient, -gradient], abs=1e-5)


def test_er_does_not_replay_an_example_in_the_step_of_its_arrival():
    sizes, state = [], linear_state([[0], [0]], memory=20)
    state.network.register_forward_pre_hook(lambda _, x: sizes.append(len(x[0])))
    for _ in range(4):
        ER().step(state, batch([1] * 4, [0] * 4))
    assert sizes == [4, 8, 12, 14]


def test_mro_first_step():
    state = linear_state([[0], [0]], bias=True, memory=10)
    MRO().step(state, batch([0] * 4, [0, 0, 0, 1]))
    assert state.classifier.bias.tolist() == approx([0.025, -0.025])


def test_mro_never_reads_an_example_that_the_memory_rejects():
    class Closed(MRO):
        def populate(self, state, new):
            if not len(state.memory):
                super().populate(state, new)

    weights = []
    for pixel in (1.0, math.nan):
        state = linear_state([[0], [0]], memory=4)
        Closed().step(state, batch([1, 2, 3, 4], [0, 0, 0, 1]))
        Closed().step(state, batch([pixel] * 2, [1, 1]))
        weights.append(state.classifier.weight)
    assert torch.equal(*weights)


def test_mir_ranks_by_the_rise_in_loss():
    state = linear_state([[2], [0]], lr=1, replay_size=2)
    new, pool = batch([1], [1]), batch([1, 2, 3, -1], [0, 0, 1, 0])
    scores = interference(state, new, pool).tolist()
    assert scores == approx([0.454104, 0.464745, -4.889096, -1.307490], abs=1e-5)
    state.memory.offer(pool, reservoir, state.rng)
    assert MIR().retrieve(state, new).x.flatten().tolist() == [2, 1]


def test_mir_always_has_more_candidates_than_it_replays():
    state = linear_state([[2], [0]], replay_size=64)
    state.memory.offer(batch([1, -1] * 100, [0] * 200), reservoir, state.rng)
    assert MIR().retrieve(state, batch([1], [1])).x.mean() > 0.7
    with pytest.raises(InputError, match="at least 65"):
        Learner(MIR(candidates=50), replay_size=64)


@pytest.mark.parametrize("method", [MIR(), GMED()])
def test_looking_ahead_leaves_the_network_as_it_was(method):
    state = teach(Learner(method, small_network, memory=40)).state
    gradients = [p.grad for p in state.network.parameters()]
    before = copy.deepcopy([state.network.state_dict(), gradients])
    method.retrieve(state, state.memory.sample(10, state.rng))
    assert_same(before, [state.network.state_dict(), [p.grad for p in state.network.parameters()]])


@pytest.mark.parametrize(("copies", "edited"), [(1, 1.013573), (2, 1.006786)])
def test_gmed_edit(copies, edited):
    state = linear_state([[2], [0]], lr=1)
    GMED().setup(state)
    state.memory.offer(batch([1] * copies, [0] * copies), reservoir, state.rng)
    replayed = GMED(stride=0.1).retrieve(state, batch([1], [1]))
    assert replayed.x.flatten().tolist() == approx([edited] * copies, abs=1e-5)
    assert torch.equal(state.memory.x[:copies], replayed.x)


def test_gmed_edits_pixels_on_the_scale_of_0_to_1():
    """Bytes, which it stores standardised, against floats, which it stores as they are."""

    def backbone():
        return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 8))

    stream = batches(4)
    as_bytes = teach(Learner(GMED(stride=0.1), backbone, memory=40), stream)
    floats = [(x / 255, y) for x, y in stream]
    as_floats = teach(Learner(GMED(stride=0.1), backbone, memory=40), floats)
    torch.testing.assert_close(as_bytes.state.memory.x * 0.25 + 0.5, as_floats.state.memory.x)
    assert not torch.allclose(as_floats.state.memory.x[:10], floats[0][0], atol=1e-4)


def test_gmed_without_a_stride_is_er_and_never_touches_the_data():
    stream = batches()
    er, still, editing = (
        teach(Learner(method, "cnn", memory=30), stream[:5]).state.network.state_dict()
        for method in (ER(), GMED(stride=0), GMED())
    )
    assert_same(er, still)
    assert not torch.equal(er["1.weight"], editing["1.weight"])
    assert_same([x for x, _ in stream], [x for x, _ in batches()])


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 0, 3, 1, 2]])
def test_ace_masks_by_set_whatever_the_class_order(order):
    order = np.array(order)
    state = linear_state(np.eye(5).tolist(), bias=True, reduction="sum")
    state.seen[order[:4]] = True
    row = np.empty(5)
    row[order] = np.log([1, 2, 3, 4, 5])
    new = batch([row.tolist()] * 2, order[[1, 2]].tolist())
    new.x.requires_grad_()
    loss = ACE().loss(state, new, batch([row.tolist()], order[[1]].tolist()))
    loss.backward()
    assert loss.item() == approx((1.609438 - math.log(0.3)) / 2 + 2.014903, abs=1e-5)
    assert (2 * new.x.grad[0, order]).tolist() == approx([0, -0.8, 0.3, 0, 0.5], abs=1e-5)


def test_ace_with_one_class_left_has_no_loss():
    logits = torch.tensor([[1.0, 2.0]], requires_grad=True)
    loss = masked_cross_entropy(logits, torch.tensor([0]), torch.tensor([[False, True]]), 0.5)
    loss.sum().backward()
    assert loss.tolist() == [0]
    assert logits.grad.tolist() == [[0, 0]]


def test_without_a_surrogate_only_the_memory_trains_the_classifier():
    gradients = {}
    for name in ("er", "er+obc-sc"):
        state = teach(Learner(name, small_network, memory=30)).state
        gradients[name] = [next(part.parameters()).grad is not None for part in state.network]
    assert gradients == {"er": [True, True], "er+obc-sc": [True, False]}
    short, long = (teach(Learner("er+obc-sc", small_network), batches(n)) for n in (1, 2))
    assert not torch.equal(short.state.classifier.weight, long.state.classifier.weight)


def test_without_a_surrogate_stale_batchnorm_statistics_cannot_wreck_the_classifier():
    learners = [teach(Learner("er+obc-sc", small_network), batches(3)) for _ in range(2)]
    learners[1].state.extractor[1][1].running_mean.fill_(-1e6)
    weights = [teach(learner, batches(1)).state.classifier.weight for learner in learners]
    assert torch.equal(*weights)
