"""What ten times the records, the classes or the stream costs in time and in memory.

    python -m benchmarks.scale

It rewrites results/benchmarks/scale.json. Each size runs in a process of its own, so that its peak
memory is its own. The records are copies of the study's under other keys, and are thrown away.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from cl_core import Experiment, Learner, run
from cl_core._internal.files import atomically, shipped, workspace
from cl_core.data import Dataset, Split
from cl_core.study.provenance import provenance
from cl_core.study.store import Store

SIZES = {
    "records": (400, 4000),
    "classes": (100, 1000),
    "stream": (20_000, 200_000),
    "max_classes": (100, 100_000),
}


def copy_records(count: int, folder: Path) -> None:
    """Every published cell at 15 seeds, and then further seeds, each with a real record's body."""
    from cl_course.reproduction.published import published

    bodies = {
        r.config["dataset"]: r.record for r in Store(shipped("results")).each() if r.retention
    }
    cells = published().query("paper == 'obc'")[["dataset", "method", "memory"]].drop_duplicates()
    store = Store(folder, compress=True)
    for number, (dataset, method, memory) in enumerate(islice(cycle(cells.values), count)):
        planned = Experiment(dataset, method, memory, seed=number // len(cells))
        body = bodies.get(dataset, bodies["cifar100"])
        store.put(body | {"key": planned.key(), "config": planned.config()})


def vectors(classes: int, examples: int) -> Dataset:
    """Noisy copies of one point for each class, with ten of each to test on."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(classes, 32))

    def split(count: int) -> Split:
        labels = np.arange(count) % classes
        return Split((centres[labels] + rng.normal(size=(count, 32))).astype("f4"), labels)

    return Dataset("vectors", list(map(str, range(classes))), split(examples), split(10 * classes))


def prepared(what: str, size: int, folder: Path) -> Callable[[], object]:
    """The work to be timed."""
    if what == "records":
        from cl_course.reproduction import summary

        return lambda: summary.write(Store(folder), folder / "figures")
    if what == "max_classes":
        learner, x = Learner("er+obc", "mlp", max_classes=size), torch.randn(10, 32)
        learner.observe(x, range(10))

        def steps() -> None:
            for _ in range(1000):
                learner.observe(x, range(10))

        return steps
    data = vectors(size, 20_000) if what == "classes" else vectors(10, size)
    return lambda: run(Experiment(data, "er+obc", memory=2000), store=folder)


def measure_here(what: str, size: int, folder: Path) -> dict[str, float]:
    """Processor seconds, the peak memory, how much of it the work added, and the files' size."""
    torch.set_num_threads(1)
    work = prepared(what, size, folder)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    work()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    stored = sum(path.stat().st_size for path in folder.rglob("*.json*"))
    figures = {"seconds": seconds, "peak_mb": peak / 1024, "added_mb": (peak - before) / 1024}
    return {
        name: round(value, 2) for name, value in (figures | {"stored_mb": stored / 2**20}).items()
    }


def measure(what: str, size: int) -> dict[str, float]:
    """The same, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        if what == "records":
            copy_records(size, Path(folder))
        command = [
            sys.executable,
            "-W",
            "ignore",
            "-m",
            "benchmarks.scale",
            what,
            str(size),
            folder,
        ]
        return json.loads(subprocess.check_output(command))


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(measure_here(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))))
elif __name__ == "__main__":
    found = {what: {size: measure(what, size) for size in sizes} for what, sizes in SIZES.items()}
    with atomically(workspace() / "results" / "benchmarks" / "scale.json") as file:
        file.write(
            json.dumps({"provenance": provenance(torch.device("cpu"))} | found).encode() + b"\n"
        )
    for what, by_size in found.items():
        for size, figures in by_size.items():
            print(f"{what:12}{size:8,}", *(f"{name} {value:8}" for name, value in figures.items()))
