"""What the demo trains in the place of a notebook's real grid."""

from collections.abc import Sequence
from typing import Any

SAMPLE = "fashion-mini"
DEMO_MEMORIES = (50, 100)  #: stand in for a table's three memory sizes
#: A stream of 600 steps instead of 1,200, for grids of many runs. The demo uses the MLP throughout,
#: which shows the bias plainly in a small part of the CNN's time.
SHORT: dict[str, Any] = {"per_class": 600, "probes": 40, "backbone": "mlp", "lr": 0.03}
WHOLE: dict[str, Any] = {"probes": 40, "backbone": "mlp"}


def stand_ins(
    kind: str, memory: Sequence[int | None]
) -> tuple[list[str], Sequence[int | None], dict[str, Any]]:
    """The datasets, memory sizes and settings for a `kind` of grid, as `Study.grid` names them."""
    if kind == "long tail":
        return [f"{SAMPLE}-lt"], [None], SHORT | {"per_class": 200, "probes": 5, "protocol": "obc"}
    sizes = DEMO_MEMORIES if len(memory) > 2 else [None]
    return [SAMPLE] * (kind != "skip"), sizes, SHORT if kind == "mlp" else WHOLE
