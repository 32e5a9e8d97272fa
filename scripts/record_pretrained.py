"""Record the runs that notebook 19 reads. They need timm's weights, so no profile trains them.

    python scripts/record_pretrained.py probe|srda|cifar100
    python scripts/record_pretrained.py eth80 FOLDER

FOLDER is ETH-80 as eth80.py lays it out. Runs that `results/` already holds are passed over.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from cl_core import BC, Experiment, data, sweep
from cl_core.correction import MemoryView
from cl_core.data.own.framing import Framing
from cl_core.methods import ER, State
from cl_core.models import linear
from cl_core.study.store import evidence_store

#: 112 pixels are 64 patches. The network's own 518 would cost over twenty times as much.
DINO: Any = {"backbone": "timm/vit_small_patch14_dinov2.lvd142m", "freeze": True, "image_size": 112}
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
FROZEN = ["er", "er+obc", "er+aobc", "er+even", "er+bc", "er+ncm", "slda"]
UNFROZEN = ["er", "er+obc", "er+even(decay=0)", "er+ncm"]


@dataclass(frozen=True)
class JointProbe(BC):
    """BC's problem, solved in whitened coordinates so that 50,000 examples take seconds."""

    needs_pixels: ClassVar[bool] = False

    def output_layer(self, state: State, classifier: Any, memory: MemoryView) -> nn.Module:
        features, labels = memory.everything
        centre = features.mean(0)
        variances, axes = torch.linalg.eigh(torch.cov(features.T.double()))
        whiten = (axes / (variances + 200 * self.penalty).sqrt()).float()
        white = (features - centre) @ whiten
        weight = torch.zeros(classifier.columns, len(whiten), requires_grad=True)
        bias = torch.zeros(classifier.columns, requires_grad=True)
        solver = torch.optim.LBFGS(
            [weight, bias], max_iter=300, tolerance_grad=1e-5, line_search_fn="strong_wolfe"
        )

        def objective() -> torch.Tensor:
            solver.zero_grad()
            loss = nn.functional.cross_entropy(white @ weight.T + bias, labels)
            (loss := loss + self.penalty * (weight @ whiten.T).square().sum()).backward()
            return loss.detach()

        solver.step(objective)
        assert weight.grad is not None and weight.grad.abs().max() < 1e-3, "It has not converged."
        return linear(rows := weight @ whiten.T, bias - rows @ centre)


def joint_probe(penalty: float, **settings: Any) -> Experiment:
    """With a memory that holds the whole stream, the probe is fitted on everything at once."""
    method = JointProbe(ER(), penalty)
    settings |= {"probes": 0, "batch_size": 500, "standardise": False}  # it whitens for itself
    return Experiment("cifar100", method, 50_000, **DINO, **settings)


def probe() -> Iterator[Experiment]:
    """Choose the probe's penalty on held-out training data, and then fit it on everything."""
    penalties = 0.03, 0.01, 0.003, 0.001, 0.0003
    search = (joint_probe(penalty, seed=100, validation=0.1) for penalty in penalties)
    yield joint_probe(penalties[sweep(search, 1, store=evidence_store())["accuracy"].argmax()])


def srda() -> Iterator[Experiment]:
    """The search for SRDA's `own`, on the held-out data that chose the probe's penalty."""
    for own in (0, 0.1, 0.2, 0.3, 0.4, 0.6):
        settings = {"seed": 100, "validation": 0.1, "tasks": 1, "batch_size": 500, "probes": 0}
        yield Experiment("cifar100", f"srda(own={own})", **DINO | settings)


def cifar100() -> Iterator[Experiment]:
    """Split CIFAR-100 under the OBC paper's protocol, with only the network changed."""
    for seed in range(15):
        for method in FROZEN:
            yield Experiment("cifar100", method, seed=seed, probes=50, **DINO)
    for seed in range(3):  # it ends the same in any order, and is slower to test
        yield Experiment("cifar100", "srda", seed=seed, probes=50, **DINO)


def object_by_object(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The 41 views of one object, and then those of another. The rows are sorted by object."""
    return rng.permutation(rng.permuted(np.arange(len(labels)).reshape(-1, 41), axis=1)).ravel()


def sorted_by_object(folder: Path, framing: Any) -> data.Dataset:
    """The images of train/ and test/. A folder would be read in an order that hides the objects."""
    paths = sorted(path for split in ("train", "test") for path in folder.glob(f"{split}/*/*.png"))
    rows = [{"path": p, "label": p.parent.name, "split": p.parent.parent.name} for p in paths]
    photos = data.read(pd.DataFrame(rows), size=framing, keep_order=True)
    return replace(photos, name="eth80", ordered=False)


def eth80(folder: str) -> Iterator[Experiment]:
    """Objects arrive one by one, and the test set holds other objects of the same categories."""
    photos = sorted_by_object(Path(folder).resolve(), Framing.of(MOBILENET))
    for freeze, methods, seeds in [(True, [*FROZEN, "srda"], 5), (False, UNFROZEN, 3)]:
        settings: Any = {"backbone": MOBILENET, "freeze": freeze, "stream": object_by_object}
        for seed in range(seeds):
            for method in methods:
                yield Experiment(photos, method, seed=seed, probes=20, **settings)


if __name__ == "__main__":
    part, *arguments = sys.argv[1:]
    parts: Any = {"probe": probe, "srda": srda, "cifar100": cifar100, "eth80": eth80}
    runs = parts[part](*arguments)
    frame = sweep(runs, 1, store=evidence_store())
    print(frame.groupby(["freeze", "method"])[["accuracy", "anytime", "newest_share"]].mean())
