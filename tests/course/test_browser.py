"""Real JupyterLab, in headless Chromium."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import nbformat
import psutil
import pytest

from cl_core import cli
from cl_course import notebooks
from helpers import CHROMIUM, assert_the_explorer_moves, wait_for

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH.")


@contextmanager
def jupyterlab(folder, scratch):
    """Yields a page, and the address of a notebook with `{}` for its name."""
    places = {f"JUPYTER_{kind}_DIR": str(scratch / kind) for kind in ("RUNTIME", "CONFIG", "DATA")}
    settings = scratch / "CONFIG" / "lab" / "user-settings" / "@jupyterlab"
    for plugin, values in [
        ("notebook-extension/tracker", {"windowingMode": "none"}),
        ("apputils-extension/notification", {"fetchNews": "false", "checkForUpdates": False}),
    ]:
        path = settings / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values), "utf-8")
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    env = os.environ | places | {"JUPYTER_PREFER_ENV_PATH": "1"}
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as server:
        try:
            found = wait_for(
                lambda: [p for p in scratch.rglob("jpserver-*.json") if p.stat().st_size]
            )
            info = json.loads(found[0].read_bytes())
            with playwright.sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
                page = browser.new_page(viewport={"width": 1280, "height": 1000})
                page.set_default_timeout(180_000)
                yield page, f"{info['url']}lab/tree/{{}}?token={info['token']}"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()


def test_run_all_move_the_explorer_and_open_it_again(home, tmp_path):
    cli.main(["init", "class"])
    path = home / "class" / "00_start_here.ipynb"
    path.write_text(path.read_text("utf-8").replace("per_class = 0", "per_class = 20"), "utf-8")
    with jupyterlab(home / "class", tmp_path) as (page, address):
        page.goto(address.format(path.name))
        page.get_by_text("| Idle").wait_for()
        page.locator(".cl-explorer img").wait_for()  # an untrusted notebook has the still picture
        assert not page.get_by_text("executor = ").is_visible()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.get_by_text("Run All Cells", exact=True).click()
        assert_the_explorer_moves(page)
        page.get_by_text("| Idle").wait_for()
        # Twenty steps teach nothing, and the product says so. Nothing else may be reported.
        errors = page.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
        lines = [line for text in errors.all_text_contents() for line in text.splitlines()]
        assert [
            line for line in lines if not re.search("of chance|warn_if_near_chance", line)
        ] == []

        for command in ("docmanager:save", "kernelmenu:shutdown"):
            page.evaluate("name => window.jupyterapp.commands.execute(name)", command)
        page.reload()
        assert_the_explorer_moves(page)


def test_no_table_is_cut_off(home, tmp_path):
    outputs = [
        output
        for path in notebooks.find([])
        for cell in notebooks.read(path).cells
        for output in cell.get("outputs", [])
        if "<table" in output.get("data", {}).get("text/html", "")
    ]
    notebook = nbformat.v4.new_notebook(metadata=notebooks.read(notebooks.find([])[0]).metadata)
    notebook.cells = [nbformat.v4.new_code_cell("table", outputs=[output]) for output in outputs]
    nbformat.write(notebook, home / "tables.ipynb")
    command = [sys.executable, "-m", "nbformat.sign", "tables.ipynb"]
    subprocess.run(
        command, env=os.environ | {"JUPYTER_DATA_DIR": str(tmp_path / "DATA")}, check=True
    )
    with jupyterlab(home, tmp_path) as (page, address):
        page.goto(address.format("tables.ipynb"))
        page.locator(".jp-RenderedHTML").nth(len(outputs) - 1).wait_for()
        assert page.locator(".jp-FileBrowser").is_visible()
        sizes = page.locator(".jp-RenderedHTML").evaluate_all(
            "all => all.map(e => [e.scrollWidth, e.clientWidth, e.firstChild.textContent])"
        )
    assert len(sizes) == len(outputs) > 40
    assert [size for size in sizes if not 0 < size[0] <= size[1]] == []
