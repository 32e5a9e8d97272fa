"""A run's learner and measurements on disk, so that a run that is stopped can go on."""

import time
from pathlib import Path
from typing import Any

import torch

from cl_core._internal.files import atomically
from cl_core.adapters.saving import read_tensors
from cl_core.learner import Learner
from cl_core.study.monitor import Monitor

SECONDS = 60.0  #: between two checkpoints


class Checkpoint:
    """The file at `path`, or none. It is only a cache, so its format is no promise."""

    def __init__(self, path: Path | None, learner: Learner, monitor: Monitor) -> None:
        self.path, self.learner, self.monitor = path, learner, monitor
        # The first comes early, or a job with a short time limit might never get any further.
        self._due = time.monotonic() + SECONDS / 4

    def save_if_due(self) -> None:
        """Write the file, if the last one is old enough."""
        if self.path and time.monotonic() >= self._due:
            saved = {"learner": self.learner.state_dict(), "monitor": self.monitor.state_dict()}
            with atomically(self.path) as file:
                torch.save(saved, file)
            self._due = time.monotonic() + SECONDS

    def resume(self) -> None:
        """Go on from the file. One that is absent, damaged or lacks an output is passed over."""
        if self.path is None:
            return
        try:
            saved: dict[str, Any] = read_tensors(self.path)
            keys = list(saved["monitor"]["logs"])
            ours = [keys.index(key) for key in self.monitor.outputs]
            for name in ("classifiers", "calibrations"):
                saved["learner"][name] = [saved["learner"][name][number] for number in ours]
        except (ValueError, LookupError):
            return
        self.learner.load_state_dict(saved["learner"])
        self.monitor.load_state_dict(saved["monitor"])
