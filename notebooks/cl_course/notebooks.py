"""Finding the notebooks, and reading their cells."""

import re
from pathlib import Path
from typing import Any

import nbformat

from cl_core._internal.errors import InputError, one_of
from cl_core._internal.files import shipped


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


def tagged(notebook: Any, tag: str) -> list[Any]:
    """The `notebook`'s cells that have this `tag`."""
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def title_of(notebook: Any) -> str:
    """The `notebook`'s first heading, if it has one."""
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return next(iter(re.findall("(?m)^# (.*)", text)), "")
