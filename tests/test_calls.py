"""Ordinary ways of calling a learner: from threads, with a whole dataset, and with a mistake."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from cl_core import Experiment, InputError, Learner, data, train
from helpers import TOY, assert_same, batches, small_network, teach, write_photos

IMAGES = TOY.test.images
REQUESTS = [IMAGES[start : start + 2] for start in range(0, 40, 2)]


@pytest.fixture
def threads():
    """Threads switch far more often than usual, so that a race shows within a few calls."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(before)


def test_threads_that_predict_get_the_serial_answers_and_change_nothing(threads):
    learner = teach(Learner("er+obc", small_network))
    serial, before = list(map(learner.probabilities, REQUESTS)), copy.deepcopy(learner.state_dict())
    assert_same(list(threads.map(learner.probabilities, REQUESTS * 5)), serial * 5)
    assert_same(learner.state_dict(), before)


@pytest.mark.parametrize("method", ["er+even", "slda"])
def test_a_prediction_during_training_is_that_of_some_whole_step(method, threads):
    serial, shared = (teach(Learner(method, small_network), batches(1)) for _ in range(2))
    possible = [serial.probabilities(IMAGES)]
    possible += [teach(serial, [batch]).probabilities(IMAGES) for batch in batches()[1:]]
    writer = threads.submit(teach, shared, batches()[1:])
    for answer in threads.map(shared.probabilities, [IMAGES] * 60):
        assert any(torch.equal(answer, each) for each in possible)
    assert_same(writer.result().state_dict(), serial.state_dict())


def test_learners_in_threads_learn_what_they_would_alone(threads):
    def taught(seed):
        learner = teach(Learner("er+obc", small_network, seed=seed, augment="crop-flip"))
        return learner.state_dict(), learner.export()(torch.from_numpy(IMAGES))

    assert_same(list(threads.map(taught, range(4))), list(map(taught, range(4))))


def test_a_whole_dataset_is_learned_even_if_it_is_sorted():
    sample, learner = data.load("fashion-mini"), Learner("er+obc", "mlp", lr=0.03)
    learner.observe(sample.train.images[::6], sample.train.labels[::6])
    assert (
        learner.classes == list(range(10)) and sum(n for n, _ in learner.counts().values()) == 2000
    )
    assert np.mean(learner.predict(sample.test.images) == sample.test.labels) > 0.65


@pytest.mark.parametrize(
    ("count", "size", "steps"), [(64, None, 1), (160, None, 16), (160, 160, 1)]
)
def test_a_batch_of_a_steps_size_stays_one_step(count, size, steps):
    learner = Learner("er", "mlp", batch_size=size)
    learner.observe(TOY.train.images[:count], TOY.train.labels[:count])
    assert learner.state.step == steps


def test_a_fault_in_the_last_row_of_a_dataset_refuses_all_of_it():
    x, learner = np.random.default_rng(0).normal(size=(300, 3)), Learner("er", "mlp", max_classes=2)
    learner.observe(x[:10], [0] * 10)
    before = copy.deepcopy(learner.state_dict())
    for rows, labels in [(np.r_[x, [[np.nan] * 3]], [1] * 301), (x, np.array([1] * 299 + [2]))]:
        with pytest.raises(InputError):
            learner.observe(rows, labels)
        assert_same(learner.state_dict(), before)


def test_srda_takes_as_many_classes_as_fit_and_survives_one_more(monkeypatch):
    monkeypatch.setattr("cl_core.methods.srda.MAX_BYTES", 4 * 8**2 * 105)
    x, learner = np.random.default_rng(0).normal(size=(106, 8)), Learner("srda", "identity")
    for rows in (slice(0, 106), slice(0, 100), slice(100, 105), slice(105, 106)):
        if rows.stop < 106:
            learner.observe(x[rows], np.arange(106)[rows])
        else:
            with pytest.raises(InputError, match="106 classes"):
                learner.observe(x[rows], np.arange(106)[rows])
    assert learner.predict(x[:105]).tolist() == list(range(105))


def test_predictions_keep_the_container_of_the_first_labels():
    x, learner = np.eye(2), Learner("slda", "identity")
    learner.observe(x, np.array(["a", "b"]))
    learner.observe(x[0], "a")
    assert (learner.predict(x) == "a").tolist() == [True, False]


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 1], ["x", "007", "é"]])
def test_a_trained_learner_keeps_the_tables_labels_and_headings(labels):
    y = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(90, 3)) + 9 * np.eye(3)[y]
    table = pd.DataFrame(x, columns=list("abc")).assign(label=np.array(labels)[y])
    train(Experiment(table, "slda")).save("learner.pt")
    learner = Learner.load("learner.pt")
    assert learner.predict(table[list("cab")]).tolist() == table["label"].tolist()
    assert sorted(learner.export().classes) == sorted(labels)


def test_a_learner_trained_on_a_folder_answers_with_its_names(home):
    write_photos(home / "photos", names=("bag", "shoe"))
    learner = train(Experiment("photos", "slda", backbone="identity"))
    assert learner.predict(home / "photos" / "shoe" / "0.png") == "shoe"
