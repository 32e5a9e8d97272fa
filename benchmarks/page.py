"""Copy the timings in results/benchmarks/ into docs/performance.md.

    python -m benchmarks.page

Each function writes the passage that stands between the page's marks of its name.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks import summary
from benchmarks.summary import spread
from benchmarks.whole_stream import CONTENDERS
from cl_core._internal.files import workspace
from cl_core.report.labels import dataset_label, listed, method_label
from cl_core.report.tables import write_text
from cl_course.figure_pages import filled
from cl_course.outside import compared_runs
from cl_course.timing import recorded_benchmark as timings


def calls() -> str:
    parts = ("reading", "estimating", "auditing", "training", "first_calls")
    found, rows = timings("interfaces"), []
    for row in (row for part in parts for row in found[part]["rows"]):
        peer = ["–"] * 3
        if "peer" in row:
            peer = [row["peer"], _ms(row["theirs"]), f"{row['ours'] / row['theirs']:.2f}"]
        rows.append([row["job"], row["size"], _ms(row["ours"]), *peer])
    seconds = {row["size"][:2]: row["ours"] for row in found["run_all"]["rows"]}
    slowest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:2]
    return (
        f"These are processor times on one thread of an {_processor(found['reading'])}.\n\n"
        + _grid(["Job", "Size", "Ours, ms", "Beside", "Its ms", "Ratio"], rows, stubs=2)
        + "\nWith the libraries imported and apart from live training, Run All takes a median of "
        f"{np.median(list(seconds.values())):.1f} seconds by the clock. The slowest notebooks are "
        f"{listed(f'{number} ({seconds[number]:.1f} seconds)' for number in slowest)}.\n"
    )


def live() -> str:
    rows = timings("interfaces")["live"]["rows"]
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        width, seen = row["size"].split(" features, ")
        line = cells.setdefault(width, {"Features": width, "`SGDClassifier`": _ms(row["theirs"])})
        line[f"{row['job']}, {seen}"] = f"{_ms(row['ours'])} ({row['ours'] / row['theirs']:.2f})"
    head = list(next(iter(cells.values())))
    agreement = min(row["agreement"] for row in rows if "agreement" in row)
    return _grid(head, ([line.get(name, "–") for name in head] for line in cells.values())) + (
        f"\nIn each of `slda`'s cells, at least {np.floor(1000 * agreement) / 10}% of the answers "
        "were those of the exact solve.\n"
    )


def training() -> str:
    return summary.markdown(timings("timings"))


def whole_stream() -> str:
    runs, rows = compared_runs("whole_stream"), []
    for name, label in CONTENDERS.items():
        run, minutes = runs[name], runs[name].record["seconds"]["cpu"] / 60
        rows.append([label, f"{run.accuracy:.1f}", f"{run.newest_share:.2f}", f"{minutes:.1f}"])
    (processor,) = {_processor(run.record) for run in runs.values()}
    head = ["Learner", "Final accuracy, %", "Newest task's share", "Processor minutes"]
    return f"Each ran once, on one thread of an {processor}.\n\n" + _grid(head, rows)


def demo() -> str:
    found = timings("demo")
    return (
        f"On two cores of an {_processor(found)}, one run showed its first figure of results after "
        "{first:.0f} seconds, and ended after {whole:.0f}, with {processor:.0f} of processor "
        "time.\n".format(**found["ours"])
    )


def kernels() -> str:
    found = timings("kernels")
    pairs = {
        "ER without Winograd's convolution, over with it": ("er, direct", "er"),
        "ER+Even over ER+AOBC": ("er+even", "er+aobc"),
        "ER+OBC in float32 over bfloat16": ("float32", "bfloat16"),
    }
    ratios = {name: np.divide(*map(found["milliseconds"].get, two)) for name, two in pairs.items()}
    rows = ([name, spread(values), len(values)] for name, values in ratios.items())
    return f"These are medians on one thread of an {_processor(found)}.\n\n" + _grid(
        ["Ratio of step times", "Measured", "Rounds"], rows
    )


def gpu() -> str:
    found, rows = timings("gpu"), []
    times, origin = found["milliseconds"], found["provenance"]
    for name in (name for name in times if f"{name} plain" in times):
        protocol, dataset, method = name.split()
        label = f"{method_label(method)}, {dataset_label(dataset)}"
        label += " under `gsa`, in bfloat16" * (protocol == "gsa")
        rows.append([label, *(f"{np.median(times[key]):.1f}" for key in (f"{name} plain", name))])
    rates = found["steps_a_second"]
    return (
        f"These are medians of {len(rates['1'])} rounds on one {origin['device']}, with PyTorch "
        f"{origin['versions']['torch']}.\n\n"
        + _grid(["A step of", "Plain path, ms", "Faster path, ms"], rows)
        + f"\nOn CIFAR-10, {listed(rates)} workers that share the card take "
        f"{listed(f'{np.median(each):.0f}' for each in rates.values())} steps of ER a second "
        "together.\n"
    )


def features() -> str:
    found = timings("features")
    pixels, cold, warm = (found[way] for way in ("pixels", "cold", "warm"))
    same = pixels["scores"] == cold["scores"] == warm["scores"]
    return (
        f"In one run on an {_processor(found)}, that took {pixels['seconds']:.0f} processor "
        f"seconds on pixels, {cold['seconds']:.0f} with an empty cache and {warm['seconds']:.1f} "
        f"with a warm one. The scores were {'the same' if same else '**not** the same'}.\n"
    )


def scale() -> str:
    found = timings("scale")
    works = {
        "classes": "A run of ER+OBC on vectors, by its classes",
        "stream": "The same with ten classes, by its examples",
        "max_classes": "1,000 steps with ten classes in use, by `max_classes`",
    }
    rows = (
        [work, f"{int(size):,}", f"{cost['seconds']:.1f}", f"{cost['added_mb']:.0f}"]
        for name, work in works.items()
        for size, cost in found[name].items()
    )
    return f"Each size ran once, on an {_processor(found)}.\n\n" + _grid(
        ["Work", "Size", "Processor seconds", "Added MB"], rows
    )


def renewed(page: str) -> str:
    """The `page`, with the passages that the timings give today."""
    writers = [calls, live, training, whole_stream, demo, kernels, gpu, features, scale]
    return filled(page, {write.__name__: write() for write in writers}.__getitem__)


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.1)}f}"


def _processor(found: dict[str, Any]) -> str:
    return (found.get("machine") or found["provenance"])["processor"]


def _grid(head: list[str], rows: Iterable[list[Any]], stubs: int = 1) -> str:
    """Unlike a `Table`'s, these cells are Markdown."""
    rule = [":--" if column < stubs else "--:" for column in range(len(head))]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [head, rule, *rows])


if __name__ == "__main__":
    path = workspace() / "docs" / "performance.md"
    write_text(path, renewed(path.read_text(encoding="utf-8")))
