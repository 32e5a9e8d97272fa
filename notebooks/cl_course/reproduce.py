"""Train what the notebooks ask for, then execute them with papermill."""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import psutil

from cl_core._internal.errors import InputError, StudyError, SweepError
from cl_core._internal.files import CHECKOUT, shipped, workspace
from cl_core._internal.progress import Progress
from cl_core.report import SCORES
from cl_core.report.tables import Table, write_text
from cl_core.study.store import evidence_store, scratch_store
from cl_core.study.sweep.run import count_workers
from cl_course import notebooks
from cl_course.demo import DEMO_MEMORIES, SAMPLE
from cl_course.grid import Runs
from cl_course.index import index, with_findings
from cl_course.kernels import warm_kernels
from cl_course.paper_tables import paper_table
from cl_course.parameters import assigned
from cl_course.presenter import DEMO
from cl_course.reproduction import summary as comparison
from cl_course.study import Study


def declared(paths: list[Path], **parameters: Any) -> Study:
    """A study that knows the grids of these notebooks."""
    study = Study(**parameters)
    for path in paths:
        notebooks.declare_grids(path, study)
    return study


def reproduce(names: list[str], output: Path | None, publish: bool, **parameters: Any) -> None:
    """Runs that fail do not stop the notebooks. Every failure is raised together at the end."""
    paths = notebooks.find(names)
    study = declared(paths, **parameters)
    changed = study.memory or study.per_class or study.methods
    if publish and (study.is_demo or output or changed):
        raise InputError("--publish is for the recorded or paper profile with its own grids.")
    publish = publish or (study.profile == "paper" and not output and not changed)
    root = (output or workspace() / "build" / study.profile).resolve()
    figures = workspace() / "figures" if publish else root / "figures"
    figures.mkdir(parents=True, exist_ok=True)

    if study.profile == "paper":
        print(study.estimate(study.grids), flush=True)
    shown: dict[str, Any] = {"profile": study.profile, "train": False, "output": str(figures)}
    shown["per_class"] = study.per_class
    if not publish:  # published tables show every record, however narrow this call was
        shown |= {"seeds": study.seeds, "datasets": [*study.datasets], "memory": [*study.memory]}
    if study.methods:
        shown["methods"] = [*study.methods]
    workers = min(count_workers(study.workers or None), 4)
    failures = []
    broken: dict[Path, str] = {}
    # In the demo the first notebook goes ahead, so that there is soon something to look at.
    stages = [paths[:1], paths[1:]] if study.is_demo and len(paths) > 1 else [paths]
    with warm_kernels() if len(paths) > 1 else nullcontext() as warm:
        for stage in stages:
            # The few runs that go ahead are over before a worker could have started.
            alone: dict[str, Any] = {"workers": 1} if stage is not stages[-1] else {}
            part = study if stage == paths else declared(stage, **parameters | alone)
            try:
                part.fill(part.grids)  # one sweep, so that notebooks share their training
            except SweepError as error:
                failures.append(str(error))
            broken |= _execute(stage, root / "notebooks", shown, workers, warm)
            if stage[-1] != paths[-1] and not broken:
                where = _shown(figures)
                print(f"{stage[0].stem} is ready. Its figures are in {where}.", flush=True)
    failures += [f"{path.name} failed: {cause}" for path, cause in broken.items()]
    if not study.is_demo:
        comparison.write(evidence_store(), figures)
    if publish and workspace() == CHECKOUT:
        readme = workspace() / "README.md"
        write_text(readme, with_findings(readme.read_text(encoding="utf-8"), figures))
        for path in paths:
            if path not in broken and path.parent == workspace() / "notebooks":
                notebooks.write_back(root / "notebooks" / path.name, path)
    # Published figures come from the committed notebooks, whichever of them ran this time.
    executed = sorted((shipped("notebooks") if publish else root / "notebooks").glob("*.ipynb"))
    write_text(figures / "README.md", index({p.stem: notebooks.read(p) for p in executed}, figures))

    summary = _demo_summary(study) if study.is_demo else comparison.headline(evidence_store())
    print(f"\n{summary}\n" if summary.rows else "")
    print(
        f"Figures and tables: {_shown(figures)}\nExecuted notebooks: {_shown(root / 'notebooks')}"
    )
    if study.is_demo:
        print(
            "These are one seed on a small sample. The verdict of the runs on the real datasets is "
            f"in {_shown(shipped('notebooks') / '17_does_it_reproduce.ipynb')}"
        )
    if failures:
        raise StudyError("\n".join(failures))


def _execute(
    paths: list[Path], folder: Path, parameters: dict[str, Any], workers: int, warm: type | None
) -> dict[Path, str]:
    """Returns the notebooks that failed, and why."""
    broken, pool, earlier = {}, ThreadPoolExecutor(workers), psutil.Process().children()
    running: dict[Future, Path] = {}
    try:
        # Backwards, because the later notebooks train for themselves and so take longest.
        running = {
            pool.submit(notebooks.execute, p, folder / p.name, _taken_by(p, parameters), warm): p
            for p in paths[::-1]
        }
        with Progress("Notebooks", len(paths)) as progress:
            for done, future in enumerate(as_completed(running), start=1):
                if error := future.exception():
                    broken[running[future]] = str(error)
                progress.update(done, f"{done}/{len(paths)}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        # A kernel is in a session of its own, which Ctrl-C does not reach.
        while any(future.running() for future in running):
            for kernel in set(psutil.Process().children(recursive=True)) - set(earlier):
                with suppress(psutil.Error):
                    kernel.kill()
            time.sleep(0.1)
    return broken


def _taken_by(path: Path, parameters: dict[str, Any]) -> dict[str, Any]:
    """Only a notebook with a table of methods has the parameter `methods`."""
    cells = [c for c in notebooks.read(path).cells if "parameters" in c.metadata.get("tags", [])]
    has_rows = any("methods" in assigned(cell.source) for cell in cells)
    return {name: value for name, value in parameters.items() if name != "methods" or has_rows}


def _demo_summary(study: Study) -> Table:
    whole = [
        experiment
        for grid in study.grids
        for experiment in grid
        if experiment.dataset == SAMPLE
        and experiment.backbone == "mlp"
        and (experiment.lr, experiment.tasks) == (None, None)
        and experiment.memory != DEMO_MEMORIES[0]
        and experiment.per_class == (study.per_class or None)
        and experiment.config()["method"] in ("er", "mro", "er+bc", "er+obc")
        and (experiment.memory != 0 or not grid.live)
    ]
    # An illustration has more probes than a table's runs, so it would get a column of its own.
    fewest = min((experiment.probes for experiment in whole), default=0)
    whole = [experiment for experiment in whole if experiment.probes == fewest]
    runs = Runs(whole, scratch_store(), study.hint)
    return paper_table(DEMO, runs, SCORES)


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
