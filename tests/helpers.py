"""Small data and networks, and ways to run the command."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from cl_core import Experiment
from cl_core.buffers import Batch, Memory
from cl_core.data import Dataset, Split, load
from cl_core.models import Classifier
from cl_core.names import METHODS
from cl_core.settings import Training
from cl_core.state import State

ROOT = Path(__file__).parents[1]
FIXTURES = Path(__file__).with_name("fixtures")
SHARED = ROOT.parent / "shared" / "data"
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
EVERY_METHOD = [*METHODS, "er+obc-sc", "gsa(variant='released')"]


def small_network():
    """With BatchNorm and dropout, which are what evaluation and resuming can get wrong."""
    return nn.Sequential(
        nn.Conv2d(1, 6, 3, stride=2),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(54, 16),
    )


def toy(classes=4, train=40, test=10, shape=(1, 8, 8), names=None):
    """Noisy copies of one pattern for each class."""
    rng = np.random.default_rng(0)
    patterns = rng.uniform(60, 190, (classes, *shape))

    def split(count):
        labels = np.repeat(np.arange(classes), count)
        images = patterns[labels] + rng.normal(0, 40, (len(labels), *shape))
        return Split(images.clip(0, 255).astype(np.uint8), labels)

    return Dataset("toy", names or [f"c{c}" for c in range(classes)], split(train), split(test))


TOY = toy()


def experiment(method="er", **settings):
    defaults = {"dataset": TOY, "memory": 30, "backbone": small_network, "probes": 4}
    return Experiment(method=method, **defaults | settings)


def batches(count=16, size=10):
    """The toy data, two classes at a time."""
    rng = np.random.default_rng(1)
    order = np.concatenate([rng.permutation(80), 80 + rng.permutation(80)])
    rows = order.reshape(-1, size)[:count]
    return [(torch.tensor(TOY.train.images[r]), TOY.train.labels[r]) for r in rows]


def teach(learner, stream=None):
    for images, labels in batches() if stream is None else stream:
        learner.observe(images, labels)
        if learner.state.arrived.sum() in (80, 160):
            learner.end_task()
    return learner


def batch(x, y):
    return Batch(torch.tensor(x, dtype=torch.float32).reshape(len(y), -1), torch.tensor(y))


def linear_state(weight, bias=None, **training):
    """A state whose network is just this linear layer, for the worked examples."""
    weight = torch.tensor(weight, dtype=torch.float32)
    classifier = Classifier(weight.shape[1], weight.shape[0])
    classifier.weight.data, classifier.bias.data = weight, torch.zeros(len(weight))
    classifier.bias.requires_grad_(bias is not None)
    settings = Training(**training)
    memory = Memory(settings.memory, len(weight), like=weight)
    state = State(settings, nn.Sequential(nn.Identity()), classifier, memory)
    state.make_optimiser()
    state.step = 1
    return state


def assert_same(a, b):
    """Bit for bit, through any nesting."""
    if isinstance(a, torch.Tensor):
        assert torch.equal(a, b)
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    else:
        assert a == b


def measured(result):
    """A record, less what depends on when and with whom it ran."""
    incidental = ("provenance", "seconds", "shared_by", "checksum")
    return {name: value for name, value in result.record.items() if name not in incidental}


def python(*arguments, env=None, check=True, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | (env or {}),
        timeout=900,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.02)
    return value


def write_photos(root, names=("bag", "dress", "shirt", "shoe"), count=10):
    """A clean folder of real pictures. Returns (relative path, label) for each."""
    train, rows = load("fashion-mini").train, []
    for label, name in enumerate(names):
        (root / name).mkdir(parents=True)
        for number, image in enumerate(train.images[train.labels == label][:count]):
            Image.fromarray(image[0]).convert("RGB").save(root / name / f"{number}.png")
            rows.append((f"{name}/{number}.png", name))
    return rows


CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def assert_the_explorer_moves(page):
    """Each control of the explorer on a browser's `page` redraws it as it should."""
    page.get_by_label("Dataset", exact=True).select_option(label="CIFAR-100")
    assert page.get_by_label("Memory", exact=True).input_value() == "2500"
    ticked = page.locator(".cl-explorer label:has(:checked[type=checkbox])").all_inner_texts()
    assert [text.split()[1] for text in ticked] == ["ER", "ER+OBC"]
    bars = page.get_by_label("Predictions at the chosen point")
    before = bars.inner_html()
    page.get_by_label("Point in the stream").fill("10")
    assert bars.inner_html() != before and "Near step 1000" in bars.text_content()
    slider = page.get_by_label("Point in the stream")
    for key, step in [("ArrowLeft", 900), ("ArrowUp", 1000)]:
        slider.press(key)
        assert f"Near step {step} " in bars.text_content()
        assert slider.evaluate("slider => slider === document.activeElement")
    for size in (10, 20):
        page.get_by_label(f"ER+OBC(batch_size={size}) ").check()
    lines = page.locator(".cl-explorer polyline").all()
    assert len({line.get_attribute("stroke") for line in lines}) == 4
