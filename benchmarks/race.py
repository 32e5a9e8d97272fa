"""Us beside Avalanche, on two cores, with the same network, data and batch sizes."""

import os
import subprocess
import sys
import venv
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from cl_core.adapters.backbones import BACKBONES
from cl_core.data import load
from cl_core.models import Standardise

AVALANCHE = "avalanche-lib==0.6.0"
FOR_A_TRIAL = ("lazy-loader", "pooch")  #: our dependencies that Avalanche does not bring
STEPS = 15  #: of each contender in each round
#: Each set-up's contender, processes, and threads in each process.
SET_UPS = {
    "Avalanche ER, default (1 × 2 threads)": ("avalanche", 1, 2),
    "Avalanche ER, 2 × 1 thread": ("avalanche", 2, 1),
    "Avalanche ER, tuned, 2 × 1 thread": ("avalanche-tuned", 2, 1),
    "cl-core ER, 2 × 1 thread": ("er", 2, 1),
    "cl-core ER+OBC, 2 × 1 thread": ("er+obc", 2, 1),
    "cl-core ER+OBC, 1 × 2 threads": ("er+obc", 1, 2),
    "BLAS": ("peak-blas", 2, 1),
    "oneDNN": ("peak-onednn", 2, 1),
}


def avalanche_python(folder: Path) -> Path:
    """An environment of Avalanche's own, with the same PyTorch as ours and what `Trial` needs."""
    home = folder / "avalanche"
    python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        pins = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "torchvision")]
        command = [str(python), "-m", "pip", "install", "-q", AVALANCHE, *pins, *FOR_A_TRIAL]
        subprocess.run(command, check=True)
        (home / "installed").touch()
    return python


def step_gigaflops() -> float:
    network = BACKBONES["reduced-resnet18-stride2"](3)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(20, 3, 32, 32)).sum().backward()
    return counter.get_total_flops() / 1e9


def race(folder: Path, rounds: int) -> dict[str, list[float]]:
    """Steps a second on both cores together, in each round. The set-ups take turns."""
    python, data = avalanche_python(folder), load("cifar10")
    rows = np.flatnonzero(data.train.labels < 2)
    images = Standardise(*data.statistics)(torch.tensor(data.train.images[rows]))
    np.savez(folder / "first-task.npz", x=images.numpy(), y=data.train.labels[rows])

    with ExitStack() as stack:
        log = stack.enter_context((folder / "contenders.log").open("wb"))

        def start(name: str, threads: int) -> Any:
            env = os.environ | {"OMP_NUM_THREADS": str(threads)}
            if name == "avalanche-tuned":  # what `keep_freed_memory` does for us
                env |= {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
            interpreter = python if name.startswith("avalanche") else sys.executable
            script = Path(__file__).with_name("contender.py")
            command = [str(part) for part in (interpreter, script, name, threads, folder)]
            pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            return stack.enter_context(subprocess.Popen(command, env=env, stderr=log, **pipes))

        def answers(processes: list[Any]) -> list[bytes]:
            lines = [process.stdout.readline() for process in processes]
            if not all(lines):
                raise SystemExit(f"A contender failed: see {folder / 'contenders.log'}")
            return lines

        teams = {}
        for label, (name, processes, threads) in SET_UPS.items():
            teams[label] = [start(name, threads) for _ in range(processes)]
            answers(teams[label])
        rates: dict[str, list[float]] = {label: [] for label in teams}
        rng = np.random.default_rng(0)
        for _ in range(rounds):
            for label in rng.permutation(list(teams)):
                for process in teams[label]:
                    process.stdin.write(b"%d\n" % STEPS)
                    process.stdin.flush()
                rates[label].append(sum(STEPS / float(line) for line in answers(teams[label])))
    return rates
