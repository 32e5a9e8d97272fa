"""`cl-core html`: the executed notebooks and the docs as one web site."""

import argparse
import sys
from pathlib import Path

from cl_core._internal.files import shipped, workspace
from cl_course.book.build import build


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    folder = options.output or workspace() / "build" / "html"
    print("Building the book, which takes about a minute.", flush=True)
    print(f"Open {render(options.folder or shipped('notebooks'), folder)}")


def render(source: Path, folder: Path) -> Path:
    """The book, with the notebooks of `source` in place of ours. Returns its front page."""
    sys.stderr.write(build(source, folder))
    return folder / "index.html"
