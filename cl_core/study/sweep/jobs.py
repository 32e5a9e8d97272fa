"""The unit of a sweep: one trajectory, run under a lock and stored as soon as it ends."""

import io
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from filelock import FileLock

from cl_core._internal.devices import exact_arithmetic, keep_freed_memory
from cl_core._internal.errors import StudyError
from cl_core._internal.seeding import libraries_restored
from cl_core.data import Dataset, cache
from cl_core.data.dataset import unedited
from cl_core.study.codehash import code_digest
from cl_core.study.experiment import Experiment
from cl_core.study.keys import identity_of
from cl_core.study.records import Record, format_of, sealed
from cl_core.study.store import Store
from cl_core.study.train import Trajectory

# What `numerics` sets belongs to the whole process, so an executor's threads must take turns.
_ONE_AT_A_TIME = threading.RLock()
_EXHAUSTED = (MemoryError, torch.OutOfMemoryError)  # which is the worker's failure, whoever asked
#: What a worker answers instead of training something other than what the key stands for.
OTHER_CODE = (
    "The worker found other code or data than this sweep was planned with. Save your files, "
    "reload the modules that you changed, and set their values in the files themselves."
)


class Expected(str):
    """The cause of a failure that lies in the job, so that another worker would fare no better."""


@dataclass
class Job:
    """Experiments that share one pass over a stream, by their keys."""

    name: str
    experiments: dict[str, Experiment]
    configs: dict[str, dict[str, Any]]
    threads: int = 1
    force: bool = False
    #: Both are None for a worker that shares no disk with the parent.
    store: Store | None = None
    scratch: Path | None = None
    #: Tells a forced sweep's own checkpoints and features from those that it must not use.
    attempt: str = ""

    def file(self, suffix: str) -> Path:
        """The path of the job's checkpoint, lock or progress."""
        folder = self.scratch or Path(tempfile.gettempdir()) / f"cl-core-{Path.home().name}"
        return folder / f"{self.name}.{suffix}"

    def progress(self) -> float | None:
        """How far a worker has got, from 0 to 1, where that can be seen from here."""
        with suppress(OSError, ValueError):
            return float(self.file("progress").read_bytes())
        return None

    def clear_progress(self) -> None:
        """Windows cannot delete a file that is being read, and a leftover does no harm."""
        with suppress(OSError):
            self.file("progress").unlink(missing_ok=True)

    @unedited()
    def is_as_planned(self) -> bool:
        """Whether the code and the data that this process sees still have the job's keys."""
        return all(experiment.key() == key for key, experiment in self.experiments.items())

    def payload(self) -> bytes:
        """The job as bytes. With a shared disk, a user's data travels as a file that is mapped."""
        file, scratch = io.BytesIO(), self.scratch

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, thing: object) -> Any:
                if scratch and isinstance(thing, Dataset) and thing.train.images.nbytes > 2**24:
                    facts = thing.name, thing.ordered, thing.numbers, identity_of(thing)
                    label = code_digest(facts)
                    folder = scratch / f"data-{thing.fingerprint}-{label}"
                    cache.ensure(folder, lambda: thing)
                    return cache.read, (folder,)
                return super().reducer_override(thing)

        Pickler(file).dump(self)
        return file.getvalue()

    def run(self, device: str, report: Callable[[float], None]) -> list[Record]:
        """Train what is still missing, store it, and return all the job's records.

        A correction that fails is left out, and its record is just its `key` and its `failure`.
        """
        checkpoint = self.file(f"checkpoint-{self.attempt}" if self.force else "checkpoint")
        features = checkpoint.parent / "features"
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file("lock")), numerics(self.threads), unedited():
            if self.force:
                self.file("checkpoint").unlink(missing_ok=True)
            # Another sweep may have finished these runs while we waited for the lock.
            stored = self.store.find(self.experiments) if self.store and not self.force else {}
            records = [result.record for result in stored.values()]
            missing = {k: e for k, e in self.experiments.items() if k not in stored}
            # When one correction fails, the others go on from the checkpoint without it.
            trajectory: Any
            while missing:
                try:
                    attempt = self.attempt if self.force else ""
                    trajectory = Trajectory(missing, device, features, checkpoint, attempt=attempt)
                    trajectory.run(report)
                except (Exception, SystemExit) as error:
                    records.append({"key": _culprit(error, missing), "failure": cause_of(error)})
                    del missing[records[-1]["key"]]
                    trajectory = None  # so that two are never in memory together
                else:
                    records += [
                        self._stored(*each) for each in trajectory.monitor.records().items()
                    ]
                    break
            for leftover in checkpoint.parent.glob(f"{self.name}.checkpoint*"):
                leftover.unlink(missing_ok=True)
        return records

    def _stored(self, key: str, measured: Record) -> Record:
        head = {"format": format_of(measured), "key": key, "config": self.configs[key]}
        record = sealed(head | measured)
        if self.store:
            self.store.put(record)
        return record


def _culprit(error: BaseException, experiments: dict[str, Experiment]) -> str:
    """The key of the correction that raised the `error`. Any other error is raised again."""
    output = vars(error).get("output")
    is_the_workers = isinstance(error, _EXHAUSTED) or _is_requeue(error)
    if not isinstance(output, int) or len(experiments) == 1 or is_the_workers:
        raise error
    return list(experiments)[output]


def work(payload: bytes, device: str) -> list[Record] | str:
    """What a worker runs. It returns the records, or else what went wrong.

    Only plain data comes back. Unpickling a notebook's class in its own kernel would silently
    replace its methods with copies that no longer see edits to their helpers.
    """
    written_at = 0.0

    def report(fraction: float) -> None:
        nonlocal written_at
        if job.scratch and time.monotonic() - written_at >= 1:
            written_at = time.monotonic()
            with suppress(OSError):
                job.file("progress").write_bytes(str(fraction).encode())

    try:
        job: Job = cloudpickle.loads(payload)
        try:
            return job.run(device, report) if job.is_as_planned() else Expected(OTHER_CODE)
        finally:
            job.clear_progress()
    except (Exception, SystemExit) as error:
        if _is_requeue(error):
            raise
        return cause_of(error)


def _is_requeue(error: BaseException) -> bool:
    """At a time limit submitit ends the process from a signal handler, which is no failure."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_submitits = frame.f_globals.get("__name__", "").startswith("submitit.")
    return isinstance(error, SystemExit) and is_submitits


def cause_of(error: BaseException) -> str:
    """One line for a failure that we expect, and the place too for a fault in the code."""
    if isinstance(error, StudyError | OSError):
        return Expected(error) if isinstance(error, StudyError) else str(error)
    place = "".join(traceback.format_tb(error.__traceback__, limit=-3)).rstrip()
    return f"{type(error).__name__}: {error}\n{place}".rstrip()


@contextmanager
def numerics(threads: int) -> Iterator[None]:
    """Fix all that a result depends on beside its settings, and put it back afterwards."""
    keep_freed_memory()
    with _ONE_AT_A_TIME:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            with exact_arithmetic(), libraries_restored(), torch.autocast("cpu", enabled=False):
                yield
        finally:
            torch.set_num_threads(before)
