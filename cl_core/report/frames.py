"""Reading a sweep's frame: its settings, and the full results behind its rows."""

from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from cl_core._internal.errors import InputError, one_of
from cl_core.report.settings import varying, versioned
from cl_core.study.experiment import Experiment
from cl_core.study.records import Result
from cl_core.study.store import Store, scratch_store

#: Columns that stand for the content of what another column names.
_DIGESTS = {"data": "dataset", "weights": "backbone"}
SETTINGS = {field.name for field in fields(Experiment)} - {"method", "seed", "each_task"}
SETTINGS |= {"ordered", *_DIGESTS}


def results_of(
    frame: pd.DataFrame, store: Store | Path | str | None = None
) -> dict[str, list[Result]]:
    """The full results behind the rows of a sweep's frame, by method, as the plots take them.

    Args:
        frame: Rows that differ only in their method and their seed.
        store: Where the records are, if the frame no longer knows.
    """
    frame, place = frame.drop_duplicates("key"), store or frame.attrs.get("store")
    if frame.duplicated(["method", "seed"]).any():
        raise InputError("A method has one seed twice, so pick the rows of one setting first.")
    found = scratch_store().find(frame["key"])
    if place:
        found |= (place if isinstance(place, Store) else Store(place)).find(frame["key"])
    if missing := frame.loc[~frame["key"].isin(found), "method"].tolist():
        raise InputError(f"No record of {missing[0]} was found. Say where it is, with store=.")
    return {
        str(m): [found[key] for key in rows["key"]]
        for m, rows in frame.groupby("method", sort=False)
    }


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
        frame = frame.drop_duplicates("key").copy()
        methods = frame["method"].unique()
        baseline = one_of("baseline", baseline or methods[0], methods)
        settings = _settings_of(frame)
        frame[settings] = frame[settings].astype(object).map(_as_text)
        differing = varying(frame[settings].to_dict("records"), settings)
        for digest, named in _DIGESTS.items():
            both_vary = {digest, named} <= set(differing)
            if both_vary and frame.groupby(named)[digest].nunique().max() == 1:
                differing.remove(digest)
        frame["method"] = versioned(frame["method"], frame["code"])
        if baseline not in set(frame["method"]):
            raise InputError(f"The frame holds several versions of the baseline {baseline}.")
        return cls(frame, baseline, settings, differing)

    def shared(self) -> dict[str, str]:
        """The settings that are in use and the same in all the runs, for a caption."""
        names = [name for name in self.settings if name not in (*self.varying, *_DIGESTS)]
        values = {name: self.frame[name].iloc[0] for name in names}
        return {k: v for k, v in values.items() if v not in ("none", "False", "0") or k == "memory"}


def _settings_of(frame: pd.DataFrame) -> list[str]:
    """Text that the user has added is a setting too, unless it merely goes with the method."""
    texts = [c for c in frame.select_dtypes(exclude="number") if c not in ("method", "key", "code")]
    added = [c for c in texts if frame.groupby(["method", "code"])[c].nunique().max() > 1]
    return [column for column in frame if column in (*SETTINGS, *added)]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return "none" if pd.isna(value) else f"{value:.12g}"
    return "none" if value is None else str(value)
