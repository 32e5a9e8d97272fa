"""Everything that can be read from a learner without changing what it learns."""

import warnings
from collections.abc import Callable
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cl_core._internal.errors import DivergedError, InputError
from cl_core._internal.seeding import TorchRandomness
from cl_core.adapters.assembly import Assembly
from cl_core.adapters.calibration import best_temperature
from cl_core.adapters.export import plain_module
from cl_core.adapters.inputs import check_values
from cl_core.adapters.pictures import as_batch_of_one
from cl_core.correction import Correction
from cl_core.corrections import NCM
from cl_core.models import CHUNK, embed, evaluating


class Predictor(Assembly):
    """The reading half of `Learner`. An `output` is the number of an output layer: 0 for the
    learner's own, or what `attach` returned."""

    def probabilities(self, images: Any, output: int = 0) -> Tensor:
        """What `output` gives each of the `images`: a row on the CPU, in the order of `classes`."""
        if self._is_single(images):
            return self.probabilities(as_batch_of_one(images), output)[0]
        lost = {c for c, (seen, stored) in self.counts().items() if seen and not stored}
        if self.state.memory.capacity and (fresh := lost - self._warned):
            self._warned |= fresh
            warnings.warn(
                f"The memory holds nothing of {sorted(fresh, key=str)[:10]}, which replay then "
                "forgets and a correction cannot learn. Try CBRS, or a larger memory.",
                stacklevel=2,
            )
        return self.classify(self.features(images, output=output), output)

    def counts(self) -> dict[Any, tuple[int, int]]:
        """For each class, how many examples have been seen, and how many are stored."""
        pairs = zip(self.state.arrived.tolist(), self.state.memory.stored.tolist(), strict=True)
        return dict(zip(self.classes, pairs, strict=False))

    def calibrate(self, images: Any, labels: Any, output: int = 0) -> float:
        """Fit and return a temperature, which changes confidence but no decision.

        Label smoothing leaves OBC's probabilities far too low to compare with a threshold.

        Args:
            images, labels: Examples that the learner has not observed.
            output: The output layer to calibrate.
        """
        if isinstance(self.outputs[output], NCM):
            raise InputError("NCM has no probabilities to calibrate.")
        logits = self._logits(self.features(images, output=output), self.output_layer(output))
        columns = torch.from_numpy(self.labels.known(labels, len(logits)))
        self.temperatures[output] = best_temperature(logits, columns)
        return self.temperatures[output]

    def export(self, output: int = 0) -> nn.Module:
        """A plain copy of `output`'s network, from images to logits in its `classes`' order."""
        self.check_whole()
        layer, temperature = self.output_layer(output), self.temperatures[output]
        module = plain_module(self.extractor(output), layer, temperature, self._example)
        vars(module)["classes"] = self.classes
        return module

    def features(self, images: Any, rows: Tensor | None = None, output: int | None = 0) -> Tensor:
        """What `output`'s feature extractor makes of the `images`, or of those `rows` of them."""
        self.check_whole()
        x = self._as_batch(images)
        if rows is None:  # the study's own probes pick rows of a dataset that has been checked
            check_values(x)
        if x.dtype != self._example.dtype:
            warnings.warn(
                f"It has learned from {self._example.dtype}, and these are {x.dtype}. Bytes are "
                "scaled and standardised and floats are not, so pass them as they were observed.",
                stacklevel=3,
            )
        return self._embedded(x, rows, output)

    def check_sound(self) -> None:
        """Raise an error unless the learner is whole, and still predicts finite scores."""
        self.check_whole()
        memory = self.state.memory
        x = memory.x[: min(len(memory), CHUNK)] if len(memory) else self._example + 1
        for output, chosen in enumerate(self.outputs):
            # A layer such as BC's would have to be fitted first, so the method's own is checked.
            cheap = output if getattr(chosen, "online", False) else None
            logits = self._logits(self._embedded(x, None, cheap), self.output_layer(cheap))
            if logits.softmax(1).isnan().any():
                raise DivergedError(f"The predictions are not finite after step {self.state.step}.")

    def extractor(self, output: int | None = 0) -> nn.Sequential:
        """The feature extractor that `output` predicts with. None stands for the method's own."""
        chosen = None if output is None else self.outputs[output]
        decay = chosen.decay if isinstance(chosen, Correction) else 0
        return cast(nn.Sequential, self._views[decay].extractor) if decay else self.state.extractor

    def classify(self, features: Tensor, output: int = 0) -> Tensor:
        """`output`'s probabilities from `features`, so that one pass can serve several outputs."""
        logits = self._logits(features, self.output_layer(output))
        probabilities = (logits / self.temperatures[output]).softmax(1)
        if not (probabilities.isfinite().all() and features.isfinite().all()):
            raise DivergedError(f"The predictions are not finite after step {self.state.step}.")
        if isinstance(self.outputs[output], NCM) and len(self.state.memory):
            return F.one_hot(probabilities.argmax(1), probabilities.shape[1]).float()
        return probabilities

    def output_layer(self, output: int | None = 0) -> Callable[[Tensor], Tensor]:
        """`output`'s map from features to logits. None stands for the method's own.

        A layer that is fitted on demand, such as BC's, is fitted at most once between two steps.
        """
        state, chosen = self.state, None if output is None else self.outputs[output]
        if not (isinstance(chosen, Correction) and (chosen.online or len(state.memory))):
            output = None
        if output not in self._layers:
            with self._borrowed_randomness(), self._arithmetic():
                if isinstance(chosen, Correction) and output is not None:
                    parts = self._classifier(output), self._views[chosen.decay]
                    self._layers[output] = chosen.output_layer(state, *parts)
                else:
                    self._layers[output] = self.method.output_layer(state)
        return self._layers[output]

    def own_logits(self, images: Tensor) -> Tensor:
        """The logits that the method's own network gives the `images`, whatever corrects it."""
        return self._logits(self._embedded(images, None, None), self.output_layer(None))

    def _embedded(self, x: Tensor, rows: Tensor | None, output: int | None) -> Tensor:
        with self._borrowed_randomness(), self._arithmetic():
            return embed(self.extractor(output), x, rows)

    def _logits(self, features: Tensor, layer: Callable[[Tensor], Tensor]) -> Tensor:
        with self._borrowed_randomness(), evaluating(self.state.network, self.state.private):
            return layer(features).cpu().to(features.dtype)

    def _borrowed_randomness(self) -> Any:
        """Some networks draw random numbers even in evaluation mode. Those come from here."""
        return TorchRandomness(self.training.seed, "evaluation", self.device).active()
