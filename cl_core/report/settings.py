"""What tells runs apart, so that no table averages over a setting or over versions of a method."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cl_core.study.experiment import Experiment


@dataclass(frozen=True)
class Setting:
    """A column group of a table. Results are only ever averaged within one."""

    dataset: str
    memory: int
    per_class: int | None = None
    stream: str | None = None  #: None for the papers' stream of tasks
    backbone: str | None = None  #: None unless the experiment names a network
    variant: str | None = None  #: what else tells it from its neighbours in one grid, if anything

    @classmethod
    def of(cls, experiment: Experiment) -> "Setting":
        """The setting that an experiment belongs to."""
        stream = None if experiment.stream == "tasks" else experiment.stream_name
        memory = experiment.settings()["memory"]
        backbone = experiment.backbone if isinstance(experiment.backbone, str) else None
        return cls(experiment.dataset_name, memory, experiment.per_class, stream, backbone)


def varying(runs: Sequence[Mapping[Any, Any]], names: Iterable[str]) -> list[str]:
    """Those `names` for which the `runs` do not all have the same value."""
    return [name for name in names if len({str(run.get(name)) for run in runs}) > 1]


def versioned(methods: Iterable[str], codes: Iterable[object]) -> list[str]:
    """The name of each run's method, with the hash of its code if that name has several.

    Two versions of a user's method have one name, but are not one method.
    """
    runs = list(zip(methods, codes, strict=True))
    versions = Counter(method for method, code in set(runs) if isinstance(code, str))
    return [f"{m} [code {str(code)[:6]}]" if versions[m] > 1 else m for m, code in runs]
