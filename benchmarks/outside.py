"""Avalanche's ER, ER-ACE and A-GEM, as a check of our baselines against code that is not ours.

    python -m benchmarks.outside [METHOD ...]

It installs Avalanche apart, and adds the missing runs to results/benchmarks/avalanche/, which
notebooks 14 and 17 show. Each takes about ten minutes of one core. They count in no verdict.
"""

import gzip
import subprocess
import sys
from pathlib import Path

from benchmarks.race import avalanche_python
from cl_core._internal.files import atomically, workspace

SEEDS = {"ER": 3, "ER-ACE": 3, "A-GEM": 1}  #: how many; our A-GEM has one run to compare with


def in_avalanche(method: str, seed: int) -> bytes:
    """The record of one run of `benchmarks.avalanche_trial`, as JSON."""
    scratch = workspace() / "build" / "benchmark"
    scratch.mkdir(parents=True, exist_ok=True)
    record = scratch / f"{method.lower()}_s{seed}.json"
    command = [avalanche_python(scratch), "-m", "benchmarks.avalanche_trial", method, seed, record]
    with record.with_suffix(".log").open("wb") as log:  # Avalanche warns at every step
        subprocess.run(list(map(str, command)), check=True, stdout=log, stderr=log)
    return record.read_bytes()


def keep(record: bytes, path: Path) -> None:
    """Compress the `record` to `path`."""
    with atomically(path) as file:
        file.write(gzip.compress(record, mtime=0))


if __name__ == "__main__":
    for method in sys.argv[1:] or SEEDS:
        for seed in range(SEEDS[method]):
            kept = workspace() / f"results/benchmarks/avalanche/{method.lower()}_s{seed}.json.gz"
            if not kept.exists():
                print(f"Avalanche's {method}, seed {seed}", flush=True)
                keep(in_avalanche(method, seed), kept)
