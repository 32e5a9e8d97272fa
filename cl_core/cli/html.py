"""`cl-core html`: the executed notebooks and the docs as one web site."""

import argparse
import sys

from cl_core._internal.files import shipped, workspace
from cl_course.book.build import build


def main(options: argparse.Namespace) -> None:
    """Carry out the command."""
    folder = options.output or workspace() / "build" / "html"
    print("Building the book, which takes about a minute.", flush=True)
    sys.stderr.write(build(options.folder or shipped("notebooks"), folder))
    print(f"Open {folder / 'index.html'}")
