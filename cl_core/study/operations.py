"""What a step costs, counted and not timed, so that methods can be compared at equal compute."""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from cl_core._internal.fast import winograd
from cl_core.buffers import Batch, reservoir
from cl_core.study.experiment import Experiment
from cl_core.study.sweep.jobs import numerics

STEPS = 3
MAX_MEMORY = 1000  #: no step scans the memory, so a larger one would only take longer to fill


def gflops(experiment: Experiment) -> float:
    """Billions of floating-point operations in a step of the experiment's method, run by itself.

    PyTorch counts the convolutions, matrix products and attention, forwards and backwards, over a
    few steps in the last task and with a full memory. The examples are noise, so no dataset is
    needed. Work at the end of a task or at prediction time, such as BC's fit, is left out.

    Args:
        experiment: Gives the method, its correction, the network and the sizes of the batches.

    Example:
        >>> round(gflops(Experiment("cifar10", "er+obc")) / gflops(Experiment("cifar10", "er")), 1)
        1.8
    """
    classes, _, shape = experiment.size
    rng, last_task = np.random.default_rng(0), classes - max(1, classes // 5)
    is_bytes = isinstance(experiment.dataset, str) or experiment.data().train.images.dtype == "u1"

    def noise(count: int, first: int, end: int) -> Batch:
        x = (
            rng.integers(0, 256, (count, *shape), np.uint8)
            if is_bytes
            else rng.random((count, *shape), "f4")
        )
        labels = first + np.arange(count) % max(end - first, 1)
        return Batch(torch.from_numpy(x), torch.from_numpy(labels), labels)

    learner = experiment.learner(memory=min(experiment.settings()["memory"], MAX_MEMORY))
    learner.outputs[0].calibration.automatic = False  # as in a study's run
    with numerics(1), winograd.switched(on=False):  # or the count would depend on the processor
        first = noise(experiment.batch_size, 0, last_task)
        learner.observe(first.x, first.y)
        state = learner.state
        old = noise(state.memory.capacity + 1, 0, last_task)
        state.seen[old.labels] = True
        x = state.standardise(old.x) if state.memory.x.is_floating_point() else old.x
        state.memory.offer(Batch(x, old.y, old.labels), reservoir, rng)
        learner.end_task()
        with FlopCounterMode(display=False) as counter:
            # Its tally by module cannot follow `torch.autograd.grad`, and only the total is needed.
            counter.mod_tracker.__exit__()
            for new in (noise(experiment.batch_size, last_task, classes) for _ in range(STEPS)):
                learner.observe(new.x, new.y)
            counter.mod_tracker.__enter__()
    return counter.get_total_flops() / STEPS / 1e9
