"""A user's probabilities are about as sure as they are right, and nothing else is touched."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from cl_core import Experiment, Learner, data, train
from cl_core.adapters.calibration import temperature_for
from cl_core.adapters.left_out import discriminant
from cl_core.estimator import StreamClassifier

METHODS = ["slda", "er+even", "er+obc"]
each_method = pytest.mark.parametrize("method", METHODS)
DIGITS, NUMERALS = load_digits(return_X_y=True)


def clouds(each, apart=0.5, width=64, seed=0):
    """Ten Gaussian classes, in turn. Their means do not depend on the seed."""
    means, y = apart * np.random.default_rng(99).normal(size=(10, width)), np.arange(10 * each) % 10
    return (means[y] + np.random.default_rng(seed).normal(size=(len(y), width))).astype("f4"), y


def taught(learner, x, y):
    if isinstance(learner, str):
        learner = Learner(learner, "identity" if learner == "slda" else "mlp", max_classes=10)
    for start in range(0, len(y), 10):
        learner.observe(x[start : start + 10], y[start : start + 10])
    return learner


def gap(learner, x, y, **options):
    """Mean confidence less accuracy."""
    sure = learner.probabilities(x, **options).amax(1).mean()
    return float(sure) - np.mean(np.asarray(learner.predict(x)) == y)


@each_method
@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(("each", "seeds"), [(2, 8), (10, 3), (100, 1)])
def test_confidence_is_near_accuracy(method, is_sorted, each, seeds):
    gaps = []
    for rng in map(np.random.default_rng, range(seeds)):
        classes = [rng.permutation(np.flatnonzero(c == NUMERALS)) for c in range(10)]
        rows = np.concatenate([one[:each] for one in classes])
        rows = rows if is_sorted else rng.permutation(rows)
        held = np.concatenate([one[each:] for one in classes])
        gaps.append(gap(taught(method, DIGITS[rows], NUMERALS[rows]), DIGITS[held], NUMERALS[held]))
    assert abs(np.mean(gaps)) < 0.1


@pytest.mark.parametrize("each", [1, 5, 30])
def test_slda_is_unsure_where_it_guesses(each):
    learners = [taught("slda", *clouds(each, 0.1, 384, seed)) for seed in range(4)]
    held = clouds(50, 0.1, 384, seed=4)
    assert gap(learners[0], *held, raw=True) > 0.2
    assert abs(np.mean([gap(learner, *held) for learner in learners])) < 0.1


@pytest.mark.parametrize("method", ["er+even", "er+obc"])
def test_a_memory_that_is_known_by_heart_does_not_make_a_learner_sure(method):
    x, y = clouds(300, 0.15)
    learner = taught(Learner(method, "mlp", memory=50), x, y)
    assert abs(gap(learner, *clouds(100, 0.15, seed=1))) < 0.1


def test_leaving_out_gives_the_distances_of_a_fit_without_that_example():
    x, y = (torch.tensor(part) for part in clouds(3, width=40))
    x = x.double()

    def fit(x, y):
        means = torch.stack([x[y == c].mean(0) for c in range(10)])
        return means, (x - means[y]).T @ (x - means[y]) / 40 + 0.3 * torch.eye(40)

    means, covariance = fit(x, y)
    scores, change = discriminant(x, y, y.bincount().double(), means, covariance, 1 / 40)
    means, without = fit(x[1:], y[1:])
    distances = ((x[0] - means) @ without.inverse() * (x[0] - means)).sum(1)
    distances[0] *= (1 + 1 / 3) / (1 + 1 / 2)  # as if its mean were still one of three examples
    torch.testing.assert_close((scores + change)[0].log_softmax(0), (-distances / 2).log_softmax(0))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_temperature_has_a_closed_form(scale):
    """To be 90% sure of one of two classes, the lead must be ln 9."""
    scores = scale * torch.tensor([[1.0, 0, -torch.inf]])
    assert temperature_for(scores, 0.9) == pytest.approx(scale / np.log(9), rel=1e-4)


@each_method
def test_the_features_scale_plays_no_part(method):
    (x, y), (held, _) = clouds(8), clouds(3, seed=1)
    small, large = (
        taught(method, scale * x, y).probabilities(scale * held) for scale in (2**-7, 128)
    )
    torch.testing.assert_close(small, large, atol=1e-3, rtol=0)


@each_method
def test_asking_saving_and_gathering_evidence_change_nothing(method):
    (x, y), (held, _) = clouds(40), clouds(5, seed=1)
    whole, asked = taught(method, x, y), taught(method, x[:10], y[:10])
    bare = taught(method, x[:10], y[:10])
    for start in range(10, 400, 10):
        asked.probabilities(held)
        if start == 300:
            asked.save("half.pt")
            asked = Learner.load("half.pt")
        asked.observe(x[start : start + 10], y[start : start + 10])
        bare.learn(bare.inputs.batch(x[start : start + 10]), y[start : start + 10].tolist())
    sure, raw = whole.probabilities(held), whole.probabilities(held, raw=True)
    assert torch.equal(asked.probabilities(held), sure)
    assert torch.equal(bare.probabilities(held, raw=True), raw)
    assert torch.equal(sure.argmax(1), raw.argmax(1))
    assert not torch.allclose(sure, raw, atol=0.01)
    exported = whole.export()(torch.tensor(held)).softmax(1)
    torch.testing.assert_close(exported, sure, atol=1e-4, rtol=0)


@each_method
@pytest.mark.parametrize("x", [[[1.0, 2]] * 4, [[0.0, 1], [0, 1], [1, 0], [1, 0]]])
@pytest.mark.parametrize("y", ["aaaa", "aabb", "abab", "aaab", "abcd"])
def test_too_little_to_go_by_still_gives_probabilities(method, x, y):
    learner = Learner(method, "identity", classes=list("abcde"))
    for _ in range(3):
        learner.observe(x, list(y))
        assert learner.probabilities(x).sum(1).tolist() == pytest.approx([1] * 4)


def test_slda_keeps_no_picture(home):
    pictures = data.load("fashion-mini").train
    learner = Learner("slda", "identity", max_classes=10)
    learner.observe(pictures.images[:20], pictures.labels[:20])
    learner.save("few.pt")
    learner.observe(pictures.images[20:200], pictures.labels[20:200])
    learner.save("many.pt")
    few, many = ((home / name).stat().st_size for name in ("few.pt", "many.pt"))
    assert many - few < 28 * 28


def test_the_learner_from_train_is_a_users():
    test = data.load("fashion-mini").test
    learner = train(Experiment("fashion-mini", "er+obc", backbone="mlp", per_class=600))
    assert gap(learner, test.images, test.labels, raw=True) < -0.2
    assert abs(gap(learner, test.images, test.labels)) < 0.1


@pytest.mark.parametrize("method", [*METHODS, "er"])
def test_a_few_right_answers_do_not_make_a_learner_certain(method):
    learner, (x, y) = taught(method, *clouds(5)), clouds(100, seed=1)
    few = np.flatnonzero(learner.predict(x) == y)[:10]
    learner.calibrate(x[few], y[few])
    assert learner.probabilities(x).amax(1).mean() < 0.92


@pytest.mark.parametrize("method", [*METHODS, "er"])
def test_calibrate_follows_held_out_examples_that_are_harder(method):
    learner = taught(method, *clouds(30))
    held, later = ((2 * x, y) for x, y in (clouds(100, 0.1, seed=seed) for seed in (1, 2)))
    before = learner.predict(later[0])
    assert gap(learner, *later) > 0.1
    learner.calibrate(*held)
    learner.save("calibrated.pt")
    assert abs(gap(Learner.load("calibrated.pt"), *later)) < 0.05
    assert np.array_equal(learner.predict(later[0]), before)


@pytest.mark.parametrize("method", [*METHODS, "er"])
def test_an_early_calibration_does_not_go_stale(method):
    (x, y), held = clouds(300), clouds(100, seed=1)
    learner = taught(method, x[:20], y[:20])
    learner.calibrate(held[0], np.random.default_rng(0).permutation(held[1]))
    assert learner.probabilities(held[0]).amax(1).mean() < 0.2
    assert abs(gap(taught(learner, x[20:], y[20:]), *held)) < 0.1


def test_obc_is_sure_where_it_is_right():
    x, y = clouds(60, apart=2)
    assert taught("er+obc", x, y).probabilities(clouds(10, 2, seed=1)[0]).amax(1).median() > 0.95


@pytest.mark.parametrize("method", [*METHODS, "cbrs+obc"])
def test_the_estimator_follows_the_priors_that_it_has_seen(method):
    rng = np.random.default_rng(0)
    y = (rng.random(8000) < 0.05).astype(int)
    x = rng.normal(size=(8000, 10)) + 2 * np.eye(10)[0] * y[:, None]
    model = StreamClassifier(method, memory=400).fit(x[:3000], y[:3000])
    probabilities = model.predict_proba(x[3000:])
    assert probabilities[:, 1].mean() == pytest.approx(0.05, abs=0.025)
    assert np.array_equal(model.predict(x[3000:]), probabilities.argmax(1))
    assert probabilities.max(1).mean() == pytest.approx(model.score(x[3000:], y[3000:]), abs=0.05)


def test_priors_do_not_make_the_estimator_too_sure():
    x, y = clouds(600, 0.1, 384)
    kept = np.random.default_rng(0).random(len(y)) < 1 / (1 + 2 * y)
    x, y = x[kept], y[kept]
    model = StreamClassifier().fit(x[:600], y[:600])
    assert abs(model.predict_proba(x[600:]).max(1).mean() - model.score(x[600:], y[600:])) < 0.1
