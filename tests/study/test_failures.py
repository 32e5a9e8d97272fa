"""A failure costs only its own runs, and a learner is whole or says that it is not."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

import nbformat
import pytest
import torch

from cl_core import BC, OBC, DivergedError, Learner, StudyError, SweepError, run, sweep
from cl_core._internal import seeding
from cl_core.methods import ER
from cl_core.study.store import Store
from cl_core.study.sweep import local
from cl_core.study.sweep import run as sweeping
from cl_core.study.sweep.jobs import Expected
from cl_course import notebooks
from helpers import ROOT, assert_same, batches, experiment, measured, teach, wait_for

posix_only = pytest.mark.skipif(os.name != "posix", reason="It sends POSIX signals.")


class FailsLate(OBC):
    def step(self, state, classifier, memory):
        assert state.step < 12, "my bug"


class FailsAtOnce(OBC):
    def setup(self, state):
        raise ValueError("my bug")


class FailsAtTheEnd(BC):
    def output_layer(self, state, classifier, memory):
        sys.exit(0)


class Diverges(OBC):
    def step(self, state, classifier, memory):
        classifier.weight.data.fill_(torch.nan)


class Exits(ER):
    def loss(self, state, new, replayed):
        sys.exit(0)


@pytest.mark.parametrize("checkpoints", [0, 60])
def test_failing_corrections_and_methods_cost_only_their_own_runs(checkpoints, monkeypatch):
    monkeypatch.setattr("cl_core.study.checkpoints.SECONDS", checkpoints)
    bad = [FailsLate(ER()), FailsAtOnce(ER()), FailsAtTheEnd(ER()), Diverges(ER()), Exits()]
    good = [experiment(name) for name in ("er", "er+aobc")]
    with pytest.raises(SweepError) as failure:
        sweep([*map(experiment, bad), *good], workers=1, store="store")
    assert len(failure.value.failures) == 5 and len(failure.value.frame) == 2
    for one, stored in zip(good, Store("store").find(e.key() for e in good).values(), strict=True):
        assert measured(stored) == measured(run(one, store="alone"))


class InProcess:
    """Stands in for a worker's process, so that forty jobs take no time."""

    def submit(self, function, *arguments):
        (future := Future()).set_result(function(*arguments))
        return future

    def shutdown(self, **_):
        pass


@pytest.mark.parametrize("bad", [1, 3])
def test_workers_that_fail_fast_do_not_take_the_queue(bad, monkeypatch):
    monkeypatch.setattr(local.Local, "_new_pool", lambda _: InProcess())
    tries = []

    def work(job, device):
        tries.append(job)
        if device == "full":
            return "out of memory"
        time.sleep(0.005)
        return {20: "a bug", 30: Expected("diverged")}.get(job, [job])

    pool = local.Local(["full"] * bad + ["fine"] * (4 - bad))
    outcomes = [future.result(60) for future in [pool.submit(work, job) for job in range(40)]]
    pool.shutdown()
    assert [job for job, outcome in enumerate(outcomes) if outcome != [job]] == [20, 30]
    assert tries.count(30) == 1 and len(tries) <= 40 + bad + 2


def test_a_gpu_gets_a_few_workers_by_default(monkeypatch):
    def refuse(self, devices, threads):
        raise StudyError(str(len(devices)))

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(sweeping.loky, "cpu_count", lambda **_: 64)
    monkeypatch.setattr(local.Local, "__init__", refuse)
    with pytest.raises(StudyError, match=r"^4$"):
        sweep([experiment(seed=seed) for seed in range(9)], device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="This machine's GPU does start.")
def test_a_gpu_that_cannot_start_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(StudyError, match="driver"):
        run(experiment(), device="cuda")


def cut_short(learner, batch, line, how):
    """Call `how` before the n-th line of our code that `observe` runs. False if there is none."""
    left = line

    def trace(frame, event, _):
        nonlocal left
        if "cl_core" not in frame.f_code.co_filename:
            return None
        left -= event == "line"
        if event == "line" and left == 0:
            how()
        return trace

    sys.settrace(trace)
    try:
        with suppress(KeyboardInterrupt):
            learner.observe(*batch)
    finally:
        sys.settrace(None)
    return left <= 0


def fail():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "how", [fail, lambda: signal.raise_signal(signal.SIGINT)], ids=["raise", "ctrl-c"]
)
def test_stopped_at_any_line_a_learner_is_whole_or_refuses(how, home, monkeypatch):
    monkeypatch.setattr(seeding, "_TURN", threading.RLock())  # a stop may skip its release

    def made():
        return teach(Learner("cbrs+aobc", torch.nn.Flatten(), memory=2), [(x[:2], [0, 0])])

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    x = batches(1)[0][0]
    before, after, refused, line = made(), made(), 0, 1
    after.observe(*(batch := (x[2:4], [1, 1])))
    with torch.enable_grad(), torch.random.fork_rng([]):
        while cut_short(learner := made(), batch, line, how):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            torch.set_grad_enabled(True)
            line += 1
            try:
                contents = learner.state_dict()
            except StudyError:
                refused += 1
                with pytest.raises(StudyError, match="middle of step"):
                    learner.observe(*batch)
                with pytest.raises(StudyError, match="middle of step"):
                    learner.save("never.pt")
            else:
                assert_same(contents, (before, after)[learner.state.step - 1].state_dict())
    signal.signal(signal.SIGINT, handler)
    # One real Ctrl-C waits for the end of the step, so it never costs the learner.
    assert learner.state.step == 2 and bool(refused) == (how is fail)


def test_a_learner_that_can_no_longer_predict_never_replaces_a_good_file():
    learner, x = (
        Learner("er+obc", "mlp", standardise=False),
        torch.randn(10, 4, generator=torch.Generator()),
    )
    learner.observe(x, [0, 1] * 5)
    learner.save("learner.pt")
    learner.observe(x.index_fill(0, torch.tensor(0), 1e30), [0, 1] * 5)
    with pytest.raises(DivergedError):
        learner.save("learner.pt")
    assert Learner.load("learner.pt").state.step == 1


def test_a_workspace_that_cannot_be_written_is_not_needed(home, monkeypatch):
    (home / "a file").touch()  # nothing can be made below it, even by root
    monkeypatch.setenv("CL_CORE_HOME", str(home / "a file"))
    assert run(experiment(), store="elsewhere").key in Store("elsewhere").find([experiment().key()])


@posix_only
def test_ctrl_c_does_not_wait_for_a_notebook(home):
    notebook = notebooks.read(ROOT / "notebooks" / "00_start_here.ipynb")
    code = "import pathlib, time; pathlib.Path('started').touch(); time.sleep(600)"
    notebook.cells = [nbformat.v4.new_code_cell(code)]
    nbformat.write(notebook, "slow.ipynb")
    command = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from cl_core import cli; sys.exit(cli.main(['reproduce', 'slow.ipynb']))"
    )
    with subprocess.Popen([sys.executable, "-c", command], stderr=subprocess.DEVNULL) as process:
        wait_for((home / "started").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
