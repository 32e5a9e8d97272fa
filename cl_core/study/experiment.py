"""One run, described in full."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from cl_core._internal.errors import InputError, number, one_of, whole
from cl_core.adapters.backbones import Backbone, check_backbone, unwrapped
from cl_core.adapters.inputs import check_fit, checked_size, checked_statistics
from cl_core.adapters.pretrained import is_pretrained
from cl_core.correction import Correction
from cl_core.data import Dataset, load
from cl_core.data.augment import Augment
from cl_core.data.catalogue import CATALOGUE
from cl_core.data.own import resolve
from cl_core.data.own.framing import Framing
from cl_core.learner import Learner
from cl_core.methods import Method
from cl_core.names import as_method, method_name
from cl_core.settings import SGD, Optimiser, Training, optimiser_for
from cl_core.streams import deal_classes
from cl_core.streams.orders import ORDERS, Order, SiBlurry
from cl_core.streams.task_free import SCHEDULES
from cl_core.study.codehash import blind_spots
from cl_core.study.keys import (
    identity_of,
    key_of,
    mended_faults,
    options_of,
    parts_of,
    plain,
    weights_digest,
)
from cl_core.study.protocol import NAMED, PROTOCOL, defaults_for

MAX_MEMORY = 10_000_000


@dataclass(frozen=True)
class Experiment:
    """One run: a method on a stream. Hand it to `run`, or a list of them to `sweep`.

    Settings left at None take the OBC paper's value for the dataset (docs/protocol.md). Bad values
    are refused here, before any training.

    Args:
        dataset: A built-in name such as `"cifar10"`, or anything that `cl_core.data.read` takes.
        method: A name such as `"er+obc"`, or an object such as `OBC(ER())`.
        memory: How many past examples are kept.
        seed: Fixes the first weights, the order of the examples and every other random choice.
        tasks: Into how many groups the classes are dealt, or the number of classes in each group.
            The groups arrive one after another.
        class_order: `"fixed"`, `"shuffled"` by the seed, or your dataset's class numbers in order.
        batch_size: New examples in each step.
        replay_size: Stored examples that are replayed in each update.
        updates: Optimiser steps for each batch, each with a new draw from the memory.
        augment: `"crop-flip"`, `"zoom-grey"`, or a function of one image.
        optimiser: `"sgd"`, `"adam"`, `"adam-gsa"`, `"fine-tune"`, or a function of the
            parameters. A timm network that is not frozen and has no `lr` gets `"fine-tune"`.
        lr: The learning rate. By default it is 0.001 under Adam, and your own optimiser's own.
        backbone: The feature extractor: a name, a module, or a function that makes one.
        reduction: `"union"` is one mean over new and replayed examples, and `"sum"` adds two.
        steps: End the stream after this many steps.
        per_class: Keep at most this many training examples of each class.
        validation: Hold out this share of each training class, and test on that. Use it to choose
            settings.
        probes: At how many steps retention and anytime accuracy are measured.
        freeze: Train only the output layers.
        mean, std: Standardise `uint8` images with these instead of the training set's own.
        unseen: Whether the output weights of classes yet to come are `"trained"` or `"frozen"`.
            They are frozen by default under Adam.
        stream: `"tasks"`, or one without boundaries: `"blurred"`, `"drifting"`, `"returning"`,
            `"imbalanced"`, `"si-blurry"`, or a function from the labels and a NumPy generator to
            the examples' positions in their order of arrival.
        each_task: Score a correction that is fitted on demand, such as BC, after every task as
            the others are, so that it has a forgetting rate.
        image_size: The network sees every image scaled to a square with this side.
        precision: `"bfloat16"` runs the feature extractor in that format, which is faster only
            on a processor that has its instructions.

    Example:
        >>> print(Experiment("cifar10", "er+obc", seed=2))
        er+obc on cifar10, memory 1000, seed 2
    """

    dataset: Any = "fashion-mini"
    method: Method | Correction | str = "er"
    memory: int | None = None
    seed: int = 0
    _: KW_ONLY
    tasks: int | Sequence[int] | None = None
    class_order: str | Sequence[int] | None = None
    batch_size: int = 10
    replay_size: int = 10
    updates: int = 1
    augment: Augment | None = None
    optimiser: Optimiser = SGD
    lr: float | None = None
    backbone: Backbone | None = None
    reduction: str = "union"
    steps: int | None = None
    per_class: int | None = None
    validation: float = 0.0
    probes: int = 200
    freeze: bool = False
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    unseen: str | None = None
    stream: str | Order = "tasks"
    each_task: bool = False
    image_size: int | None = None
    precision: str = "float32"

    def __post_init__(self) -> None:
        def normalise(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        normalise("method", as_method(self.method))
        normalise("freeze", bool(self.freeze))
        if statistics := checked_statistics(self.mean, self.std):
            normalise("mean", statistics[0])
            normalise("std", statistics[1])
        normalise("each_task", bool(self.each_task))
        if is_listed := isinstance(self.tasks, Sequence | np.ndarray):
            sizes: Any = self.tasks
            normalise("tasks", tuple(whole("A task's size", size, least=1) for size in sizes))
        for name in ("steps", "per_class", *["tasks"] * (not is_listed)):
            if getattr(self, name) is not None:
                normalise(name, whole(name, getattr(self, name), least=1))
        normalise("batch_size", whole("batch_size", self.batch_size, least=1))
        normalise("probes", whole("probes", self.probes))
        normalise("validation", number("validation", self.validation, below=1))
        if isinstance(self.class_order, str):
            one_of("class order", self.class_order, ["fixed", "shuffled"])
        elif self.class_order is not None:
            normalise("class_order", tuple(whole("A class", c) for c in self.class_order))
        if not callable(self.stream):
            one_of("stream", self.stream, ["tasks", *SCHEDULES, *ORDERS])
        if self.order and (self.tasks or self.class_order):
            raise InputError(
                "This stream makes its own order, so leave tasks and class_order out. "
                "For Si-Blurry's tasks, pass stream=SiBlurry(tasks=...)."
            )
        normalise("image_size", checked_size(self.image_size))
        if self.backbone is not None:
            check_backbone(self.backbone)
        normalise("dataset", resolve(self.dataset, self.framing))
        if self.image_size and len(self.size[2]) != 3:
            raise InputError(f"image_size is for images, and these have shape {self.size[2]}.")
        if self.keeps_order and (
            self.tasks not in (None, 1)
            or self.class_order not in (None, "fixed")
            or self.stream != "tasks"
        ):
            raise InputError(
                "The rows of this dataset are its stream, so it has no tasks to order."
            )
        if self.validation and getattr(self.dataset, "grouped", False):
            raise InputError("A random validation share would leak across this dataset's groups.")
        settings = self.settings()
        is_bytes = isinstance(self.dataset, str) or self.dataset.train.images.dtype == np.uint8
        check_fit(self.training(), self.size[2], is_bytes, statistics)
        if statistics and not is_bytes:
            raise InputError("mean and std apply to uint8 images. Standardise floats yourself.")
        as_method(self.method).check(self.training())
        tasks = deal_classes(self.size[0], settings["tasks"], settings["class_order"], seed=0)
        self.base_method.check_tasks(tasks if self.stream == "tasks" else [])
        if self.memory is not None and self.memory > MAX_MEMORY:
            raise InputError(f"The limit on memory is {MAX_MEMORY:,}, not {self.memory:,}.")

    @classmethod
    def under(cls, protocol: str, *arguments: Any, **settings: Any) -> "Experiment":
        """An experiment with the settings of a paper.

        Args:
            protocol: `"obc"`, `"gsa"` or `"gsa-light"`.
            *arguments: As for `Experiment`.
            **settings: As for `Experiment` too. They override the protocol's.
        """
        return cls(*arguments, **NAMED[one_of("protocol", protocol, NAMED)] | settings)

    def __str__(self) -> str:
        name, memory = method_name(as_method(self.method)), self.settings()["memory"]
        kind = "" if self.stream == "tasks" else f", {self.stream_name}"
        return f"{name} on {self.dataset_name}{kind}, memory {memory}, seed {self.seed}"

    @property
    def dataset_name(self) -> str:
        """What tables and file names call the dataset."""
        return self.dataset if isinstance(self.dataset, str) else self.dataset.name

    @property
    def stream_name(self) -> str:
        """What tables call the stream."""
        if isinstance(self.stream, SiBlurry):
            return repr(self.stream)
        return str(
            getattr(
                self.stream,
                "__name__",
                self.stream if isinstance(self.stream, str) else type(self.stream).__name__,
            )
        )

    @property
    def order(self) -> Order | None:
        """The function that orders the examples, if the stream is given by one."""
        return self.stream if callable(self.stream) else ORDERS.get(self.stream)

    @property
    def is_scored_at_each_task(self) -> bool:
        """Whether the run is tested at the end of every task, and not only after the stream."""
        return self.each_task or getattr(self.method, "online", True)

    @property
    def base_method(self) -> Method:
        """The method that trains, without its correction."""
        method = as_method(self.method)
        return method.method if isinstance(method, Correction) else method

    @property
    def is_frozen(self) -> bool:
        """Whether the feature extractor never changes."""
        return self.freeze or not self.base_method.trains

    @property
    def framing(self) -> Framing | None:
        """How a pretrained network wants its pictures read, unless they are given a size."""
        own = Framing.of(self.backbone)
        return own and own._replace(size=self.image_size or own.size)

    @property
    def keeps_order(self) -> bool:
        """Whether the stream is the dataset's rows in their own order."""
        return getattr(self.dataset, "ordered", False)

    @property
    def size(self) -> tuple[int, int, tuple[int, ...]]:
        """Classes, training examples and an example's shape, known without loading anything."""
        if isinstance(self.dataset, str):
            entry = CATALOGUE[self.dataset]
            return entry.classes, entry.train, entry.shape
        images = self.dataset.train.images
        return len(self.dataset.classes), len(images), images.shape[1:]

    @property
    def test_size(self) -> int:
        """About how many examples the run is tested on."""
        if self.validation:
            return round(self.validation * self.size[1])
        named = isinstance(self.dataset, str)
        return CATALOGUE[self.dataset_name].test if named else len(self.data().test.labels)

    def data(self) -> Dataset:
        """The dataset itself, which is loaded now if it is a built-in one."""
        return load(self.dataset) if isinstance(self.dataset, str) else self.dataset

    def settings(self) -> dict[str, Any]:
        """Every field, with the dataset's defaults filled in."""
        named = isinstance(self.dataset, str)
        defaults = vars(PROTOCOL[self.dataset_name] if named else defaults_for(*self.size))
        if self.keeps_order or self.order:
            defaults = defaults | {"tasks": 1}
        if defaults["backbone"] == "mlp" and not self.base_method.trains:
            # A method that never trains would otherwise see the MLP's random features.
            defaults = defaults | {"backbone": "identity"}
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        is_tuned = is_pretrained(self.backbone) and not self.freeze
        given["optimiser"] = optimiser_for(self.optimiser, self.lr, is_tuned)
        if given["optimiser"] != "sgd":  # the datasets' rates are for plain SGD
            defaults = defaults | {"lr": Training(optimiser=given["optimiser"]).lr}
        numbers = getattr(self.dataset, "numbers", None)
        if isinstance(self.class_order, tuple) and sorted(self.class_order) == sorted(
            numbers or ()
        ):
            given["class_order"] = tuple(map(list(numbers or ()).index, self.class_order))
        return given | {name: value for name, value in defaults.items() if given[name] is None}

    def training(self) -> Training:
        """The settings that a `Learner` needs."""
        settings = self.settings()
        return Training(**{field.name: settings[field.name] for field in fields(Training)})

    def learner(self, device: str = "cpu", memory: int | None = None) -> Learner:
        """An untrained learner with these settings, on `device`, perhaps with another `memory`."""
        training = vars(self.training())
        return Learner(
            self.method,
            self.settings()["backbone"],
            classes=range(self.size[0]),
            mean=self.mean,
            std=self.std,
            freeze=self.freeze,
            image_size=self.image_size,
            device=device,
            **training | ({} if memory is None else {"memory": memory}),
        )

    def config(self) -> dict[str, Any]:
        """The settings as plain data, with a user's code and data standing in as digests."""
        settings = self.settings() | vars(self.training())
        settings["backbone"] = unwrapped(settings["backbone"])
        config = {name: plain(value) for name, value in settings.items() if name != "method"}
        method = as_method(self.method)
        config |= {"method": method_name(method), "parts": parts_of(method)}
        config["options"] = options_of(method)
        # Every other run is scored at each task anyway, and keeps its key.
        config["each_task"] = self.each_task and not getattr(method, "online", True)
        if isinstance(self.dataset, Dataset):
            config |= {"data": identity_of(self.dataset), "ordered": self.keeps_order}
        if is_pretrained(self.backbone):
            config["weights"] = weights_digest(self.backbone)
        if mended := mended_faults(self.training()):
            config["mended"] = mended
        return config

    def blind_spots(self) -> list[str]:
        """What its code uses that no key can follow. With any of these, it is never cached."""
        settings = self.settings()
        code = [unwrapped(settings["backbone"]), self.optimiser, self.augment, self.method]
        code.append(self.stream)
        return blind_spots(code)

    def key(self) -> str:
        """Not cached: a user may edit a helper of their method between two sweeps."""
        return key_of(self.config())

    def trajectory_key(self) -> str:
        """The same for experiments that differ in their correction alone."""
        config = self.config()
        parts = config["parts"][:-1] if isinstance(self.method, Correction) else config["parts"]
        return key_of(config | {"parts": parts, "each_task": False})
