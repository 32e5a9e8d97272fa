"""What `Learner` asks of a correction.

A correction pairs a method with an output layer of its own. It reads the features and the
memory and changes neither, so any number of corrections can share one training run.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from cl_core._internal.errors import InputError, number, whole
from cl_core.method import Method, note_definition
from cl_core.models import CHUNK, Classifier, embed
from cl_core.settings import Training
from cl_core.state import State


class MemoryView:
    """The memory's features after one step, computed once for all the corrections that ask.

    They come from `network`, which is the method's own unless it is a moving average of that.
    """

    def __init__(self, state: State, network: nn.Sequential | None = None) -> None:
        self.state, self.network = state, network or state.network
        self._features: list[Tensor] = []
        self._labels: list[Tensor] = []

    @staticmethod
    def images_drawn(count: int, stored: int) -> int:
        """How many of the `stored` images a `draw` of `count` embeds, in whole chunks."""
        return min(-(-count // CHUNK) * CHUNK, stored)

    @property
    def extractor(self) -> nn.Sequential:
        """The part of `network` that makes the features."""
        extractor, _ = self.network
        return cast(nn.Sequential, extractor)

    @property
    def surrogate(self) -> nn.Module:
        """The output layer of `network`, which the method trains."""
        _, surrogate = self.network
        return surrogate

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """The first `count` examples of a shuffle that depends on the seed and the step alone."""
        state, chunks = self.state, -(-min(count, len(self.state.memory)) // CHUNK)
        if chunks > len(self._features):
            rng = state.randomness("correction")
            slots = state.memory.draw(chunks * CHUNK, rng)
            for start in range(len(self._features) * CHUNK, len(slots), CHUNK):
                batch = state.memory[slots[start : start + CHUNK]]
                self._features.append(embed(self.extractor, batch.x))
                self._labels.append(batch.y)
        return torch.cat(self._features)[:count], torch.cat(self._labels)[:count]

    @cached_property
    def incoming(self) -> tuple[Tensor, Tensor]:
        """The features and labels of the batch that has just been learned. Read it in `step`."""
        return embed(self.extractor, self.state.incoming.x), self.state.incoming.y

    @cached_property
    def everything(self) -> tuple[Tensor, Tensor]:
        """All stored examples, on the CPU, since not every device has float64."""
        memory = self.state.memory
        features = embed(self.extractor, memory.x[: len(memory)])
        return features.cpu(), torch.tensor(memory.labels[: len(memory)])


@dataclass(frozen=True)
class Correction:
    """An output layer of its own for `method`, trained along the stream or fitted on demand.

    Subclass it to write one. A correction that learns at each step overrides `step` and sets
    `online`. One that is fitted when a prediction is wanted overrides `output_layer`. It may read
    `state` and `memory`, and must change neither. docs/your-method.md has both kinds.

    Args:
        method: The method to correct, such as `ER()`. It trains exactly as it would alone.
        decay: Above 0, the features come from a moving average of the network's weights, with this
            decay.

    Example:
        >>> import torch.nn.functional as F
        >>> class EqualLengths(Correction):
        ...     online = True  # it needs no pass over the memory
        ...
        ...     def output_layer(self, state, classifier, memory):
        ...         rows = F.normalize(memory.surrogate.weight[: classifier.columns])
        ...         return lambda features: features @ rows.T
        >>> learner = Learner("er+EqualLengths", backbone="mlp")
    """

    method: Method
    decay: float = field(default=0.0, kw_only=True)
    revision: ClassVar[int] = 1
    #: Whether it can predict at every step without a pass over the whole memory.
    online: ClassVar[bool] = False
    needs_memory: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        note_definition(cls)

    def check(self, training: Training) -> None:
        """Refuse settings that the correction cannot work with, before anything is trained."""
        name = type(self).__name__
        if isinstance(self.method, type) or not hasattr(self.method, "logits"):
            raise InputError(f"{name} wraps a method, as in {name}(ER()), not {self.method!r}.")
        self.method.check(training)
        number(f"{name}'s decay", self.decay, below=1)
        if not self.method.trains:
            raise InputError(f"{type(self.method).__name__} keeps no memory for {name} to use.")
        if self.needs_memory:
            whole(f"{name} learns from the memory, so memory", training.memory, least=1)

    def images_read(self, new: int, stored: int) -> tuple[int, int]:
        """How many images a step puts through the network, to estimate and order runs.

        The batch has `new` examples and the memory `stored`. Corrections with the same `decay`
        share the pass of the first number, and that of the second is this one's alone.
        """
        return 0, 0

    def setup(self, state: State) -> Classifier:
        """Make what the correction learns. It is saved, and handed to the calls below."""
        return Classifier(state.classifier.in_features, state.classifier.out_features)

    def step(self, state: State, classifier: Classifier, memory: MemoryView) -> None:
        """Train `classifier` after the method's own step. `memory` gives the stored features."""

    def output_layer(self, state: State, classifier: Classifier, memory: MemoryView) -> nn.Module:
        """The layer that turns features into logits now, from `classifier` or from `memory`."""
        return classifier
