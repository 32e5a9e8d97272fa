"""The systematic gaps between our values and the paper's. Notebook 17 discusses their causes."""

from dataclasses import dataclass, field

import pandas as pd

from cl_core.report.estimates import ENOUGH
from cl_core.study.protocol import PROTOCOL
from cl_course.inference import TOLERANCE


@dataclass(frozen=True)
class Gap:
    """The statement `text`, that these datasets' and methods' cells all lie to one side."""

    datasets: list[str]
    methods: list[str]
    metric: str
    sign: int  #: +1 where ours is higher than the paper's
    text: str
    every_memory: bool = False  #: seen across the memory sizes, not across seeds at the default one
    margin: float = TOLERANCE  #: 0 where the paper's values are themselves about that small
    also: dict[str, int] = field(default_factory=dict)  #: further metrics in the text, with signs

    @property
    def signs(self) -> dict[str, int]:
        """The side on which each metric of the statement lies."""
        return {self.metric: self.sign} | self.also

    def cells(self, comparison: pd.DataFrame) -> pd.DataFrame:
        """The rows of the comparison that the statement is about."""
        cells = comparison[
            comparison["dataset"].isin(self.datasets)
            & comparison["method"].isin(self.methods)
            & comparison["metric"].isin(self.signs)
        ]
        at_default = cells["memory"] == cells["dataset"].map(lambda d: PROTOCOL[d].memory)
        return cells if self.every_memory else cells[at_default]

    def holds(self, comparison: pd.DataFrame) -> bool:
        """Whether all its cells lie on that side, each on three runs or at every memory size."""
        cells = self.cells(comparison)
        apart = cells["metric"].map(self.signs) * (cells["ours_mean"] - cells["mean"]) > self.margin
        return bool((apart & (cells["ours_runs"] >= (1 if self.every_memory else ENOUGH))).all())

    def support(self, comparison: pd.DataFrame) -> str:
        """How many of its cells are shown to differ, since means can lie to one side by chance."""
        verdicts = self.cells(comparison).query("distinct")["equivalence"]
        shown = (verdicts == "different").sum()
        if len(verdicts) == 1:
            return f"The verdict on that cell is `{verdicts.iloc[0]}`."
        return f"The verdict is `different` in {shown or 'none'} of its {len(verdicts)} cells."


_CIFAR, _REPLAY = ["cifar10", "cifar100"], ["er", "mir", "cbrs", "gmed"]
NAMED = {
    "fashion bias": Gap(
        ["fashion-mnist"],
        ["mro", "er+bc", *_REPLAY, *(f"{method}+obc" for method in _REPLAY)],
        "bias",
        -1,
        "Every method is less biased on FashionMNIST.",
        margin=0,
    ),
    "bc bias": Gap(_CIFAR, ["er+bc"], "bias", -1, "ER+BC is less biased on both CIFAR sets."),
    "tiny bc bias": Gap(
        ["tiny-imagenet"], ["er+bc"], "bias", -1, "ER+BC is less biased on tinyImageNet."
    ),
    "tiny retention": Gap(
        ["tiny-imagenet"],
        ["er", "er+obc"],
        "retention",
        +1,
        "Retention on tinyImageNet is higher, with and without OBC.",
    ),
    "retention": Gap(
        ["cifar10"],
        ["er", "er+obc"],
        "retention",
        +1,
        "Retention on CIFAR-10 is higher, with and without OBC.",
    ),
    "er accuracy": Gap(_CIFAR, ["er"], "accuracy", -1, "ER is less accurate on both CIFAR sets."),
    "obc accuracy": Gap(
        ["cifar100"],
        ["er+obc"],
        "accuracy",
        -1,
        "ER+OBC is less accurate on CIFAR-100, and retains less.",
        also={"retention": -1},
    ),
    "ace bias": Gap(
        _CIFAR,
        ["ace"],
        "bias",
        +1,
        "ACE is more biased and less accurate at the default memory, on both CIFAR sets.",
        also={"accuracy": -1},
    ),
    "ace retention": Gap(
        ["cifar100"],
        ["ace"],
        "retention",
        +1,
        "ACE retains more on CIFAR-100, at every memory size.",
        every_memory=True,
    ),
    "gdumb accuracy": Gap(
        _CIFAR,
        ["gdumb"],
        "accuracy",
        -1,
        "GDumb is less accurate at every memory size, on both CIFAR sets.",
        every_memory=True,
    ),
    "gdumb retention": Gap(
        ["cifar10"],
        ["gdumb"],
        "retention",
        -1,
        "GDumb retains less on CIFAR-10, at every memory size.",
        every_memory=True,
    ),
    "memory-only bias": Gap(
        _CIFAR,
        ["mro", "gdumb"],
        "bias",
        -1,
        "MRO and GDumb are less biased at every memory size, on both CIFAR sets.",
        every_memory=True,
    ),
    "replay bias": Gap(
        ["cifar100"],
        _REPLAY,
        "bias",
        -1,
        "ER, MIR, CBRS and GMED are less biased on CIFAR-100, at every memory size.",
        every_memory=True,
    ),
    "obc bias": Gap(
        ["cifar100"],
        [f"{method}+obc" for method in _REPLAY],
        "bias",
        -1,
        "ER, MIR, CBRS and GMED are less biased with OBC on CIFAR-100.",
    ),
}
GAPS = list(NAMED.values())


def explain(comparison: pd.DataFrame) -> list[str]:
    """A line for each gap that the records show."""
    return [f"{gap.text}\n" for gap in GAPS if gap.holds(comparison)]
