"""A mean over seeds, with its interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

ENOUGH = 3  #: fewer runs than this never show that two things agree, or that a claim holds


def t_quantile(degrees: float, point: float = 0.975) -> float:
    """A quantile of Student's t, by default the one that a 95% interval needs."""
    return float(special.stdtrit(degrees, point))


@dataclass(frozen=True)
class Estimate:
    """A mean over n runs, with the half-width of its 95% t interval. One run has no interval."""

    mean: float
    ci95: float
    n: int

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Estimate":
        """From one value for each run. Missing values do not count."""
        sample = np.array([v for v in values if v is not None and not math.isnan(v)], float)
        n = len(sample)
        half = t_quantile(n - 1) * sample.std(ddof=1) / math.sqrt(n) if n > 1 else math.nan
        return cls(float(sample.mean()) if n else math.nan, float(half), n)

    @property
    def deviation(self) -> float:
        """The standard deviation of single runs that this interval implies."""
        return self.ci95 * math.sqrt(self.n) / t_quantile(self.n - 1)

    @property
    def sign(self) -> int:
        """+1 or −1 if at least three runs put the whole interval on that side of 0, or else 0."""
        return int(np.sign(self.mean)) if self.n >= ENOUGH and abs(self.mean) > self.ci95 else 0

    def text(self, signed: bool = False, digits: int = 1) -> str:
        """The mean and, with more than one run, its interval, as in `45.0 ± 5.0`."""
        if not self.n:
            return "not run"
        mean = f"{self.mean:{'+' if signed else ''}z.{digits}f}"
        return mean if self.n == 1 else f"{mean} ± {self.ci95:.{digits}f}"

    def cited(self, signed: bool = False, digits: int = 1) -> str:
        """The same for a sentence, with its number of runs: `45.0 ± 5.0 (n = 4)`."""
        return f"{self.text(signed, digits)} (n = {self.n})" if self.n else "(not run)"
