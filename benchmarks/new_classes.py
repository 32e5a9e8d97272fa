"""How well each output layer knows a class that has just arrived, on a real network's features.

    python -m benchmarks.new_classes FOLDER

FOLDER is ETH-80 as scripts/eth80.py lays it out. It also needs tinyImageNet and timm's weights, and
rewrites results/benchmarks/new-classes.json, which notebook 18 reads.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cl_core import Learner, data
from cl_core._internal.files import workspace
from cl_core.names import as_method
from cl_core.study.provenance import provenance
from cl_core.study.sweep.jobs import numerics

NETWORK, SIDE = "timm/mobilenetv3_small_100.lamb_in1k", 128
LAYERS = ("cbrs+even", "cbrs+ncm", "cbrs+obc", "cbrs+aobc")
SCALES = (0.05, 1, 20)  #: the mean length of a feature vector
JUST_ARRIVED = 20  #: examples of a class, after which it is tested with no further step
LAST = 4  #: this many classes, at the end of the stream, are tested so


def by_class(split: data.Split, classes: int, count: int) -> Tensor:
    """The features of `count` images of each of the first `classes`, as [class, image, feature]."""
    rng = np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(split.labels == c))[:count] for c in range(classes)]
    images = torch.tensor(split.images[np.concatenate(rows)])
    network = Learner("er", NETWORK, freeze=True, image_size=SIDE)
    network.prepare(images[:1])
    return network.features(images).view(classes, count, -1)


def arrivals(train: Tensor, test: Tensor, seed: int) -> Iterator[np.ndarray]:
    """Classes come one by one. Yields each layer's accuracy on [the old ones, the newest]."""
    classes, count, _ = train.shape
    rng = np.random.default_rng(seed)
    order = rng.permutation(classes)
    learner = Learner(LAYERS[0], "identity", 20 * classes, seed)
    for name in LAYERS[1:]:
        learner.attach(as_method(name))
    for place, label in enumerate(order):
        for step, rows in enumerate(rng.permutation(count).reshape(-1, 10), start=1):
            learner.observe(train[label, rows], [place] * 10)
            if 10 * step == JUST_ARRIVED and place >= classes - LAST:
                seen = test[order[: place + 1]]
                said = [learner.predict(seen.flatten(0, 1), n) for n in range(len(LAYERS))]
                answers = np.reshape(said, (len(LAYERS), place + 1, -1))
                recall = 100 * (answers == np.arange(place + 1)[:, None]).mean(2)
                yield np.stack([recall[:, :-1].mean(1), recall[:, -1]], axis=1)


def measured(name: str, dataset: data.Dataset, classes: int, *counts: int) -> Iterator[dict]:
    """A row for each scale, seed and layer. `counts` are a class's training and test images."""
    train, test = map(by_class, (dataset.train, dataset.test), (classes, classes), counts)
    for scale in SCALES:
        factor = scale / train.norm(dim=2).mean()
        for seed in range(3):
            means = np.mean([*arrivals(factor * train, factor * test, seed)], axis=0).round(2)
            for layer, (old, new) in zip(LAYERS, means.tolist(), strict=True):
                row = {"dataset": name, "classes": classes, "scale": scale, "seed": seed}
                yield row | {"method": layer, "old": old, "new": new}


if __name__ == "__main__":
    found: dict[str, Any] = {"provenance": provenance(torch.device("cpu"))}
    with numerics(1), warnings.catch_warnings(action="ignore"):  # the odd scales are on purpose
        found["rows"] = [
            *measured("eth80", data.read(sys.argv[1], size=SIDE), 8, 200, 120),
            *measured("tiny-imagenet", data.load("tiny-imagenet"), 150, 50, 20),
        ]
    target = workspace() / "results" / "benchmarks" / "new-classes.json"
    target.write_text(json.dumps(found) + "\n", encoding="utf-8")
