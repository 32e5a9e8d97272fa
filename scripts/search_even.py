"""Choose Even's settings on held-out training data, and write results/searches/even.csv.

    python scripts/search_even.py

One ER run on each CIFAR set, with a tenth of the training set held out and a seed that no test
result uses, saves what a correction would see at each step. That takes about twenty minutes a
dataset, and is kept in build/even/. Any number of output layers are then scored on it in seconds.

The rule: of the candidates that meet the four conditions in `search` on both datasets, take the
one with the highest mean anytime accuracy.
"""

from dataclasses import dataclass, field
from itertools import pairwise, product
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from cl_core import AOBC, OBC, Correction, Even, Experiment
from cl_core._internal.files import workspace
from cl_core.correction import MemoryView
from cl_core.methods import ER, State
from cl_core.models import Classifier, embed
from cl_core.report.tables import to_csv, write_text
from cl_core.study.sweep.jobs import numerics
from cl_core.study.train import Trajectory

SEED = 100
GRID: dict[str, Any] = {
    "vote": [0, 1, 2, 4],
    "shrinkage": [0.03, 0.1, 0.3],
    "own": [0, 0.25, 0.5, 1],
}
WINDOWS = [50, 150]


@dataclass(frozen=True)
class Tap(Correction):
    """Writes down the features and the surrogate of every step."""

    steps: dict[str, list[torch.Tensor]] = field(default_factory=dict)
    online: ClassVar[bool] = True

    def step(self, state: State, classifier: Classifier, memory: MemoryView) -> None:
        weight, bias = memory.surrogate.parameters()
        seen = {"average": torch.cat([weight, bias[:, None]], 1)}
        seen |= dict(zip(["drawn", "drawn_y"], memory.draw(50), strict=True))
        seen |= dict(zip(["new", "new_y"], memory.incoming, strict=True))
        for name, value in seen.items():
            self.steps.setdefault(name, []).append(value if "_y" in name else value.half())


def capture(dataset: str) -> dict[str, Any]:
    """Each task is probed at eight even places, in its middle and at its end."""
    tap = Tap(ER(), decay=0.997)
    run = Trajectory({"": Experiment(dataset, tap, seed=SEED, validation=0.1)})
    ends, probes = [0, *run.feed.stream.task_ends], []
    kinds: dict[int, str] = {}
    for start, end in pairwise(ends):
        kinds |= {start + round((end - start) * (k + 0.5) / 8): "any" for k in range(8)}
        kinds |= {(start + end) // 2: "mid", end: "end"}
    rng, (images, labels) = np.random.default_rng(0), run.feed.test
    for step in range(1, run.feed.steps + 1):
        rows = run.feed.stream.batch(step)
        run.learner.observe(run.feed.images[rows], run.feed.labels[rows])
        if step in kinds:
            task = int(np.searchsorted(ends, step)) - 1
            held = np.flatnonzero(run.learner.state.seen[labels])
            held = rng.permutation(held)[:1000] if kinds[step] == "any" else held
            z, y = (
                embed(run.learner.outputs[0].memory.extractor, images[held]).half(),
                torch.tensor(labels[held]),
            )
            where = {"step": step, "kind": kinds[step], "task": task}
            probes.append(where | {"newest": run.feed.stream.tasks[task], "z": z, "y": y})
    return {"steps": tap.steps, "probes": probes}


def replay(saved: dict[str, Any], trained: Correction, readers: dict[str, Any]) -> pd.DataFrame:
    """Step `trained` through the saved run, and score each of the `readers` of its classifier."""
    steps, probes = saved["steps"], {probe["step"]: probe for probe in saved["probes"]}
    classes, width = steps["average"][0][:, :-1].shape
    surrogate = Classifier(width, classes).requires_grad_(False)
    state: Any = SimpleNamespace(classifier=surrogate, memory=[0], device=torch.device("cpu"))
    state.seen, state.optimiser = np.zeros(classes, bool), None
    torch.manual_seed(SEED)
    classifier, rows = trained.setup(state), []
    for state.step, average in enumerate(steps["average"], start=1):
        new, drawn = (
            (steps[k][state.step - 1].float(), steps[f"{k}_y"][state.step - 1])
            for k in ("new", "drawn")
        )
        state.seen[new[1]] = True
        view: Any = SimpleNamespace(incoming=new, draw=lambda _, d=drawn: d, surrogate=surrogate)
        trained.step(state, classifier, view)
        if probe := probes.get(state.step):
            surrogate.weight[:], surrogate.bias[:] = average[:, :-1], average[:, -1]
            newest = torch.tensor(probe["newest"])
            is_new = torch.isin(probe["y"], newest)
            for name, reader in readers.items():
                layer = reader.output_layer(state, classifier, view) if reader else surrogate
                predicted = layer(probe["z"].float()).argmax(1)
                right = 100.0 * (predicted == probe["y"])
                share = torch.isin(predicted, newest).sum() / is_new.sum()
                scores = right.mean(), right[is_new].mean(), share
                rows.append([name, probe["kind"], probe["task"], *map(float, scores)])
    return pd.DataFrame(rows, columns=["layer", "kind", "task", "accuracy", "newest", "share"])


def summary(scores: pd.DataFrame) -> pd.DataFrame:
    """The first task is left out of the last two columns, since it has no old classes."""
    anywhere, middle, end = (
        scores[(scores["kind"] == kind) & (scores["task"] >= first)].groupby("layer", sort=False)
        for kind, first in [("any", 0), ("mid", 1), ("end", 1)]
    )
    columns = {"anytime": anywhere["accuracy"].mean(), "final": end["accuracy"].last()}
    columns["mid_task_ratio"] = middle["newest"].mean() / middle["accuracy"].mean()
    return pd.DataFrame(columns | {"share_at_task_ends": end["share"].mean()})


def search(dataset: str) -> pd.DataFrame:
    """Every candidate's scores on one dataset, and whether it meets the conditions there."""
    path = workspace() / "build" / "even" / f"{dataset}.pt"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(capture(dataset), path)
    saved, aobc = torch.load(path), AOBC(ER())
    found = [replay(saved, aobc, {"aobc": aobc, "aobc(vote=0)": OBC(ER()), "ema": None})]
    for window in WINDOWS:
        grid = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
        words = [",".join(f"{name}={value}" for name, value in one.items()) for one in grid]
        pairs = zip(words, grid, strict=True)
        readers = {f"even({text},{window=})": Even(ER(), **options) for text, options in pairs}
        found.append(replay(saved, Even(ER(), window=window), readers))
    table = summary(pd.concat(found))
    table["meets_targets"] = (
        table["share_at_task_ends"].between(0.7, 1.4)
        & (table["mid_task_ratio"] >= 0.5)
        & (table["anytime"] >= table.loc[["aobc", "ema"], "anytime"].max() + 1)
        & (table["final"] >= table.loc["aobc", "final"] - 0.5)
    )
    return table.reset_index().assign(dataset=dataset)


if __name__ == "__main__":
    with numerics(threads=1), torch.no_grad():
        table = pd.concat(map(search, ["cifar10", "cifar100"]))
    write_text(workspace() / "results" / "searches" / "even.csv", to_csv(table))
    both = table.groupby("layer").agg({"anytime": "mean", "meets_targets": "all"})
    print(both[both["meets_targets"]].sort_values("anytime", ascending=False).head())
