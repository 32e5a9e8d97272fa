import os
import shutil
import subprocess
import sys

import pytest
import torch
from hypothesis import settings

from helpers import ROOT, SHARED

# The model hub's client reads these as it is imported, so a fixture would come too late.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(ROOT / "build" / "no-models"))
torch.set_num_threads(1)
settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test reaches a real mirror, or sees the stores and data of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CL_CORE_OFFLINE", "1")
        patch.setenv("CL_CORE_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("CL_CORE_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("PYTHONPATH", os.pathsep.join(str(ROOT / "tests" / f) for f in ("", "study")))
        patch.delenv("CL_CORE_RESULTS", raising=False)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A folder name with a space and an accent, so that every test meets such a path."""
    folder = tmp_path / "étude 1"
    folder.mkdir()
    monkeypatch.setenv("CL_CORE_HOME", str(folder))
    monkeypatch.setenv("CL_CORE_DATA", str(folder / "data"))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """CIFAR-10, CIFAR-100 and a sample of tinyImageNet, laid out as their archives unpack."""
    if not (SHARED / "unpack.py").exists():
        pytest.skip("The real datasets, which are not ours to ship, are not beside the checkout.")
    folder = tmp_path_factory.mktemp("real")
    subprocess.run([sys.executable, SHARED / "unpack.py", folder], check=True)
    yield folder
    shutil.rmtree(folder)
