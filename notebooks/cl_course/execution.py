"""Executing notebooks with papermill."""

import os
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from cl_core._internal.errors import StudyError
from cl_core._internal.files import shipped
from cl_core._internal.progress import Progress
from cl_course import notebooks
from cl_course.parameters import assigned


def execute(path: Path, target: Path, parameters: dict[str, Any], warm: type | None = None) -> None:
    """Run the notebook at `path` in a new kernel, and write it with its outputs to `target`.

    `warm` is from `warm_kernels`. A notebook of the user's may name another kernel, or set
    variables before it imports a library, so it gets an ordinary one.
    """
    import papermill

    # Or a `python3` kernel of the user's own could win over this environment's.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    target.parent.mkdir(parents=True, exist_ok=True)
    # The kernel's warnings about its own transport would bury our progress line.
    quiet = ["--IPKernelApp.log_level=CRITICAL"]
    is_ours = path.parent == shipped("notebooks")
    manager: Any = {"kernel_manager_class": warm} if warm and is_ours else {}
    try:
        papermill.execute_notebook(
            path, target, parameters, progress_bar=False, extra_arguments=quiet, **manager
        )
    except papermill.PapermillExecutionError as error:
        cause = re.sub(r"\x1b\[[0-9;]*m", "", f"{error.ename}: {error.evalue}")
        raise StudyError(f"{cause} (see {target})") from None


def execute_all(
    paths: list[Path], folder: Path, parameters: dict[str, Any], workers: int, warm: type | None
) -> dict[Path, str]:
    """Execute the notebooks side by side, into `folder`. Returns those that failed, and why."""
    broken, pool, earlier = {}, ThreadPoolExecutor(workers), psutil.Process().children()
    running: dict[Future, Path] = {}
    try:
        # Backwards, because the later notebooks train for themselves and so take longest.
        running = {
            pool.submit(execute, p, folder / p.name, _taken_by(p, parameters), warm): p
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
    """Only a notebook with a table of methods has `methods`, and one with a grid `settings`."""
    cells = notebooks.tagged(notebooks.read(path), "parameters")
    lacking = {"methods", "settings"} - {name for cell in cells for name in assigned(cell.source)}
    return {name: value for name, value in parameters.items() if name not in lacking}
