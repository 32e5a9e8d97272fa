"""Score EMA's decays on held-out training data, and write results/searches/decay.csv.

    python scripts/search_decay.py

All the decays read one run of ER on each CIFAR set, with a seed that no test result uses. For
each dataset, notebook 18 takes the best decay by anytime accuracy and the best by final accuracy.
"""

from cl_core import Experiment, sweep
from cl_core._internal.files import shipped

DECAYS = (0.98, 0.99, 0.995, 0.997, 0.998, 0.999, 0.9995)

if __name__ == "__main__":
    scores = sweep(
        Experiment(
            dataset,
            f"er+ema(decay={decay})",
            seed=100,
            validation=0.1,
            class_order="shuffled",
            probes=50,
            precision="bfloat16",
        )
        for dataset in ("cifar10", "cifar100")
        for decay in DECAYS
    )
    columns = ["dataset", "method", "accuracy", "anytime", "newest_share"]
    scores[columns].round(2).to_csv(shipped("results") / "searches" / "decay.csv", index=False)
