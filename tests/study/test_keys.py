"""One key stands for one result: on any executor, and after any edit of code, settings or data."""

import random
import re
import sys
import types
import zipfile

import cloudpickle
import numpy as np
import pytest
import torch

from cl_core import Experiment, data, run, sweep
from cl_core.data import Dataset, Split, cache
from cl_core.methods import ER
from cl_core.study import weights
from cl_core.study.store import Store
from cl_course.grid import Runs
from cl_course.paper_tables import paper_table
from helpers import ROOT, TOY, experiment, measured, toy

#: Ways to reach a value: what is defined, and the expression that gives the value `@` back.
ROUTES = [
    ("def h_(): return @", "h_()"),
    ("def h_(x=@): return x", "h_()"),
    ("def h_(*, x=@): return x", "h_()"),
    ("h_ = (lambda x: lambda: x)(@)", "h_()"),
    ("h_ = functools.partial(lambda x: x, @)", "h_()"),
    ("h_ = functools.cache(lambda: @)", "h_()"),
    ("def h_(): return h_.w\nh_.w = @", "h_()"),
    ("h_ = {'w': @}.get", "h_('w')"),
    ("h_ = collections.defaultdict(lambda: @)", "h_.default_factory()"),
    ("h_ = types.SimpleNamespace(w=[@])", "h_.w[0]"),
    ("h_ = np.array([@])", "float(h_[0])"),
    ("h_ = torch.tensor(float(@))", "float(h_)"),
    ("class C_(dict):\n def w(s): return @\nh_ = C_()", "h_.w()"),
    ("class C_(float):\n def w(s): return @\nh_ = C_()", "h_.w()"),
    ("class C_(list): pass\nh_ = C_()\nh_.w = @", "h_.w"),
    ("class C_(typing.NamedTuple):\n a: int\n def w(s): return @\nh_ = C_(1)", "h_.w()"),
    ("class C_(enum.Enum):\n A = 1\n def w(s): return @\nh_ = C_.A", "h_.w()"),
    ("class C_:\n w = property(lambda s: @)\nh_ = C_()", "h_.w"),
    ("class C_:\n def __getstate__(s): return {}\nh_ = C_()\nh_.w = @", "h_.w"),
    ("class T_(type):\n def w(c): return @\nclass C_(metaclass=T_): pass", "C_.w()"),
    ("h_ = functools.singledispatch(lambda x: 0)\nh_.register(int, lambda x: @)", "h_(1)"),
    (
        "class G_(torch.autograd.Function):\n forward = staticmethod(lambda c, x: x * @)\n"
        "h_ = G_.apply",
        "float(h_(torch.ones(())))",
    ),
]
#: Where the edit is. Each gives 1 or 2, as the value of `config.W` or as its own text says.
EDITS = [
    *(("", use, use) for use in ("config.W", "getattr(config, 'W')", "vars(config)['W']")),
    ("def first(c): return c.W", "first(config)", "first(config)"),
    ("class Options: values = config", "Options.values.W", "Options.values.W"),
    ("def late():\n import config as c\n return [c][0].W", "late()", "late()"),
    ("", "1", "2"),
    ("", "float(torch.ones(()).clamp(max=2))", "float(torch.ones(()).clamp(min=2))"),
    ("", "dict(a=1, b=2)['a']", "dict(b=1, a=2)['a']"),
    (
        "a = torch.no_grad()(lambda: 1 + torch.is_grad_enabled())\n"
        "b = torch.enable_grad()(lambda: 1 + torch.is_grad_enabled())\nh = [a, b][config.W - 1]",
        "h()",
        "h()",
    ),
]
HEAD = "import collections, enum, functools, types, typing, config, numpy as np, torch\n"
HEAD += "from cl_core.methods import ER\n"


@pytest.fixture
def written(home, monkeypatch):
    """Runs a user's cell beside a module `config`, and returns its names."""
    monkeypatch.syspath_prepend(home)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def execute(cell, w=1):
        (home / "config.py").write_text(f"W = {w}", "utf-8")
        sys.modules.pop("config", None)
        exec(HEAD + cell, vars(module := types.ModuleType("__main__")))
        return module

    yield execute
    sys.modules.pop("config", None)


def method_using(expression):
    return f"\nclass M(ER):\n def factor(self): return {expression}"


@pytest.mark.parametrize("seed", range(5 * len(ROUTES)))
def test_an_edit_behind_any_chain_of_helpers_changes_the_key(seed, written):
    rng = random.Random(seed)
    routes = [*rng.sample(ROUTES, rng.randrange(3)), ROUTES[seed % len(ROUTES)]]
    setup, *versions = EDITS[seed % len(EDITS)] if seed >= len(ROUTES) else ("", "1", "2")

    def key(value):
        cell, expression = setup, versions[value - 1]
        for number, (definition, use) in enumerate(routes):
            definition, use = (
                re.sub(r"\b([hCTG])_", rf"\g<1>{number}", t) for t in (definition, use)
            )
            cell, expression = f"{cell}\n{definition.replace('@', expression)}", use
        method = written(cell + method_using(expression), value).M()
        found = Experiment(method=method).key()
        assert method.factor() == value  # so the edit does change what the method computes
        return found

    assert key(1) != key(2) and key(1) == key(1)


def test_moving_a_statement_out_of_a_try_changes_the_key(written):
    inside = "def h(x):\n try:\n  y = 1 / x\n  return y\n except ZeroDivisionError:\n  return 0"
    outside = "def h(x):\n y = 1 / x\n try:\n  return y\n except ZeroDivisionError:\n  return 0"
    methods = [written(cell + method_using("h(0)")).M() for cell in (inside, outside)]
    assert len({Experiment(method=method).key() for method in methods}) == 2


@pytest.mark.parametrize("route", [0, 3, 6, 7, 9, 11, 12, 15, 17])
def test_a_worker_finds_the_key_of_what_it_is_sent(route, written):
    definition, use = ROUTES[route]
    sent = Experiment(method=written(definition.replace("@", "config.W") + method_using(use)).M())
    key = sent.key()  # before unpickling, which replaces the class's methods
    assert cloudpickle.loads(cloudpickle.dumps(sent)).key() == key


def test_every_edit_of_the_data_changes_the_key():
    def relabel(d):
        d.train.labels[0] = 1

    def repaint(d):
        d.test.images[-1, 0, -1, -1] ^= 1

    def rename(d):
        d.classes[0] = "other"

    mine = toy()
    planned = experiment(dataset=mine)
    found = [planned.key()]
    for edit in (relabel, repaint, rename):
        edit(mine)
        found.append(planned.key())
    for shape in [(1, 4, 16), (4, 4, 4)]:
        parts = [Split(s.images.reshape(-1, *shape), s.labels) for s in (mine.train, mine.test)]
        found.append(experiment(dataset=Dataset("toy", mine.classes, *parts)).key())
    assert len(set(found)) == 6


def test_edits_stay_in_the_users_own_copy():
    np.savez("d.npz", x=TOY.train.images, y=TOY.train.labels)
    before = Experiment("d.npz")
    key, fingerprint = before.key(), data.load("fashion-mini").fingerprint
    for mine in (data.read("d.npz"), data.load("fashion-mini")):
        mine.train.images[:] //= 16
    assert before.key() == key and data.load("fashion-mini").fingerprint == fingerprint
    before.dataset.train.images[:] = 0
    assert Experiment("d.npz").key() == key != before.key()


def test_pretrained_weights_are_part_of_the_key(monkeypatch):
    timm, found = pytest.importorskip("timm"), []
    for value in (1.0, 2.0):
        network = torch.nn.Linear(1, 1).requires_grad_(False)
        network.weight.fill_(value)
        monkeypatch.setattr(timm, "create_model", lambda *_, made=network, **__: made)
        weights.weights_digest.cache_clear()
        found.append(Experiment(backbone="timm/anything").key())
    weights.weights_digest.cache_clear()
    assert found[0] != found[1]


def test_what_no_key_can_follow_is_trained_each_time_and_never_stored(written, home):
    cell = "W = 1\nclass M(ER):\n def loss(s, *a): return globals()['W'] * ER.loss(s, *a)"
    module, scores = written(cell), []
    for module.W in (1, 0):
        with pytest.warns(UserWarning, match="uses globals.*not stored"):
            scores.append(sweep([experiment(module.M(), seed=s) for s in (0, 1)], 2).bias[0])
    assert scores[0] != scores[1] and not list(home.rglob("*.json"))


def test_a_method_that_changes_its_own_code_is_stored_only_while_it_is_as_keyed(written, home):
    cell = "LOG = []\nclass M(ER):\n def loss(s, *a): LOG.append(1); return ER.loss(s, *a)"
    method = written(cell).M()
    with pytest.warns(UserWarning, match="has changed since"):
        assert len(sweep([experiment(method, seed=seed) for seed in (0, 1)], workers=1)) == 2
    assert len(list(home.rglob("*.json"))) == 1


@pytest.mark.parametrize("executor", ["local", "dask"])
def test_workers_never_train_other_code_than_the_key(executor, written, home):
    pytest.importorskip("distributed")
    module = written("class M(ER):\n def loss(s, *a): return config.W * ER.loss(s, *a)")
    module.config.W = 0.1  # which a worker, reading the file, does not see
    grid = [experiment(module.M(), seed=seed) for seed in (0, 1)]
    with pytest.warns(UserWarning, match="found other code"):
        spread = sweep(grid, workers=2, executor=executor, store="spread")
    assert spread.equals(sweep(grid, workers=1, store="serial"))
    assert len(Store("spread").everything()) == 2


class Noisy(ER):
    def loss(self, state, new, replayed):
        return (np.random.rand() + random.random()) * super().loss(state, new, replayed)


def test_global_generators_are_seeded_for_a_run_and_handed_back():
    before = np.random.get_state()[1].tolist(), random.getstate()
    first = run(experiment(Noisy()), store="first")
    assert before == (np.random.get_state()[1].tolist(), random.getstate())
    np.random.rand(), random.random()
    assert measured(first) == measured(run(experiment(Noisy()), store="second"))


def test_a_callers_precision_does_not_reach_a_run():
    class Looks(ER):
        def step(self, state, new):
            assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
            assert not torch.is_autocast_enabled("cpu")
            super().step(state, new)

    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("This PyTorch has only the older flags.")
    conv, matmul = torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    before = conv.fp32_precision, matmul.fp32_precision
    try:
        conv.fp32_precision, matmul.fp32_precision = "ieee", "bf16"
        with torch.autocast("cpu"):
            run(experiment(Looks(), steps=2))
        assert matmul.fp32_precision == "bf16"
    finally:
        conv.fp32_precision, matmul.fp32_precision = before


class ReadsAFile(ER):
    def loss(self, state, new, replayed):
        weight, stop = np.loadtxt("settings.txt")
        if state.step == stop:
            raise KeyboardInterrupt
        return weight * super().loss(state, new, replayed)


@pytest.fixture
def interrupted(home, monkeypatch):
    """Leaves a checkpoint of step 11, trained with a weight that has since been changed."""
    monkeypatch.setattr("cl_core.study.checkpoints.SECONDS", 0)
    np.savetxt("settings.txt", [0.1, 12])
    with pytest.raises(KeyboardInterrupt):
        run(experiment(ReadsAFile()))
    np.savetxt("settings.txt", [1, 0])
    (path,) = home.rglob("*.checkpoint")
    return path


def test_force_starts_from_the_beginning(interrupted):
    forced = [measured(run(experiment(ReadsAFile()), force=True)) for _ in range(2)]
    assert forced[0] == forced[1]


def test_damage_inside_a_checkpoint_is_noticed(interrupted):
    with zipfile.ZipFile(interrupted) as archive, interrupted.open("r+b") as file:
        file.seek(max(archive.infolist(), key=lambda i: i.file_size).header_offset + 200)
        file.write(bytes(500))
    resumed = measured(run(experiment(ReadsAFile())))
    assert resumed == measured(run(experiment(ReadsAFile()), force=True))


def test_damage_inside_a_cached_dataset_is_noticed(home):
    assert cache.ensure(home / "cache", toy).fingerprint == TOY.fingerprint
    with (home / "cache" / "train-images.npy").open("r+b") as file:
        file.seek(1000)
        file.write(bytes(64))
    assert cache.read(home / "cache") is None
    assert cache.ensure(home / "cache", toy).fingerprint == TOY.fingerprint


def test_two_protocols_never_share_a_cell_and_only_the_papers_meets_its_value():
    orders = ["fixed", range(9, -1, -1)]
    grid = [Experiment("fashion-mnist", seed=s, class_order=o) for o in orders for s in range(3)]
    runs = Runs(grid, Store(ROOT / "results"))
    assert [len(found) for found in runs.cells.values()] == [3, 3]
    ours, paper = paper_table("", runs, ["accuracy"], table=1).rows
    assert all(ours[2:]) and paper[2:] == ["83.4 ± 0.5", "15", "", ""]
