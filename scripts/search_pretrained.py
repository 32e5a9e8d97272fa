"""The search behind the defaults for pretrained networks, on ETH-80 as eth80.py lays it out.

    python scripts/search_pretrained.py eth80 frozen|unfrozen [NETWORK ...]

It adds the missing rows to results/searches/pretrained.csv. Each run trains on train/ with seed
100. Defaults are chosen by `held_out`, the accuracy on val/. `test` shows how far they are from
the best that a search could have found there. A run that diverged has no scores.
"""

import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from cl_core import Experiment, data
from cl_core._internal.errors import DivergedError
from cl_core._internal.files import shipped, workspace
from cl_core.data.own.framing import Framing
from cl_core.study.sweep.jobs import numerics
from cl_core.study.train import Trajectory

NETWORKS = {
    "mobilenet": "timm/mobilenetv3_small_100.lamb_in1k",
    "vit": "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "resnet": "timm/resnet18.a1_in1k",
}
#: Side, optimiser and rate. The first of each is the baseline, with the study's own SGD.
GRIDS = {
    "frozen": [(32, "sgd", 0.1)]
    + [(side, "sgd", lr) for side in (112, 224) for lr in (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)],
    "unfrozen": [
        *[(32, "sgd", 0.1), (112, "sgd", 0.01), (112, "adam", 1e-4)],
        *[(112, "fine-tune", lr) for lr in (1e-4, 3e-5, 1e-5)],
        (224, "fine-tune", 3e-5),
    ],
}
#: The grids take the features as they come. The setting that they chose is also run standardised.
CHOSEN = {"frozen": (224, "sgd", 0.1), "unfrozen": (224, "fine-tune", 3e-5)}
SETTING = ["network", "frozen", "side", "optimiser", "lr", "standardise"]


def both_splits(folder: Path, framing: Framing) -> tuple[data.Dataset, int]:
    """The dataset whose test set is val/ and then test/, and how many examples val/ has."""
    held, tested = (data.read(folder, size=framing, exclude=other) for other in ("test", "val"))
    parts = zip(vars(held.test).values(), vars(tested.test).values(), strict=True)
    return replace(held, test=data.Split(*map(np.concatenate, parts))), len(held.test.labels)


def scores(dataset: data.Dataset, held: int, methods: list[str], **settings: Any) -> list[dict]:
    """One training run, and each output layer's accuracy on the two splits."""
    group = {name: Experiment(dataset, name, seed=100, **settings) for name in methods}
    rows: list[dict[str, Any]] = [
        {"method": m, "held_out": np.nan, "test": np.nan} for m in methods
    ]
    with numerics(1), suppress(DivergedError):
        cache = workspace() / "build/checkpoints/features"
        (run := Trajectory(group, cache=cache, measured=False)).run()
        (images, labels), seen = run.feed.test, {}
        for output, row in zip(run.learner.outputs, rows, strict=True):
            if output.decay not in seen:
                seen[output.decay] = output.features(images)
            right = output.logits(seen[output.decay]).argmax(1).numpy() == labels
            row |= {"held_out": 100 * right[:held].mean(), "test": 100 * right[held:].mean()}
    return rows


def search(folder: Path, kind: str, network: str, table: Path) -> None:
    """Run the settings of one grid that `table` lacks."""
    frozen, backbone, read = kind == "frozen", NETWORKS[network], {}
    own: Any = Framing.of(backbone)
    shared = ["er", "er+obc", "er+ncm", "er+even" if frozen else "er+even(decay=0)"]
    groups = [shared, ["slda"]] if frozen else [shared]
    rows_wanted = [*((*each, False) for each in GRIDS[kind]), (*CHOSEN[kind], True)]
    for side, optimiser, lr, standardise in rows_wanted:
        setting = dict(
            zip(SETTING, [backbone, frozen, side, optimiser, lr, standardise], strict=True)
        )
        if table.exists() and setting in pd.read_csv(table)[SETTING].to_dict("records"):
            continue
        if side not in read:
            read[side] = both_splits(folder, own._replace(size=side) if side > 32 else Framing(32))
        options: Any = {"backbone": backbone, "freeze": frozen, "optimiser": optimiser, "lr": lr}
        options["standardise"] = standardise
        options["image_size"] = side if side <= 32 else None  # which would otherwise be enlarged
        rows = [setting | row for names in groups for row in scores(*read[side], names, **options)]
        frame = pd.DataFrame(rows).round({"held_out": 2, "test": 2})
        with FileLock(workspace() / "build" / "search.lock"):
            frame.to_csv(table, mode="a", header=not table.exists(), index=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[3:] or NETWORKS:
        search(Path(sys.argv[1]), sys.argv[2], name, shipped("results") / "searches/pretrained.csv")
