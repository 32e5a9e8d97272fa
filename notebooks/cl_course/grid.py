"""A grid of experiments together with whichever of their results exist."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cl_core._internal.errors import InputError
from cl_core.data.dataset import unedited
from cl_core.names import as_method, method_name
from cl_core.report.settings import Setting, departures, varying, versioned
from cl_core.study.experiment import Experiment
from cl_core.study.keys import key_of
from cl_core.study.records import Result, to_frame
from cl_core.study.store import Store

if TYPE_CHECKING:
    import pandas as pd

_OF_THE_ROW = ("seed", "method", "parts", "options", "each_task", "mended")


class Grid(list[Experiment]):
    """Experiments for a table or a figure. A live grid trains under every profile."""

    live = False
    is_users = False  #: its rows were changed by the notebook's `methods` parameter
    departs = False  #: it has settings that its protocol does not
    mixes_precision = False  #: its runs in float32 and in bfloat16 share their cells

    def accept_bfloat16(self, store: Store) -> None:
        """Let each run that the `store` holds only in bfloat16 stand in for the one in float32."""
        twins = [replace(experiment, precision="bfloat16") for experiment in self]
        stored = {run.key for run in store.each((e.key() for e in [*self, *twins]), brief=True)}
        self[:] = [
            twin if twin.key() in stored and own.key() not in stored else own
            for own, twin in zip(self, twins, strict=True)
        ]
        self.mixes_precision = True


class Runs:
    """Results by setting and method. `hint` says how to train those that are missing."""

    def __init__(self, experiments: Sequence[Experiment], store: Store, hint: str = "") -> None:
        self.hint = hint
        self.cells: dict[tuple[Setting, str], list[Result]] = {}
        with unedited():
            described = {key_of(c := e.config()): (Setting.of(e), c) for e in experiments}
        self.found = store.find(described)
        is_mixed = isinstance(experiments, Grid) and experiments.mixes_precision
        ignored = _OF_THE_ROW + ("precision",) * is_mixed
        rivals: dict[Setting, dict[str, dict[str, Any]]] = {}
        for key, (setting, config) in described.items():
            rivals.setdefault(setting, {})[key] = config
        places: dict[str, tuple[Setting, str]] = {}
        for setting, configs in rivals.items():
            places.update(zip(configs, _cells(setting, [*configs.values()], ignored), strict=True))
        for key in described:
            found = [self.found[key]] if key in self.found else []
            self.cells.setdefault(places[key], []).extend(found)
        self.settings = list(dict.fromkeys(setting for setting, _ in self.cells))
        self.methods = list(dict.fromkeys(method for _, method in self.cells))

    def __getitem__(self, cell: tuple[Setting, str]) -> list[Result]:
        """One result for each seed that has run."""
        setting, method = cell
        if cell not in self.cells:  # `er+obc(batch_size=50)` is another spelling of `er+obc`
            with suppress(InputError):
                method = method_name(as_method(method))
        return self.cells.get((setting, method), [])

    def __repr__(self) -> str:
        filled = sum(map(bool, self.cells.values()))
        return f"<{len(self.found)} runs, in {filled} of {len(self.cells)} cells>"

    @property
    def frame(self) -> "pd.DataFrame":
        """One row for each result, as `sweep` returns."""
        return to_frame(self.found.values())

    def by_method(self, setting: Setting, *methods: str) -> dict[str, list[Result]]:
        """The results in one setting, of those `methods` (by default all) that have any."""
        return {m: self[setting, m] for m in methods or self.methods if self[setting, m]}

    def with_results(self) -> list[Setting]:
        """The settings in which anything has been run."""
        return [setting for setting in self.settings if self.by_method(setting)]


def _cells(
    setting: Setting, configs: list[dict[str, Any]], ignored: Sequence[str]
) -> Iterator[tuple[Setting, str]]:
    """The cell of each run of one `setting`. Whatever else differs makes a variant of it."""
    names = varying(configs, dict.fromkeys(n for c in configs for n in c if n not in ignored))
    codes = [key_of({"parts": config["parts"]}) for config in configs]
    methods = versioned([config["method"] for config in configs], codes)
    for config, method in zip(configs, methods, strict=True):
        variant = ", ".join(f"{name} {config.get(name)}" for name in names)
        named = [*names, *ignored, "per_class", "stream"]
        others = departures(config, named + ["backbone"] * (setting.backbone == "mlp"))
        yield replace(setting, variant=variant or None, departures=others), method
