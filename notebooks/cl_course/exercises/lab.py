"""The five parts of the lab in notebook 21: their solutions, and checks that run a student's."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core import metrics
from cl_course.exercises import cases
from cl_course.exercises.marking import Check, Function, is_near

Pair = tuple[Tensor, Tensor]  #: images and their labels
_SMOOTHED = partial(F.cross_entropy, label_smoothing=0.5)
_LOSS_SLIPS: dict[str, Callable] = {
    "The loss takes logits, and applies the softmax itself. Leave yours out.": (
        lambda logits, labels, **options: F.cross_entropy(logits.softmax(1), labels, **options)
    ),
    "That step is on the sum of the losses. Take one mean.": partial(
        F.cross_entropy, reduction="sum"
    ),
}
_SEPARATE = "Join the two batches with torch.cat, so that they go through BatchNorm together."


def reservoir_slot(seen: int, capacity: int) -> int | None:
    """The slot of a memory of this `capacity` for the example that makes `seen`, or None."""
    slot = seen - 1 if seen <= capacity else int(torch.randint(seen, ()))
    return slot if slot < capacity else None


def replay_step(
    network: nn.Module, optimiser: Any, new: Pair, replayed: Pair, loss: Callable = F.cross_entropy
) -> None:
    """One step of the `network`'s `optimiser` on the `new` and `replayed` examples together."""
    images, labels = map(torch.cat, zip(new, replayed, strict=True))
    optimiser.zero_grad()
    loss(network(images), labels).backward()
    optimiser.step()


def obc_step(
    extractor: nn.Module,
    classifier: nn.Module,
    optimiser: Any,
    stored: Pair,
    loss: Callable = _SMOOTHED,
) -> None:
    """One smoothed step of the `classifier`'s `optimiser` on `stored` examples' features."""
    extractor.eval()
    with torch.no_grad():
        features = extractor(stored[0])
    extractor.train()
    optimiser.zero_grad()
    loss(classifier(features), stored[1]).backward()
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
    for seen, capacity in [(5, 4), (12, 4), (9, 2)]:
        slots = [slot_for(seen, capacity) for _ in range(3000)]
        counts = Counter(int(slot) for slot in slots if slot is not None)
        if outside := set(counts) - {*range(capacity)}:
            lacked = f"A memory of {capacity} has no slot {min(outside)}."
            return f"{lacked} Return None to discard an example."
        if abs((kept := counts.total() / len(slots)) - capacity / seen) > 0.03:
            return (
                f"With a capacity of {capacity}, example number {seen} should be kept with "
                f"probability {capacity / seen:.2f}, and yours keeps it with {kept:.2f}."
            )
        if min(counts[slot] for slot in range(capacity)) < counts.total() / capacity / 1.5:
            return "A kept example should replace each of the stored ones with the same chance."
    return None


def _check_replay(step: Any) -> str | None:
    network = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
    new, replayed = ((torch.randn(4, 3), torch.tensor(y)) for y in ([2, 2, 1, 2], [0, 1, 0, 0]))

    def weights(step: Callable, times: int = 1) -> Tensor:
        trained = copy.deepcopy(network)
        optimiser = torch.optim.SGD(trained.parameters(), lr=0.5)
        for _ in range(times):
            step(trained, optimiser, *copy.deepcopy([new, replayed]))
        return nn.utils.parameters_to_vector(trained.parameters())

    def apart(share: float, net: nn.Module, optimiser: Any, *pairs: Pair) -> None:
        sum(share * F.cross_entropy(net(x), y) for x, y in pairs).backward()  # type: ignore[union-attr]
        optimiser.step()

    slips: list[tuple[str, Callable]] = [
        (text, partial(replay_step, loss=loss)) for text, loss in _LOSS_SLIPS.items()
    ]
    slips += [
        (_SEPARATE, partial(apart, 1)),
        (_SEPARATE, partial(apart, 0.5)),
        (
            "It learns from the new examples alone. Join the replayed ones to them.",
            lambda net, optimiser, new, _: replay_step(net, optimiser, new, new),
        ),
    ]
    return _step_fault(weights, step, replay_step, slips)


def _check_obc(step: Any) -> str | None:
    parts = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)), nn.Linear(4, 3)
    stored = 2 + torch.randn(6, 3), torch.tensor([0, 1, 2, 0, 0, 0])

    def after(step: Callable, times: int = 1) -> tuple[Any, Any]:
        extractor, classifier = copy.deepcopy(parts)
        optimiser = torch.optim.SGD(classifier.parameters(), lr=0.5)
        for _ in range(times):
            step(extractor, classifier, optimiser, copy.deepcopy(stored))
        return extractor, classifier

    extractor, _ = after(step)
    if extractor[1].num_batches_tracked:
        return "The pass has changed BatchNorm's statistics. Call extractor.eval() before it."
    if not extractor.training:
        return "The extractor is left in evaluation mode. Call extractor.train() afterwards."
    if any(parameter.grad is not None for parameter in extractor.parameters()):
        return "Gradients reach the extractor. Compute its features under torch.no_grad()."
    losses = {text: partial(loss, label_smoothing=0.5) for text, loss in _LOSS_SLIPS.items()}
    slips = [(text, partial(obc_step, loss=loss)) for text, loss in losses.items()]
    slips.append(("The loss lacks label_smoothing=0.5.", partial(obc_step, loss=F.cross_entropy)))
    return _step_fault(lambda *given: after(*given)[1].weight, step, obc_step, slips)


def _step_fault(
    weights: Callable, step: Callable, solution: Callable, slips: Sequence[tuple[str, Callable]]
) -> str | None:
    """What is wrong with a `step`, from the `weights` that a function leaves after some steps."""
    if is_near(yours := weights(step), weights(step, 0)):
        return "The weights have not changed. Call backward on the loss, and then optimiser.step()."
    if not is_near(yours, weights(solution)):
        like = (text for text, slip in slips if is_near(yours, weights(slip)))
        return next(like, "After one step the weights are not those that the task asks for.")
    if not is_near(weights(step, 2), weights(solution, 2)):
        return "The first step is right and the second is not. Clear the gradients with zero_grad."
    return None


def _check_ace(loss: Any) -> str | None:
    if fault := _ACE_VALUES(loss):
        return fault
    logits, *others = copy.deepcopy(_ACE_CASE)
    if not getattr(loss(logits.requires_grad_() + 0, *others), "requires_grad", False):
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
_BIAS_VALUES = Function(
    metrics.prediction_bias,
    (_SOFTMAX, torch.tensor([0, 0, 2, 1])),
    lambda rng: tuple(map(torch.tensor, cases.probabilities_and_labels(rng))),
    {
        "Multiply by 100.": lambda q, y: metrics.prediction_bias(q, y) / 100,
        "That is in nats. Divide by ln 2.": lambda q, y: metrics.prediction_bias(q, y) * 0.693147,
        "Average the probabilities themselves, not the predicted classes.": metrics.argmax_bias,
        "Count p from the labels, which need not be balanced.": lambda q, y: metrics.jensen_shannon(
            torch.ones(q.shape[1]), q.mean(0)
        ),
    },
)
_ACE_CASE = (
    torch.tensor([[1.0, 2, 0, 1], [3, 0, 1, 0], [0, 2, 1, 1]]),
    torch.tensor([1, 2, 0]),
    2,
    torch.tensor([True, True, True, False]),
)
_ACE_VALUES = Function(
    ace_loss,
    _ACE_CASE,
    cases.asymmetric_batch,
    {
        "Hide classes in the new rows alone.": lambda o, y, new, seen: F.cross_entropy(
            o.masked_fill(seen & ~torch.isin(torch.arange(len(seen)), y[:new]), -torch.inf), y
        ),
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
