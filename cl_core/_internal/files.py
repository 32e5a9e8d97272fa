"""Where things are kept, and how a file is written without ever being seen half done."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PACKAGE = Path(__file__).resolve().parents[1]
#: The repository, when the package runs from one; None when it was installed from a wheel.
CHECKOUT = None if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def shipped(name: str) -> Path:
    """The `notebooks`, `results`, `docs` or `figures` that came with the package."""
    return (CHECKOUT or PACKAGE / "shipped") / name


def workspace() -> Path:
    """The folder that holds `build/`, and under the paper profile `results/` and `figures/`."""
    return folder_from("CL_CORE_HOME") or CHECKOUT or Path.cwd()


def folder_from(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().resolve() if value else None


@contextmanager
def atomically(path: Path) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all. On any failure an earlier file stays as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile: its mode of 0600 would lock a group out of a folder that it shares.
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def why_unwritable(folder: Path) -> str | None:
    """Why no file can be made in `folder`. It tries, since `os.access` ignores access lists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        return error.strerror or str(error)
    return None
