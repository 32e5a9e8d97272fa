"""The runs of one cell, each under the network that it trained (docs/protocol.md)."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from cl_core.correction import Correction
from cl_core.names import BUILT_IN
from cl_core.report.estimates import Estimate
from cl_core.study.keys import FIRST_FORMAT
from cl_core.study.records import Result

Measure = str | Callable[[Result], float | None]  #: a score's name, or a function that gives it

_CORRECTIONS = {name for kind, name in BUILT_IN.items() if issubclass(kind, Correction)}
_NOT_OF_THE_TRAINING = {"method", "options", "seed", "each_task", "probes"}


class Network(NamedTuple):
    """What decides a trained network's weights. A correction only reads them, so it has no say."""

    training: str
    seed: int
    hardware: str = ""

    @classmethod
    def of(cls, result: Result) -> "Network":
        """Other hardware rounds differently, and training amplifies that into another network."""
        config: dict[str, Any] = FIRST_FORMAT | result.config
        made = result.record["provenance"]
        config["parts"] = [part for part in config["parts"] if part["name"] not in _CORRECTIONS]
        training = {name: v for name, v in config.items() if name not in _NOT_OF_THE_TRAINING}
        instructions = made["processor"].rpartition("(")[2]
        hardware = f"{made['device']} {instructions} {made['threads']} {made['versions']['torch']}"
        return cls(json.dumps(training, sort_keys=True), config["seed"], hardware)


class Variance(NamedTuple):
    """An estimate of a variance, with its degrees of freedom."""

    value: float
    degrees: float


@dataclass(frozen=True)
class Sample:
    """One measure of a cell's runs. `pool` is the variance of single runs in cells of its kind."""

    values: dict[Network, float]
    pool: Variance | None = None

    @classmethod
    def of(cls, results: Iterable[Result], measure: Measure) -> "Sample":
        """A record that lacks the `measure` does not count."""
        score = attrgetter(measure) if isinstance(measure, str) else measure
        return cls({Network.of(r): value for r in results if (value := score(r)) is not None})

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def estimate(self) -> Estimate:
        """The mean, with the interval that these runs give by themselves."""
        return Estimate.of(self.values.values())


def pooled(samples: Sequence[Sample]) -> Variance:
    """The variance that the `samples` have in common, if they have one."""
    variances, degrees = _variances(samples)
    return Variance(float(variances @ degrees / degrees.sum()), float(degrees.sum()))


def p_alike(samples: Sequence[Sample]) -> float:
    """Bartlett's p-value. A small one shows that the `samples` do not share one variance."""
    from scipy.stats import bartlett  # it takes most of a second to import

    if not _variances(samples)[0].all():
        return 0.0
    return float(bartlett(*([*sample.values.values()] for sample in samples)).pvalue)


def _variances(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    variances = [np.var([*sample.values.values()], ddof=1) for sample in samples]
    return np.array(variances), np.array([len(sample) - 1 for sample in samples])
