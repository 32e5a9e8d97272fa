"""An experiment's examples, in the order in which they arrive, and those that it is tested on."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cl_core._internal.devices import send
from cl_core.streams import Stream, class_incremental, deal_classes, split_by_class, split_in_time
from cl_core.streams.orders import in_order
from cl_core.streams.task_free import task_free
from cl_core.study.experiment import Experiment


class Feed:
    """`images` and `labels` are the whole training set, and `stream` says which arrive when."""

    images: Tensor
    test: tuple[Tensor, np.ndarray]

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.data = experiment, experiment.data()
        self.labels = self.data.train.labels.astype(np.int64)
        seed = experiment.training().seed
        split = split_in_time if experiment.keeps_order else split_by_class
        kept, self.held = split(self.labels, seed, experiment.validation, experiment.per_class)
        self.stream = _stream_of(experiment, self.labels, kept)
        self.steps = min(experiment.steps or len(self.stream), len(self.stream))
        self._arrivals = self.stream.arrivals(self.labels)

    def deliver(self, train: Tensor, test: Tensor) -> None:
        """Take the dataset's two parts as a learner takes them, on its device."""
        self.images, self.test = train, (test, self.data.test.labels.astype(np.int64))
        if self.experiment.validation:
            self.test = train[torch.from_numpy(self.held)], self.labels[self.held]

    def batch(self, step: int) -> tuple[Tensor, list[int]]:
        """The examples that arrive at `step`, and their class numbers."""
        rows = self.stream.batch(step)
        return self.images[send(rows, self.images.device)], self.labels[rows].tolist()

    def seen(self, step: int) -> list[int]:
        """The classes up to and including `step`, in order of first appearance."""
        return [label for label, first in self._arrivals.items() if first <= step]


def _stream_of(experiment: Experiment, labels: np.ndarray, among: np.ndarray) -> Stream:
    settings, seed, size = experiment.settings(), experiment.training().seed, experiment.batch_size
    if experiment.order:
        return in_order(experiment.order, labels, seed, size, among)
    tasks = deal_classes(experiment.size[0], settings["tasks"], settings["class_order"], seed)
    if experiment.stream != "tasks":
        return task_free(str(experiment.stream), labels, tasks, seed, size, among)
    stream = class_incremental(labels, tasks, seed, size, among)
    return replace(stream, order=among, shuffled=False) if experiment.keeps_order else stream
