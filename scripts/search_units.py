"""Choose the constants of `cl_core/units.py`, one at a time, on held-out training data.

    python scripts/search_units.py banking77.npz vit.npz outdoor.npz

Each file has vectors `x` and labels `y` (or `x_train` and `y_train`); docs/your-model.md says where
they are from. scikit-learn's digits, wine and cancer, and the sample's pixels, are added. The
streams are sorted by class, and a quarter of each class is held out and scored.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from cl_core import OBC, DivergedError, Even, Learner, data, units
from cl_core.methods import ER
from cl_core.streams import class_incremental, deal_classes, split_by_class

TABLE = Path(__file__).parents[1] / "results" / "searches" / "units.csv"
#: Each constant's values, and the learner that it bears on.
TRIED: dict[str, tuple[list[float], dict[str, Any]]] = {
    "FOR_OUTPUT_LAYER": ([50, 100, 200, 400], {"backbone": "identity"}),
    "MOST_GAIN": ([1, 4, 8], {"backbone": "identity"}),
    "FOR_MLP": ([100, 200, 400, 800], {"backbone": "mlp"}),
    "RELATIVE_RATE": ([5, 10, 20, 40], {"backbone": "mlp", "optimiser": "adam"}),
    "CLIP": ([3, 10], {"backbone": "identity"}),
}
EXAMPLES = 3000  #: at most, in a stream


def sources(paths: list[str]) -> Iterator[tuple[Any, ...]]:
    for path in map(Path, paths):
        with np.load(path) as file:
            yield path.stem, *(file.get(name, file.get(f"{name}_train")) for name in "xy")
    yield "digits", *load_digits(return_X_y=True)
    yield "wine", *load_wine(return_X_y=True)
    yield "cancer", *load_breast_cancer(return_X_y=True)
    sample = data.load("fashion-mini").train
    pixels, shirts = (
        sample.images.reshape(len(sample.images), -1) / 255,
        np.isin(sample.labels, [0, 6]),
    )
    yield "pixels", pixels, sample.labels
    yield (
        "shirts",
        pixels[shirts],
        sample.labels[shirts],
    )  # two classes, and columns that go together


def scores(x: np.ndarray, y: np.ndarray, seed: int, **settings: Any) -> dict[str, float]:
    y = np.unique(y, return_inverse=True)[1]
    classes = int(y.max()) + 1
    kept, held = split_by_class(y, seed, 0.25, EXAMPLES // classes)
    stream = class_incremental(
        y, deal_classes(classes, min(5, classes), "shuffled", seed), seed, 10, kept
    )
    learner = Learner(ER(), memory=max(len(kept) // 5, 10), seed=seed, batch_size=10, **settings)
    outputs = {"er": 0, "er+obc": learner.attach(OBC(ER())), "er+even": learner.attach(Even(ER()))}
    try:
        for step in range(1, len(stream) + 1):
            learner.observe(x[stream.batch(step)], y[stream.batch(step)])
        return {
            m: 100 * np.mean(learner.predict(x[held], n) == y[held]) for m, n in outputs.items()
        }
    except DivergedError:
        return dict.fromkeys(outputs, np.nan)


def search(paths: list[str]) -> Iterator[dict[str, Any]]:
    for name, x, y in sources(paths):
        for constant, (values, settings) in TRIED.items():
            for value in [None, *values]:  # None is the data as it comes, not standardised
                for seed in range(100, 102):
                    with patch.object(units, constant, value or 0):
                        found = scores(x, y, seed, standardise=bool(value), **settings)
                    yield {"data": name, "constant": constant, "value": value, "seed": seed} | found


if __name__ == "__main__":
    frame = pd.DataFrame(search(sys.argv[1:])).round(2)
    frame.to_csv(TABLE, index=False, lineterminator="\n")
    print(frame.groupby(["constant", "value"], dropna=False)[["er", "er+obc", "er+even"]].mean())
