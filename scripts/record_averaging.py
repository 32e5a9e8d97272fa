"""The runs that test the hypotheses on averaging in results/hypotheses.md.

    python scripts/record_averaging.py decay|rivals|lengths [DEVICE]

`decay` chooses EMA's decay on held-out data, and writes results/searches/decay.csv, which `rivals`
reads. The other two add the records that `results/` lacks.
"""

import sys
from typing import Any

import pandas as pd

from cl_core import Experiment, sweep
from cl_core._internal.files import shipped
from cl_core.data import SiBlurry
from cl_core.study.store import evidence_store

CIFAR = ("cifar10", "cifar100")
SEARCH = shipped("results") / "searches" / "decay.csv"
DECAYS = (0.98, 0.99, 0.995, 0.997, 0.998, 0.999, 0.9995)
COMMON: dict[str, Any] = {"probes": 50, "precision": "bfloat16"}
SHUFFLED = COMMON | {"class_order": "shuffled"}
RIVALS = ["er", "er+obc", "er+ema", "er+even", "ace+ema", "er-las+ema"]
RIVALS += ["er+mean", "er+lda", "er+obc-balanced(decay=0.997)"]
RIVALS += ["er+lda(vote=2)", "er+even(vote=0)", "er+even(own=1)", "er+even(decay=0)"]


def averages(*decays: float) -> list[str]:
    """EMA's name with each of the `decays`."""
    return [f"er+ema(decay={decay})" for decay in decays]


def decay() -> list[Experiment]:
    """One run of ER on each dataset, which every decay reads."""
    return [
        Experiment(dataset, method, seed=100, validation=0.1, **SHUFFLED)
        for dataset in CIFAR
        for method in averages(*DECAYS)
    ]


def rivals() -> list[Experiment]:
    """Among them is EMA with the decay that was best on held-out data, by each of two measures."""
    searched = pd.read_csv(SEARCH).set_index("method").groupby("dataset")
    best = searched[["accuracy", "anytime"]].idxmax()
    return [
        Experiment(dataset, method, seed=seed, **SHUFFLED)
        for seed in range(5)
        for dataset in CIFAR
        for method in [*RIVALS, *best.loc[dataset]]
    ]


def lengths() -> list[Experiment]:
    """CIFAR-100 in tasks of 1,000 down to 100 steps, and without clear tasks."""
    streams: list[dict[str, Any]] = [SHUFFLED | {"tasks": tasks} for tasks in (5, 10, 20, 50)]
    streams.append(COMMON | {"stream": SiBlurry()})
    return [
        Experiment.under("swift", "cifar100", method, seed=seed, **stream)
        for seed in range(3)
        for stream in streams
        for method in ["er", "er+even", *averages(0.98, 0.99, 0.997, 0.999)]
    ]


if __name__ == "__main__":
    part, device = sys.argv[1], (sys.argv[2:] or ["cpu"])[0]
    if part == "decay":
        scores = sweep(decay(), device=device)
        columns = ["dataset", "method", "accuracy", "anytime", "newest_share"]
        scores[columns].round(2).to_csv(SEARCH, index=False)
    else:
        experiments = {"rivals": rivals, "lengths": lengths}[part]()
        sweep(experiments, device=device, store=evidence_store())
