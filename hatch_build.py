"""Put the notebooks into a wheel. Their folder also holds `cl_course`, which goes to its top."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShipNotebooks(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":  # which reads the checkout's own
            for pattern in ("*.ipynb", "*.md"):
                for path in Path(self.root, "notebooks").glob(pattern):
                    build_data["force_include"][str(path)] = (
                        f"cl_core/shipped/notebooks/{path.name}"
                    )
