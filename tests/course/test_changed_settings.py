"""The notebooks' parameter `settings`."""

import pytest

from cl_core import InputError, cli
from cl_course import notebooks
from cl_course.parameters import assigned, changes_in
from cl_course.study import Study
from cl_course.toolkit import paper_table
from helpers import ROOT, python


def test_how_they_are_written():
    text = "lr=1e-2, tasks=6,2,2,class-order=shuffled,freeze=False; augment=none,memory=5"
    assert changes_in(text) == {
        "lr": 0.01,
        "tasks": [6, 2, 2],
        "class_order": "shuffled",
        "freeze": False,
        "augment": None,
        "memory": 5,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rate=0.1", "setting"),
        ("lr", "Write settings as in"),
        ("lr=fast", "lr"),
        ("lr=0.1,lr=0.2", "twice"),
        ("seed=3", "setting"),
        ("updates=none", "updates"),
    ],
)
def test_mistakes_stop_a_notebook_before_it_trains(text, message):
    with pytest.raises(InputError, match=message):
        Study(settings=text).grid(["cifar10"], ["er"])


def test_every_notebook_with_a_grid_takes_them_and_every_run_gets_them():
    paths = notebooks.find([])
    for path in paths:
        book = notebooks.read(path)
        takes = "settings" in assigned(notebooks.tagged(book, "parameters")[0].source)
        assert takes == bool(notebooks.tagged(book, "grid")), path.name
    study = Study("paper", seeds=1, settings="lr=0.007,updates=2", publishes=True).declare(paths)
    assert {(e.lr, e.updates) for grid in study.grids for e in grid} == {(0.007, 2)}
    places = {study.folder, *(study.store(grid).folder for grid in study.grids)}
    assert all("build" in place.parts for place in places)


def test_one_dataset_or_size_needs_no_list():
    study = Study(datasets="cifar10", memory=500)
    assert {(e.dataset, e.memory) for e in study.grid(["cifar10", "cifar100"], ["er"])} == {
        ("cifar10", 500)
    }


def test_another_optimiser_brings_its_own_rate():
    (run,) = Study("demo", settings="optimiser=adam").grid(["cifar10"], ["er"], demo="mlp")
    assert run.settings()["lr"] == 0.001


def test_no_published_value_stands_beside_them():
    def table(**options):
        study = Study(**options)
        return paper_table("", study.run(study.grid(["cifar10"], ["er"])), ["accuracy"], 2)

    assert [row[1] for row in table().rows] == ["ours", "paper"]
    changed = table(settings="lr=0.01")
    assert changed.rows == [["ER", "not run", "0"]] and "lr 0.01" in changed.columns[1][0]
    assert changed.note.endswith("--profile paper --settings lr=0.01")


def test_publishing_them_is_refused(capsys):
    words = ["reproduce", "03", "--profile", "paper", "--settings", "lr=0.01", "--publish"]
    assert cli.main(words) == 2 and "--publish is for" in capsys.readouterr().err


@pytest.mark.parametrize("door", ["papermill", "reproduce"])
def test_they_reach_the_runs_and_the_tables(door, home):
    settings = "lr=0.02,per_class=8,probes=2"
    if door == "papermill":
        given = ["-p", "settings", settings, "-y", "{profile: demo, workers: 1}"]
        python("-m", "papermill", next(ROOT.glob("notebooks/08_*.ipynb")), "out.ipynb", *given)
    else:
        python("-m", "cl_core", "reproduce", "08", "--settings", settings, "--workers", "1")
    tables = list((home / "build" / "demo" / "figures" / "08").glob("*.md"))
    assert tables and all("protocol: lr 0.02" in table.read_text("utf-8") for table in tables)
    results = Study("demo").store(Study("demo").live(["er"]))
    trained = [r for r in results.each(brief=True) if r.config["dataset"] == "fashion-mini"]
    assert {result.config["lr"] for result in trained} == {0.02}
