"""Losses over a set of classes, given as a Boolean mask. An empty batch or set gives 0."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from cl_core._internal.devices import send

TEMPERATURE = 2.0


def masked_cross_entropy(logits: Tensor, y: Tensor, hidden: Tensor, smoothing: float = 0) -> Tensor:
    """Each row's cross-entropy over the classes that are not `hidden` from it."""
    log_p = logits.masked_fill(hidden, torch.finfo(logits.dtype).min).log_softmax(1)
    own = log_p.gather(1, y[:, None])[:, 0]
    average = log_p.masked_fill(hidden, 0).sum(1) / (~hidden).sum(-1)
    return -(1 - smoothing) * own - smoothing * average


def cross_entropy_over(logits: Tensor, y: Tensor, classes: np.ndarray) -> Tensor:
    """The mean cross-entropy, with a softmax that covers only `classes`."""
    if not len(y) or not classes.any():
        return logits.new_zeros(())
    return masked_cross_entropy(logits, y, send(~classes[: logits.shape[1]], logits.device)).mean()


def distillation(student: Tensor, teacher: Tensor, classes: np.ndarray) -> Tensor:
    """T² · KL(teacher ‖ student), between their softmaxes over `classes` at temperature T."""
    if not len(student) or not classes.any():
        return student.new_zeros(())
    columns = send(np.flatnonzero(classes), student.device)
    return softened_divergence(student[:, columns], teacher[:, columns], TEMPERATURE)


def softened_divergence(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """The same over all classes, at any `temperature`."""
    q, p = ((logits / temperature).log_softmax(1) for logits in (student, teacher))
    return temperature**2 * F.kl_div(q, p, reduction="batchmean", log_target=True)


def contrastive(similarity: Tensor, positive: Tensor) -> Tensor:
    """The mean over anchors (rows) of −log softmax, averaged over each one's positives."""
    log_p = similarity.log_softmax(1).masked_fill(~positive, 0)
    return -(log_p.sum(1) / positive.sum(1)).mean()
