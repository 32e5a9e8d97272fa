"""What tells runs apart, so that no table averages over a setting or over versions of a method."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from cl_core.settings import SETTINGS
from cl_core.study.experiment import Experiment
from cl_core.study.keys import FIRST_FORMAT
from cl_core.study.protocol import NAMED, PROTOCOL

DEFAULTS = {each.name: each.default for each in SETTINGS}


@dataclass(frozen=True)
class Setting:
    """A column group of a table. Results are only ever averaged within one."""

    dataset: str
    memory: int
    per_class: int | None = None
    stream: str | None = None  #: None for the papers' stream of tasks
    backbone: str | None = None  #: None unless the experiment names a network
    variant: str | None = None  #: what else tells it from its neighbours in one grid, if anything
    #: Where else it departs from the protocol. One grid's setting still finds another's results.
    departures: str | None = field(default=None, compare=False)

    @classmethod
    def of(cls, experiment: Experiment) -> "Setting":
        """The setting that an experiment belongs to."""
        stream = None if experiment.stream == "tasks" else experiment.stream_name
        memory = experiment.settings()["memory"]
        backbone = experiment.backbone if isinstance(experiment.backbone, str) else None
        return cls(experiment.dataset_name, memory, experiment.per_class, stream, backbone)


def departures(config: Mapping[str, Any], besides: Iterable[str] = ()) -> str | None:
    """In words, the settings `besides` these in which a run departs from its paper's protocol."""
    dataset = "" if "data" in config or config["dataset"] not in PROTOCOL else config["dataset"]
    # These two say when a run is measured, and a stream that makes its own order has one task.
    skipped = {"probes", "each_task", *besides}
    skipped |= (
        {"tasks"} if config.get("stream", "tasks") != "tasks" and config["tasks"] == 1 else set()
    )
    values = FIRST_FORMAT | dict(config)
    names = [each.name for each in SETTINGS if each.name in values and each.name not in skipped]
    papers, ways = "gsa" if dataset == "cifar100-lt" else "obc", []
    for protocol in sorted(NAMED, key=papers.__ne__) if dataset else [papers]:
        usual = _usual(protocol, dataset)
        changed = [
            f"{name} {_text(values[name])}" for name in names if values[name] != usual.get(name)
        ]
        ways.append([f"{protocol} protocol"] * (protocol != papers) + changed)
    shortest: list[str] = min(ways, key=len)
    return ", ".join(shortest) or None


@cache
def _usual(protocol: str, dataset: str) -> dict[str, Any]:
    """A user's data has no protocol, so its tasks, network and rate are always named."""
    if dataset:
        return FIRST_FORMAT | Experiment.under(protocol, dataset).config()
    return DEFAULTS | FIRST_FORMAT


def _text(value: object) -> str:
    """A user's code goes by its name, without its digest."""
    return "none" if value is None else str(value).partition("@")[0]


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
