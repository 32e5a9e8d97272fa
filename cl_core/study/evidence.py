"""The study's own records as a whole: which protocol each follows, and where a repeat falls."""

from collections.abc import Iterable
from functools import cache
from statistics import fmean
from typing import TYPE_CHECKING, Any

from cl_core._internal.errors import InputError
from cl_core.names import as_built_in
from cl_core.study.experiment import Experiment
from cl_core.study.keys import key_of
from cl_core.study.protocol import MIXED_PRECISION, NAMED, PAPER_SEEDS, PROTOCOL
from cl_core.study.records import Result, rows_to_frame
from cl_core.study.store import evidence_store

if TYPE_CHECKING:
    import pandas as pd


def recorded() -> "pd.DataFrame":
    """Every record of the study, with one row for each, as `sweep` gives them.

    The column `protocol` is `obc`, `gsa` or another such name for a run that follows it exactly,
    at whichever `memory` and with one of the papers' 15 seeds. It is `other` for the rest.

    Example:
        >>> runs = recorded().query("protocol == 'obc' and dataset == 'cifar100'")
        >>> len(runs.query("method == 'er' and memory == 2500"))
        15
    """
    rows = [result.row() | {"protocol": protocol_of(result)} for result in evidence_store().each()]
    frame = rows_to_frame(rows)
    if not rows:
        return frame.assign(protocol="")
    frame.insert(4, "protocol", frame.pop("protocol"))
    frame = frame.sort_values(["dataset", "protocol", "memory", "method", "seed"])
    frame.attrs["store"] = str(evidence_store().folder)
    return frame.reset_index(drop=True)


def protocol_of(result: Result) -> str:
    """The name of the protocol that a run follows exactly, or else `other`."""
    if result.config["seed"] >= PAPER_SEEDS:  # later seeds are for searches and side studies
        return "other"
    return next((name for name in NAMED if follows(result, name)), "other")


def follows(result: Result, protocol: str, **settings: Any) -> bool:
    """Whether today's method would make this run under `protocol`, changed by any `settings`."""
    config = result.config
    if config["dataset"] not in PROTOCOL:
        return False
    if protocol in MIXED_PRECISION and config.get("precision") == "bfloat16":
        settings |= {"precision": "bfloat16"}
    hashable = {k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    usual = _usual(protocol, config["dataset"], config["method"], config["memory"], **hashable)
    return usual is not None and key_of(usual | {"seed": config["seed"]}) == result.key


@cache
def _usual(protocol: str, dataset: str, method: str, memory: int, **settings: Any) -> dict | None:
    try:
        return Experiment.under(protocol, dataset, as_built_in(method), memory, **settings).config()
    except InputError:  # a user's own method, or one that the protocol does not suit
        return None


def among_recorded(repeats: Iterable[Result]) -> list[str]:
    """A sentence for each of these new runs of which the study has two or more other runs."""
    cells = [
        (run, [key_of(run.config | {"seed": seed}) for seed in range(PAPER_SEEDS)])
        for run in repeats
        if run.config["dataset"] in PROTOCOL
    ]
    wanted = {key for _, keys in cells for key in keys}
    found = {run.key: run for run in evidence_store().each(wanted, brief=True)} if wanted else {}
    sentences = []
    for run, keys in cells:
        if len(scores := [found[key].accuracy for key in keys if key in found]) > 1:
            config, below = run.config, sum(score < run.accuracy for score in scores)
            sentences.append(
                f"{config['method']} on {config['dataset']}, memory {config['memory']}, seed "
                f"{config['seed']}, scores {run.accuracy:.1f}. That is above {below} of the "
                f"{len(scores)} recorded seeds, which run from {min(scores):.1f} to "
                f"{max(scores):.1f} with a mean of {fmean(scores):.1f}."
            )
    return sentences
