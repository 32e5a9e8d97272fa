"""Sweeps that are killed, interrupted, doubled, or spread over a cluster."""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
import torch

from cl_core import Experiment, InputError, SweepError, cli, run, sweep
from cl_core.methods import ER
from cl_core.study import checkpoints as saving
from cl_core.study.store import Store
from cl_core.study.sweep import cost, executors
from cl_core.study.sweep.run import plan
from helpers import EVERY_METHOD, ROOT, experiment, measured, small_network, toy, wait_for

posix_only = pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")


def contents(store):
    return {result.key: measured(result) for result in Store(store).everything()}


def slow_network():
    """The same numbers as the small network, slowly enough to be stopped in mid-stream."""
    saving.SECONDS = 0.05 if os.environ.get("PAUSE") else 60
    network = small_network()
    network.register_forward_hook(lambda *_: time.sleep(float(os.environ.get("PAUSE", 0))))
    return network


def grid():
    names = [name + tail for name in EVERY_METHOD for tail in ("", "+obc", "+bc")]
    return [experiment(name, backbone=slow_network, augment="crop-flip") for name in names]


@contextmanager
def sweeping(workers=2, pause=0.01):
    code = (
        # A shell's background job ignores Ctrl-C, and so do the processes that it starts.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"import test_sweeps as t; t.sweep(t.grid(), workers={workers}, store='store')"
    )
    env = os.environ | {"PAUSE": str(pause)}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=env, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def checkpoints(home):
    return list((home / "build" / "checkpoints").glob("*.checkpoint"))


def all_gone(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_for(lambda: not any(map(alive, processes)), seconds=30)


def test_a_killed_sweep_goes_on_to_the_same_results(home):
    with sweeping() as process:
        wait_for(lambda: checkpoints(home))
        time.sleep(random.Random(0).uniform(0, 0.5))
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(children) >= 2 and all_gone(children)
    assert len(contents("store")) < len(grid())
    sweep(grid(), workers=1, store="store")
    sweep(grid(), workers=1, store="unbroken")
    assert contents("store") == contents("unbroken")
    assert not checkpoints(home)


@pytest.mark.parametrize("name", EVERY_METHOD)
def test_every_method_resumes_from_its_checkpoint(name, home, monkeypatch):
    group = [experiment(name + tail, augment="crop-flip") for tail in ("", "+bc", "+obc")]
    stop, steps = random.Random(name).randrange(2, 16), []
    monkeypatch.setattr("cl_core.study.checkpoints.SECONDS", 0)

    def dies(fraction):
        if fraction * 16 > stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plan(group, Store("store"))[0].run("cpu", dies)
    # Fewer outputs than before, as after a kill between two of a group's records.
    plan(group[:0:-1], Store("store"))[0].run("cpu", lambda fraction: steps.append(fraction * 16))
    assert steps[0] == stop
    sweep(group[1:], workers=1, store="unbroken")
    assert contents("store") == contents("unbroken")


def test_a_damaged_checkpoint_is_passed_over():
    (job,) = plan([experiment()], Store("store"))
    job.file("checkpoint").parent.mkdir(parents=True)
    job.file("checkpoint").write_bytes(b"PK\3\4 and then nothing")
    assert measured(run(experiment(), store="store")) == measured(run(experiment(), store="fresh"))


@posix_only
def test_ctrl_c_leaves_no_worker(home):
    with sweeping(pause=0.2) as process:
        wait_for(lambda: checkpoints(home))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
    assert len(children) >= 2 and all_gone(children)


@posix_only
def test_a_kernel_interrupt_leaves_no_worker(home, monkeypatch):
    from jupyter_client.manager import start_new_kernel

    monkeypatch.setenv("PAUSE", "0.2")
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    manager, client = start_new_kernel()
    try:
        client.execute("import test_sweeps as t; t.sweep(t.grid(), workers=2)")
        wait_for(lambda: checkpoints(home))
        kernel = psutil.Process(manager.provisioner.pid)
        workers = [p for p in kernel.children() if "LokyProcess" in " ".join(p.cmdline())]
        manager.interrupt_kernel()
        assert len(workers) == 2 and all_gone(workers)
        assert manager.is_alive()
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_two_sweeps_share_one_store(home):
    with sweeping(1, pause=0.001) as first, sweeping(1, pause=0.002) as second:
        assert (first.wait(300), second.wait(300)) == (0, 0)
    sweep(grid(), workers=1, store="alone")
    assert contents("store") == contents("alone")
    assert len(list((home / "store").iterdir())) == len(grid())


class Crashes(ER):
    def step(self, state, new):
        os._exit(1)


class Faulty(ER):
    def loss(self, state, new, replayed):
        return undefined  # noqa: F821


def test_neither_a_dead_worker_nor_a_bug_stops_the_other_runs():
    with pytest.raises(SweepError) as failure:
        sweep([experiment(method) for method in (Crashes(), Faulty(), "er", "mro")], workers=2)
    assert failure.value.frame["method"].tolist() == ["er", "mro"]
    assert "worker died" in str(failure.value)
    assert "NameError" in str(failure.value) and "in loss" in str(failure.value)


def test_large_data_of_the_users_reaches_workers_as_a_file():
    big = toy(train=1100, shape=(1, 64, 64))
    few = [experiment(dataset=big, backbone="mlp", lr=0.001, steps=3, seed=s) for s in range(2)]
    assert len(plan(few, Store("store"))[0].payload()) < 10_000
    sweep(few, workers=2, store="store")
    sweep(few, workers=1, store="serial")
    assert contents("store") == contents("serial")


@pytest.fixture
def few():
    experiments = [experiment(name) for name in ("er", "er+obc", "gmed+bc")]
    sweep(experiments, workers=1, store="serial")
    return experiments


def test_any_executor_will_do(few):
    with ThreadPoolExecutor(2) as threads:
        sweep(few, executor=threads, store="store")
    assert contents("store") == contents("serial")


def test_dask_workers_need_no_shared_disk(few, home):
    distributed = pytest.importorskip("distributed")
    elsewhere = {"CL_CORE_HOME": str(home / "not shared"), "CL_CORE_RESULTS": str(home / "no")}
    options = {"threads_per_worker": 1, "dashboard_address": None, "env": elsewhere}
    with distributed.LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster:
        address = cluster.scheduler_address
        sweep(few, executor=f"dask:{address}", store="store")
    assert contents("store") == contents("serial")
    assert not (home / "no").exists() and not (home / "not shared").exists()


@posix_only
def test_submitit_gives_the_same_numbers(few):
    pytest.importorskip("submitit")
    sweep(few, executor="slurm:cluster=local", store="store")
    assert contents("store") == contents("serial")


@posix_only
def test_a_job_that_times_out_is_requeued(home, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setenv("PAUSE", "0.1")
    # Within ten minutes of the limit, submitit takes the signal for a time-out.
    slurm, one = executors.Slurm(cluster="local", minutes=9), grid()[1]
    with ThreadPoolExecutor(1) as background:
        done = background.submit(sweep, [one], executor=slurm, store="store")
        wait_for(lambda: checkpoints(home))
        for task in psutil.Process(int(slurm.jobs[0].job_id)).children():
            task.send_signal(signal.SIGUSR2)  # as Slurm does shortly before the limit
        done.result(120)
    slurm.shutdown()
    log = slurm.jobs[0].stdout()
    assert "timed-out" in log and log.count("Loading pickle") == 2
    monkeypatch.delenv("PAUSE")
    assert list(contents("store").values()) == [measured(run(one, store="serial"))]


@posix_only
def test_slurm_is_given_the_partition_account_gpus_and_time(home, monkeypatch, capsys):
    """This `sbatch` keeps the script that it is given, and refuses it."""
    pytest.importorskip("submitit")
    for name in ("sbatch", "srun"):
        (home / name).write_text(
            '#!/bin/sh\ncp "$1" script; echo "no such partition" >&2; exit 1', "utf-8"
        )
        (home / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}{os.pathsep}{os.environ['PATH']}")
    flags = "--executor slurm --partition gpu --account 007 --gpus 1 --time 1:30:00 --device cuda"
    assert cli.main(["compare", *flags.split()]) == 2
    assert "no such partition" in capsys.readouterr().err
    script = (home / "script").read_text("utf-8")
    for option in ("partition=gpu", "account=007", "gpus-per-node=1", "time=90", "signal=USR2"):
        assert f"#SBATCH --{option}" in script


def test_workers_are_dealt_over_the_gpus(monkeypatch):
    dealt = []

    def record(self, devices, threads):
        dealt.extend(devices)
        raise InputError("That is all that we wanted to see.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(executors.Local, "__init__", record)
    with pytest.raises(InputError):
        sweep([experiment(seed=seed) for seed in range(9)], workers=4, device="cuda")
    assert dealt == ["cuda:0", "cuda:1", "cuda:0", "cuda:1"]


@pytest.mark.parametrize("stem", ["step-times", "step-times-obc", "step-times-obc-fashion-mnist"])
def test_estimates_agree_with_the_stored_benchmarks(stem):
    stored = json.loads((ROOT / "results" / "benchmarks" / f"{stem}.json").read_text())
    times = {name: statistics.median(ms) for name, ms in stored["milliseconds"].items()}

    def estimate(name):
        planned = Experiment.under(stored["protocol"], "cifar10", name)
        return cost.passes(plan([planned], Store("none"))[0])[0]

    trained = [name for name in times if "+" not in name or name == "er+obc-sc"]
    # Beside ER's, GSS's step is nearly twice as long on the ResNet as on the CNN, and it has one
    # estimate for both.
    assert {name: estimate(name) / estimate("er") for name in trained} == {
        name: pytest.approx(times[name] / times["er"], rel=0.35 if name == "gss" else 0.25)
        for name in trained
    }


def test_the_estimate_counts_a_pass_once_only_if_it_is_shared():
    def looked_at(*names):
        (job,) = plan([Experiment("cifar10", name) for name in names], Store("none"))
        return cost.passes(job)[1]

    assert looked_at("er+obc", "er+obc(lr=1)") == looked_at("er+obc")
    for others in ("er", "er+obc"):  # 5,000 steps, with a draw of 50 in each
        assert looked_at(others, "er+obc-batch") - looked_at(others) == 5000 * 50


def test_the_longest_jobs_start_first():
    jobs = plan([experiment(name) for name in ("mro", "er", "mir", "cbrs+obc")], Store("none"))
    assert [c["method"] for job in jobs for c in job.configs.values()] == [
        "mir",
        "cbrs+obc",
        "er",
        "mro",
    ]
