"""What may explain each systematic gap. A paragraph is shown only while the records bear it out."""

from dataclasses import dataclass, field

import pandas as pd

from cl_core.report.statistics import TOLERANCE
from cl_core.study.protocol import PROTOCOL


@dataclass(frozen=True)
class Gap:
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
        return {self.metric: self.sign} | self.also

    def holds(self, comparison: pd.DataFrame) -> bool:
        """Whether all its cells lie on that side, each on three runs or at every memory size."""
        cells = comparison[
            comparison["dataset"].isin(self.datasets)
            & comparison["method"].isin(self.methods)
            & comparison["metric"].isin(self.signs)
        ]
        if not self.every_memory:
            cells = cells[cells["memory"] == cells["dataset"].map(lambda d: PROTOCOL[d].memory)]
        apart = cells["metric"].map(self.signs) * (cells["ours_mean"] - cells["mean"]) > self.margin
        return bool((apart & (cells["ours_runs"] >= (1 if self.every_memory else 3))).all())


GAPS = [
    Gap(
        ["fashion-mnist"],
        ["mro", "er+bc", *(m + c for m in ("er", "mir", "cbrs", "gmed") for c in ("", "+obc"))],
        "bias",
        -1,
        "**Every method is less biased on FashionMNIST.** The values are so small that each cell "
        "is `consistent`, but all lie below the paper's. The paper does not give its class order. "
        "With [ours reversed](03_class_order.md), three seeds of ER and ER+BC are several times as "
        "biased, and the paper's values lie between the two orders. So the order is enough to "
        "explain the gap, though we do not know the paper's.",
        margin=0,
    ),
    Gap(
        ["cifar10", "cifar100"],
        ["er+bc"],
        "bias",
        -1,
        "**Post-training correction leaves less bias than in the paper, on both CIFAR sets.** Two "
        "open choices bear on it. One is the ResNet's last stride. We ran both, one seed each, on "
        "[held-out CIFAR-100](04_readings.md) and on [CIFAR-10](04_stride_on_test.md). Stride 2 "
        "brings the bias close to the paper's, but takes the accuracy several points below it, so "
        'neither stride matches both. The other is "until convergence", which we read as L-BFGS '
        "with a small penalty on the weights. In [one CIFAR-100 run](03_penalty.md) a penalty a "
        "hundred times smaller closes most of the gap in bias, but again costs accuracy. The class "
        "order, which matters on FashionMNIST, is untried here. Our one run on tinyImageNet "
        "shows the same gap.",
    ),
    Gap(
        ["cifar10"],
        ["er", "er+obc"],
        "retention",
        +1,
        "**Retention on CIFAR-10 is a little higher, with and without OBC.** The paper does not "
        "say at which steps it measures retention, or in which order the classes come, and either "
        "would move both rows together. So does the stride: in [our run of both]"
        "(04_stride_on_test.md) the paper's values lie between the two. We have recorded no other "
        "class order on CIFAR. Our one run on tinyImageNet retains more too, in both rows.",
    ),
    Gap(
        ["cifar10", "cifar100"],
        ["er"],
        "accuracy",
        -1,
        "**ER is less accurate on both CIFAR sets, by less than its seeds differ.** Final accuracy "
        "is that of a single step, and ER's bias swings from step to step. On each set one of our "
        "three seeds ends far lower and more biased than the others, although over its record's "
        "last ten probes it is about as accurate as they are. ER+BC refits the last layer of the "
        "same runs and matches the paper. So we suspect chance rather than an open choice, and "
        "only more seeds can tell.",
    ),
    Gap(
        ["cifar100"],
        ["er+obc"],
        "accuracy",
        -1,
        "**ER+OBC is less accurate on CIFAR-100, and retains less.** ER+BC reads the same features "
        "and matches the paper, which points to OBC's classifier rather than the network. The "
        "paper gives that classifier no learning rate of its own, and names no BatchNorm mode for "
        "its pass. Our [ablation](15_ablation.md) shows that the same classifier does far better "
        "on steadier features, so it may lag behind a network that moves fast. No recorded run "
        "varies the rate or the mode, so the cause is not established.",
        also={"retention": -1},
    ),
    Gap(
        ["cifar10", "cifar100"],
        ["ace"],
        "bias",
        +1,
        "**ACE is more biased and less accurate at the default memory, on both CIFAR sets.** On "
        "CIFAR-10 one seed of three makes the gap in bias, and most of that in accuracy. On "
        "CIFAR-100 all three are more biased, as is our one run with a memory of 5,000. Ours has "
        "ER's linear output layer, because the OBC paper mentions only the masking. ACE's authors "
        "give it a cosine layer, in which a recent class gains nothing from longer weights, and "
        "the paper may have kept that. We have not run ACE with one, so the cause is not "
        "established.",
        also={"accuracy": -1},
    ),
    Gap(
        ["cifar100"],
        ["ace"],
        "retention",
        +1,
        "**ACE retains more on CIFAR-100, at every memory size.** ER's retention there is "
        "consistent with the paper's at each size, which points to ACE itself and not to the steps "
        "at which we measure. Two of its choices are open: our output layer is linear, and classes "
        "not yet seen stay in our softmax. No recorded run varies either, so the cause is not "
        "established.",
        every_memory=True,
    ),
    Gap(
        ["cifar10", "cifar100"],
        ["gdumb"],
        "accuracy",
        -1,
        "**GDumb is less accurate at every memory size, on both CIFAR sets.** The paper adapts it "
        "to predict at any time, and does not say how. Ours is MRO with another rule for the "
        "memory, and MRO's accuracy is close to the paper's, which points to that rule. It keeps "
        "the first examples of each class and never renews them, so fewer different examples "
        "reach the network than through a reservoir. We have run no rule that renews them, so the "
        "cause is not established.",
        every_memory=True,
    ),
    Gap(
        ["cifar10"],
        ["gdumb"],
        "retention",
        -1,
        "**GDumb also retains less on CIFAR-10, at every memory size.** MRO's retention there is "
        "consistent with the paper's, which again points to GDumb's rule for the memory. No "
        "recorded run varies that rule.",
        every_memory=True,
    ),
    Gap(
        ["cifar10", "cifar100"],
        ["mro", "gdumb"],
        "bias",
        -1,
        "**MRO and GDumb are less biased at every memory size, on both CIFAR sets.** On CIFAR-10 "
        "the ResNet's last stride does not explain it: [three seeds of MRO with stride 2]"
        "(03_stride.md) are no more biased than with stride 1. The paper leaves two more "
        "choices open: the class order, and whether a batch is stored before the step, as ours is, "
        "or after it. No recorded run varies either on CIFAR, so the cause is not established.",
        every_memory=True,
    ),
    Gap(
        ["cifar100"],
        ["er", "mir", "cbrs", "gmed"],
        "bias",
        -1,
        "**ER is less biased on CIFAR-100 at every memory size, and so are MIR, CBRS and GMED at "
        "their one.** The ResNet's last stride may explain it: in [one held-out run]"
        "(04_readings.md) stride 2 raises ER's bias to about the paper's, but costs accuracy. We "
        "have not run another method, or another memory size, with that stride.",
        every_memory=True,
    ),
]


def explain(comparison: pd.DataFrame) -> list[str]:
    return [f"{gap.text}\n" for gap in GAPS if gap.holds(comparison)]
