"""`run` one experiment or `sweep` many. Both train only what the store lacks."""

import time
import uuid
import warnings
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import loky

from cl_core._internal.devices import find_device, find_devices
from cl_core._internal.errors import InputError, SweepError, whole
from cl_core._internal.files import why_unwritable, workspace
from cl_core._internal.progress import Progress
from cl_core.data.dataset import unedited
from cl_core.learner import Learner
from cl_core.study.experiment import Experiment
from cl_core.study.keys import key_of
from cl_core.study.records import Record, Result, rows_to_frame
from cl_core.study.store import Store, scratch_store
from cl_core.study.sweep import cost, executors
from cl_core.study.sweep.jobs import OTHER_CODE, Job, cause_of, numerics, work
from cl_core.study.sweep.tally import Tally, tell_of_repeats, warn_if_near_chance
from cl_core.study.train import Trajectory

if TYPE_CHECKING:
    import pandas as pd

WORKERS_A_GPU = 4  #: by default, since each holds its own copy of the dataset on the card


def run(
    experiment: Experiment,
    *,
    device: str = "cpu",
    threads: int = 1,
    store: Store | Path | str | None = None,
    force: bool = False,
) -> Result:
    """The experiment's result: from the store if it is there, and otherwise trained here.

    Args:
        experiment: What to run.
        device: `"cpu"`, `"cuda"` or `"mps"`.
        threads: Threads for each run. Results depend on it in the last bits, which training
            amplifies.
        store: The folder of records. By default it is `build/results/`, and the study's own records
            are found too.
        force: Train it again even if it is stored. A repeat of one of the study's records is
            returned to this call alone.

    Example:
        >>> result = run(Experiment("fashion-mini", "er+obc", backbone="mlp", per_class=20))
        >>> 0 < result.accuracy < 100
        True
    """
    find_device(device)
    store = _as_store(store)
    for job in plan([experiment], store, threads, force):
        _check_writable(store)
        with Progress(str(experiment), 1) as progress:
            result = Result(job.run(device, progress.update)[0])
        warn_if_near_chance(result)
        tell_of_repeats([result], store)
        return result
    return store.find([key := experiment.key()])[key]


def train(experiment: Experiment, *, device: str = "cpu", threads: int = 1) -> Learner:
    """The trained `Learner` of the very run that `run(experiment)` scores.

    Records hold no weights, so this always trains. It answers with the labels that your data
    had, and with class numbers for a built-in dataset.
    It takes images, so a frozen network's cached features are not used, and the last bits of its
    weights may differ from those of the recorded run.

    Args:
        experiment, device, threads: As for `run`.

    Example:
        >>> learner = train(Experiment("fashion-mini", "er+obc", backbone="mlp", per_class=20))
        >>> learner.state.step
        20
    """
    if not isinstance(experiment, Experiment):
        raise InputError(f"Expected an Experiment, not {experiment!r}.")
    with numerics(whole("threads", threads, least=1)), Progress(str(experiment), 1) as progress:
        trajectory = Trajectory({"": experiment}, device, measured=False)
        trajectory.run(progress.update)
    learner, data = trajectory.learner, trajectory.feed.data
    learner.labels.load_state_dict({"classes": data.labels, "container": "array"})
    learner.inputs.headings = data.headings
    return learner


def sweep(
    experiments: Iterable[Experiment],
    workers: int | None = None,
    *,
    executor: Executor | str = "local",
    device: str = "cpu",
    threads: int = 1,
    store: Store | Path | str | None = None,
    force: bool = False,
) -> "pd.DataFrame":
    """Run what is missing, and return a frame with one row for each distinct experiment.

    Experiments that differ only in their correction share one training run. If runs fail the
    others still finish, and a `SweepError` at the end holds the causes and the frame.

    Args:
        experiments: What to run. The rows keep this order.
        workers: How many processes train at once. By default there is one for each core, and
            at most four for each GPU.
        executor: `"local"`, `"slurm:partition=gpu,gpus=1"`, `"dask:ADDRESS"` or any
            `concurrent.futures` executor (docs/sweeps.md).
        device: As for `run`. The workers are dealt over the GPUs that it names.
        threads, store, force: As for `run`.

    Example:
        >>> frame = sweep(Experiment("cifar10", method) for method in ("er", "er+obc"))  # recorded
        >>> frame["method"].tolist()
        ['er', 'er+obc']
    """
    experiments, store = list(experiments), _as_store(store)
    with unedited():
        jobs = plan(experiments, store, threads, force)
        keys = list(dict.fromkeys(experiment.key() for experiment in experiments))
    kind = executors.kind_of(executor)
    devices = find_devices(device) if executor == "local" else [device]
    if workers is None and devices[0] != "cpu":
        workers = min(count_workers(None, threads), WORKERS_A_GPU * len(devices))
    workers = count_workers(workers, threads)
    tally = Tally(jobs, store)
    if jobs:
        _check_writable(store)
        shared_disk = kind in ("local", "slurm")
        jobs = tally.with_data() if shared_disk else jobs
        with tally.progress:
            if executor != "local" or min(workers, len(jobs)) > 1:
                with executors.opened(executor, min(workers, len(jobs)), devices, threads) as pool:
                    jobs = _run_on(pool, jobs, device, kind, tally)
            _run_here(jobs, devices[0], tally)
        tell_of_repeats(tally.trained, store)
    stored = store.each(key for key in keys if key not in tally.rows and key not in tally.failures)
    rows = tally.rows | {result.key: result.row() for result in stored}
    frame = rows_to_frame([rows[key] for key in keys if key in rows])
    frame.attrs["store"] = str(store.folder)  # so that plots can find the whole records
    if tally.failures:
        raise SweepError(list(tally.failures.values()), frame)
    return frame


@unedited()
def plan(
    experiments: Iterable[Experiment], store: Store, threads: int = 1, force: bool = False
) -> list[Job]:
    """The missing experiments, grouped by trajectory, longest first."""
    threads, described = whole("threads", threads, least=1), {}
    for experiment in experiments:
        if not isinstance(experiment, Experiment):
            raise InputError(f"Expected an Experiment, not {experiment!r}.")
        config = experiment.config()
        described[key_of(config)] = experiment, config
    stored = set() if force else {result.key for result in store.each(described, brief=True)}
    jobs: dict[str, Job] = {}
    attempt = uuid.uuid4().hex[:8]
    for key, (experiment, config) in described.items():
        unseen = experiment.blind_spots()
        if unseen or key not in stored:
            name = experiment.trajectory_key() + "-uncached" * bool(unseen)
            if name not in jobs:
                jobs[name] = Job(name, {}, {}, threads, force, store, _scratch(store), attempt)
            jobs[name].experiments[key], jobs[name].configs[key] = experiment, config
        if unseen:
            why = f"uses {' and '.join(unseen)}, which no key can follow"
            jobs[name] = _uncached(jobs[name], why)
    return sorted(jobs.values(), key=cost.weight, reverse=True)


def count_workers(workers: int | None, threads: int = 1) -> int:
    """`workers`, or by default as many as the cores allow at `threads` each."""
    if workers is None:
        return max(1, loky.cpu_count(only_physical_cores=True) // threads)
    return whole("workers", workers, least=1)


def _run_here(jobs: list[Job], device: str, tally: Tally) -> None:
    for job in jobs:
        try:
            if job.store and not job.is_as_planned():
                job = _uncached(job, "has changed since the sweep began, perhaps by its own hand")
            outcome: list[Record] | str = job.run(device, partial(tally.advance, job))
        except (Exception, SystemExit) as error:
            outcome = cause_of(error)
        tally.end(job, outcome)


def _run_on(pool: Executor, jobs: list[Job], device: str, kind: str, tally: Tally) -> list[Job]:
    """Returns the jobs that only this process can train as they were meant."""
    shared_disk, ours = kind in ("local", "slurm"), []
    pending: dict[Future, Job] = {}

    def take_back(job: Job) -> None:
        if kind == "slurm":  # a login node is no place to train
            tally.end(job, OTHER_CODE if job.store else "It cannot be keyed, so run it locally.")
        else:
            ours.append(job)

    try:
        for job in jobs:
            if job.store is None:  # what a key cannot follow, a pickle cannot carry either
                take_back(job)
                continue
            sent = job if shared_disk else replace(job, store=None, scratch=None)
            job.clear_progress()  # left by a sweep that was killed
            try:
                pending[pool.submit(work, sent.payload(), device)] = job
            except InputError as refusal:  # a queue that is full must not cancel what it took
                if not pending:
                    raise
                tally.end(job, str(refusal))
        look_at = 0.0
        while pending:
            for future in wait(pending, timeout=1, return_when=FIRST_COMPLETED).done:
                job = pending.pop(future)
                try:
                    outcome = future.result()
                    for record in [] if shared_disk or isinstance(outcome, str) else outcome:
                        if "failure" not in record:
                            tally.store.put(record)
                except Exception as error:
                    outcome = cause_of(error)
                if outcome == OTHER_CODE:
                    warnings.warn(OTHER_CODE, stacklevel=3)
                    take_back(job)
                else:
                    tally.end(job, outcome)
            if time.monotonic() >= look_at:  # seldom on a cluster, whose disk everybody shares
                look_at = time.monotonic() + (30 if kind == "slurm" else 0.5)
                for job in pending.values():
                    tally.advance(job, job.progress())
    finally:
        for future in pending:
            future.cancel()
    return ours


def _uncached(job: Job, why: str) -> Job:
    """The job without a store, so that it neither finds nor leaves a record."""
    name = next(iter(job.configs.values()))["method"]
    warnings.warn(f"The code or data of {name} {why}. It is trained, and not stored.", stacklevel=2)
    return replace(job, store=None, force=True)


def _scratch(store: Store) -> Path:
    """Where checkpoints and locks go: under `build/`, or else beside the records."""
    usual = workspace() / "build" / "checkpoints"
    existing = next(folder for folder in (usual, *usual.parents) if folder.exists())
    return store.folder / ".checkpoints" if why_unwritable(existing) else usual


def _as_store(store: Store | Path | str | None) -> Store:
    return scratch_store() if store is None else store if isinstance(store, Store) else Store(store)


def _check_writable(store: Store) -> None:
    """Find out now, and not after hours of training."""
    if reason := why_unwritable(store.folder):
        raise InputError(f"Cannot write records to {store.folder}: {reason}.")
