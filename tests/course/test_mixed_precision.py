"""GSA's authors trained in mixed precision, so under their protocol a bfloat16 run counts too."""

import pytest

from cl_core import Experiment, run
from cl_core.study.store import evidence_store
from cl_core.study.sweep.run import plan
from cl_course.paper_tables import paper_table
from cl_course.reproduction.evidence import Evidence
from cl_course.study import Study
from helpers import experiment

CELL = "cifar100-lt", 1000, "er"


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Made-up records. Seed 0 has both precisions, seeds 1 and 2 have one each, and 3 has none."""
    template = run(experiment()).record
    monkeypatch.setenv("CL_CORE_RESULTS", str(tmp_path / "invented"))
    store = evidence_store()
    for protocol, seed, precision, accuracy in [
        ("gsa", 0, "float32", 10),
        ("gsa", 0, "bfloat16", 90),
        ("gsa", 1, "bfloat16", 11),
        ("gsa", 2, "float32", 15),
        ("gsa-light", 3, "bfloat16", 90),
    ]:
        planned = Experiment.under(protocol, "cifar100-lt", "er", seed=seed, precision=precision)
        metrics = template["metrics"] | {"accuracy": accuracy}
        store.put(template | {"key": planned.key(), "config": planned.config(), "metrics": metrics})
    return store


def test_a_seed_counts_once_and_float32_comes_first(store):
    assert [result.accuracy for result in Evidence(store, brief=True)(CELL)] == [10, 11, 15]


def test_a_table_pools_the_same_runs_beside_the_papers_value(store):
    study = Study(seeds=4)
    runs = study.run(study.grid(["cifar100-lt"], ["er"], protocol="gsa"))
    (row,) = paper_table("", runs, ["accuracy"], table="gsa").data.to_dict("records")
    assert (row["ours_mean"], row["ours_runs"], row["paper_mean"]) == (12, 3, 10.7)


def test_only_a_seed_without_any_record_is_trained_and_that_in_float32(store):
    grid = Study("paper", seeds=4).grid(["cifar100-lt"], ["er"], protocol="gsa")
    assert [e.precision for e in grid] == ["float32", "bfloat16", "float32", "float32"]
    assert len(plan(grid, store)) == 1


@pytest.mark.parametrize(
    ("settings", "accuracies"),
    [({"protocol": "gsa-light"}, []), ({"protocol": "gsa", "precision": "float32"}, [10, 15])],
)
def test_another_protocol_or_a_named_precision_takes_no_stand_in(store, settings, accuracies):
    study = Study(seeds=4)
    runs = study.run(study.grid(["cifar100-lt"], ["er"], **settings))
    assert [result.accuracy for result in runs.found.values()] == accuracies
