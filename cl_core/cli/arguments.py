"""From flags to the objects that several commands need."""

import argparse
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cl_core._internal.devices import find_devices
from cl_core._internal.errors import InputError
from cl_core.cli.parser import DATA, SLURM
from cl_core.data.own import resolve
from cl_core.settings import SETTINGS
from cl_core.study.experiment import Experiment

FINE_TUNING_PROBES = 20  #: on a folder of photos, the usual 200 would cost more than the training


def executor_of(options: argparse.Namespace) -> str:
    """The flags, in the form that `sweep` and the notebooks take."""
    executor = options.executor
    slurm = {name: value for name in SLURM if (value := getattr(options, name))}
    if slurm and not executor.startswith("slurm"):
        raise InputError(f"--{next(iter(slurm))} needs --executor slurm.")
    if options.scheduler and executor != "dask":
        raise InputError("--scheduler needs --executor dask.")
    if "time" in slurm:
        slurm["minutes"] = _minutes(slurm.pop("time"))
    details = options.scheduler or ",".join(f"{name}={value}" for name, value in slurm.items())
    return f"{executor}{',' if ':' in executor else ':'}{details}" if details else executor


def _minutes(limit: str) -> int:
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+)(?(2):\d\d)", limit)
    if not found:
        raise InputError(f"--time must be minutes, H:MM:SS or D-H:MM:SS, not {limit!r}.")
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (days * 24 + hours) * 60 + minutes


def given(options: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The value of each flag among these `names` that was used."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def experiment_of(options: argparse.Namespace, seed: int = 0) -> Experiment:
    """The experiment that the flags describe, with a user's data read."""
    protocol = given(options, ["memory", *(each.name for each in SETTINGS)])
    # Reading a large folder takes a while, so mistakes in the rest are looked for first.
    early = {name: getattr(options, name) for name in ("memory", "backbone", "image_size")}
    draft = Experiment(method=options.method, seed=seed, **early)
    if getattr(options, "executor", "local") == "local":
        find_devices(options.device)
    dataset = resolve(options.dataset, draft.framing, **given(options, DATA))
    experiment = Experiment.under(options.protocol, dataset, options.method, seed=seed, **protocol)
    if experiment.training().optimiser == "fine-tune" and "probes" not in protocol:
        return replace(experiment, probes=FINE_TUNING_PROBES)
    return experiment
