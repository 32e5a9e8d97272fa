"""Avalanche's ER and ER-ACE on CIFAR-10, as a check of our baselines against code that is not ours.

    python -m benchmarks.outside [METHOD ...]

It installs Avalanche apart, and adds the missing runs to results/benchmarks/avalanche/, which
notebook 17 shows. Each takes about ten minutes of one core. They are no evidence of the study's.
"""

import gzip
import subprocess
import sys

from benchmarks.race import avalanche_python
from cl_core._internal.files import atomically, workspace

METHODS, SEEDS = ("ER", "ER-ACE"), range(3)

if __name__ == "__main__":
    scratch = workspace() / "build" / "benchmark"
    scratch.mkdir(parents=True, exist_ok=True)
    python = avalanche_python(scratch)
    for seed in SEEDS:
        for method in sys.argv[1:] or METHODS:
            name = f"{method.lower()}_s{seed}.json"
            if not (kept := workspace() / f"results/benchmarks/avalanche/{name}.gz").exists():
                print(f"Avalanche's {method}, seed {seed}", flush=True)
                command = [python, "-m", "benchmarks.avalanche_trial", method, seed, scratch / name]
                with (scratch / f"{name}.log").open("wb") as log:  # Avalanche warns at every step
                    subprocess.run(list(map(str, command)), check=True, stdout=log, stderr=log)
                with atomically(kept) as file:
                    file.write(gzip.compress((scratch / name).read_bytes(), mtime=0))
