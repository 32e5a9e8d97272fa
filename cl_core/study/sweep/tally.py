"""Which of a sweep's jobs have ended and how, and the progress that this makes."""

import warnings
from typing import Any

import numpy as np

from cl_core._internal.errors import StudyError
from cl_core._internal.progress import Progress, tell
from cl_core.data import load
from cl_core.study.evidence import among_recorded
from cl_core.study.records import Record, Result
from cl_core.study.store import Store, evidence_store
from cl_core.study.sweep import cost
from cl_core.study.sweep.jobs import Job, cause_of


class Tally:
    """`rows` has what was trained and `failures` what was not, both by key."""

    def __init__(self, jobs: list[Job], store: Store) -> None:
        self.jobs, self.store = jobs, store
        self.weights = {job.name: cost.weight(job) for job in jobs}
        self.fractions: dict[str, float] = {}
        self.failures: dict[str, tuple[str, str]] = {}
        self.rows: dict[str, dict[str, Any]] = {}
        self.trained: list[Result] = []  #: the same runs, with only their settings and scores
        self.ended = 0
        self.progress = Progress("Training", sum(self.weights.values()))

    def with_data(self) -> list[Job]:
        """Fetch each dataset once, here, and give up at once on the jobs whose data is missing."""
        causes: dict[str, str | None] = {}
        ready = []
        for job in self.jobs:
            dataset = next(iter(job.experiments.values())).dataset
            if isinstance(dataset, str) and dataset not in causes:
                try:
                    load(dataset)
                    causes[dataset] = None
                except (StudyError, OSError) as error:
                    causes[dataset] = cause_of(error)
            if isinstance(dataset, str) and (cause := causes[dataset]):
                self.progress.total -= self.weights.pop(job.name)
                self.failures |= {key: (str(e), cause) for key, e in job.experiments.items()}
            else:
                ready.append(job)
        return ready

    def advance(self, job: Job, fraction: float | None) -> None:
        """Note how far a job has got, if that is known."""
        if fraction is not None:
            if job.name not in self.fractions and fraction < 1:
                self.progress.head_start += self.weights[job.name] * fraction
            self.fractions[job.name] = fraction
        done = sum(self.weights[name] * part for name, part in self.fractions.items())
        failed = f", {len(self.failures)} failed" if self.failures else ""
        self.progress.update(done, f"{self.ended}/{len(self.weights)} streams{failed}")

    def end(self, job: Job, outcome: list[Record] | str) -> None:
        """Note a job's records, or the cause of its failure."""
        if isinstance(outcome, str):
            outcome = [{"key": key, "failure": outcome} for key in job.experiments]
        for record in outcome:
            if "failure" in record:
                self.failures[record["key"]] = (
                    str(job.experiments[record["key"]]),
                    record["failure"],
                )
            else:
                warn_if_near_chance(result := Result(record))
                self.rows[result.key] = result.row()
                self.trained.append(Result({k: record[k] for k in ("key", "config", "metrics")}))
        self.ended += 1
        self.advance(job, 1.0)


def tell_of_repeats(trained: list[Result], store: Store) -> None:
    """Say where each run that has just been `trained` falls among the study's recorded seeds."""
    if store.folder != evidence_store().folder:  # else it would be compared with itself
        for sentence in among_recorded(trained):
            tell(sentence)


def warn_if_near_chance(result: Result) -> None:
    """A run that learned nothing looks like any other row of a table, so it is pointed out."""
    counts, config = result.confusion, result.config
    chance = 100 * counts.sum(1).max() / counts.sum()
    if config.get("steps") or result.accuracy > chance + min(chance / 4, 5):
        return
    if (steps := result.record["stream"]["steps"]) < 100:
        cause = f"Its stream has only {steps} steps, so try more updates or a pretrained network."
    elif np.sort(counts.sum(0))[-2:].sum() > 0.9 * counts.sum():
        cause = "It predicts hardly any but two classes: try a lower rate, or a larger memory."
    else:
        cause = "Check the labels and the scale of the inputs, and try another rate."
    warnings.warn(
        f"{config['method']} on {config['dataset']}, seed {config['seed']}, ends at "
        f"{result.accuracy:.1f}%, near the {chance:.1f}% of chance. {cause}",
        stacklevel=2,
    )
