"""The story for a reader with three minutes: five findings, and what to use when.

Each text comes with the condition under which the records bear it out, as `Presenter.say` takes.
"""

from cl_core.report.labels import listed
from cl_course.reproduction.evidence import LONG_TAILED
from cl_course.story.facts import CIFAR, Facts, on_the_newest, printed_lead

Finding = tuple[str, bool]
SEEDS = 5  #: the fewest that a piece of advice may rest on


def link(text: str, table: str) -> str:
    """The `text`, as a link from a notebook to the `table` of this name."""
    return f"[{text}](../figures/{table}.md)"


def findings(facts: Facts) -> list[Finding]:
    """In one or two plain sentences each."""
    return [each(facts) for each in (_reproduces, _doubt, _averaging, _lag, _features)]


def _reproduces(facts: Facts) -> Finding:
    ours, papers = facts.obc_gains("accuracy")
    least, lead = sorted(facts.gain(LONG_TAILED, m, "er").mean for m in ("gsa", "gsa-views"))
    return (
        f"**OBC reproduces, and GSA's large lead does not.** OBC {link('adds', '05/gains')} "
        f"{ours:.1f} points of accuracy on average, against the paper's {papers:.1f}. When ER "
        f"augments its images too, GSA {link('leads', '14/checks')} it by {least:.1f} to "
        f"{lead:.1f} points, depending on the version, and not by {printed_lead():.1f}."
    ), facts.obc_reproduces and lead < printed_lead() / 2


def _doubt(facts: Facts) -> Finding:
    plain, smoothed = (facts.mean("cifar100", m, "bias").mean for m in ("er", "er(smoothing=0.5)"))
    share = facts.mean("cifar100", "er(smoothing=0.5)", "newest_share").mean
    return (
        "**The OBC paper's measure of bias rewards doubt.** On CIFAR-100, making ER less confident "
        f"{link('cuts it', 'obc_footnote5')} from {plain:.1f} to {smoothed:.1f}, while the last "
        f"task is still predicted {share:.0f} times as often as it occurs."
    ), smoothed < plain / 2 and share > 4


def _averaging(facts: Facts) -> Finding:
    few, many = (facts.gain(dataset, "er+ema", "er+obc") for dataset in CIFAR)
    long, short = (facts.averaged_share(tasks).mean for tasks in (5, 50))
    return (
        "**With many classes, averaging the weights beats OBC.** With no correction at all, EMA "
        f"{link('ends', '15/beyond')} {many.mean:.1f} points higher on CIFAR-100, and "
        f"{few.mean:.1f} on CIFAR-10. But it {link('only cancels', '15/lengths')} the bias by "
        "lagging behind the network, and how well depends on the length of a task."
    ), many.sign > 0 and few.mean > 0 and long > 1 > short


def _lag(facts: Facts) -> Finding:
    obc, ema, even = (
        facts.along.mean("cifar100", f"er+{name}", on_the_newest).mean
        for name in ("obc", "ema", "even")
    )
    return (
        "**Both are late for new classes, and Even is far less so.** Along CIFAR-100, OBC "
        f"{link('recognises', '17/along')} {obc:.0f}% of the current task, EMA {ema:.0f}% and Even "
        f"{even:.0f}%."
    ), max(obc, ema) < even / 2


def _features(facts: Facts) -> Finding:
    plain, more = facts.mean("cifar100", "er+even").mean, facts.swift("er+even").mean
    most, frozen = facts.swift("er+even", "swift-large").mean, facts.pretrained("er+even").mean
    return (
        f"**Better features add more still.** On CIFAR-100, a recipe with a small, fast-learning "
        f"network {link('lifts', '22/swift')} ER+Even from {plain:.0f}% to {more:.0f}%, and a "
        f"larger one {link('to', '22/large')} {most:.0f}%. On a frozen pretrained network it "
        f"{link('reaches', '19/cifar100')} {frozen:.0f}%."
    ), plain + 5 < more < most < frozen


def advice(facts: Facts) -> list[tuple[str, str, str, bool]]:
    """Each use, what to choose for it, what the records show, and whether they bear that out."""
    few, many = (facts.along.gain(dataset, "er+even", "er+ema", "anytime") for dataset in CIFAR)
    end_few, end_many = (facts.gain(dataset, "er+ema", "er+even") for dataset in CIFAR)
    over_lda = [facts.evens_lead(dataset, "er+lda", "anytime") for dataset in CIFAR]
    shuffled = facts.evens_lead("cifar100", "er+ema")
    slda, even = facts.pretrained("slda"), facts.pretrained("er+even")
    obc = facts.gain("cifar100", "er+obc", "er")
    return [
        (
            "You predict while classes arrive",
            "`er+even`",
            f"Along the stream it {link('leads EMA', '17/along')} by {few.cited()} on CIFAR-10 and "
            f"{many.cited()} on CIFAR-100. With shuffled classes it "
            f"{link('differs from plain LDA', '18/rivals')} by "
            f"{listed(lead.cited(True) for lead in over_lda)}.",
            min(few.sign, many.sign) > 0
            and all(lead.mean > 0 and lead.n >= SEEDS for lead in (few, many, *over_lda)),
        ),
        (
            "Only the end counts, classes are many, and a task lasts about 500 steps",
            "`er+ema`",
            f"It needs no further pass, and {link('differs from Even', '15/beyond')} by "
            f"{end_many.cited(True)} on CIFAR-100, though with shuffled classes Even "
            f"{link('leads', '18/rivals')} by {shuffled.cited()}. On CIFAR-10 the difference is "
            f"{end_few.cited(True)}, so with few classes choose Even.",
            max(-end_many.mean, shuffled.mean) < 1
            and end_few.sign < 0
            and min(end_few.n, end_many.n, shuffled.n) >= SEEDS,
        ),
        (
            "Your network is pretrained and frozen",
            "`slda`",
            f"With no memory it {link('scores', '19/cifar100')} {slda.mean:.1f} (n = {slda.n}), "
            f"where ER+Even scores {even.cited()}.",
            slda.mean > even.mean - 1 and min(slda.n, even.n) >= SEEDS,
        ),
        (
            "You compare with the OBC paper",
            "`er+obc`",
            f"It is the published method, and {link('adds', '05/gains')} {obc.cited()} to ER on "
            "CIFAR-100.",
            obc.sign > 0 and obc.n >= SEEDS,
        ),
    ]
