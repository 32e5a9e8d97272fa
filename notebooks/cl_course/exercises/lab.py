"""The five parts of the lab in notebook 21: their solutions, and checks that run a student's."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core import metrics
from cl_course.exercises.marking import Check, function, is_near

Pair = tuple[Tensor, Tensor]  #: images and their labels


def reservoir_slot(seen: int, capacity: int) -> int | None:
    """The slot of a memory of this `capacity` for the example that makes `seen`, or None."""
    slot = seen - 1 if seen <= capacity else int(torch.randint(seen, ()))
    return slot if slot < capacity else None


def replay_step(network: nn.Module, optimiser: Any, new: Pair, replayed: Pair) -> None:
    """One step of the `network`'s `optimiser` on the `new` and `replayed` examples together."""
    images, labels = map(torch.cat, zip(new, replayed, strict=True))
    optimiser.zero_grad()
    F.cross_entropy(network(images), labels).backward()
    optimiser.step()


def obc_step(extractor: nn.Module, classifier: nn.Module, optimiser: Any, stored: Pair) -> None:
    """One smoothed step of the `classifier`'s `optimiser` on `stored` examples' features."""
    extractor.eval()
    with torch.no_grad():
        features = extractor(stored[0])
    extractor.train()
    optimiser.zero_grad()
    F.cross_entropy(classifier(features), stored[1], label_smoothing=0.5).backward()
    optimiser.step()


def ace_loss(logits: Tensor, labels: Tensor, new: int, seen: Tensor) -> Tensor:
    """The mean loss, in which the first `new` rows ignore the `seen` classes that they lack."""
    hidden = torch.zeros_like(logits, dtype=torch.bool)
    hidden[:new] = seen
    hidden[:new, labels[:new]] = False
    return F.cross_entropy(logits.masked_fill(hidden, -torch.inf), labels)


def _check_reservoir(slot_for: Any) -> str | None:
    if (first := [slot_for(seen, 4) for seen in (1, 2, 3, 4)]) != [0, 1, 2, 3]:
        return f"The first four examples should fill the slots 0 to 3 in order, and get {first}."
    for seen in (5, 12):
        slots = [slot_for(seen, 4) for _ in range(3000)]
        counts = Counter(int(slot) for slot in slots if slot is not None)
        if outside := set(counts) - {0, 1, 2, 3}:
            return f"A memory of 4 has no slot {min(outside)}. Return None to discard an example."
        if abs((kept := counts.total() / len(slots)) - 4 / seen) > 0.04:
            return (
                f"With a capacity of 4, example number {seen} should be kept with probability "
                f"{4 / seen:.2f}, and yours keeps it with {kept:.2f}."
            )
        if min(counts[slot] for slot in range(4)) < counts.total() / 6:
            return "A kept example should replace each of the stored ones with the same chance."
    return None


def _check_replay(step: Any) -> str | None:
    network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    new, replayed = ((torch.randn(4, 3), torch.tensor(y)) for y in ([2, 2, 1, 2], [0, 1, 0, 0]))

    def weights(step: Callable, times: int = 1) -> Tensor:
        trained = copy.deepcopy(network)
        optimiser = torch.optim.SGD(trained.parameters(), lr=0.5)
        for _ in range(times):
            step(trained, optimiser, new, replayed)
        return nn.utils.parameters_to_vector(trained.parameters())

    if is_near(yours := weights(step), weights(step, times=0)):
        return "The weights have not changed. Call backward on the loss, and then optimiser.step()."
    if is_near(yours, weights(lambda net, sgd, new, _: replay_step(net, sgd, new, new))):
        return "It learns from the new examples alone. Join the replayed ones to them."
    if not is_near(yours, weights(replay_step)):
        return (
            "The step is not that of one mean cross-entropy. Join the two batches with torch.cat "
            "first, so that they go through the network, and its BatchNorm, together."
        )
    if not is_near(weights(step, times=2), weights(replay_step, times=2)):
        return "The first step is right and the second is not. Clear the gradients with zero_grad."
    return None


def _check_obc(step: Any) -> str | None:
    parts = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), nn.Linear(4, 3)
    stored = 2 + torch.randn(6, 3), torch.tensor([0, 1, 2, 0, 0, 0])

    def after(step: Callable, times: int = 1) -> tuple[Any, Any]:
        extractor, classifier = copy.deepcopy(parts)
        optimiser = torch.optim.SGD(classifier.parameters(), lr=0.5)
        for _ in range(times):
            step(extractor, classifier, optimiser, stored)
        return extractor, classifier

    extractor, classifier = after(step)
    if extractor[1].num_batches_tracked:
        return "The pass has changed BatchNorm's statistics. Call extractor.eval() before it."
    if not extractor.training:
        return "The extractor is left in evaluation mode. Call extractor.train() afterwards."
    if any(parameter.grad is not None for parameter in extractor.parameters()):
        return "Gradients reach the extractor. Compute its features under torch.no_grad()."
    if not is_near(classifier.weight, after(obc_step)[1].weight):
        return "The classifier should take one step on a cross-entropy with label_smoothing=0.5."
    if not is_near(after(step, 2)[1].weight, after(obc_step, 2)[1].weight):
        return "The first step is right and the second is not. Clear the gradients with zero_grad."
    return None


def _check_ace(loss: Any) -> str | None:
    if fault := _ACE_VALUES(loss):
        return fault
    logits, *others = _ACE_CASE
    if not getattr(loss(logits.clone().requires_grad_() + 0, *others), "requires_grad", False):
        return "The value is right, but has no gradient. Return the tensor, without .item()."
    return None


def _check_bias(bias: Any) -> str | None:
    if torch.as_tensor(bias(torch.eye(3)[[0, 0, 1]], torch.arange(3))).isnan():
        return "It is NaN if a class is never predicted. With torch.xlogy, 0 · log 0 is 0."
    return _BIAS_VALUES(bias)


def _seeded(check: Check) -> Check:
    """An answer always gets the same mark, and the student's random numbers are left alone."""

    def seeded(answer: Any) -> str | None:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return check(answer)

    return seeded


_SOFTMAX = torch.tensor([[0.2, 0.1, 0.7], [0.1, 0.3, 0.6], [0.0, 0.1, 0.9], [0.5, 0.3, 0.2]])
_BIAS_VALUES = function(
    metrics.prediction_bias,
    [(_SOFTMAX, torch.tensor([0, 0, 2, 1]))],
    "Compare the labels' frequencies p with the mean row q, through their midpoint.",
    {
        "Multiply by 100.": lambda q, y: metrics.prediction_bias(q, y) / 100,
        "That is in nats. Divide by ln 2.": lambda q, y: metrics.prediction_bias(q, y) * 0.693147,
        "Average the probabilities themselves, not the predicted classes.": metrics.argmax_bias,
        "Count p from the labels, which need not be balanced.": lambda q, y: metrics.jensen_shannon(
            [1, 1, 1], q.mean(0)
        ),
    },
)
_ACE_CASE = (
    torch.tensor([[1.0, 2, 0, 1], [3, 0, 1, 0], [0, 2, 1, 1]]),
    torch.tensor([1, 2, 0]),
    2,
    torch.tensor([True, True, True, False]),
)
_ACE_VALUES = function(
    ace_loss,
    [_ACE_CASE],
    "In the new rows alone, hide the classes that have been seen and are not among those rows.",
    {
        "That is the plain cross-entropy.": lambda o, y, new, seen: F.cross_entropy(o, y),
        "Classes that have never been seen stay in the softmax.": lambda o, y, new, seen: ace_loss(
            o, y, new, torch.ones_like(seen)
        ),
    },
)
SOLUTIONS: dict[str, Callable] = {
    "reservoir": reservoir_slot,
    "replay step": replay_step,
    "bias metric": metrics.prediction_bias,
    "obc step": obc_step,
    "ace loss": ace_loss,
}
_CHECKS = [_check_reservoir, _check_replay, _check_bias, _check_obc, _check_ace]
CHECKS = {name: _seeded(check) for name, check in zip(SOLUTIONS, _CHECKS, strict=True)}
