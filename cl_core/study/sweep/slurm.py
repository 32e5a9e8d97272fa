"""Jobs on a Slurm cluster, through submitit."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from cl_core._internal.errors import InputError, StudyError, one_of, optional, whole
from cl_core._internal.files import workspace

#: For how many seconds `squeue` may fail, as while the controller restarts, before a sweep ends.
PATIENCE = 1800.0
_REQUEUES = 100
_LONGEST_PAUSE = 30.0  # seconds between two questions to Slurm
_DISK_SECONDS = 15


class Slurm(Executor):
    """One Slurm job for each trajectory. `minutes` is its time limit.

    A job that reaches the limit is requeued, and goes on from its checkpoint, so the nodes must
    share this folder. `cluster="local"` runs submitit's stand-in for Slurm on this machine.
    """

    def __init__(
        self,
        partition: str | None = None,
        account: str | None = None,
        gpus: int = 0,
        minutes: int = 240,
        memory_gb: int = 6,
        cpus: int = 1,
        cluster: str = "slurm",
        folder: Path | None = None,
    ) -> None:
        submitit = optional("submitit", "slurm")
        options: dict[str, Any] = {"timeout_min": whole("The time limit", minutes, least=3)}
        if whole("gpus", gpus):
            options["gpus_per_node"] = gpus
        logs = (folder or workspace() / "build" / "slurm") / "%j"
        if one_of("cluster", cluster, ["slurm", "local"]) == "local":
            self.submitit = submitit.LocalExecutor(logs, max_num_timeout=_REQUEUES)
            options["visible_gpus"] = range(gpus)
        else:
            if not shutil.which("sbatch"):
                raise InputError("Slurm's sbatch is not on the PATH. Run this on a login node.")
            self.submitit = submitit.AutoExecutor(logs, "slurm", slurm_max_num_timeout=_REQUEUES)
            where = {"name": "cl-core", "slurm_partition": partition, "slurm_account": account}
            options |= {name: value for name, value in where.items() if value}
            options["mem_gb"] = whole("memory_gb", memory_gb, least=1)
            options["cpus_per_task"] = whole("cpus", cpus, least=1)
        self.submitit.update_parameters(**options)
        self.jobs: list[Any] = []
        self._is_real = cluster == "slurm"
        self._pending: dict[Future, Any] = {}
        self._closed = threading.Event()
        self._poller = threading.Thread(target=self._poll, daemon=True)
        self._poller.start()

    def submit(self, fn: Callable, /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            # From inside a job, its own SLURM_ variables would shape the new one.
            cluster = {name: value for name, value in os.environ.items() if "SLURM_CONF" in name}
            with import_module("submitit").helpers.clean_env():
                # These variables say where the cluster is, so they must survive the cleaning.
                os.environ.update(cluster)
                self.jobs.append(self.submitit.submit(_Requeued(fn), *args, **kwargs))
        except Exception as error:
            raise InputError(f"Slurm refused the job: {str(error).strip()}") from None
        self._pending[future] = self.jobs[-1]
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future in list(self._pending) if cancel_futures else []:
            future.cancel()
        while wait and self._pending:
            time.sleep(0.1)
        self._closed.set()

    def _poll(self) -> None:
        """submitit has no futures. The longer the wait has been, the less often Slurm is asked."""
        started = asked = answered = time.monotonic()
        while not self._closed.wait(0.5):
            pending, now = dict(self._pending), time.monotonic()
            ended, lost = [], None
            if not pending:
                answered = now
            elif now - asked >= min((now - started) / 20, _LONGEST_PAUSE):
                asked = now
                try:
                    ended, answered = self._ended(list(pending.values())), now
                except (OSError, subprocess.SubprocessError) as error:
                    if now - answered > PATIENCE:
                        lost = str(getattr(error, "stderr", None) or error).strip()
            for future, job in pending.items():
                self._settle(future, job, job in ended, lost)

    def _settle(self, future: Future, job: Any, has_ended: bool, lost: str | None) -> None:
        """Give the `future` its outcome, if there is one. `lost` is why Slurm cannot be asked."""
        try:
            if future.cancelled():
                job.cancel(check=False)
                future.set_running_or_notify_cancel()
            elif has_ended or (lost and job.paths.result_pickle.exists()):
                future.set_result(_result_of(job) if self._is_real else job.result())
            elif lost:
                raise StudyError(
                    f"squeue keeps failing ({lost}). The job was not cancelled, and stores its "
                    "records if it finishes."
                )
        except Exception as error:
            with suppress(InvalidStateError):
                future.set_exception(StudyError(f"Slurm job {job.job_id}: {error}"))
        if future.done():
            del self._pending[future]

    def _ended(self, jobs: list[Any]) -> list[Any]:
        """One question for all. submitit's own test takes a suspended job for one that has ended,
        and without Slurm's accounting it never notices one that was cancelled."""
        if not self._is_real:
            return [job for job in jobs if job.done()]
        # A user's SQUEUE_STATES, SQUEUE_PARTITION and the like would hide jobs that are alive.
        unfiltered = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
        command = ["squeue", "--me", "--noheader", "--all", "--format=%i"]
        queued = subprocess.check_output(
            command, env=unfiltered, stderr=subprocess.PIPE, text=True, timeout=120
        ).split()
        return [job for job in jobs if job.job_id not in queued]


def _result_of(job: Any) -> Any:
    """The answer of a job that has left the queue. A shared disk may show it a little late."""
    for _ in range(_DISK_SECONDS):
        if job.paths.result_pickle.exists():
            return job.result()
        time.sleep(1)
    raise StudyError(f"It was cancelled or killed before it had finished. See {job.paths.folder}.")


class _Requeued:
    """submitit requeues a callable that has `checkpoint` when its time is nearly up."""

    def __init__(self, fn: Callable) -> None:
        self.fn = fn

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def checkpoint(self, *args: Any, **kwargs: Any) -> Any:
        return import_module("submitit").helpers.DelayedSubmission(self, *args, **kwargs)
