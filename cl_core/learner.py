"""A method, a network and a memory, learning from one batch at a time. Start at `observe`."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.devices import find_device, send
from cl_core._internal.errors import one_of
from cl_core.adapters import backbones, saving
from cl_core.adapters.inputs import (
    Labels,
    by_headings,
    checked_size,
    checked_statistics,
    is_one_label,
)
from cl_core.adapters.pictures import as_batch_of_one
from cl_core.adapters.predictor import Predictor
from cl_core.adapters.pretrained import is_pretrained
from cl_core.buffers import Batch
from cl_core.correction import Correction
from cl_core.methods import Method
from cl_core.methods.shared.averaging import update_average
from cl_core.names import as_method
from cl_core.settings import SGD, Training, optimiser_for


class Learner(Predictor):
    """Learns from a stream with `observe`, and can `predict` between any two batches.

    Args:
        method: How to learn, as a name such as `"er+obc"` or an object such as `OBC(ER())`.
        backbone: The feature extractor: a name, a module (which is copied), or a function that
            makes one.
        memory: How many past examples are kept.
        seed: Fixes the first weights and every random choice.
        classes: The labels, in the order of the output columns. Without it, a label gets a
            column when it first appears.
        max_classes: A limit on how many labels may appear. Without one, room is made as they do.
        mean, std: Standardise `uint8` images, once those are scaled to 0..1. They default to a
            timm network's own, and otherwise to 0.5 and 0.25. Floats are left alone.
        freeze: Train only the output layers.
        image_size: The network sees every image scaled to a square with this side.
        device: `"cpu"`, `"cuda"` or `"mps"`.
        **training: `replay_size`, `updates`, `optimiser`, `lr`, `reduction`, `augment`,
            `unseen` and `precision`, as in `Experiment`.

    Example:
        >>> learner = Learner("er+obc", backbone="mlp", memory=100)
        >>> for _ in range(20):
        ...     learner.observe([[0.0, 1.0], [1.0, 0.0]], ["up", "right"])
        >>> learner.predict([[0.1, 0.9]])
        ['up']
    """

    def __init__(
        self,
        method: Method | Correction | str,
        backbone: backbones.Backbone = "reduced-resnet18",
        memory: int = 1000,
        seed: int = 0,
        *,
        classes: Iterable[Hashable] | None = None,
        max_classes: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        freeze: bool = False,
        image_size: int | None = None,
        device: str | torch.device = "cpu",
        **training: Any,
    ) -> None:
        for name in training:
            one_of("setting", name, vars(Training()))
        optimiser, is_tuned = training.pop("optimiser", SGD), is_pretrained(backbone) and not freeze
        training["optimiser"] = optimiser_for(optimiser, training.get("lr"), is_tuned)
        statistics, image_size = checked_statistics(mean, std), checked_size(image_size)
        super().__init__(
            as_method(method),
            Training(memory, seed, **training),
            backbones.Recipe(backbone, bool(freeze), statistics, image_size),
            Labels(classes, max_classes),
            find_device(device),
        )

    def observe(self, images: Any, labels: Any) -> None:
        """Take one step on an incoming batch.

        Args:
            images: PIL images, paths, or `uint8` arrays of any size with their channels first or
                last. Or floats of any shape, with one example to a row.
            labels: A string or a number for each example. One example may come by itself, with
                its label.
        """
        if is_one_label(labels):
            images, labels = as_batch_of_one(images), [labels]
        x = self._checked_batch(images, labels)
        with self._changing():
            new, state = self._admit(x, images, labels), self.state
            self.method.step(state, new)  # as in `ER.step`: it trains the network, and stores
            for decay, average in self._averages.items():
                update_average(average, state.network, decay, state.step)
            for correction, classifier, memory in self._corrections():
                correction.step(state, classifier, memory)  # as in `OBC.step`

    def predict(self, images: Any, output: int = 0) -> Any:
        """The most probable label of each image, in the kind of container that labels came in.

        Args:
            images: A batch, as for `observe`. One example by itself gets one label.
            output: Which output layer answers, if others were added with `attach`.
        """
        best = self.probabilities(images, output).argmax(-1)
        return self.labels.decode(best.tolist()) if best.ndim else self.classes[best]

    def end_task(self) -> None:
        """Announce a task boundary. Task-free methods ignore it."""
        if self.method.needs_tasks:
            with self._changing():
                self.method.end_task(self.state)
                self.state.tasks.append(np.flatnonzero(self.state.current).tolist())

    def save(self, path: Path | str) -> None:
        """Write to `path` all that it takes to go on bit for bit. A failure spoils no old file."""
        saving.save(self, Path(path))

    @classmethod
    def load(cls, path: Path | str, device: str = "cpu", **yours: Any) -> "Learner":
        """A learner that goes on where a saved one stopped. Loading runs no code from the file.

        Args:
            path: A file that `save` wrote.
            device: Where the learner will run, which need not be where it was saved.
            **yours: Each of `backbone`, `method`, `optimiser` and `augment` that was an object
                of your own, since the file holds no code.
        """
        return saving.load(cls, Path(path), device, yours)

    def _admit(self, x: Tensor, images: Any, labels: Any) -> Batch:
        """Give a checked batch's labels their columns, and count it."""
        self._headings = by_headings(images, self._headings)[1]
        columns = self.labels.encode(labels, len(x))
        self._make_room()
        state = self.state
        state.step += 1
        state.seen[columns] = True
        np.add.at(state.arrived, columns, 1)
        state.incoming = Batch(x, send(columns, self.device), columns)
        return state.incoming
