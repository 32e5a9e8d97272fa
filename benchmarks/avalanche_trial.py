"""One of Avalanche's own methods on one of the study's streams, measured by `Trial`.

    python -m benchmarks.avalanche_trial METHOD SEED FILE

ER and ER-ACE follow the OBC paper's protocol on CIFAR-10, and A-GEM follows `gsa-light` on the
long-tailed CIFAR-100. `tuned-N` is the ER of `benchmarks.whole_stream`, with N updates for each
batch. This runs in Avalanche's environment, which `benchmarks.outside` sets up.
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import as_classification_dataset, data_loader
from avalanche.models import SlimResNet18
from avalanche.training import AGEM, ER_ACE, Naive
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from avalanche.training.storage_policy import ReservoirSamplingBuffer
from torch import Tensor, nn

from benchmarks.whole_stream import STREAM
from cl_core import Experiment, Trial
from cl_core._internal.devices import keep_freed_memory
from cl_core.adapters.backbones import BACKBONES
from cl_core.data.augment import crop_flip
from cl_core.models import Pool

FEATURES = 160  #: of the reduced ResNet-18


class Augmented(nn.Module):
    """Shifts and mirrors a whole batch in training, which is faster than Avalanche's transforms."""

    def forward(self, x: Tensor) -> Tensor:
        return (crop_flip(x) if self.training else x).contiguous(memory_format=torch.channels_last)


def strategy(method: str, network: nn.Module, settings: dict[str, Any]) -> Any:
    """Avalanche's `method`, with the study's memory, batch sizes and rate."""
    memory, new, replayed = (settings[name] for name in ("memory", "batch_size", "replay_size"))
    shared = {"model": network, "train_mb_size": new, "evaluator": EvaluationPlugin(loggers=[])}
    fused = method.startswith("tuned") or None
    shared["optimizer"] = torch.optim.SGD(network.parameters(), lr=settings["lr"], fused=fused)
    shared["train_epochs"] = settings["updates"]
    if method == "ER-ACE":
        return ER_ACE(mem_size=memory, batch_size_mem=replayed, **shared)
    if method == "A-GEM":
        network.to(memory_format=torch.contiguous_format)  # it flattens gradients with `view`
        slots = {"patterns_per_exp": memory // settings["tasks"], "sample_size": replayed}
        return AGEM(criterion=nn.CrossEntropyLoss(), **slots, **shared)
    replay = ReplayPlugin(memory, new, replayed, storage_policy=ReservoirSamplingBuffer(memory))
    return Naive(plugins=[replay], **shared)


def experience(images: Tensor, labels: Tensor, number: int) -> Any:
    """These examples, as the experience with this `number`."""
    data: Any = torch.utils.data.TensorDataset(images, labels)
    data.targets = labels.tolist()
    one = benchmark_from_datasets(train=[as_classification_dataset(data)]).train_stream[0]
    one.current_experience = number
    return one


def by_task(trial: Trial) -> Iterator[tuple[Tensor, Tensor]]:
    """Each task whole, since Avalanche's A-GEM stores its examples when an experience ends."""
    batches = []
    for batch in trial:
        batches.append(batch)
        if trial.ends_task:
            images, labels = zip(*batches, strict=True)
            yield torch.cat(images), torch.cat(labels)
            batches.clear()


def main(method: str, seed: int, file: Path) -> None:
    """Train it, and write its result's record to `file`."""
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    random.seed(seed)
    # FFCV is not installed, and the search of the whole memory for it takes half of each step.
    data_loader.has_ffcv_support = lambda _: False
    if method.startswith("tuned"):
        experiment = Experiment(seed=seed, updates=int(method.removeprefix("tuned-")), **STREAM)
        network = nn.Sequential(Augmented(), SlimResNet18(100))
        network.to(memory_format=torch.channels_last)
    else:
        experiment, classes = Experiment("cifar10", seed=seed), 10
        if method == "A-GEM":  # a probe within a task would come before that task is learned
            experiment = Experiment.under("gsa-light", "cifar100-lt", seed=seed, probes=0)
            classes = 100
        body = BACKBONES[experiment.settings()["backbone"]](3)
        network = nn.Sequential(body, Pool(), nn.Linear(FEATURES, classes))
    learner = strategy(method, network, experiment.settings())
    trial = Trial(experiment, network, name=f"Avalanche's {method}")
    for number, (images, labels) in enumerate(by_task(trial) if method == "A-GEM" else trial):
        learner.train(experience(images, labels, number), num_workers=0)
    file.write_text(json.dumps(trial.result.record), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
