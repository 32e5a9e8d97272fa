"""MKD, against its definition."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import log_softmax, rel_entr, softmax

from cl_core import InputError
from cl_core.methods import MKD
from helpers import batch, linear_state


@pytest.mark.parametrize("augment", [None, lambda x: x.flip(0)])
def test_the_teacher_sees_the_varied_batch_and_the_student_answers_for_both(augment):
    x, teacher = np.array([[2.0, 0, -1], [0, 3, 1]]), np.diag([1.0, -2, 0.5])
    state = linear_state(np.eye(3).tolist(), augment=augment)
    MKD().setup(state)
    state.private.teacher[1].weight.copy_(torch.tensor(teacher))
    loss = MKD().loss(state, batch(x[:1].tolist(), [0]), batch(x[1:].tolist(), [2]))

    varied = x[:, ::-1] if augment else x
    taught = softmax(varied @ teacher / 4, axis=1)
    apart = [rel_entr(taught, softmax(view / 4, axis=1)).sum(1).mean() for view in (varied, x)]
    entropy = -log_softmax(varied, axis=1)[[0, 1], [0, 2]].mean()
    assert loss.item() == pytest.approx(entropy + 5.5 * 16 * np.mean(apart), rel=1e-5)


def test_the_student_learns_alone_and_the_mean_with_its_teacher_predicts():
    method, state = MKD(decay=0.75), linear_state([[1, 0], [0.5, 2]], replay_size=0)
    method.setup(state)
    student = copy.deepcopy(state.classifier.weight)
    teacher, state.step = student.detach().clone(), 100  # past the average's warm-up
    for x, y in [([[1.0, 2]], [0]), ([[-1.0, 1]], [1]), ([[3.0, 1]], [1])]:
        method.step(state, new := batch(x, y))
        logits, taught = new.x @ student.T, (new.x @ teacher.T / 4).softmax(1)
        loss = F.cross_entropy(logits, new.y) + 5.5 * 16 * F.cross_entropy(logits / 4, taught)
        student = student - 0.1 * torch.autograd.grad(loss, student)[0]
        teacher = 0.75 * teacher + 0.25 * student.detach()
        torch.testing.assert_close(state.classifier.weight, (student + teacher) / 2)
    assert (student - teacher).abs().max() > 0.1


def test_a_teacher_that_never_moves_is_refused():
    with pytest.raises(InputError, match="decay"):
        MKD(decay=1)
