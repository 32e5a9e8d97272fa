"""One look for every figure, and one colour for each method throughout."""

import re
import zlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from cl_core._internal.files import atomically

#: Okabe and Ito's colours, then some of Paul Tol's. Both sets suit colour-blind readers, and
#: markers and dashes repeat what the colours say.
PALETTE = [
    *["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"],
    *["#332288", "#999933", "#882255", "#44AA99", "#555555", "#AA4499"],
    *["#4477AA", "#EE6677", "#228833", "#CCBB44", "#66CCEE", "#AA3377", "#CC6677"],
    *["#117733", "#997700", "#004488", "#EE7733", "#009988", "#000000"],
    *["#663333", "#888888", "#7B2D8E", "#225555"],
]
_LOOKS = {
    "er+obc": (0, "o"),
    "er": (1, "s"),
    "er+bc": (2, "D"),
    "ace": (3, "P"),
    "mro": (4, "v"),
    "gdumb": (5, "X"),
    "mir": (6, "^"),
    "cbrs": (7, "<"),
    "gmed": (8, ">"),
    "er+ncm": (9, "p"),
    "er+obc-sc": (10, "h"),
    "er+aobc": (25, "*"),
    "er+ema": (26, "d"),
    "er+even": (27, "P"),
    "mkd": (28, "H"),
    "er+probe": (24, "X"),
    "slda": (24, "s"),
    "srda": (4, "^"),
}
_LATER = "gsa agem gss aser er-aml scr lucir ccil ocs bic ssil derpp er-las wa"
_LOOKS |= {name: (11 + i, "dH8oPXs"[i % 7]) for i, name in enumerate(_LATER.split())}
RC: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.6,
    "legend.title_fontsize": 8,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def styled() -> AbstractContextManager:
    """Use the study's look for the figures that are made inside the block."""
    return mpl.rc_context(RC)


def save_png_and_pdf(figure: Figure, folder: Path, name: str) -> None:
    """Write the `figure` to the `folder` in both formats, under this `name`."""
    for kind in ("png", "pdf"):
        with atomically(folder / f"{name}.{kind}") as file:
            figure.savefig(file, format=kind, dpi=150, bbox_inches="tight")


def look(method: str) -> dict[str, Any]:
    """Colour, marker and dash. A corrected method other than ER is its base's colour, dashed."""
    name = re.sub(r"\(.*?\)", "", method)
    base = name if name in _LOOKS else name.partition("+")[0]
    index, marker = _LOOKS.get(base, (6 + zlib.crc32(base.encode()) % 6, "*"))
    dash = "-" if base == method else ":" if name.endswith("+aobc") else "--"
    return {"color": PALETTE[index], "marker": marker, "linestyle": dash}


def looks(methods: Iterable[str]) -> dict[str, dict[str, Any]]:
    """The `look` of each of the `methods`. One that would repeat another's gets a free colour."""
    found = {method: look(method) for method in methods}
    free = cycle([c for c in PALETTE if all(c != s["color"] for s in found.values())] or PALETTE)
    drawn = set()
    for style in found.values():
        if (style["color"], style["linestyle"]) in drawn:
            style["color"] = next(free)
        drawn.add((style["color"], style["linestyle"]))
    return found


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
