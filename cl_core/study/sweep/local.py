"""Worker processes on this machine, from loky."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import loky
import psutil

from cl_core._internal.errors import StudyError
from cl_core.study.sweep.jobs import Expected, cause_of


class Local(Executor):
    """One worker process for each entry of `devices`. A job is given its worker's device.

    Each worker has a pool to itself, because one dead process fails every future of its pool.
    A worker on which a job fails is set aside while the job is tried on others. If the job succeeds
    there, the fault was the worker's, as when a GPU has no memory left, and it gets no more work.
    """

    def __init__(self, devices: list[str], threads: int = 1) -> None:
        self._environment = {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
        self._pools = [self._new_pool() for _ in devices]
        self._devices, self._free = devices, list(range(len(devices)))
        self._proven: set[int] = set()  # the workers that have finished a job
        self._aside: set[int] = set()
        self._feeders = ThreadPoolExecutor(len(devices))
        self._lock, self._closed = threading.Condition(), False

    def submit(self, fn: Callable, /, *args: Any, **kwargs: Any) -> Future:
        return self._feeders.submit(self._run, fn, args[0])

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._feeders.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        for pool in self._pools:
            pool.shutdown(wait=True, kill_workers=True)

    def _new_pool(self) -> Any:
        return loky.ProcessPoolExecutor(
            1, initializer=_die_with, initargs=(os.getpid(),), env=self._environment
        )

    def _run(self, fn: Callable, payload: bytes) -> Any:
        suspects: list[int] = []
        while True:
            with self._lock:
                self._lock.wait_for(lambda: self._free or self._closed)
                if self._closed:
                    raise StudyError("The sweep was stopped.")
                worker = self._free.pop(0)
            outcome = self._attempt(worker, fn, payload)
            with self._lock:
                self._lock.notify_all()
                if not isinstance(outcome, str):
                    self._proven.add(worker)
                    self._free.append(worker)
                    for faulty in suspects:
                        self._pools[faulty].shutdown(wait=False, kill_workers=True)
                    return outcome
                suspects.append(worker)
                self._aside.add(worker)
                is_last = len(self._aside) == len(self._pools)
                # Blame the job once it fails on a second worker that has completed other jobs.
                is_confirmed = len(suspects) > 1 and worker in self._proven
                if isinstance(outcome, Expected) or is_last or is_confirmed:
                    self._aside -= set(suspects)
                    self._free += suspects
                    return outcome

    def _attempt(self, worker: int, fn: Callable, payload: bytes) -> Any:
        for _ in range(2):  # the second try goes on from the checkpoint
            try:
                with self._lock:
                    if self._closed:
                        break
                    future = self._pools[worker].submit(fn, payload, self._devices[worker])
                return future.result()
            except loky.BrokenProcessPool:
                with self._lock:
                    if not self._closed:
                        self._pools[worker] = self._new_pool()
            except Exception as error:
                return cause_of(error)
        return "Its worker died twice. It may have run out of memory."


def _die_with(parent_id: int) -> None:
    """loky's workers would outlive a killed parent, and go on writing files."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us itself

    def watch() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
