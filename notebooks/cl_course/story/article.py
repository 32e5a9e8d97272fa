"""The abstract and the results of the book's front page, with their intervals."""

from cl_core.report.labels import dataset_label, listed, method_label
from cl_course.reproduction.claims import FOUR, WRAPPED
from cl_course.reproduction.evidence import LONG_TAILED
from cl_course.reproduction.findings import Findings
from cl_course.reproduction.published import is_repaired
from cl_course.reproduction.readings import weighted_accuracy
from cl_course.sentences import on_each
from cl_course.story import brief
from cl_course.story.brief import Finding, link
from cl_course.story.facts import CIFAR, LAYERS, Facts, on_the_newest, printed_by_gsa, printed_lead


def sections(facts: Facts, verdict: Findings) -> dict[str, Finding]:
    """Each text by the name under which the page quotes it."""
    gains, tables, _ = verdict.answer()
    parts = {
        "abstract": [(text.replace("**", ""), holds) for text, holds in brief.findings(facts)],
        "reproduction": [
            _linked(gains, "05/gains"),
            _linked(tables, "17/tables"),
            _linked(verdict.counts(), "17/verdicts"),
        ],
        "long_tail": [_gsa(facts)],
        "measures": [_retention(facts), _doubt(facts)],
        "averaging": [_averaging(facts)],
        "lag": [_lag(facts), _even(facts)],
        "features": [_features(facts)],
    }
    return {
        name: (" ".join(text for text, _ in found), all(holds for _, holds in found))
        for name, found in parts.items()
    }


def _linked(finding: Finding, table: str) -> Finding:
    text, holds = finding
    return f"{text.replace('**', '').removesuffix('.')} ({link('table', table)}).", holds


def _gsa(facts: Facts) -> Finding:
    described, best = (facts.gain(LONG_TAILED, method, "er") for method in ("gsa", "gsa-views"))
    even, weighted = (facts.mean(LONG_TAILED, "gsa", m) for m in ("accuracy", weighted_accuracy))
    return (
        "When ER augments its images too, GSA's lead over it is far below the published "
        f"{printed_lead():.1f} points. It is {link(described.cited(True), '14/checks')} as the "
        f"appendix describes GSA, and {link(best.cited(True), '14/checks')} with its code's loss "
        f"and two views of each image to ER's one. The appendix's version scores {even.mean:.1f}% "
        f"on a balanced test set and {weighted.mean:.1f}% on one as unequal as the stream, "
        f"against the {link('published', 'gsa_table1')} {printed_by_gsa('gsa'):.1f}%."
    ), max(described.mean, best.mean) < printed_lead() / 2


def _retention(facts: Facts) -> Finding:
    along, kept = (
        {dataset_label(d): facts.gain(d, "er+obc", "er", measure) for d in CIFAR}
        for measure in ("anytime", "retention")
    )
    losers = [
        "the repaired " * is_repaired(base) + method_label(base)
        for method, base in WRAPPED
        if facts.gain("fashion-mnist", method, base, "anytime").sign < 0
    ]
    loss = f". On FashionMNIST it lowers that of {listed(losers)}" * bool(losers)
    return (
        f"OBC {link('raises', '05/gains')} ER's retention by {on_each(kept)}. But retention scores "
        f"training examples. OBC raises ER's anytime accuracy by only {on_each(along)}{loss}."
    ), all(0 < along[name].mean < kept[name].mean for name in along)


def _doubt(facts: Facts) -> Finding:
    bias, share = (
        [facts.mean("cifar100", method, measure) for method in ("er", "er(smoothing=0.5)")]
        for measure in ("bias", "newest_share")
    )
    return (
        "The paper's bias falls with a model's confidence. On CIFAR-100, smoothing plain ER's "
        f"labels {link('cuts it', 'obc_footnote5')} from {bias[0].cited()} to {bias[1].cited()}, "
        f"while the last task's share goes from {share[0].text()} to {share[1].text()}."
    ), bias[1].mean < bias[0].mean / 2 and share[1].mean > 4


def _averaging(facts: Facts) -> Finding:
    lead = {dataset_label(d): facts.gain(d, "er+ema", "er+obc") for d in CIFAR}
    few, many = (facts.mean(d, "er+ema", "newest_share") for d in CIFAR)
    long, short = map(facts.averaged_share, (5, 50))
    return (
        f"EMA's final accuracy {link('differs', '15/beyond')} from OBC's by "
        f"{on_each(lead, signed=True)}. That does not make it fair. It ends with a last task's "
        f"share of {few.cited(digits=2)} on CIFAR-10 and {many.cited(digits=2)} on CIFAR-100, so "
        "it leans towards that task on one dataset and away from it on the other. "
        "The average only cancels the bias, by lagging behind the network. Under a cheaper recipe, "
        f"the newest task's {link('share at its end', '15/lengths')} is {long.cited(digits=2)} "
        f"when CIFAR-100 comes in 5 tasks, and {short.cited(digits=2)} when it comes in 50."
    ), lead["CIFAR-100"].sign > 0 and min(few.mean, long.mean) > 1 > max(many.mean, short.mean)


def _lag(facts: Facts) -> Finding:
    plain, obc, ema, even = (facts.along.mean("cifar100", name, on_the_newest) for name in LAYERS)
    return (
        f"Along CIFAR-100, the {link('accuracy on the current task', '17/along')} is "
        f"{obc.cited()} under OBC, {ema.text()} under EMA and {even.text()} under Even. Plain ER, "
        f"which leans towards that task, has {plain.text()}."
    ), max(obc.mean, ema.mean) < even.mean / 2


def _even(facts: Facts) -> Finding:
    along, end = (
        {dataset_label(d): facts.along.gain(d, "er+even", "er+ema", measure) for d in CIFAR}
        for measure in ("anytime", "accuracy")
    )
    shares = {dataset_label(d): facts.along.mean(d, "er+even", "newest_share") for d, _ in FOUR[1:]}
    return (
        f"On the same averaged weights, Even {link('leads', '18/fairness')} EMA in anytime "
        f"accuracy by {on_each(along)}, and at the end by "
        f"{listed(gain.text() for gain in end.values())}. It does not end fair everywhere: its "
        f"last task's share is {on_each(shares, digits=2)}."
    ), all(gain.mean > 0 for gain in [*along.values(), *end.values()])


def _features(facts: Facts) -> Finding:
    plain = [facts.mean("cifar100", method) for method in ("er", "er+even")]
    more, frozen = (
        [scores(method) for method in ("er", "er+even")]
        for scores in (facts.swift, facts.pretrained)
    )
    return (
        f"Under the paper's protocol, ER and ER+Even {link('end CIFAR-100', '15/beyond')} at "
        f"{plain[0].cited()} and {plain[1].cited()}. Our recipe `swift` has a small network that "
        "is made for fast training, with Adam and light augmentation. With shuffled classes and "
        f"a smaller memory, they {link('end', '22/swift')} there at {more[0].cited()} and "
        f"{more[1].text()}. The larger recipe `swift-large` {link('takes', '22/large')} ER+Even to "
        f"{facts.swift('er+even', 'swift-large').cited()}. "
        "On a frozen DINOv2, which has learned from other images, the two "
        f"{link('end', '19/cifar100')} at {frozen[0].cited()} and {frozen[1].text()}. So Even "
        "still pays on better features, but it pays less. ER+OBC ends at "
        f"{facts.swift('er+obc').cited()} under `swift`, and at "
        f"{facts.pretrained('er+obc').cited()} on DINOv2."
    ), (
        0
        < frozen[1].mean - frozen[0].mean
        < more[1].mean - more[0].mean
        < plain[1].mean - plain[0].mean
    )
