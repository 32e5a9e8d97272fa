"""The course as one folder: the notebooks, with the pages and figures that they link to."""

import re
from pathlib import Path

from cl_core._internal.files import atomically, shipped
from cl_course import notebooks
from cl_course.figure_pages import with_findings

BOOK = Path(__file__).with_name("book")


def relinked(text: str) -> str:
    """A notebook's `text` for a folder that has `docs` and `figures` inside it, not beside it."""
    return re.sub(r"\]\(\.\./(docs|figures)/", r"](\1/", text)


def pages() -> dict[str, bytes]:
    """The front page, the reading order, the docs and the figures, by their paths in the folder."""
    front = with_findings((BOOK / "index.md").read_text(encoding="utf-8"), shipped("figures"))
    found = {"index.md": front.encode(), "README.md": _moved(shipped("notebooks") / "README.md")}
    for folder in map(shipped, ("docs", "figures")):
        for file in sorted(folder.rglob("*")):
            if file.suffix in (".md", ".png", ".gif", ".csv"):
                name = file.relative_to(folder.parent).as_posix()
                found[name] = file.read_bytes().replace(b"](../notebooks/", b"](../")
    return found


def copy_to(folder: Path) -> list[str]:
    """Write whatever `folder` lacks of the course, and return the names of those files."""
    files = {path.name: _moved(path) for path in notebooks.find([])} | pages()
    missing = [name for name in files if not (folder / name).exists()]
    for name in missing:
        with atomically(folder / name) as file:
            file.write(files[name])
    return missing


def _moved(path: Path) -> bytes:
    return relinked(path.read_text(encoding="utf-8")).encode()
