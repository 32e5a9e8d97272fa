"""Finding the notebooks, reading their grids, and executing them with papermill."""

import os
import re
from pathlib import Path
from typing import Any

import nbformat

from cl_core._internal.errors import InputError, StudyError, one_of
from cl_core._internal.files import atomically, shipped

WIDGET = "application/vnd.jupyter.widget-view+json"


def find(names: list[str]) -> list[Path]:
    """Notebooks by number (`5`, `05`), name or path. With no names, all of them."""
    ours = {path.stem: path for path in sorted(shipped("notebooks").glob("*.ipynb"))}
    numbered = {stem.partition("_")[0]: path for stem, path in ours.items()}
    paths = []
    for name in names:
        if Path(name).is_file():
            paths.append(Path(name).resolve())
        else:
            known = numbered.get(name.zfill(2))
            paths.append(known or ours[one_of("notebook", Path(name).stem, ours)])
    return list(dict.fromkeys(paths or ours.values()))


def read(path: Path) -> Any:
    """A notebook file, as nbformat's object."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook, or is truncated.") from None


def declare_grids(path: Path, study: object) -> None:
    """Run just the cells tagged `grid`, which tell `study` what the notebook will ask for."""
    namespace = {"study": study}
    for cell in read(path).cells:
        if "grid" in cell.metadata.get("tags", []):
            exec(compile(cell.source, path.name, "exec"), namespace)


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


def write_back(executed: Path, target: Path) -> None:
    """Copy the outputs into the source, without what would differ on every run."""
    notebook = read(executed)
    tagged = [(cell, cell.metadata.get("tags", [])) for cell in notebook.cells]
    notebook.cells = [cell for cell, tags in tagged if "injected-parameters" not in tags]
    notebook.metadata = read(target).metadata
    for cell in notebook.cells:
        cell.metadata = {k: cell.metadata[k] for k in ("jupyter", "tags") if cell.metadata.get(k)}
    for count, cell in enumerate((c for c in notebook.cells if c.cell_type == "code"), start=1):
        cell.execution_count = count
        cell.outputs = [o for o in cell.outputs if not o.get("metadata", {}).get("progress")]
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET, None)  # dead without its kernel; a picture remains
            if "execution_count" in output:
                output.execution_count = count
    with atomically(target) as file:
        file.write(nbformat.writes(notebook).encode() + b"\n")


def relinked(text: str) -> str:
    """A notebook's `text` for a folder that has `docs` and `figures` inside it, not beside it."""
    return re.sub(r"\]\(\.\./(docs|figures)/", r"](\1/", text)


def copy_to(folder: Path) -> tuple[list[Path], list[Path]]:
    """Editable copies. Returns those made, and those that were already there and were kept."""
    folder.mkdir(parents=True, exist_ok=True)
    made: list[Path] = []
    kept: list[Path] = []
    for source in find([]):
        target = folder / source.name
        if target.exists():
            kept.append(target)
        else:
            with atomically(target) as file:
                file.write(relinked(source.read_text(encoding="utf-8")).encode())
            made.append(target)
    return made, kept
