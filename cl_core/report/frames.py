"""Reading a sweep's frame: its settings, and the full results behind its rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cl_core._internal.errors import InputError, one_of
from cl_core.report.settings import DEFAULTS, varying, versioned
from cl_core.study.experiment import Experiment
from cl_core.study.records import Result, to_frame
from cl_core.study.store import Store, scratch_store

#: Columns that stand for the content of what another column names.
_DIGESTS = {"data": "dataset", "weights": "backbone"}
SETTINGS = {field.name for field in fields(Experiment)} - {"method", "seed", "each_task"}
SETTINGS |= {"ordered", *_DIGESTS}
_Part: TypeAlias = pd.DataFrame | Result | Mapping[str, Any]
Rows: TypeAlias = _Part | Iterable[_Part]
UNKNOWN = "not given"


def results_of(
    frame: pd.DataFrame, store: Store | Path | str | None = None
) -> dict[str, list[Result]]:
    """The full results behind the rows of a sweep's frame, by method, as the plots take them.

    Args:
        frame: Rows that differ only in their method and their seed.
        store: Where the records are, if the frame no longer knows.
    """
    frame, place = _each_once(frame), store or frame.attrs.get("store")
    if frame.duplicated(["method", "seed"]).any():
        raise InputError("A method has one seed twice, so pick the rows of one setting first.")
    if len(copies := frame[frame["key"].isna() | frame.duplicated("key")]):
        raise InputError(f"{copies['method'].iloc[0]} has no key of its own, and so no record.")
    stores = [place if isinstance(place, Store) else Store(place)] if place else []
    found = [each.find(frame["key"]) for each in [*stores, scratch_store()]]
    results: dict[str, list[Result]] = {}
    for row in frame.to_dict("records"):
        if not (records := [each[row["key"]] for each in found if row["key"] in each]):
            raise InputError(f"No record of {row['method']} was found. Say where, with store=.")
        # A forced repeat has the key of the study's record, so the score tells which this is.
        same = (record for record in records if record.accuracy == row.get("accuracy"))
        results.setdefault(str(row["method"]), []).append(next(same, records[0]))
    return results


def joined(parts: Rows) -> pd.DataFrame:
    """One frame of frames, results and plain rows, in their order."""
    frames = []
    for part in [parts] if isinstance(parts, pd.DataFrame | Result | Mapping) else parts:
        if not isinstance(part, pd.DataFrame | Result | Mapping):
            raise InputError(f"Expected frames, results or rows as dicts, not {part!r:.80}.")
        if isinstance(part, Mapping):  # one run, or with a list of seeds several
            part = pd.DataFrame(dict(part) if np.ndim(part.get("seed", 0)) else [part])
        frames.append(to_frame([part]) if isinstance(part, Result) else part)
    if len(frames) == 1:
        return frames[0]
    return pd.DataFrame([row for frame in frames for row in frame.to_dict("records")])


def _each_once(frame: pd.DataFrame) -> pd.DataFrame:
    """The `frame` without the second copy of a run that two joined sweeps both hold."""
    if not {"method", "seed"} <= {*frame} or frame[["method", "seed"]].isna().any(axis=None):
        raise InputError("Every row needs a method and a seed.")
    absent = [name for name in ("key", "code") if name not in frame]
    frame = frame.reset_index(drop=True).assign(**dict.fromkeys(absent, None))
    run = ["key", "method", "seed"]
    twins = frame[frame["key"].notna() & frame.duplicated(run, keep=False)]
    copies = [
        row
        for _, rows in twins.groupby(run)
        if rows.map(str, na_action="ignore").nunique().max() == 1
        for row in rows.index[1:]
    ]
    return frame.drop(copies)


@dataclass(frozen=True)
class Design:
    """The runs that a table compares, and what they have in common."""

    frame: pd.DataFrame  #: one row for each run, with its settings as text
    baseline: str
    settings: list[str]  #: the columns within whose values the runs are averaged
    varying: list[str]  #: those of them that a row of the table has to name

    @classmethod
    def of(cls, frame: pd.DataFrame, baseline: str | None) -> "Design":
        """From a sweep's frame. The `baseline` is by default its first method."""
        frame = _each_once(frame)
        methods = frame["method"].unique()
        baseline = one_of("baseline", baseline or methods[0], methods)
        settings = _settings_of(frame)
        frame[settings] = _placed(frame[settings], frame[["key", "code"]].isna().all(axis=1))
        differing = varying(frame[settings].to_dict("records"), settings)
        for digest, named in _DIGESTS.items():
            both_vary = {digest, named} <= set(differing)
            if both_vary and frame.groupby(named)[digest].nunique().max() == 1:
                differing.remove(digest)
        frame["method"] = versioned(frame["method"], frame["code"])
        if baseline not in set(frame["method"]):
            raise InputError(f"The frame holds several versions of the baseline {baseline}.")
        if len(twice := frame[frame.duplicated([*settings, "method", "seed"])]):
            raise InputError(
                f"{twice['method'].iloc[0]} has several rows for seed {twice['seed'].iloc[0]} "
                "under the same settings. Tell them apart by their method or in a column of text."
            )
        return cls(frame, baseline, settings, differing)

    def shared(self) -> dict[str, str]:
        """The settings that all the runs share, but for those that are off as usual."""
        names = [name for name in self.settings if name not in (*self.varying, *_DIGESTS)]
        values = {name: self.frame[name].iloc[0] for name in names}
        return {
            name: value
            for name, value in values.items()
            if value not in ("none", "False", "0") or name == "memory" or DEFAULTS.get(name)
        }


def _settings_of(frame: pd.DataFrame) -> list[str]:
    """Text that the user has added is a setting too, unless it merely goes with the method."""
    texts = [c for c in frame.select_dtypes(exclude="number") if c not in ("method", "key", "code")]
    methods = frame.groupby(["method", "code"], dropna=False)
    added = [column for column in texts if methods[column].nunique().max() > 1]
    return [column for column in frame if column in (*SETTINGS, *added)]


def _placed(settings: pd.DataFrame, is_foreign: pd.Series) -> pd.DataFrame:
    """The `settings` as text. A foreign row takes those that it lacks from the runs it suits."""
    text = settings.astype(object).map(_as_text)
    ours = text[~is_foreign].drop_duplicates()
    for row in text.index[is_foreign] if len(ours) else []:
        lacks = settings.loc[row].isna()
        agrees = (ours == text.loc[row]).loc[:, ~lacks].all(axis=1)
        suited = (ours[agrees] if agrees.any() else ours).loc[:, lacks]
        text.loc[row, lacks] = suited.iloc[0].where(suited.nunique() == 1, UNKNOWN)
    return text


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return "none" if pd.isna(value) else f"{value:.12g}"
    return "none" if value is None else str(value)
