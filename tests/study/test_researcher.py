"""From one's own method to a paper's table: options, logs, curves, cost, streams and models."""

import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from pytest import approx
from scipy import stats

from cl_core import Experiment, InputError, Learner, gflops, metrics, run, sweep, train
from cl_core.data import SiBlurry
from cl_core.methods import ER
from cl_core.names import as_method
from cl_core.report import compare, method_label, plots, results_of
from cl_core.study.records import Result
from cl_core.study.store import Store
from cl_core.study.sweep.run import plan
from cl_course import notebooks
from cl_course.reproduction.evidence import follows_protocol
from cl_course.study import Study
from helpers import TOY, experiment, measured, python, teach
from without_kernels import run_cells


@dataclass(frozen=True)
class Scaled(ER):
    factor: float = 1.0
    lr: float = 0.5

    def loss(self, state, new, replayed):
        state.log("step", state.step)
        state.log("twice", torch.tensor([2.0 * state.step], requires_grad=True))
        return self.factor * super().loss(state, new, replayed)


def seeds(*methods, count=3, **settings):
    grid = [
        experiment(method, seed=seed, **settings) for method in methods for seed in range(count)
    ]
    return sweep(grid, workers=1)


def test_options_are_columns_and_the_winners_name_goes_back_in():
    frame = seeds(Scaled(factor=0.001), Scaled(), "er+obc(smoothing=0.3)", count=1, validation=0.2)
    assert frame["factor"].tolist()[:2] == [0.001, 1] and frame["scaled_lr"][0] == 0.5
    assert (frame["obc_smoothing"][2], frame["smoothing"][2], frame["lr"][0]) == (0.3, 0, 0.1)
    assert as_method(frame["method"][0] + "+obc").method == Scaled(factor=0.001)
    assert run(Experiment("cifar10", "er+obc")).row()["obc_batch_size"] == 50  # an older record
    assert len(compare(frame).rows) == 3 and compare(frame).rows[1][-1] == "1"


def test_a_class_is_found_by_module_but_never_through_a_file(home, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (home / "theirs.py").write_text("from cl_core.methods import ER\nclass Mine(ER): pass", "utf-8")
    teach(Learner("er", "mlp")).save("learner.pt")
    torch.save(torch.load("learner.pt") | {"outputs": ["theirs:Mine"]}, "learner.pt")
    with pytest.raises(InputError, match="Unknown method"):
        Learner.load("learner.pt")
    record = run(Experiment("cifar10")).record
    forged = Result(record | {"config": record["config"] | {"method": "theirs:Mine"}})
    assert not follows_protocol(forged) and forged.row() and "theirs" not in sys.modules
    assert str(Experiment(method="theirs:Mine(smoothing=0.1)+obc")).startswith(
        "Mine(smoothing=0.1)"
    )
    del sys.modules["theirs"]
    for name, cause in [("os:getcwd", "not a subclass"), ("er+Scaled", "not a correction")]:
        with pytest.raises(InputError, match=cause):
            as_method(name)


def test_a_table_takes_any_numeric_column_marks_the_best_and_has_a_label():
    frame = seeds("er", "derpp+obc")
    frame["watts_%"] = [3.0, 4, 8, 1, 2, 3]
    frame["size"] = [10] * 3 + [20] * 3
    table = compare(
        frame,
        metrics=["watts_%", "size"],
        differences=["watts_%"],
        best={"watts_%": "min"},
        label="t:a_b",
    )
    half = np.ptp(stats.ttest_rel([1, 2, 3], [3, 4, 8]).confidence_interval()) / 2
    assert table.rows[1] == ["DER++ + OBC", "2.00 ± 2.48", f"-3.00 ± {half:.2f}", "20.0", "3", "3"]
    assert table.bold == {(1, 1)} and "& $-$3.00" in table.latex()
    assert r"\textbf{2.00 $\pm$ 2.48}" in table.latex() and r"\label{t:a_b}" in table.latex()
    assert "**2.00" in table.markdown() and "<b>2.00" in table._repr_html_()
    frame["newest_share"] = [0.5] * 3 + [1.2] * 3
    assert compare(frame, metrics=["newest_share"], best=True).bold == {(1, 1)}
    with pytest.raises(InputError, match="A label takes"):
        compare(frame, label=r"x}\input{secret")
    assert method_label("derpp(alpha=1)+obc") == "DER++(alpha=1)+OBC"


def test_a_table_says_why_rows_cannot_be_paired():
    grid = [experiment("er"), experiment("ace", lr=0.01), experiment("mro", seed=1)]
    note = compare(sweep(grid, workers=1)).note
    assert "ACE has no Δ where ER has no run with lr 0.01." in note
    assert "MRO has no Δ where ER has no run with one of its seeds." in note


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed.")
def test_latex_compiles_the_table(home):
    frame = seeds("er", "bic", Scaled(factor=0.5), count=2).assign(**{"a_b & 5%": 1.5})
    compare(frame, metrics=["forgetting", "a_b & 5%"], best=True, label="tab:x").save("table")
    head = r"\documentclass{article}\usepackage{booktabs,adjustbox}"
    (home / "paper.tex").write_text(
        rf"{head}\begin{{document}}\input{{table}}\end{{document}}", "utf-8"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)


def test_logs_are_thinned_to_means_survive_a_restart_and_leave_the_key_alone(monkeypatch):
    monkeypatch.setattr("cl_core.study.monitor.LOGGED_POINTS", 4)
    monkeypatch.setattr("cl_core.study.checkpoints.SECONDS", 0)
    planned = experiment(Scaled(), steps=14)
    key = planned.key()

    def dies(fraction):
        if fraction > 0.4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plan([planned], Store("store"))[0].run("cpu", dies)
    result = run(planned, store="store")
    assert result.logged["step"] == {"step": [4, 8, 12, 14], "value": [2.5, 6.5, 10.5, 13.5]}
    assert result.logged["twice"]["value"] == [5, 13, 21, 27] and result.key == key == planned.key()


def test_a_band_is_the_t_interval_over_the_seeds():
    frame = sweep([experiment(seed=seed, probes=16) for seed in range(3)], 1, store="elsewhere")
    _, (ax,) = plots.panels(1)
    plots.curves(ax, frame, "accuracy", window=1)
    values = np.array([result.test_curve["accuracy"] for result in results_of(frame)["er"]])
    assert ax.lines[0].get_ydata() == approx(values.mean(0))
    corners, step = ax.collections[0].get_paths()[0].vertices, values.std(0).argmax()
    low, high = stats.ttest_1samp(values[:, step], 0).confidence_interval()
    band = corners[corners[:, 0] == step + 1, 1]
    assert (band.min(), band.max()) == approx((low, high))
    with pytest.raises(InputError, match="Did you mean 'retention'"):
        plots.curves(ax, frame, "retension")


def backwards(labels, rng):
    return np.lexsort((rng.random(len(labels)), -labels))[: 120 + rng.integers(40)]


@pytest.mark.parametrize(
    "stream", [{"tasks": [2, 1, 1]}, {"stream": "si-blurry"}, {"stream": backwards}]
)
def test_every_stream_averages_over_seeds_in_tables_and_curves(stream):
    frame = seeds(Scaled(), "er+obc", **stream)
    assert [row[-2] for row in compare(frame, metrics=["anytime", "newest_share"]).rows] == [
        "3"
    ] * 2
    for name in ("retention", "argmax_bias", "newest_share", "stored_loss", "step"):
        _, (ax,) = plots.panels(1)
        assert "(n = 3)" in plots.curves(ax, frame, name).get_legend().get_texts()[0].get_text()


def test_tasks_may_differ_in_size():
    stream = run(experiment(tasks=[2, 1, 1])).record["stream"]
    assert (stream["tasks"], stream["task_ends"]) == ([[0, 1], [2], [3]], [8, 12, 16])
    assert run(experiment(stream=backwards)).record["stream"]["tasks"] == [[3, 2, 1, 0]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tasks": [2, 1]}, "hold 3 classes"),
        ({"tasks": [4, 0]}, "at least 1"),
        ({"stream": backwards, "tasks": 2}, "its own order"),
        ({"stream": "si-blurry", "method": "bic"}, "needs task boundaries"),
        ({"stream": lambda labels, rng: [0, 0]}, "twice"),
        ({"stream": lambda labels, rng: [len(labels)]}, "from 0 to 159"),
    ],
)
def test_a_bad_stream_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        run(experiment(**settings))


def test_si_blurry_has_its_authors_properties():
    labels, sizes = np.repeat(np.arange(100), 100), set()
    for seed in range(20):
        tasks = SiBlurry().deal(labels, np.random.default_rng(seed))
        assert sorted(np.concatenate(tasks)) == list(range(len(labels)))
        counts = np.array([np.bincount(labels[task], minlength=100) for task in tasks])
        assert (counts.max(0) == 100).sum() >= 50  # the disjoint classes
        assert (100 - counts.max(0)).sum() <= 500  # a tenth of the blurry classes' examples
        sizes.add(tuple(map(len, tasks)))
        assert (counts.max(0) < 100).any()
    assert len(sizes) == 20
    sharp = SiBlurry(blurred=0).deal(labels, np.random.default_rng(0))
    assert sum(len(set(labels[task])) for task in sharp) == 100


def test_operations_are_those_of_the_matrix_products():
    """A forward pass and the weights' gradient for each layer, and the features' for the last."""
    hidden, last = 2 * 64 * 256, 2 * 256 * 4
    step = 20 * (2 * hidden + 3 * last)
    costs = [1e9 * gflops(experiment(m, backbone="mlp", memory=60)) for m in ("er", "er+obc")]
    assert costs == approx([step, step + 50 * (hidden + 2 * last)])
    assert gflops(experiment("mir", updates=2)) == approx(2 * gflops(experiment("mir")))


@pytest.mark.parametrize("name", ["er+obc", "bic+bc", "mir+even"])
def test_train_returns_the_learner_of_that_very_run(name):
    planned = experiment(name, augment="crop-flip")
    scores = train(planned).probabilities(TOY.test.images, raw=True).numpy()
    result = run(planned)
    assert scores.mean(0, dtype="f8").round(6).tolist() == result.record["mean_prediction"]
    assert np.array_equal(metrics.confusion(scores, TOY.test.labels), result.confusion)


def test_a_correction_fitted_on_demand_can_be_scored_after_each_task():
    grid = [experiment(name, tasks=4, each_task=True) for name in ("er", "er+ncm")]
    assert len(plan(grid, Store("none"))) == 1 and grid[0].key() == experiment(tasks=4).key()
    each, last = run(grid[1]), run(experiment("er+ncm", tasks=4))
    assert each.forgetting is not None and last.forgetting is None
    assert measured(each)["metrics"] == measured(last)["metrics"]
    early = train(experiment("er+ncm", tasks=4, steps=8)).predict(TOY.test.images[:20])
    right = 100 * (early == TOY.test.labels[:20]).reshape(2, 10).mean(1)
    assert each.task_accuracy[1, :2] == approx(right)


def test_methods_adds_or_replaces_rows():
    own, both = ["er", "er+obc"], ["", "+obc"]
    assert Study(methods=["+ace"]).rows(own, both) == [*own, "ace", "ace+obc"]
    assert Study(methods=["ace", "+er+bc"]).rows(own, both) == ["ace", "ace+obc", "er+bc"]
    study = Study("paper", methods=["ace"])
    grids = [study.grid(["cifar10"], own, rows=rows) for rows in ([""], [])]
    assert [study.store(grid).folder.parent.name for grid in grids] == ["build", "étude 1"]


WITH_ROWS = [p for p in notebooks.find([]) if "methods: list" in p.read_text("utf-8")]


@pytest.mark.parametrize("path", WITH_ROWS, ids=lambda path: path.stem)
def test_a_notebook_shows_only_the_rows_that_are_asked_for(path, home, monkeypatch):
    from cl_core.report import Table
    from cl_course import presenter

    shown = []
    monkeypatch.setattr(presenter.Presenter, "__call__", lambda *given: shown.append(given[2]))
    asked = {"methods": ["ace", "mro"], "train": False, "seeds": 1}
    grids = run_cells(notebooks.read(path), asked)["study"].grids
    assert {type(e.base_method).__name__ for g in grids if g.is_users for e in g} == {"ACE", "MRO"}
    texts = "".join(table.markdown() for table in shown if isinstance(table, Table))
    assert "| MRO" in texts or path.stem.startswith("08")  # which ranks recorded pairs only


def test_papermill_takes_a_class_of_ones_own(home):
    (home / "mine.py").write_text("from cl_core.methods import ER\nclass Mine(ER): pass", "utf-8")
    flags = "-p profile demo -p per_class 5 -p workers 1 -p methods mine:Mine(smoothing=0.1),er"
    python("-m", "papermill", notebooks.find(["05"])[0], "out.ipynb", *flags.split())
    table = (home / "build" / "demo" / "figures" / "obc_table2.md").read_text("utf-8")
    assert "Mine(smoothing=0.1)+OBC" in table and "MIR" not in table and "not run" not in table
