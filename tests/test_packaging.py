import re
import tomllib
import zipfile

from helpers import ROOT, python


def test_an_installed_wheel_reproduces_in_an_empty_folder(home, tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    env = {"PYTHONPATH": str(site), "CL_CORE_HOME": ""}
    before = sorted(path for path in site.rglob("*") if "__pycache__" not in path.parts)

    python("-m", "cl_core", "init", ".", env=env)
    assert (home / "docs" / "protocol.md").exists() and (home / "figures" / "README.md").exists()
    assert (home / "README.md").exists() and (home / "figures" / "05" / "gains.md").exists()
    assert not [*site.rglob("*.pdf"), *site.rglob("*.tex")]
    arguments = ["reproduce", "17_does_it_reproduce.ipynb", "--profile", "recorded"]
    done = python("-m", "cl_core", *arguments, env=env)
    assert "CIFAR-10" in done.stdout
    findings = [f / "figures" / "17/findings.md" for f in (home / "build" / "recorded", ROOT)]
    assert findings[0].read_bytes() == findings[1].read_bytes()
    code = "from cl_core import data; data.load('fashion-mini'); print(data.__file__)"
    assert str(site) in python("-c", code, env=env).stdout
    assert before == sorted(path for path in site.rglob("*") if "__pycache__" not in path.parts)


def test_the_conda_environment_lists_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    text = (ROOT / "environment.yml").read_text("utf-8").replace("pytorch", "torch")
    listed = re.findall(r"- (\S+>=\S+)", text.replace("matplotlib-base", "matplotlib"))
    assert set(project["dependencies"]) <= set(listed)
