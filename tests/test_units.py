"""The same data in other units gives the same result, with no setting."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.transforms import v2

from cl_core import Experiment, InputError, Learner, cli, data, run, train
from cl_core.units import Rescale
from helpers import toy

METHODS = ["er", "er+obc", "er+even", "slda"]
SEEDS = st.integers(0, 2**16)
few = settings(max_examples=2)
pytestmark = pytest.mark.filterwarnings("ignore:The memory holds nothing")


def clusters(seed, width=12):
    """400 examples of four classes that overlap. The first 240 are a stream, sorted by class."""
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.repeat(np.arange(4), 60), np.arange(160) % 4])
    return 2.5 * rng.normal(size=(4, width))[y] / width**0.5 + rng.normal(size=(400, width)), y


def in_other_units(x, seed):
    """Each column times 0.001 to 1,000, and as far from 0 as a timestamp may be."""
    rng = np.random.default_rng(seed)
    scales, offsets = 10 ** rng.uniform(-3, 3, x.shape[1]), 10 ** rng.uniform(0, 8, x.shape[1])
    return (x + offsets) * scales


def taught(method, backbone, x, y, **options):
    learner = Learner(method, backbone, memory=100, **options)
    for start in range(0, 240, 10):
        learner.observe(x[start : start + 10], y[start : start + 10])
    return learner


def by_learner(method, backbone, x, y, **options):
    return 100 * np.mean(taught(method, backbone, x, y, **options).predict(x[240:]) == y[240:])


def by_export(method, backbone, x, y, **options):
    export = taught(method, backbone, x, y, **options).export()
    return 100 * np.mean(export(torch.from_numpy(x[240:])).argmax(1).numpy() == y[240:])


def by_estimator(method, backbone, x, y, **options):
    pytest.importorskip("sklearn")
    from cl_core.estimator import StreamClassifier

    model = StreamClassifier(method, backbone, memory=100, settings=options).fit(x[:240], y[:240])
    return 100 * model.score(x[240:], y[240:])


def by_run(method, backbone, x, y, **options):
    dataset = data.Dataset(
        "d", list("abcd"), data.Split(x[:240], y[:240]), data.Split(x[240:], y[240:])
    )
    return run(Experiment(dataset, method, 100, backbone=backbone, probes=0, **options)).accuracy


each_method = pytest.mark.parametrize("method", METHODS)
each_route = pytest.mark.parametrize("score", [by_learner, by_export, by_estimator, by_run])


def assert_alike(scores):
    assert max(scores) - min(scores) <= 3 and min(scores) > 35, scores  # chance is 25


@each_route
@each_method
@few
@given(SEEDS)
def test_a_tables_columns_may_be_scaled_and_shifted(score, method, seed):
    x, y = clusters(seed)
    backbone = "identity" if method == "slda" else "mlp"
    assert_alike([score(method, backbone, each, y) for each in (x, in_other_units(x, seed))])


@each_route
@each_method
@few
@given(SEEDS)
def test_embeddings_may_have_any_length(score, method, seed):
    x, y = clusters(seed, width=48)
    x = (x / np.linalg.norm(x, axis=1, keepdims=True)).astype("f4")
    assert_alike([score(method, "identity", length * x, y) for length in (0.01, 1, 100)])


def pictures(seed):
    x, y = clusters(seed, width=16)
    return (128 + 35 * x).clip(0, 255).astype(np.uint8).reshape(-1, 1, 4, 4), y


def projection(scale):
    layer = nn.Linear(16, 32, bias=False)
    layer.weight.data = scale * torch.randn(32, 16, generator=torch.Generator().manual_seed(0))
    return nn.Sequential(nn.Flatten(), layer)


@each_route
@each_method
@few
@given(SEEDS)
def test_a_frozen_networks_features_may_have_any_scale(score, method, seed):
    x, y = pictures(seed)
    assert_alike([score(method, projection(scale), x, y, freeze=True) for scale in (0.01, 1, 100)])


@each_route
@each_method
@few
@given(SEEDS)
def test_images_may_be_bytes_or_floats(score, method, seed):
    x, y = pictures(seed)
    assert_alike([score(method, "mlp", each, y) for each in (x, x / 255, x.astype("f4"))])


def test_compare_gives_one_table_for_a_csv_in_any_units(home):
    x, y = clusters(0)
    tables = []
    for name, values in {"plain": x, "other": in_other_units(x, 0)}.items():
        split = np.where(np.arange(400) < 240, "train", "test")
        pd.DataFrame(values).add_prefix("x").assign(label=y, split=split).to_csv(f"{name}.csv")
        # The rows' order is kept, since a shuffle follows a hash of their values.
        flags = f"--dataset {name}.csv --keep-order --memory 100 --seeds 1 --workers 1 --probes 2"
        assert cli.main(["compare", *flags.split(), "--output", name]) == 0
        scores = pd.read_csv(home / name / "scores.csv")
        tables.append(scores[scores["metric"] == "accuracy"]["mean"].tolist())
    for pair in zip(*tables, strict=True):
        assert_alike(pair)


@pytest.mark.parametrize("name", ["wine", "breast_cancer", "digits"])
def test_the_estimator_is_within_a_point_of_lda_on_tables_as_they_come(name):
    pytest.importorskip("sklearn")
    from sklearn import datasets, discriminant_analysis, model_selection

    from cl_core.estimator import StreamClassifier

    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = model_selection.RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    ours, theirs = (
        model_selection.cross_val_score(model, x, y, cv=folds).mean()
        for model in (StreamClassifier(), discriminant_analysis.LinearDiscriminantAnalysis())
    )
    assert ours > theirs - 0.01


@given(SEEDS, st.integers(1, 9))
def test_the_running_statistics_are_those_of_all_the_rows(seed, size):
    x = torch.from_numpy(np.random.default_rng(seed).choice([3.0, 4.0], (30, 5))).float()
    x[:, 0], stage = 0.1, Rescale([5])
    for batch in x.split(size):
        stage(batch)
    expected = ((x - x.mean(0)) / x.std(0, correction=0))[:, 1:]
    torch.testing.assert_close(stage.eval()(x)[:, 1:], expected, atol=1e-4, rtol=0)
    assert not stage(x + 1)[:, 0].any()  # a column that has never varied


@pytest.mark.parametrize("method", ["er+obc", "cbrs+even"])
@pytest.mark.parametrize("sentinel", [-9999, 999_999, 1e30])
def test_one_wild_cell_costs_little(method, sentinel):
    x, y = clusters(0, width=3)
    clean = by_learner(method, "mlp", x, y)
    x[100, 0] = sentinel
    assert by_learner(method, "mlp", x, y) > clean - 5


@each_method
def test_rows_may_come_one_by_one_with_a_column_that_is_long_constant(method):
    x, y = clusters(0)
    x[:, 0] = 7 + 1e-3 * (y == 3)
    learner = Learner(method, "identity", memory=100)
    for row, label in zip(x[:240], y[:240], strict=True):
        learner.observe(row, label)
    assert np.mean(learner.predict(x[240:]) == y[240:]) > 0.6


def test_obc_learns_under_adam_whatever_the_scale_of_the_features():
    class Scaled(nn.Linear):
        def forward(self, x):
            return self.scale * super().forward(x)

    def network(scale):
        (layer := Scaled(12, 32)).scale = scale
        return layer

    x, y = clusters(1)
    scores = [
        by_learner("er+obc", lambda s=s: network(s), x, y, optimiser="adam") for s in (1, 100)
    ]
    assert min(scores) > 65


def test_a_pretrained_network_gets_its_own_normalisation_from_any_kind_of_pixels():
    network, (x, y) = nn.Sequential(nn.Conv2d(1, 3, 1), nn.Flatten()), pictures(0)
    network.pretrained_cfg = {"mean": (0.4,), "std": (0.2,)}
    expected = network((torch.from_numpy(x) / 255 - 0.4) / 0.2).detach()
    for observed in (x, x / 255, x.astype("f4")):
        learner = Learner("slda", network)
        learner.observe(0 * observed[:1], y[:1])  # a blank first image says nothing of the scale
        learner.observe(observed, y)
        for asked in (x, x / 255, x.astype("f4")):
            torch.testing.assert_close(learner.features(asked), expected)
            assert (
                learner.export()(torch.from_numpy(asked)).argmax(1).tolist()
                == learner.predict(x).tolist()
            )
    standardised = (x / 255 - 0.4) / 0.2
    (learner := Learner("slda", network)).observe(standardised, y)
    torch.testing.assert_close(learner.features(standardised), expected)


@pytest.mark.parametrize("scale", [True, False])
def test_an_augmentation_may_return_floats(scale):
    x, y = pictures(0)
    as_floats = v2.ToDtype(torch.float32, scale=scale)
    plain, floats = (taught("er", "mlp", x, y, augment=a) for a in (torch.clone, as_floats))
    assert torch.equal(plain.probabilities(x), floats.probabilities(x))
    assert Experiment(augment=as_floats).config()["mended"] == ["units"]


@pytest.mark.parametrize(
    ("augment", "cause"),
    [
        (transforms.ToTensor(), "Leave out ToTensor"),
        (lambda image: image / 127.5 - 1, "Leave Normalize out"),
    ],
)
def test_an_augmentation_in_other_units_is_refused(augment, cause):
    with pytest.raises(InputError, match=cause):
        taught("er", "mlp", *pictures(0), augment=augment)


def test_the_stage_is_saved_and_a_run_that_it_changes_has_another_key():
    x, y = clusters(0)
    x = in_other_units(x, 0)
    (learner := taught("er+even", "mlp", x, y)).save("learner.pt")
    loaded = Learner.load("learner.pt")
    for each in (learner, loaded):
        each.observe(x[240:250], y[240:250])
    assert torch.equal(learner.probabilities(x), loaded.probabilities(x))

    def has_another_key(**options):
        return Experiment(**options).key() != Experiment(**options, standardise=False).key()

    assert has_another_key(dataset=(x, y))
    assert has_another_key(dataset=toy(), backbone=projection(1).requires_grad_(False))
    assert has_another_key(method="er+obc", backbone="mlp", optimiser="adam")
    assert not has_another_key(method="er+obc", optimiser="adam")
    assert not has_another_key(method="er+obc", backbone=projection(1))


def test_a_dark_picture_of_12_bits_is_scaled_as_the_bright_ones_were():
    bright, dark = (Image.fromarray(np.full((8, 8), level, np.uint16)) for level in (4000, 160))
    learner = Learner("slda", "identity", mean=[0], std=[1])
    learner.observe([dark, bright], ["dark", "bright"])
    assert (255 * learner.features([dark])).unique().tolist() == pytest.approx([160 / 16])
    assert learner.predict(dark) == "dark"


def test_a_dataframe_may_have_dates_and_a_column_of_text_is_named():
    y = np.arange(40) // 20
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(40) + 20 * y, "s")
    table = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=40), "time": times})
    (learner := Learner("slda", "identity")).observe(table, y)
    trained = train(Experiment(table.assign(label=y), "slda"))
    assert learner.predict(table).tolist() == trained.predict(table).tolist() == y.tolist()
    with pytest.raises(InputError, match="'noise' holds no numbers"):
        learner.predict(table.assign(noise="loud"))
