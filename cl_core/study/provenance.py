"""Which code and which hardware made a record. No user name, host name or path goes in."""

import json
import platform
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cl_core import __version__
from cl_core._internal.files import CHECKOUT


def provenance(device: torch.device) -> dict[str, Any]:
    """The date, the commit, the libraries' versions and the hardware."""
    optional = [name for name in ("torchvision", "timm") if sys.modules.get(name)]
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit(),
        "versions": {
            "cl_core": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            **{name: sys.modules[name].__version__ for name in optional},
        },
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "threads": torch.get_num_threads(),
    }


def commit() -> str | None:
    """The commit of the code, with `+modified` if `cl_core/` differs from it."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.check_output(command, cwd=CHECKOUT, stderr=subprocess.DEVNULL).decode()

    with suppress(OSError, subprocess.CalledProcessError, KeyError, metadata.PackageNotFoundError):
        if CHECKOUT and (CHECKOUT / ".git").exists():
            modified = "+modified" if git("status", "--porcelain", "cl_core") else ""
            return git("rev-parse", "HEAD").strip() + modified
        origin = metadata.distribution("cl-core").read_text("direct_url.json")
        return json.loads(origin or "{}")["vcs_info"]["commit_id"]
    return None


def processor() -> str:
    """The CPU's name, and the widest vector instructions that PyTorch uses on it."""
    name = platform.processor()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
        name = next(line for line in lines if line.startswith("model name")).partition(": ")[2]
    return f"{name} ({torch.backends.cpu.get_cpu_capability()})"
