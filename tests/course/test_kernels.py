"""Kernels that are forked from one process that has imported the libraries."""

import sys

import psutil
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from cl_course.kernels import warm_kernels

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Kernels are forked on Linux only.")


def outputs(manager, *cells):
    notebook = new_notebook(cells=[new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, kernel_name="python3", kernel_manager_class=manager).execute()
    return [cell.outputs[-1].data for cell in notebook.cells]


def test_they_start_warm_share_nothing_and_outlive_each_other(home, monkeypatch):
    (home / "of_my_own.py").write_text("VALUE = 7", "utf-8")
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    before = set(psutil.Process().children(recursive=True))
    marks = "import sys; torch = sys.modules['torch']; seen = hasattr(torch, 'mark')\n"
    marks += "torch.mark = 1; seen"
    with warm_kernels() as manager:
        first, drawn = outputs(manager, marks, "import matplotlib.pyplot as plt; plt.plot([1]);")
        with pytest.raises(DeadKernelError):
            outputs(manager, "import os; os._exit(1)")
        second, own = outputs(manager, marks, "import of_my_own; of_my_own.VALUE")
    assert first == second == {"text/plain": "False"}
    assert "image/png" in drawn and own == {"text/plain": "7"}
    assert set(psutil.Process().children(recursive=True)) <= before
