"""`cl-core`, but a notebook's cells run in this process: starting 22 kernels takes minutes.

Each cell is run twice, and must show the same both times.
"""

import ast
import sys
from contextlib import nullcontext, suppress
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib

from cl_core import cli
from cl_core.report import Table
from cl_course import execution, notebooks, reproduce
from cl_course.notebooks import tagged
from cl_course.presenter import Presenter


def run_cells(notebook, parameters, twice=False):
    namespace = {"__name__": "__main__"}
    with matplotlib.rc_context():
        for cell in notebook.cells:
            if cell.cell_type == "code" and twice:
                assert shown_by(cell, namespace, False) == shown_by(cell, namespace, True), (
                    cell.source
                )
            elif cell.cell_type == "code":
                exec(cell.source, namespace)
            if cell in tagged(notebook, "parameters"):
                namespace |= parameters
    return namespace


def shown_by(cell, namespace, saves):
    """Run a cell, and return its sentences, its tables and the points of its figures' lines."""
    shown, real = [], Presenter.__call__

    def show(presenter, name, thing, *about):
        lines = [line for ax in getattr(thing, "axes", []) for line in ax.lines]
        points = [line.get_xydata().tobytes() for line in lines]
        shown.append(thing.markdown() if isinstance(thing, Table) else points)
        if saves:
            real(presenter, name, thing, *about)

    with (
        patch.object(Presenter, "__call__", show),
        patch.object(Presenter, "say", lambda _, text, given=True: shown.append(text) or text),
    ):
        exec(cell.source, namespace)
    return shown


def functions_of(number):
    """The functions that a notebook defines in its cells, without running the rest of those."""
    (path,) = notebooks.find([number])
    kinds, namespace = ast.Import | ast.ImportFrom | ast.FunctionDef, {}
    for cell in (cell for cell in notebooks.read(path).cells if cell.cell_type == "code"):
        for node in ast.parse(cell.source).body:
            is_constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
            if isinstance(node, kinds) or is_constant:
                with suppress(NameError):  # a constant that needs the notebook's runs
                    exec(ast.unparse(node), namespace)
    return SimpleNamespace(**namespace)


def execute(path, target, parameters, warm):
    run_cells(notebooks.read(path), parameters | {"workers": 1}, twice=True)


if __name__ == "__main__":
    execution.execute, reproduce.warm_kernels = execute, nullcontext
    sys.exit(cli.main([*sys.argv[1:], "--workers", "1"]))
