"""What holds for every registered method. A new one is covered without more code."""

import copy

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import cl_core.learner
from cl_core import Learner
from cl_core.buffers import Memory
from cl_core.names import as_method, method_name
from helpers import EVERY_METHOD, TOY, assert_same, batches, small_network, teach

pytestmark = pytest.mark.parametrize("name", EVERY_METHOD)

WAITING = ("gss", "aser", "ocs")  #: they read values back from the device, to decide what to store


def make(name, **settings):
    return Learner(name, small_network, **{"memory": 30, "classes": range(4)} | settings)


@pytest.mark.filterwarnings("ignore:The memory holds nothing")
@pytest.mark.parametrize("correction", ["obc", "aobc(vote=0)", "bc", "ncm", "even"])
def test_a_correction_and_its_predictions_leave_training_alone(name, correction):
    plain, corrected = (
        teach(make(name, augment="crop-flip")),
        make(f"{name}+{correction}", augment="crop-flip"),
    )
    for step, (images, labels) in enumerate(batches()):
        teach(corrected, [(images, labels)])
        if step % 5 == 0:
            corrected.probabilities(images)
            torch.rand(3)
    assert_same(plain.state.state_dict(), corrected.state.state_dict())
    assert all(module.training for module in corrected.state.network.modules())


def test_it_learns(name):
    learner = teach(make(name, memory=60, updates=3))
    assert np.mean(learner.predict(TOY.test.images) == TOY.test.labels) > 0.5


@pytest.mark.parametrize("optimiser", ["sgd", "adam"])
def test_it_resumes_bit_for_bit(name, optimiser, home):
    settings = {"optimiser": optimiser, "lr": 0.01, "augment": "crop-flip"}
    whole = teach(make(f"{name}+obc", **settings))
    teach(make(f"{name}+obc", **settings), batches()[:9]).save(home / "half.pt")
    resumed = teach(Learner.load(home / "half.pt", backbone=small_network), batches()[9:])
    assert_same(whole.state_dict(), resumed.state_dict())


def test_only_what_is_stored_now_is_replayed(name):
    """Each image is its own number, far from the next, so that GMED's edits cannot hide it."""
    learner = Learner(f"{name}+obc", torch.nn.Tanh(), memory=15, classes=range(4))
    learner.observe(torch.full((1, 1), 100.0), [0])
    memory, used = learner.state.memory, set()

    def numbers(x):
        return set((x.detach().flatten() / 100).round().tolist())

    learner.state.extractor.register_forward_pre_hook(lambda _, x: used.update(numbers(x[0])))
    replayed = 0
    for step, (_, labels) in enumerate(batches(), start=1):
        new = 100.0 * torch.arange(10 * step, 10 * step + 10)[:, None]
        before = numbers(memory.x[: len(memory)])
        used.clear()
        learner.observe(new, labels)
        assert used <= before | numbers(new)
        replayed += len(used & before)
    assert replayed > 100


def test_no_step_scans_the_memory(name):
    """No operation may take in or give out as many rows as the memory has, bar indexing it."""
    if name == "gss":
        pytest.skip("GSS draws by the scores of the whole memory, by design.")
    size, largest = 5000, []
    learner = make(f"{name}+obc", memory=size)
    rows = np.arange(size) % 160
    learner.observe(TOY.train.images[rows], TOY.train.labels[rows])

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            kind = operation.overloadpacket.__name__
            seen = [] if kind == "index_put_" else [result] if kind == "index" else [result, *args]
            largest.extend(len(t) for t in seen if isinstance(t, torch.Tensor) and t.ndim)
            return result

    class Labels(np.ndarray):
        def __array_ufunc__(self, *_, **__):
            raise AssertionError("A step computed with the labels of the whole memory.")

        __array_function__ = __iter__ = __array_ufunc__

        def __getitem__(self, index):
            return self.view(np.ndarray)[index]

    memory: Memory = learner.state.memory
    memory.labels = memory.labels.view(Labels)
    with Watch():
        teach(learner, batches(3))
    assert 50 <= max(largest) < size / 2


def test_a_step_stays_on_its_device_and_reads_nothing_back(name, monkeypatch):
    """Tensors on `meta` have no values: reading one fails, and so does mixing in a CPU tensor."""
    monkeypatch.setattr(cl_core.learner, "find_device", torch.device)
    learner = make(f"{name}+obc", device="meta", augment="crop-flip")
    if name in WAITING:
        pytest.skip("This method decides on the host what to store.")
    teach(learner, batches(3))
    learner.state.tasks = [[0, 1]] if learner.method.needs_tasks else []
    teach(learner, batches()[8:11])
    tensors = [learner.state.memory.x, *learner.state.network.state_dict().values()]
    assert all(t.is_meta for t in [*tensors, learner.output_layer().weight])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_on_cuda_a_step_never_waits(name):
    stream = [(x.cuda(), y) for x, y in batches()]
    learner = teach(make(f"{name}+obc", device="cuda"), stream[:1])
    torch.cuda.set_sync_debug_mode("default" if name in WAITING else "error")
    try:
        teach(learner, stream[1:7])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.probabilities(TOY.test.images).shape == (40, 4)


@pytest.mark.filterwarnings("ignore:The memory holds nothing")
def test_single_examples_and_growing_classes(name):
    network = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(64, 8), torch.nn.BatchNorm1d(8)
    )
    learner = teach(Learner(f"{name}+obc", network, memory=15), batches(160, size=1)[::4])
    assert learner.probabilities(TOY.test.images).shape == (40, 4)
    assert all(module.training for module in learner.state.network.modules())


def test_the_export_predicts_the_same(name):
    for correction in ("", "+obc", "+bc"):
        learner = teach(make(name + correction))
        before = copy.deepcopy(learner.state_dict())
        exported = learner.export()(torch.tensor(TOY.test.images)).softmax(1)
        torch.testing.assert_close(exported, learner.probabilities(TOY.test.images))
        assert_same(before, learner.state_dict())


def test_its_name_reads_back(name):
    spelt = f"{name}+obc(batch_size=20,smoothing=0.3)"
    assert method_name(as_method(spelt)) == spelt
