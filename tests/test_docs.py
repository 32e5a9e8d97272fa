"""Every example in the README and the docs, as they are today and as they were released."""

import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image

from cl_core import cli
from cl_core.data.catalogue import CATALOGUE
from cl_course import execution, timing
from cl_course.reproduction import summary
from cl_course.study import Study
from helpers import DEBIAN_FASHION, FIXTURES, ROOT, python, toy, write_photos

NO_DOWNLOAD = """import timm
create = timm.create_model
timm.create_model = lambda name, **options: create(name, **options | {"pretrained": False})
"""
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = {
    f"{path.parent.name} {name}": text
    for path in sorted(FIXTURES.glob("release-*/examples.json"))
    for name, text in json.loads(path.read_bytes()).items()
} | {page.name: page.read_text("utf-8") for page in PAGES}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def programs():
    """The Python of each page as one program. One that has not changed is run once."""
    found = {"\n".join(blocks(text, "python")): name for name, text in TEXTS.items()}
    return [pytest.param(code, id=name) for code, name in found.items() if code]


def commands(program):
    text = "\n".join(TEXTS.values())
    lines = [line for block in blocks(text, "sh") for line in block.splitlines()]
    lines += re.findall(r"\| `(cl-core .*)` \|", text)
    found = dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines)
    return [list(words) for words in found if words[0] == program]


@pytest.fixture
def photos(home):
    rows = write_photos(home / "photos")
    lines = [f"photos/{path},{label},{row // 2}" for row, (path, label) in enumerate(rows)]
    (home / "frames.csv").write_text("\n".join(["path,label,clip", *lines]), "utf-8")
    shutil.copytree(home / "photos", home / "animals")
    (home / "predictions.csv").write_text("label,prediction\n0,8\n8,8\n9,9\n", "utf-8")


@pytest.mark.parametrize("code", programs())
def test_python_examples(code, photos, home):
    if 'Experiment("fashion-mnist"' in code:
        if not DEBIAN_FASHION.exists():
            pytest.skip("Debian's package dataset-fashion-mnist is not installed.")
        shutil.copytree(DEBIAN_FASHION, home / "data" / "fashion-mnist")
    (home / "example.py").write_text(NO_DOWNLOAD * ("timm/" in code) + code, "utf-8")
    assert python("example.py").stdout


def test_the_first_example_teaches_a_new_class_from_five_photos(home, capsys, monkeypatch):
    """Random weights cannot tell clothes apart, so each class here has a colour of its own."""
    timm, rng = pytest.importorskip("timm"), np.random.default_rng(0)
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda n, **k: create(n, **k | {"pretrained": False}))
    for name, colour in zip(["bag", "dress", "shoe"], 150 * np.eye(3), strict=True):
        (home / "photos" / name).mkdir(parents=True)
        for number in range(6):
            pixels = colour + rng.uniform(0, 100, (200 + 9 * number, 300, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{number}.jpg")
    code = blocks(TEXTS["your-model.md"], "python")[0]
    exec(code, {})
    assert capsys.readouterr().out == "shoe\n"


@pytest.mark.parametrize("words", commands("cl-core"), ids=" ".join)
def test_commands(words, photos, monkeypatch, capsys):
    def stand_in(name):
        entry = CATALOGUE[name]
        return toy(entry.classes, train=2, test=1, shape=entry.shape)

    for module in ("cli.download", "study.experiment", "study.sweep.tally"):
        monkeypatch.setattr(f"cl_core.{module}.load", stand_in)
    if any(word.startswith("timm/") for word in words):
        timm = pytest.importorskip("timm")
        create = timm.create_model
        monkeypatch.setattr(
            timm, "create_model", lambda n, **k: create(n, **k | {"pretrained": False})
        )
    if words[1] in ("run", "compare"):
        words = [*words, "--steps", "2", *["--workers", "1"] * (words[1] == "compare")]
    if words == ["cl-core", "plan"]:  # the narrower example times a network for real
        monkeypatch.setattr(timing, "_speed", lambda *_: (0.01, 0.003))
    asked = []
    monkeypatch.setattr("cl_course.commands.build", lambda *_: "")  # the book has its own tests
    if words[1] == "reproduce":  # executing notebooks has tests of its own
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(Study, "estimate", lambda *_: "")
        monkeypatch.setattr(Study, "fill", lambda *_: None)
        monkeypatch.setattr(summary, "write", lambda *_: None)
        monkeypatch.setattr(execution, "execute", lambda path, *_: asked.append(path))
    assert cli.main(words[1:]) == 0, capsys.readouterr().err
    assert capsys.readouterr().out
    assert bool(asked) == (words[1] == "reproduce")


def test_the_papermill_example(home):
    (words,) = commands("papermill")
    python("-m", "papermill", ROOT / words[1], *words[2:], "-y", "{per_class: 4, workers: 1}")
    table = (home / "build" / "demo" / "figures" / "obc_table2.md").read_text("utf-8")
    assert re.search(r"\| ER\+OBC \| [\d.]+ ± .* \| 2 \|", table)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed.")
def test_make_targets_exist():
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    for words in commands("make"):
        planned = subprocess.check_output([*words, "--dry-run"], cwd=ROOT, env=env)
        assert b"python -m" in planned


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((.*?)\)", page.read_text("utf-8"))
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("'", "") for heading in headings
            ]
