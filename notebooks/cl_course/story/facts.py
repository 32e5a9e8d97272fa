"""The numbers that the story quotes."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.plots import on_shared_seeds
from cl_core.study.protocol import NAMED
from cl_core.study.records import Result
from cl_course.inference import gain_by_seed, paired_gain
from cl_course.reproduction.claims import FOUR
from cl_course.reproduction.effects import effects
from cl_course.reproduction.evidence import LONG_TAILED, Evidence
from cl_course.reproduction.published import published
from cl_course.samples import Measure, Sample
from cl_course.shares import mean_share

CIFAR = ("cifar10", "cifar100")
LAYERS = ("er", "er+obc", "er+ema", "er+even")
_MEMORY = dict(FOUR) | {LONG_TAILED: 1000}


class Facts:
    """Means and gains at the papers' usual sizes of memory, from `evidence` that is not brief."""

    def __init__(self, evidence: Evidence, along: bool = False) -> None:
        self.evidence, self._is_along = evidence, along

    @cached_property
    def obc(self) -> pd.DataFrame:
        """What OBC adds to each method in accuracy and in retention, for us and in the paper."""
        return effects(self.evidence.scores).query("wraps and n > 0 and metric != 'bias'")

    def runs(self, dataset: str, method: str) -> list[Result]:
        """Those that follow the paper's protocol."""
        found = {m: self.evidence((dataset, _MEMORY[dataset], m)) for m in (method, *LAYERS)}
        if self._is_along:
            found = on_shared_seeds({m: [r for r in found[m] if r.test_curve] for m in found})
        return found[method]

    @cached_property
    def along(self) -> "Facts":
        """The same from only the seeds in which all the `LAYERS` were tested along the stream."""
        return Facts(self.evidence, along=True)

    def mean(self, dataset: str, method: str, measure: Measure = "accuracy") -> Estimate:
        """Over those runs."""
        return Sample.of(self.runs(dataset, method), measure).estimate

    def gain(self, dataset: str, method: str, base: str, measure: Measure = "accuracy") -> Estimate:
        """What the `method` gains over the `base`."""
        return paired_gain(self.runs(dataset, method), self.runs(dataset, base), measure)

    def obc_gains(self, metric: str) -> tuple[float, float]:
        """Our mean gain from OBC, and the paper's over the same methods and datasets."""
        rows = self.obc[self.obc["metric"] == metric]
        return rows["ours"].mean(), rows["paper"].mean()

    @property
    def obc_reproduces(self) -> bool:
        """Whether its gains have the paper's sign and about its size, and none is a real loss."""
        ours, means = self.obc["ours"], map(self.obc_gains, ("accuracy", "retention"))
        is_alike = all(0.75 * papers < mean < 1.5 * papers for mean, papers in means)
        return bool(is_alike and (ours > 0).mean() > 0.9 and ours.min() > -2)

    def evens_lead(self, dataset: str, rival: str, measure: Measure = "accuracy") -> Estimate:
        """Over a `rival` in the runs with shuffled classes of notebook 18."""
        even, other = (self._under({}, _MEMORY[dataset], m, dataset) for m in ("er+even", rival))
        return gain_by_seed(even, other, measure)

    def swift(self, method: str, protocol: str = "swift") -> Estimate:
        """Final accuracy on CIFAR-100 under a recipe of notebook 22, in either precision."""
        return Sample.of(self._under(NAMED[protocol], 2000, method), "accuracy").estimate

    def averaged_share(self, tasks: int) -> Estimate:
        """EMA's share at the ends of so many `tasks` of CIFAR-100, as in notebook 15."""
        runs = self._under(NAMED["swift"] | {"tasks": tasks}, 2500, "er+ema")
        return Estimate.of(map(mean_share, runs))

    def _under(
        self, recipe: dict[str, Any], memory: int, method: str, dataset: str = "cifar100"
    ) -> list[Result]:
        recipe = recipe | {"class_order": "shuffled"}
        return self.evidence.departing(
            (dataset, memory, method),
            lambda run: (
                recipe | {k: v for k, v in run.config.items() if k in ("precision", "probes")}
            ),
        )

    def pretrained(self, method: str) -> Estimate:
        """Final accuracy on CIFAR-100 with the frozen DINOv2 of notebook 19, under the defaults."""
        keys = self.evidence.off_protocol.get(("cifar100", 2500, method), [])
        return Estimate.of(
            run.accuracy
            for run in self.evidence.store.each(keys, brief=True)
            if "dinov2" in run.config["backbone"] and run.config["probes"] == 50
            if method == "slda" or "units" in run.config.get("mended", [])
        )


def on_the_newest(run: Result) -> float | None:
    """Test accuracy on the task under way, averaged over all the tasks but the first."""
    if not (curve := run.test_curve):
        return None
    return np.mean(curve["newest_accuracy"][curve["step"] > run.record["stream"]["task_ends"][0]])


def printed_by_gsa(method: str) -> float:
    """A `method`'s accuracy in the GSA appendix, with a memory of 1,000."""
    table = published().query("paper == 'gsa' and memory == 1000")
    return table.set_index("method")["mean"][method]


def printed_lead() -> float:
    """GSA's published lead over ER."""
    return printed_by_gsa("gsa") - printed_by_gsa("er")
