"""The course as one folder: the notebooks, with the pages and figures that they link to."""

from pathlib import Path

from cl_core._internal.files import shipped
from cl_course.index import with_findings

BOOK = Path(__file__).with_name("book")


def pages() -> dict[str, bytes]:
    """The front page, the docs and the figures, by their paths in a folder of notebooks."""
    front = with_findings((BOOK / "index.md").read_text(encoding="utf-8"), shipped("figures"))
    found = {"index.md": front.encode()}
    for folder in ("docs", "figures"):
        for file in sorted(shipped(folder).iterdir()):
            if file.suffix in (".md", ".png", ".gif", ".csv"):
                content = file.read_bytes()
                found[f"{folder}/{file.name}"] = content.replace(b"](../notebooks/", b"](../")
    return found
