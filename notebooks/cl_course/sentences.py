"""The pieces of a sentence that states a result, so that no notebook has to type one."""

from collections.abc import Mapping

from cl_core.report.estimates import Estimate
from cl_core.report.labels import dataset_label, listed, method_label, setting_label
from cl_course.grid import Runs
from cl_course.inference import paired_gain

Found = Mapping[str, Estimate]  #: by the name of a setting


def means(runs: Runs, method: str, metric: str) -> dict[str, Estimate]:
    """The `method`'s mean `metric` in each setting where it has `runs`."""
    found = (Estimate.of(getattr(run, metric) for run in runs[s, method]) for s in runs.settings)
    return {name: e for name, e in zip(_names(runs), found, strict=True) if e.n}


def differences(runs: Runs, method: str, baseline: str, metric: str) -> dict[str, Estimate]:
    """The `method`'s `metric` less the `baseline`'s, wherever both have `runs`."""
    found = (paired_gain(runs[s, method], runs[s, baseline], metric) for s in runs.settings)
    return {name: e for name, e in zip(_names(runs), found, strict=True) if e.n}


def on_each(found: Found, signed: bool = False, digits: int = 1, word: str = "on") -> str:
    """As in `2.9 ± 1.7 (n = 3) on CIFAR-10 and 6.2 (n = 1) on CIFAR-100`."""
    parts = (f"{e.cited(signed, digits)} {word} {name}" for name, e in found.items())
    return listed(parts, otherwise="(not run)")


def spanned(found: Found, signed: bool = False, digits: int = 1) -> str:
    """The lowest and the highest of the means `found`, as in `2.9 to 6.2`."""
    means = sorted(estimate.mean for estimate in found.values() if estimate.n)
    ends = (f"{mean:{'+' if signed else ''}z.{digits}f}" for mean in means[:1] + means[-1:])
    return " to ".join(dict.fromkeys(ends)) or "(not run)"


def beyond_chance(found: Found, word: str = "on") -> str:
    """A sentence that says which of the differences `found` are shown, and which are not."""
    shown = [name for name, estimate in found.items() if estimate.sign]
    if not shown:
        return "These runs show no difference beyond chance, which does not rule one out."
    if len(shown) == len(found):
        return "That is beyond chance" + (" in each case." if len(found) > 1 else ".")
    return f"The difference is beyond chance {word} {listed(shown)}, and undecided elsewhere."


def judged(refuted: bool, borne_out: bool | None = None) -> str:
    """The verdict on a hypothesis, in bold. One that only says what would refute it has no more."""
    standing = {True: "borne out", False: "undecided", None: "not refuted"}[borne_out]
    return f"**{'refuted' if refuted else standing}**"


def effect(runs: Runs, method: str, baseline: str, *metrics: str) -> str:
    """How the `method` differs from the `baseline` in each setting of `runs`."""
    by_metric = {metric: differences(runs, method, baseline, metric) for metric in metrics}
    ours, theirs, sentences = method_label(method), method_label(baseline), []
    for name in _names(runs):
        if found := {metric: each[name] for metric, each in by_metric.items() if name in each}:
            where = f"On {name}, " if len(runs.settings) > 1 else ""
            changes = on_each(found, signed=True, word="in")
            sentences.append(f"{where}{ours} differs from {theirs} by {changes}. {_reading(found)}")
    return " ".join(sentences) or f"{ours} and {theirs} have not both been run."


def _reading(by_metric: Found) -> str:
    shown = [metric for metric, estimate in by_metric.items() if estimate.sign]
    if 0 < len(shown) < len(by_metric):
        return f"That is beyond chance for {listed(shown)}, and undecided otherwise."
    return beyond_chance(by_metric)


def _names(runs: Runs) -> list[str]:
    """A setting goes by its dataset alone, where that tells it from the others."""
    short = [dataset_label(setting.dataset) for setting in runs.settings]
    return short if len(set(short)) == len(short) else list(map(setting_label, runs.settings))
