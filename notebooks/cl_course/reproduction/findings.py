"""The study's findings, which notebook 17 states and the README repeats.

Each is a text with the condition under which the records bear it out, as `Presenter.say` takes.
"""

from collections import Counter

import numpy as np
import pandas as pd

from cl_core.report.estimates import Estimate
from cl_core.report.labels import dataset_label, listed, method_label
from cl_core.study.records import Result
from cl_course.inference import paired_gain
from cl_course.reproduction.claims import FOUR, WRAPPED
from cl_course.reproduction.effects import effects
from cl_course.reproduction.evidence import LONG_TAILED
from cl_course.reproduction.published import is_repaired, published
from cl_course.reproduction.readings import OTHER_UNIT, weighted_accuracy
from cl_course.reproduction.verdicts import Verdicts, judge_tables
from cl_course.samples import Measure, Sample
from cl_course.sentences import on_each

Finding = tuple[str, bool]

_MEMORY = dict(FOUR) | {LONG_TAILED: 1000}
_CIFAR = ("cifar10", "cifar100")


class Findings:
    """Sentences about the records that `judged` rests on. Those must be whole, and not brief."""

    def __init__(self, judged: Verdicts) -> None:
        self.judged = judged

    def answer(self) -> list[Finding]:
        """Three sentences: on the gains, on the tables, and on what does not reproduce."""
        return [self._gains(), self._tables(), self._exceptions()]

    def all(self) -> list[Finding]:
        """The verdict, and then what the study finds beyond it."""
        verdict = [self._gains(), self._tables(), self.counts()]
        first = " ".join(text for text, _ in verdict), all(holds for _, holds in verdict)
        return [first, self._lean(), self._lag(), self._averaging(), self._even(), self._gsa()]

    def counts(self) -> Finding:
        """How many claims and cells got each verdict."""
        cells = self.judged.cells.query("distinct")
        run, claims = cells.query("ours_runs > 0"), Counter(self.judged.claims["verdict"])
        words = Counter(run["equivalence"])
        repaired = run.query("equivalence == 'equivalent'")["repaired"].sum()
        return (
            f"Of both papers' claims, {claims['supported']} are supported, "
            f"{claims['contradicted']} contradicted, {claims['undecided']} undecided and "
            f"{claims['not run']} not run. We compare {len(run)} of their {len(cells)} cells: "
            f"{words['equivalent']} agree ({repaired} of them with a repaired GMED), "
            f"{words['different']} differ and {words['inconclusive']} are inconclusive."
        ), True

    def _gains(self) -> Finding:
        gains = effects(self.judged.evidence.scores).query("wraps and n > 0 and metric != 'bias'")
        means = gains.groupby("metric")[["ours", "paper"]].mean().reindex(["accuracy", "retention"])
        (ours, kept), (papers, papers_kept) = means["ours"], means["paper"]
        right = (gains["ours"] > 0).sum()
        is_alike = (means["ours"] / means["paper"]).between(0.75, 1.5).all()
        return (
            f"**OBC's gains reproduce:** {right} of the {len(gains)} that we ran have the "
            f"published sign ({(gains['n'] == 1).sum()} rest on one run, and "
            f"{gains['repaired'].sum()} on a repaired GMED), and they average {ours:.1f} points of "
            f"accuracy and {kept:.1f} of retention, against the paper's {papers:.1f} and "
            f"{papers_kept:.1f}."
        ), bool(is_alike and right > 0.9 * len(gains) and gains["ours"].min() > -2)

    def _tables(self) -> Finding:
        run = self.judged.tables.query("paper == 'obc' and cells > 0")
        scores, bias = run.query("metric != 'bias'"), run.query("metric == 'bias'")
        other = self.judged.under(OTHER_UNIT, judge_tables).loc[bias.index]
        return (
            "Taken by dataset, its tables of accuracy and retention agree with ours within 2 "
            f"points in {_count(scores, 'equivalent')} of {len(scores)} cases and are shown to "
            f"differ in {_count(scores, 'different')}; its bias, which is higher than ours, "
            f"differs in {_count(bias, 'different')} of {len(bias)}, or in "
            f"{_count(other, 'different')} if the paper uses another unit."
        ), bool(bias["difference"].mean() < 0)

    def _exceptions(self) -> Finding:
        lead, printed = self._gain(LONG_TAILED, "gsa-views", "er", "accuracy"), _printed_lead()
        return (
            "**GSA's large lead over ER does not reproduce** when both augment their images: even "
            f"with two views to ER's one it is {lead.cited()}, against the published {printed:.1f}."
        ), lead.mean < printed / 2

    def _lean(self) -> Finding:
        plain, fixed = (self._mean("cifar100", m, "newest_share") for m in ("er", "er+obc"))
        along = {dataset_label(d): self._gain(d, "er+obc", "er", "anytime") for d in _CIFAR}
        losers = [
            "the repaired " * is_repaired(base) + method_label(base)
            for method, base in WRAPPED
            if self._gain("fashion-mnist", method, base, "anytime").sign < 0
        ]
        loss = f", and on FashionMNIST it lowers that of {listed(losers)}" * bool(losers)
        return (
            "**Replay leans towards the newest classes, and OBC helps less than retention "
            f"suggests.** On CIFAR-100 the last task's share is {plain.cited(digits=2)}, where 1 "
            "is fair. Retention scores training examples. Along the stream OBC raises ER's test "
            f"accuracy by {on_each(along)}{loss}."
        ), plain.mean > max(1, fixed.mean) and all(
            0 < along[dataset_label(d)].mean < self._gain(d, "er+obc", "er", "retention").mean
            for d in _CIFAR
        )

    def _lag(self) -> Finding:
        obc, even = (self._mean("cifar100", m, _on_the_newest) for m in ("er+obc", "er+even"))
        rows = ["er", "er(smoothing=0.5)"]
        bias, share = (
            [self._mean("cifar100", m, s) for m in rows] for s in ("bias", "newest_share")
        )
        return (
            "**With many classes OBC is late for new ones, and its paper's metric rewards doubt.** "
            f"Along CIFAR-100 it gets {obc.cited()} percent of the current task right, and our "
            f"correction Even {even.text()}. Smoothing plain ER's labels cuts that metric from "
            f"{bias[0].mean:.1f} to {bias[1].cited()}, while the last task's share stays at "
            f"{share[1].text()}."
        ), obc.mean < even.mean / 2 and bias[1].mean < bias[0].mean / 2 and share[1].mean > 4

    def _averaging(self) -> Finding:
        plain = {dataset_label(d): self._gain(d, "er+ema", "er+obc", "accuracy") for d in _CIFAR}
        both = {dataset_label(d): self._gain(d, "er+aobc", "er+ema", "accuracy") for d in _CIFAR}
        return (
            "**Averaging the weights beats OBC on CIFAR-100, with no correction.** Its lead in "
            f"final accuracy is {on_each(plain, signed=True)}. Our AOBC, which corrects that "
            f"average, adds {listed(gain.text(True) for gain in both.values())}."
        ), plain["CIFAR-100"].sign > 0

    def _even(self) -> Finding:
        along = {dataset_label(d): self._gain(d, "er+even", "er+aobc", "anytime") for d in _CIFAR}
        final, kept = (
            self._gain("cifar10", "er+even", "er+aobc", m) for m in ("accuracy", "retention")
        )
        shares = {dataset_label(d): self._mean(d, "er+even", "newest_share") for d, _ in FOUR[1:]}
        return (
            "**Even is more accurate than AOBC along the stream, but not by every measure.** It "
            f"leads on test data by {on_each(along)}, and on CIFAR-10 trails by {-final.mean:.1f} "
            f"at the end and {-kept.mean:.1f} in retention. Its last task's share is "
            f"{listed(f'{share.mean:.2f} on {name}' for name, share in shares.items())}."
        ), all(lead.mean > 0 for lead in along.values()) and max(final.mean, kept.mean) < 0

    def _gsa(self) -> Finding:
        described, best = (
            self._gain(LONG_TAILED, m, "er", "accuracy") for m in ("gsa", "gsa-views")
        )
        even, weighted = (
            self._mean(LONG_TAILED, "gsa", m) for m in ("accuracy", weighted_accuracy)
        )
        return (
            "**When ER augments its images too, GSA's lead is far below the published "
            f"{_printed_lead():.1f}.** It is {described.cited(True)} as its appendix "
            f"describes it, and {best.cited(True)} with its code's loss and two views to ER's "
            f"one. The former scores {even.mean:.1f} on a balanced test set and "
            f"{weighted.mean:.1f} on one as unequal as the stream, against the published "
            f"{_printed('gsa'):.1f}."
        ), max(described.mean, best.mean) < _printed_lead() / 2

    def _runs(self, dataset: str, method: str) -> list[Result]:
        return self.judged.evidence((dataset, _MEMORY[dataset], method))

    def _mean(self, dataset: str, method: str, measure: Measure) -> Estimate:
        return Sample.of(self._runs(dataset, method), measure).estimate

    def _gain(self, dataset: str, method: str, baseline: str, measure: Measure) -> Estimate:
        return paired_gain(self._runs(dataset, method), self._runs(dataset, baseline), measure)


def _count(tables: pd.DataFrame, word: str) -> int:
    return int((tables["verdict"] == word).sum())


def _on_the_newest(run: Result) -> float | None:
    """Test accuracy on the task under way, averaged over all the tasks but the first."""
    if not (curve := run.test_curve):
        return None
    return np.mean(curve["newest_accuracy"][curve["step"] > run.record["stream"]["task_ends"][0]])


def _printed(method: str) -> float:
    return (
        published().query("paper == 'gsa' and memory == 1000").set_index("method")["mean"][method]
    )


def _printed_lead() -> float:
    return _printed("gsa") - _printed("er")
