"""Train what the notebooks ask for, then execute them with papermill."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cl_core._internal.errors import InputError, StudyError, SweepError
from cl_core._internal.files import CHECKOUT, shipped, workspace
from cl_core.report import SCORES
from cl_core.report.tables import Table, write_text
from cl_core.study.experiment import Experiment
from cl_core.study.store import evidence_store, scratch_store
from cl_core.study.sweep.run import count_workers
from cl_course import notebooks
from cl_course.demo import DEMO_MEMORIES, SAMPLE
from cl_course.execution import execute_all
from cl_course.figure_pages import index
from cl_course.grid import Runs
from cl_course.kernels import warm_kernels
from cl_course.paper_tables import paper_table
from cl_course.presenter import DEMO
from cl_course.publish import publish
from cl_course.reproduction import summary
from cl_course.study import Study


@dataclass
class Build:
    """Where one call writes, and what has come of it so far."""

    root: Path
    is_published: bool  #: its figures replace those of `figures/`
    executed: dict[Path, Path] = field(default_factory=dict)  #: each notebook's finished copy
    failures: list[str] = field(default_factory=list)

    @property
    def notebooks(self) -> Path:
        """The folder of the executed notebooks."""
        return self.root / "notebooks"

    @property
    def figures(self) -> Path:
        """The folder of the tables and figures."""
        return (workspace() if self.is_published else self.root) / "figures"


def reproduce(paths: list[Path], study: Study, output: Path | None, publishes: bool) -> None:
    """Runs that fail do not stop the notebooks. Every failure is raised together at the end."""
    changed = study.memory or study.per_class or study.methods or study.changes
    may_publish = not (study.is_demo or output or changed)
    if publishes and not may_publish:
        raise InputError("--publish is for the recorded or paper profile with its own grids.")
    root = (output or workspace() / "build" / study.profile).resolve()
    build = Build(root, may_publish and (publishes or study.profile == "paper"))
    study = replace(study, publishes=publishes).declare(paths)
    build.figures.mkdir(parents=True, exist_ok=True)
    with warm_kernels() if len(paths) > 1 else nullcontext() as warm:
        (_on_the_sample if study.is_demo else _on_real_data)(paths, study, build, warm)
    if build.failures:
        raise StudyError("\n".join(build.failures))


def _on_the_sample(paths: list[Path], study: Study, build: Build, warm: type | None) -> None:
    """The demo. Its first notebook goes ahead, so that there is soon something to look at."""
    if len(paths) > 1:
        # Its few runs are over before a worker could have started.
        _train_and_execute(paths[:1], replace(study, workers=1).declare(paths[:1]), build, warm)
        if build.executed:
            where = _shown(build.figures)
            print(f"{paths[0].stem} is ready. Its figures are in {where}.", flush=True)
        paths = paths[1:]
    _train_and_execute(paths, study.declare(paths), build, warm)
    _finish(build, _demo_summary(study))
    print(
        "These are one seed on a small sample. The verdict of the runs on the real datasets is "
        f"in {_shown(shipped('notebooks') / '17_does_it_reproduce.ipynb')}"
    )


def _on_real_data(paths: list[Path], study: Study, build: Build, warm: type | None) -> None:
    """The recorded and paper profiles, whose results may stand beside the published ones."""
    if study.profile == "paper":
        print(study.estimate(study.grids), flush=True)
    _train_and_execute(paths, study, build, warm)
    if study.changes:  # the study's verdict would be taken for one on these runs
        _finish(build, None)
        return
    summary.write(evidence_store(), build.figures)
    if build.is_published and workspace() == CHECKOUT:
        publish(workspace(), build.executed)
    _finish(build, summary.headline(evidence_store()))


def _train_and_execute(paths: list[Path], study: Study, build: Build, warm: type | None) -> None:
    try:
        study.fill(study.grids)  # one sweep, so that the notebooks share their training
    except SweepError as error:
        build.failures.append(str(error))
    workers = min(count_workers(study.workers or None), 4)
    broken = execute_all(paths, build.notebooks, _parameters(study, build), workers, warm)
    build.failures += [f"{path.name} failed: {cause}" for path, cause in broken.items()]
    build.executed |= {path: build.notebooks / path.name for path in paths if path not in broken}


def _parameters(study: Study, build: Build) -> dict[str, Any]:
    """What papermill gives the notebooks, which show what has been trained and train no more."""
    given: dict[str, Any] = {"profile": study.profile, "train": False, "per_class": study.per_class}
    if not build.is_published:  # published tables show every record, however narrow this call was
        given |= {"seeds": study.seeds, "datasets": [*study.datasets], "memory": [*study.memory]}
    if study.methods:
        given["methods"] = [*study.methods]
    if study.changes:
        given["settings"] = study.settings
    if study.force:  # so that they show the repeats, and not the study's records
        given["force"] = True
    return given | {"output": str(build.figures)}


def _finish(build: Build, scores: Table | None) -> None:
    """Write the index of the figures, and print the `scores` and where everything is."""
    # Published figures come from the committed notebooks, whichever of them ran this time.
    source = shipped("notebooks") if build.is_published else build.notebooks
    executed = {path.stem: notebooks.read(path) for path in sorted(source.glob("*.ipynb"))}
    write_text(build.figures / "README.md", index(executed, build.figures))
    print(f"\n{scores}\n" if scores and scores.rows else "")
    print(f"Figures and tables: {_shown(build.figures)}")
    print(f"Executed notebooks: {_shown(build.notebooks)}")


def _demo_summary(study: Study) -> Table:
    plain = study.changed(Experiment(SAMPLE, backbone="mlp", per_class=study.per_class or None))
    usual = plain.backbone, plain.lr, plain.tasks
    whole = [
        experiment
        for grid in study.grids
        for experiment in grid
        if experiment.dataset == SAMPLE
        and (experiment.backbone, experiment.lr, experiment.tasks) == usual
        and experiment.memory != DEMO_MEMORIES[0]
        and (experiment.per_class, experiment.stream) == (plain.per_class, plain.stream)
        and experiment.config()["method"] in ("er", "mro", "er+bc", "er+obc")
        and (experiment.memory != 0 or not grid.live)
    ]
    # An illustration has more probes than a table's runs, so it would get a column of its own.
    fewest = min((experiment.probes for experiment in whole), default=0)
    whole = [experiment for experiment in whole if experiment.probes == fewest]
    runs = Runs(whole, scratch_store(study.force), study.hint)
    return paper_table(DEMO, runs, SCORES)


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
