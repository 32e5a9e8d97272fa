"""Slurm's queue, faked and for real. The real one is used only if CL_CORE_TEST_SLURM is set."""

import os
import pickle
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_sweeps import checkpoints, contents, slow_network

from cl_core import SweepError, run, sweep
from cl_core.study.sweep.slurm import Slurm
from helpers import experiment, measured, wait_for

pytest.importorskip("submitit")
real = pytest.mark.skipif(
    not os.environ.get("CL_CORE_TEST_SLURM"), reason="It submits jobs to this machine's Slurm."
)


@pytest.fixture
def queue(home, monkeypatch):
    """Sets what a stand-in for squeue does. The stand-in for sbatch calls every job 7."""
    if os.name != "posix":
        pytest.skip("Its stand-ins are shell scripts.")
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")

    def script(name, body):
        (home / "draft").write_text(f"#!/bin/sh\n{body}\n", "utf-8")
        (home / "draft").chmod(0o755)
        (home / "draft").replace(home / name)

    for name in ("sbatch", "srun", "scancel", "sacct"):
        script(name, "echo Submitted batch job 7" if name == "sbatch" else "")
    return lambda body: script("squeue", f"echo >> '{home}/questions'\n{body}")


def finish(job, value):
    job.paths.result_pickle.write_bytes(pickle.dumps(("success", value)))


def wait_until_asked_twice(home):
    for _ in range(2):
        (home / "questions").unlink(missing_ok=True)
        wait_for((home / "questions").exists)


def test_a_job_has_ended_only_when_the_queue_answers_without_it(queue, home, monkeypatch):
    monkeypatch.setenv("SQUEUE_STATES", "PENDING")
    queue('[ -n "$SQUEUE_STATES" ] || echo 7')
    with Slurm() as slurm:
        future = slurm.submit(abs, -3)
        finish(slurm.jobs[0], 3)
        wait_until_asked_twice(home)
        queue("exit 1")
        wait_until_asked_twice(home)
        has_waited = not future.done()
        queue("echo 77")
    assert has_waited and future.result() == 3


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_queue_that_always_fails_is_given_up_on(has_finished, queue, monkeypatch):
    monkeypatch.setattr("cl_core.study.sweep.slurm.PATIENCE", 0.6)
    queue("echo Unable to contact slurm controller >&2; exit 1")
    with Slurm() as slurm:
        future = slurm.submit(abs, -3)
        if has_finished:
            finish(slurm.jobs[0], 3)
    if has_finished:
        assert future.result() == 3
    else:
        assert "Unable to contact slurm controller" in str(future.exception())


@pytest.fixture
def started(home, monkeypatch):
    """Submits one job that takes `seconds`, and waits until it has written a checkpoint."""

    def submit(seconds, **options):
        monkeypatch.setenv("PAUSE", str(seconds / 30))
        slurm, one = Slurm(memory_gb=2, **options), experiment(backbone=slow_network)
        done = background.submit(sweep, [one], executor=slurm, store="store")
        wait_for(lambda: checkpoints(home) or done.done(), 300)
        monkeypatch.delenv("PAUSE")
        return slurm.jobs[0], done, one

    with ThreadPoolExecutor(1) as background:
        yield submit


@real
def test_a_suspended_job_is_waited_for(started):
    job, done, one = started(20)
    subprocess.run(["scontrol", "suspend", job.job_id], check=True)
    time.sleep(25)
    assert not done.done()
    subprocess.run(["scontrol", "resume", job.job_id], check=True)
    done.result(300)
    assert list(contents("store").values()) == [measured(run(one, store="serial"))]


@real
def test_a_cancelled_job_is_reported(started):
    job, done, _ = started(200)
    subprocess.run(["scancel", job.job_id], check=True)
    with pytest.raises(SweepError, match=f"Slurm job {job.job_id}"):
        done.result(300)


@real
def test_a_job_that_reaches_its_limit_is_requeued_and_goes_on(started):
    job, done, one = started(130, minutes=3)
    done.result(900)
    assert job.stdout().count("Loading pickle") >= 2
    assert list(contents("store").values()) == [measured(run(one, store="serial"))]
