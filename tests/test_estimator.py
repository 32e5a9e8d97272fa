"""`StreamClassifier`, as scikit-learn and its users see it."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

pytest.importorskip("sklearn")
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cl_core.estimator import StreamClassifier
from helpers import TOY, python, small_network


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([StreamClassifier(), StreamClassifier("cbrs+even", memory=100)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_is_scikit_learns_lda_with_equal_priors():
    X, y = load_digits(return_X_y=True)
    X, y = (np.concatenate([a[y == c][:170] for c in range(10)]) for a in (X, y))
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(X[::2], y[::2])
    ours = StreamClassifier("slda(shrinkage=0.1)", settings={"standardise": False}).fit(
        X[::2], y[::2]
    )
    raw = ours.learner_.probabilities(X[1::2], raw=True).numpy()
    assert raw == pytest.approx(theirs.predict_proba(X[1::2]), abs=1e-4)
    assert np.array_equal(ours.predict(X[1::2]), theirs.predict(X[1::2]))


def test_it_is_tuned_inside_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), StreamClassifier())
    grid = {"streamclassifier__method": ["slda", "cbrs+even"]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(*load_wine(return_X_y=True, as_frame=True))
    assert search.cv_results_["mean_test_score"].min() > 0.85


def test_pieces_give_what_the_whole_gives_and_a_pickle_goes_on():
    X, y = TOY.train.images.reshape(160, -1) / 255, np.array(list("dcba"))[TOY.train.labels]
    whole = StreamClassifier("er+obc", "mlp").fit(X, y)
    pieces = StreamClassifier("er+obc", "mlp").partial_fit(X[:80], y[:80], classes=list("abcd"))
    assert pieces.predict_proba(X[:3])[:, :2].tolist() == [[0, 0]] * 3  # a and b are yet to come
    pieces = pickle.loads(pickle.dumps(pieces)).partial_fit(X[80:], y[80:])
    assert np.array_equal(pieces.predict_proba(X), whole.predict_proba(X))
    assert whole.classes_.tolist() == list("abcd")


def test_it_takes_pictures_with_a_network():
    pictures = [Image.fromarray(image[0]) for image in TOY.train.images]
    torch.manual_seed(0)
    network, labels = small_network(), TOY.train.labels
    model = StreamClassifier(backbone=network).fit(pictures[::2], labels[::2])
    on_arrays = StreamClassifier(backbone=network).fit(TOY.train.images[::2], labels[::2])
    assert np.array_equal(model.predict_proba(pictures), on_arrays.predict_proba(TOY.train.images))
    assert model.score(pictures[1::2], labels[1::2]) > 0.5  # twice chance, on random features


def test_nothing_else_needs_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import cl_core; cl_core.Learner('slda')\n"
    done = python("-c", code + "print('fine'); import cl_core.estimator", check=False)
    assert done.stdout.strip() == "fine" and "pip install" in done.stderr


def iris():
    from sklearn.datasets import load_iris

    return load_iris(return_X_y=True)


def test_a_numpy_integer_seeds_as_an_int_does():
    x, y = iris()
    a, b = (StreamClassifier("er", "mlp", random_state=s).fit(x, y) for s in (3, np.int64(3)))
    assert np.array_equal(a.predict_proba(x), b.predict_proba(x))


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_a_refused_call_leaves_the_estimator_as_it_was(call):
    x, y = iris()
    model = StreamClassifier("er", "mlp", settings={"max_classes": 4}).fit(x, y)
    before = model.predict_proba(x)
    with pytest.raises(ValueError, match="max_classes"):
        getattr(model, call)(x[:25, : 3 if call == "fit" else 4], [0] * 21 + [5, 6, 7, 8])
    assert model.classes_.tolist() == [0, 1, 2] and model.n_features_in_ == 4
    assert np.array_equal(model.predict_proba(x), before)


def test_each_call_with_new_classes_is_a_task_for_a_method_that_needs_them():
    (x, y), model = iris(), StreamClassifier("bic", "mlp")
    for rows in (y < 2, y == 0, y == 2):
        model.partial_fit(x[rows], y[rows])
    assert model.learner_.state.tasks == [[0, 1], [2]]
