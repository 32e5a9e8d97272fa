"""A user's own network and labels, and saving and exporting what was learned."""

import io
import os
import pickle
import warnings

import numpy as np
import pytest
import torch
from torch import nn

from cl_core import OBC, DivergedError, InputError, Learner
from cl_core.adapters import saving
from cl_core.methods import ER
from helpers import EVERY_METHOD, FIXTURES, TOY, assert_same, batches, python, small_network, teach

IMAGES = torch.tensor(TOY.test.images)


@pytest.mark.parametrize(
    ("container", "values"),
    [
        (list, ["cat", "007", "=1+1", "é"]),
        (list, [5, -1, 900, 7]),
        (list, [np.int32(5), np.str_("x"), torch.tensor(9), 2.5]),
        (np.array, ["cat", "dog", "eel", "fox"]),
        (torch.tensor, [50, 3, 1000, 7]),
    ],
)
def test_labels_come_back_as_they_were_given(container, values):
    reference = teach(Learner("er+obc", small_network))
    stream = [(x, container([values[c] for c in y])) for x, y in batches()]
    predicted = teach(Learner("er+obc", small_network), stream).predict(IMAGES)
    assert type(predicted) is type(stream[0][1])
    assert list(predicted) == [values[c] for c in reference.predict(IMAGES)]


def test_only_classes_seen_so_far_have_a_column():
    learner = teach(Learner("er+obc", small_network), batches(3))
    assert learner.probabilities(IMAGES).shape == learner.export()(IMAGES).shape == (40, 2)


@pytest.mark.parametrize(
    ("settings", "moves"),
    [
        ({}, True),
        ({"optimiser": "adam"}, False),
        ({"optimiser": "adam", "unseen": "trained"}, True),
    ],
)
def test_under_adam_the_weights_of_unseen_classes_wait(settings, moves):
    learner = teach(Learner("er", small_network, classes=range(4), **settings), batches(1))
    before = learner.state.classifier.weight.clone()
    changed = (teach(learner, batches(3)).state.classifier.weight != before).any(1)
    assert changed.tolist() == [True, True, moves, moves]


def test_a_learner_leaves_the_users_module_and_random_state_alone():
    network = small_network()
    before = [p.clone() for p in network.parameters()], torch.get_rng_state()
    teach(Learner("er+bc", network)).predict(IMAGES)
    assert_same(before, (list(network.parameters()), torch.get_rng_state()))


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (IMAGES[:2], [0], "2 examples but 1 labels"),
        (IMAGES[:2], [0, 9], "not among"),
        (IMAGES[:2], [0, None], "string or a number"),
        (IMAGES[:2], np.eye(2), "flat list"),
        (IMAGES[:0], [], "at least one"),
        (IMAGES[:2].long(), [0, 1], "uint8 or floats"),
        (IMAGES[:2] / 64 - 2, [0, 1], "were pictures"),
        (IMAGES[:2, :, :5].float(), [0, 1], "shape"),
    ],
)
def test_a_refused_batch_changes_nothing(images, labels, cause):
    learner, twin = (teach(Learner("er+obc", small_network, classes=range(4))) for _ in range(2))
    with pytest.raises(InputError, match=cause):
        learner.observe(images, labels)
    assert_same(learner.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Learner(ER), "object such as"),
        (lambda: Learner(OBC(ER)), "wraps a method"),
        (lambda: Learner("er+obc+bc"), "wraps a method"),
        (lambda: Learner("er+obc", memory=0), "at least 1"),
        (lambda: Learner("er", optimizer="adam"), "Did you mean 'optimiser'"),
        (lambda: Learner("er", mean=[0.5]), "both"),
        (lambda: Learner("er").predict(IMAGES), "observed nothing"),
        (lambda: teach(Learner("er", nn.Conv2d(3, 3, 1))), "backbone cannot"),
        (lambda: teach(Learner("er", small_network, max_classes=3)), "max_classes"),
        (lambda: teach(Learner("er", small_network, memory=10**12)), "limit"),
        (lambda: Learner("er", "mlp").observe(torch.full((1, 2), torch.nan), [0]), "NaN"),
    ],
)
def test_mistakes_are_named(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()


def test_divergence_names_its_step():
    class Breaks(ER):
        def loss(self, state, new, replayed):
            return super().loss(state, new, replayed) / (state.step != 7)

    with pytest.raises(DivergedError, match="at step 7"):
        teach(Learner(Breaks(), small_network))


@pytest.mark.parametrize(
    ("library", "name", "width"),
    [
        ("torchvision", "resnet18", 512),
        ("torchvision", "mobilenet_v3_small", 1024),
        ("torchvision", "squeezenet1_1", 512),
        ("timm", "resnet10t", 512),
    ],
)
def test_a_networks_own_classifier_is_removed(library, name, width):
    module = pytest.importorskip(library)
    network = module.create_model(name) if library == "timm" else module.models.get_model(name)
    images = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    learner = Learner("er+obc", network, memory=5)
    learner.observe(images[:1], ["only one"])
    assert learner.features(images).shape == (2, width)
    assert learner.recipe.mean == (0.485, 0.456, 0.406)


def test_with_standardising_off_bytes_are_standardised_and_floats_are_not():
    learner = teach(Learner("er", nn.Flatten(), mean=[0.2], std=[0.5], standardise=False))
    expected = (IMAGES / 255 - 0.2) / 0.5
    assert torch.equal(learner.features(IMAGES), expected.flatten(1))
    with pytest.warns(UserWarning, match="only bytes are scaled"):
        assert torch.equal(learner.features(expected), expected.flatten(1))
    torch.testing.assert_close(learner.export()(expected), learner.export()(IMAGES))


@pytest.mark.parametrize("method", ["er+obc", "mir", "gmed", "er+obc-sc"])
def test_a_frozen_network_keeps_its_weights_and_statistics(method):
    network = small_network()
    by_hand = Learner(method, small_network().requires_grad_(False))
    for learner in (Learner(method, network, freeze=True), by_hand):
        assert_same(
            teach(learner).state.extractor[1].state_dict(), learner.recipe.backbone.state_dict()
        )


def test_a_class_that_the_memory_lost_is_reported_once():
    stream = [*batches() * 3, (IMAGES[:1], ["rare"])]
    learner = teach(Learner("er+obc", small_network, memory=20), stream)
    assert learner.counts()["rare"] == (1, 0)
    with pytest.warns(UserWarning, match="nothing of .'rare'"):
        learner.predict(IMAGES)
    with warnings.catch_warnings(action="error"):
        learner.predict(IMAGES)
    assert teach(Learner("cbrs+obc", small_network, memory=20), stream).counts()["rare"] == (1, 1)


def test_a_new_process_goes_on_bit_for_bit(home):
    stream = [(x, [f"class {c}" for c in y]) for x, y in batches()]
    teach(Learner("cbrs+obc", small_network, memory=30), stream[:5]).save("half.pt")
    torch.save(stream[5:], "rest.pt")
    code = (
        "import torch, helpers; from cl_core import Learner\n"
        "learner = Learner.load('half.pt', backbone=helpers.small_network)\n"
        "helpers.teach(learner, torch.load('rest.pt')).save('whole.pt')"
    )
    python("-c", code)
    whole = teach(Learner("cbrs+obc", small_network, memory=30), stream)
    assert_same(whole.state_dict(), Learner.load("whole.pt", backbone=small_network).state_dict())


def test_exports_work_where_cl_core_cannot_be_imported():
    cases = [("er+obc", "cnn"), ("er+bc", "reduced-resnet18"), ("er+ncm", small_network)]
    learners = [teach(Learner(*case), batches()[7:9]) for case in cases]
    torch.save([learner.export() for learner in learners], "exports.pt")
    torch.save(IMAGES, "images.pt")
    code = (
        "import sys, torch; sys.modules['cl_core'] = sys.modules['helpers'] = None\n"
        "models, x = torch.load('exports.pt', weights_only=False), torch.load('images.pt')\n"
        "torch.save([model(x).argmax(1).tolist() for model in models], 'columns.pt')"
    )
    python("-c", code)
    for learner, columns in zip(learners, torch.load("columns.pt"), strict=True):
        assert [learner.classes[c] for c in columns] == learner.predict(IMAGES).tolist()


def test_a_methods_own_logits_are_used_saved_and_exported():
    class Contrary(ER):
        def logits(self, state, features):
            return -state.classifier(features)

    learner, plain = (teach(Learner(method, "mlp")) for method in (Contrary(), ER()))
    torch.testing.assert_close(learner.export()(IMAGES), -plain.export()(IMAGES))
    learner.save("a.pt")
    with pytest.raises(InputError, match="method=<Contrary>"):
        Learner.load("a.pt")
    with pytest.raises(InputError, match="saved with the method Contrary"):
        Learner.load("a.pt", method=ER())
    assert_same(Learner.load("a.pt", method=Contrary()).state_dict(), learner.state_dict())


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_bad_files_are_refused(home):
    teach(Learner("er+obc", "mlp")).save("good.pt")
    good = (home / "good.pt").read_bytes()
    (home / "cut.pt").write_bytes(good[: len(good) // 2])
    (home / "flipped.pt").write_bytes(good[:20_000] + b"\1\2\3" + good[20_003:])
    (home / "pickle.pt").write_bytes(pickle.dumps(Payload()))
    torch.save(torch.load("good.pt") | {"format": saving.FORMAT + 1}, "newer.pt")
    torch.save({"kind": Payload()}, "code.pt")
    torch.save(nn.Linear(1, 1).state_dict(), "other.pt")
    causes = {"cut": "truncated", "flipped": "damaged", "pickle": "not a saved", "newer": "Upgrade"}
    causes |= {"code": "could run code", "other": "not a saved", "absent": "no file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            Learner.load(f"{name}.pt")
    with pytest.raises(InputError, match="does not fit"):
        Learner.load("good.pt", backbone=small_network)
    assert not (home / "ran").exists()


def test_a_failed_save_leaves_the_earlier_file_whole(home, monkeypatch):
    learner = teach(Learner("er", "mlp"))
    learner.save("a.pt")
    before = (home / "a.pt").read_bytes()

    def disk_fills(contents, file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(torch, "save", disk_fills)
    with pytest.raises(OSError, match="No space"):
        teach(learner).save("a.pt")
    assert (home / "a.pt").read_bytes() == before
    assert [path.name for path in home.iterdir()] == ["a.pt"]


def test_format_1_still_opens():
    learner = Learner.load(FIXTURES / "learner-format-1.pt")
    assert learner.counts() == {"left": (30, 3), "right": (30, 3)}
    assert learner.predict(torch.tensor([[-1.0, 0], [1, 0]])) == ["left", "right"]
    learner.observe(torch.tensor([[0.0, 1]]), ["up"])
    assert learner.classes == ["left", "right", "up"]


@pytest.mark.parametrize("name", [*EVERY_METHOD, "slda", "srda", "er+even", "er+ema", "er+aobc"])
def test_the_export_of_a_built_in_method_names_nothing_of_ours(name):
    learner = teach(Learner(name, "mlp", memory=20), batches()[6:10])

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("cl_core")
            return super().find_class(module, name)

    export, x = Strict(io.BytesIO(pickle.dumps(learner.export()))).load(), batches()[0][0]
    torch.testing.assert_close(export(x).softmax(1), learner.probabilities(x), atol=1e-4, rtol=0)
