"""The parts of a learner: how they are put together, and how their contents are stored."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cl_core._internal.devices import check_usable, exact_arithmetic, warn_if_bfloat16_is_slow
from cl_core._internal.errors import InputError, StudyError
from cl_core._internal.interrupts import uninterrupted
from cl_core._internal.seeding import TorchRandomness
from cl_core.adapters import backbones, pictures
from cl_core.adapters.growth import FIRST_ALLOCATION, widened
from cl_core.adapters.inputs import (
    Labels,
    as_images,
    as_tensor,
    by_headings,
    check_fit,
    check_values,
    checked_statistics,
)
from cl_core.adapters.pretrained import warn_if_small
from cl_core.buffers import Memory
from cl_core.correction import Correction, MemoryView
from cl_core.data.scales import warn_of_scale
from cl_core.methods import Method
from cl_core.methods.shared.averaging import start_average
from cl_core.models import ChannelsLast, Classifier
from cl_core.names import method_name
from cl_core.settings import Training
from cl_core.state import State


class Assembly:
    """A method's state and its corrections' classifiers, built when the first batch arrives."""

    def __init__(
        self,
        chosen: Method | Correction,
        training: Training,
        recipe: backbones.Recipe,
        labels: Labels,
        device: torch.device,
    ) -> None:
        self.method = chosen.method if isinstance(chosen, Correction) else chosen
        self.training, self.labels, self.device = training, labels, device
        self.backbone, self.freeze, self.statistics, self.image_size = recipe
        backbones.check_backbone(self.backbone)
        check_usable(device)
        if training.precision == "bfloat16":
            warn_if_bfloat16_is_slow(device)
        self.default_statistics: backbones.Statistics = ((0.5,), (0.25,))
        self.outputs: list[Method | Correction] = []
        self.temperatures: list[float] = []  #: one for each output, set by `calibrate`
        self._state: State | None = None
        self._classifiers = nn.ModuleDict()  # each correction's own, by its number in `outputs`
        self._averages: dict[float, Any] = {}  # by decay, so that corrections share their passes
        self._randomness = TorchRandomness(training.seed, "torch", device)
        self._warned: set[object] = set()
        self._headings: list[str] | None = None  # of the first DataFrame, if one was observed
        self._adapts = True  # False goes on reading a network as release 045c49f did
        self._mid_step = False
        #: The output whose own code is running. After an exception, it is the one to blame.
        self.busy_with: int | None = None
        self.attach(chosen)

    @property
    def classes(self) -> list[Any]:
        """The label of each output column."""
        return list(self.labels.columns)

    @property
    def state(self) -> State:
        """The network, the memory and whatever else training changes."""
        if self._state is None:
            raise InputError("This learner has observed nothing yet. Call observe first.")
        return self._state

    def attach(self, output: Method | Correction) -> int:
        """Let `output`, another correction of this method, share its run. Returns its number."""
        if self._state is not None:
            raise InputError("Attach corrections before the first call of observe.")
        output.check(self.training)
        base = output.method if isinstance(output, Correction) else output
        if method_name(base) != method_name(self.method):
            raise InputError(
                f"This learner trains {method_name(self.method)}, so {method_name(output)} "
                "cannot share its training. Give that a learner of its own."
            )
        self.outputs.append(output)
        self.temperatures.append(1.0)
        return len(self.outputs) - 1

    def prepare(self, images: Any) -> Tensor:
        """Check a batch of `images`, and build the network for its shape if it is the first."""
        x = self._as_batch(images)
        if self._state is None:
            self._build(x)
        return x

    def skip_extractor(self, image: Tensor) -> nn.Sequential | None:
        """From now on, take a frozen extractor's features in place of images such as `image`.

        Returns that extractor. All else, the first weights too, is as it would have been. If its
        features are not a function of the image alone, it stays, and None is returned.
        """
        extractor = self._build(image, on_features=True)
        if not backbones.is_fixed(extractor, image):
            self._build(image)
            return None
        self.backbone, self.image_size = "identity", None
        return extractor

    def check_whole(self) -> None:
        """Raise an error if a step was cut short, or if training has diverged."""
        if self._mid_step:
            raise StudyError(
                f"This learner was stopped in the middle of step {self.state.step}, so its parts "
                "may not agree. Go on from a saved one, with Learner.load."
            )
        self.state.check_finite()

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values, enough to go on bit for bit."""
        self.check_whole()
        return self._contents()

    def _contents(self) -> dict[str, Any]:
        return {
            "state": self.state.state_dict(),
            "example": self._example,
            "classes": self.classes,
            "container": self.labels.container,
            "classifiers": [
                self._classifier(number).state_dict() if isinstance(output, Correction) else None
                for number, output in enumerate(self.outputs)
            ],
            "averages": {decay: average.state_dict() for decay, average in self._averages.items()},
            "temperatures": list(self.temperatures),
            "statistics": [list(values) for values in self.statistics or ()],
            "randomness": self._randomness.states,
            "headings": self._headings,
            "adapts": self._adapts,
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Take over the `saved` contents of a learner with the same method and settings."""
        self.statistics = (
            checked_statistics(*saved.get("statistics", [None, None])) or self.statistics
        )
        self.temperatures = saved.get("temperatures", self.temperatures)[: len(self.outputs)]
        self._headings, self._adapts = saved.get("headings"), saved.get("adapts", False)
        self._build(saved["example"].to(self.device), False, len(saved["state"]["seen"]))
        self._take_over(saved)
        self._randomness.restore(saved["randomness"])
        self._mid_step = False

    def _take_over(self, saved: dict[str, Any]) -> None:
        self.labels.columns = {label: column for column, label in enumerate(saved["classes"])}
        self.labels.container = saved["container"]
        self.state.load_state_dict(saved["state"])
        for number, weights in enumerate(saved["classifiers"]):
            if weights is not None:
                self._classifier(number).load_state_dict(weights)
        for decay, average in self._averages.items():
            average.load_state_dict(saved["averages"][decay])
        self._use_columns()

    def _as_batch(self, images: Any) -> Tensor:
        like = self._example if self._state else None
        images = by_headings(images, self._headings)[0]
        items = [images] if pictures.is_picture(images) else pictures.as_bytes(images)
        if items is None:
            x = as_tensor(images)
            if like is None and isinstance(self.backbone, str) and x.ndim == 4:
                x = x if self.backbone in ("mlp", "identity") else pictures.channels_first(x)
            if (
                like is None
                or not x.dtype == like.dtype == torch.uint8
                or x[0].shape == like[0].shape
            ):
                return as_images(x, self.device, like)
            items = list(x)
        first = partial(pictures.first_shape, self.backbone, self.image_size)
        return pictures.framed(items, like, first).to(self.device)

    def _is_single(self, images: Any) -> bool:
        return pictures.is_single(images, self._example if self._state else None)

    @property
    def _is_frozen(self) -> bool:
        return self.freeze or not self.method.trains

    def _checked_batch(self, images: Any, labels: Any) -> Tensor:
        """Everything that can refuse a batch, before anything has changed."""
        check_values(x := self._as_batch(images))
        self.labels.check(labels, len(x))
        if self._state is None:
            check_fit(self.training, x.shape[1:], x.dtype == torch.uint8, self.statistics)
            if not self.image_size:
                warn_if_small(self.backbone, x.shape[1:])
            if x.is_cpu and x.is_floating_point() and self.method.trains:
                warn_of_scale("This batch", x.numpy(), is_sample=True)
                if self.statistics:
                    warnings.warn(
                        "Floats are used as they are, without mean and std.", stacklevel=3
                    )
            self._build(x)
        if x.dtype != self._example.dtype:
            raise InputError(f"The memory holds {self._example.dtype} examples, not {x.dtype}.")
        return x

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A step has its own random numbers. If it is cut short, the learner will say so."""
        if self._mid_step:
            self.check_whole()
        with uninterrupted():
            self._mid_step = True
            self._forget_derived()
            with self._randomness.active(), self._arithmetic(), torch.enable_grad():
                yield
            self._mid_step = False
        if self.device.type == "cpu":  # elsewhere the answer is read at the next prediction
            self.state.check_finite()
        # By its tenth step a method has replayed, and so has used every setting that it will.
        if self.state.step == 10 and self.state.ignored:
            names = " and ".join(sorted(self.state.ignored))
            warnings.warn(f"{method_name(self.method)} does not apply {names}.", stacklevel=4)

    def _arithmetic(self) -> Any:
        """CUDA rounds to TF32 and picks kernels by speed, unless it is told not to."""
        return exact_arithmetic() if self.device.type == "cuda" else nullcontext()

    def _make_room(self) -> None:
        """Put the labels' columns to use, in larger parts if they have outgrown these."""
        if (needed := len(self.labels.columns)) > len(self.state.seen):
            saved = self._contents()
            self._build(self._example, False, min(4 * needed, self.labels.width))
            self._take_over(widened(saved, self._contents(), self.state.optimiser))
        self._use_columns()

    def _build(
        self, x: Tensor, pretrained: bool = True, width: int = 0, on_features: bool = False
    ) -> nn.Sequential:
        """The first batch tells the shape of an example, and so the width of the features."""
        labels, seed = self.labels, self.training.seed
        width = width or (labels.width if labels.fixed else min(labels.width, FIRST_ALLOCATION))
        with TorchRandomness(seed, "network", self.device).active():
            recipe = backbones.Recipe(self.backbone, self.freeze, None, self.image_size)
            body = backbones.sized_body(recipe, x, pretrained, self._adapts)
            if self.device.type == "mps" and isinstance(body, ChannelsLast):
                body.use_plain_layout()
            if self._is_frozen:
                body.requires_grad_(False)
            own = backbones.own_statistics(body, x.shape[1])
            statistics = self.statistics or own or self.default_statistics
            precision = self.training.precision
            extractor = backbones.feature_extractor(body, statistics, precision).to(self.device)
            features = backbones.feature_width(extractor, x[:1])
            with torch.random.fork_rng([]):  # the extra pass must not shift the first weights
                if self._adapts and backbones.has_channels_last(extractor, x[:1]):
                    vars(extractor[-1])["positions"] = (1, 2)
                    features = backbones.feature_width(extractor, x[:1])
            used = extractor
            if on_features:
                x = torch.zeros(1, features, device=self.device)
                used = backbones.feature_extractor(nn.Flatten(), statistics).to(self.device)
            classifier = Classifier(features, width).to(self.device)
            memory = Memory(self.training.memory * self.method.trains, width, like=x)
            state = State(self.training, used, classifier, memory)
            state.max_classes = labels.width
            self.method.setup(state)
        state.make_optimiser()
        for number, output in enumerate(self.outputs):
            if isinstance(output, Correction):
                self.busy_with = number
                with TorchRandomness(seed, "correction", self.device).active():
                    self._classifiers[str(number)] = output.setup(state)
                if output.decay:
                    self._averages[float(output.decay)] = start_average(state.network)
        self._classifiers.to(self.device)
        self._example, self.statistics, self.busy_with = torch.zeros_like(x[:1]), statistics, None
        self._forget_derived(state)
        self._state = state  # last, so that a build that fails leaves nothing half done
        return extractor

    def _corrections(self) -> Iterator[tuple[Correction, Any, MemoryView]]:
        """Each correction, with its own classifier and its view of the memory."""
        for number, output in enumerate(self.outputs):
            if isinstance(output, Correction):
                self.busy_with = number
                yield output, self._classifier(number), self._views[output.decay]
        self.busy_with = None

    def _classifier(self, number: int) -> Any:
        return self._classifiers[str(number)]

    def _use_columns(self) -> None:
        classifier: Any
        for classifier in (self.state.classifier, *self._classifiers.values()):
            classifier.columns = len(self.labels.columns)

    def _forget_derived(self, state: State | None = None) -> None:
        """Features of the memory and fitted layers are computed on demand, once for each step."""
        state = state or self.state
        networks = {0.0: state.network} | self._averages
        self._views = {decay: MemoryView(state, net) for decay, net in networks.items()}
        self._layers: dict[int | None, Any] = {}
