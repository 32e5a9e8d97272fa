"""Why some baselines end near chance on long-tailed CIFAR-100, and what mends them.

    python scripts/search_baselines.py [BASELINE ...]

It adds the missing rows to results/searches/baselines.csv. Every run has seed 100 and is scored on
a held-out tenth of the training set, with each class counting equally. A baseline keeps the
optimiser and the augmentation of the protocol under which it is in doubt, but has a smaller
network and replays less, so that a run takes about two minutes.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from cl_core import Experiment, Result, run
from cl_core._internal.files import shipped
from cl_core.buffers import Batch
from cl_core.methods import CCIL, ER
from cl_core.methods.agem import project
from cl_core.methods.shared import heads
from cl_core.methods.shared.distilling import Distilling
from cl_core.methods.shared.gradients import trained
from cl_core.methods.shared.losses import TEMPERATURE, cross_entropy_over, distillation
from cl_core.state import State

CHEAP = {"backbone": "reduced-resnet18-stride2", "replay_size": 22, "precision": "bfloat16"}
SCORED = {"seed": 100, "validation": 0.1, "probes": 1}
SGD = {"optimiser": "sgd", "augment": None}


@dataclass(frozen=True)
class TriedAGEM(ER):
    """A-GEM, with each choice that its paper leaves open under Adam and BatchNorm."""

    projects: str = "gradient"  #: or the optimiser's "step", or "nothing"
    one_pass: bool = False  #: the new and the stored examples share BatchNorm's statistics
    holds_rows: bool = False  #: the rows of the classes that the new batch lacks do not move

    def step(self, state: State, new: Batch) -> None:
        parts = [state.augment(self.retrieve(state, new)), state.augment(new)]
        parts, weights = [part for part in parts if len(part)], trained(state)
        if self.one_pass:
            both = state.network(torch.cat([part.x for part in parts]))
            logits = list(both.split([len(part) for part in parts]))
        else:
            logits = [state.network(part.x) for part in parts]
        *stored, loss = map(F.cross_entropy, logits, (part.y for part in parts))
        before, rows = _flat(weights), state.classifier.weight.detach().clone()
        reference = torch.zeros_like(before)
        if stored and self.projects != "nothing":
            reference = _flat(torch.autograd.grad(stored[0], weights, retain_graph=True))

        def adjust() -> None:
            gradients = [weight.grad for weight in weights]
            _assign(gradients, project(_flat(gradients), reference))

        state.update(loss, adjust if self.projects == "gradient" else None)
        if self.projects == "step":
            _assign(weights, before - project(before - _flat(weights), reference))
        if self.holds_rows:
            absent = ~torch.isin(torch.arange(len(rows)), new.y)
            state.classifier.weight.detach()[absent] = rows[absent]
        self.populate(state, new)


@dataclass(frozen=True)
class TriedCCIL(CCIL):
    """CCIL whose cosines start at another scale."""

    start: float = 1.0

    def setup(self, state: State) -> None:
        super().setup(state)
        heads.install_head(state, self.start)


@dataclass(frozen=True)
class TriedWA(Distilling):
    """Weight Aligning, with the choices on which its paper and its ports differ."""

    aligns: bool = True
    clips: bool = False  #: the classifier's weights stay positive
    squared: bool = True  #: the distillation is multiplied by T²
    distils: bool = True
    shares: bool = True  #: the cross-entropy has the weight 1 − λ, and not 1

    def step(self, state: State, new: Batch) -> None:
        super().step(state, new)
        if self.clips:
            state.classifier.weight.detach().clamp_(min=0)

    def loss(self, state: State, new: Batch, replayed: Batch) -> Tensor:
        both = new + replayed
        loss = cross_entropy_over(logits := state.network(both.x), both.y, state.seen)
        if not (self.distils and state.old.any()):
            return loss
        share, (_, taught) = state.old.sum() / state.seen.sum(), heads.ask_teacher(state, both.x)
        weight = share if self.squared else share / TEMPERATURE**2
        return (1 - share * self.shares) * loss + weight * distillation(logits, taught, state.old)

    def end_task(self, state: State) -> None:
        if state.old.any():
            rows = state.classifier.weight.detach()
            factor = rows[state.old].norm(dim=1).mean() / rows[state.current].norm(dim=1).mean()
            state.log("factor", factor)
            rows[state.current] *= factor if self.aligns else 1
        super().end_task(state)


def _flat(tensors: Any) -> Tensor:
    return parameters_to_vector(tensor.detach().contiguous() for tensor in tensors)


def _assign(tensors: Any, flat: Tensor) -> None:
    for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.detach().copy_(part.view(tensor.shape))


#: For each baseline, each candidate's method and the settings in which it departs from `gsa`.
CANDIDATES: dict[str, dict[str, tuple[Any, dict[str, Any]]]] = {
    "agem": {
        "projects the gradient": (TriedAGEM(), {}),
        "one pass through BatchNorm": (TriedAGEM(one_pass=True), {}),
        "projects the step": (TriedAGEM(projects="step"), {}),
        "holds absent rows": (TriedAGEM(holds_rows=True), {}),
        "no memory at all": ("er", {"memory": 0}),
        "under SGD": (TriedAGEM(), SGD),
    },
    "lucir": {f"scale starts at {s}": (f"lucir(sigma={s})", {}) for s in (1, 10)},
    "wa": {
        "aligns, with T²": (TriedWA(), SGD),
        "without T²": (TriedWA(squared=False), SGD),
        "clips the weights": (TriedWA(clips=True), SGD),
        "does not align": (TriedWA(aligns=False), SGD),
        "whole cross-entropy, without T²": (TriedWA(shares=False, squared=False), SGD),
        "the same, and clips": (TriedWA(shares=False, squared=False, clips=True), SGD),
        "does not distil": (TriedWA(distils=False), SGD),
    },
    "ccil": {f"scale starts at {s}": (TriedCCIL(start=float(s)), {}) for s in (1, 10)},
}


def scores(result: Result) -> dict[str, float]:
    """Accuracy on all the classes and on the last task's, and who takes the predictions."""
    counts, tasks = result.confusion, result.record["stream"]["tasks"]
    rates = 100 * counts / counts.sum(1, keepdims=True)
    factors = result.logged.get("factor", {}).get("value", [np.nan])
    return {
        "held_out": np.diag(rates).mean(),
        "last_task": np.diag(rates)[tasks[-1]].mean(),
        "predicts_first_task": rates[:, tasks[0]].sum(1).mean(),
        "predicts_last_task": rates[:, tasks[-1]].sum(1).mean(),
        "median_factor": np.median(factors),
    }


if __name__ == "__main__":
    table = shipped("results") / "searches" / "baselines.csv"
    for baseline in sys.argv[1:] or CANDIDATES:
        for name, (method, settings) in CANDIDATES[baseline].items():
            row = {"baseline": baseline, "candidate": name}
            if not table.exists() or row not in pd.read_csv(table)[list(row)].to_dict("records"):
                experiment = Experiment.under(
                    "gsa", "cifar100-lt", method, **CHEAP | SCORED | settings
                )
                frame = pd.DataFrame([row | scores(run(experiment))]).round(2)
                frame.to_csv(table, mode="a", header=not table.exists(), index=False)
