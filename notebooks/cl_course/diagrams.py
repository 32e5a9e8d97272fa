"""What OBC is built from: its step (Figure 1) and its networks (Table 6)."""

import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from cl_core.adapters.backbones import BACKBONES
from cl_core.models import evaluating
from cl_core.report.plots import panels
from cl_core.report.style import look
from cl_core.report.tables import Table


def architectures(inputs: dict[str, tuple[int, int, int]]) -> Table:
    """Each layer of these built-in networks, for an image of the given shape."""
    rows: list[list] = []
    for name, shape in inputs.items():
        network, x = BACKBONES[name](shape[0]), torch.zeros(1, *shape)
        with evaluating(network):
            for layer in network.children():
                x, kind = layer(x), type(layer).__name__
                size = sum(parameter.numel() for parameter in layer.parameters())
                if kind in ("ReLU", "BatchNorm2d"):
                    rows[-1][1] += f", {kind}"
                    rows[-1][3] += size
                else:
                    rows.append([name, kind, " × ".join(map(str, x.shape[1:])), size])
        rows.append([name, "average pooling", str(x.shape[1]), 0])
    frame = pd.DataFrame(rows, columns=["Network", "Layer", "Output", "Parameters"])
    note = "A linear classifier with one output for each class follows."
    return Table.of("OBC Table 6. The feature extractors.", frame, stubs=2, note=note)


def obc_step() -> Figure:
    """The two halves of OBC's step, and which parts each one trains."""
    figure, (left, right) = panels(2, size=(4.6, 2.5))
    replay, memory_only = look("er")["color"], look("er+obc")["color"]
    _half(left, "1. The wrapped method's step (lines 2 to 4)", replay, trains_classifier=False)
    _half(right, "2. OBC's step (lines 5 to 8)", memory_only, trains_classifier=True)
    figure.supxlabel("Filled parts are being trained. White parts do not change.", size=9)
    return figure


def _half(ax: Axes, title: str, colour: str, trains_classifier: bool) -> None:
    def box(x: float, y: float, text: str, filled: bool = False) -> None:
        face, edge = (colour, colour) if filled else ("white", "0.4")
        shape = FancyBboxPatch((x - 1.15, y - 0.55), 2.3, 1.1, "round,pad=0.08", fc=face, ec=edge)
        ax.add_patch(shape)
        ax.text(x, y, text, ha="center", va="center", color="white" if filled else "0.15")

    def arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
        ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, "lw": 1.6})

    if trains_classifier:
        ax.text(1.2, 1, "Another batch\nfrom memory, R*", ha="center", va="center")
    else:
        ax.text(1.2, 3, "New batch, S", ha="center", va="center")
        ax.text(1.2, 1, "Batch from\nmemory, R", ha="center", va="center")
        arrow((2.6, 2.9), (3.55, 2.3))
    arrow((2.6, 1.1), (3.55, 1.7))
    box(4.8, 2, "Feature\nextractor", filled=not trains_classifier)
    box(8.4, 3, "Surrogate\nclassifier", filled=not trains_classifier)
    box(8.4, 1, "Classifier\n(predicts)", filled=trains_classifier)
    arrow(*(((6.05, 1.7), (7.15, 1.1)) if trains_classifier else ((6.05, 2.3), (7.15, 2.9))))
    ax.set(xlim=(-0.3, 9.9), ylim=(0, 4), title=title)
    ax.axis("off")
