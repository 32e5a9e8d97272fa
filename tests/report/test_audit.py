"""`audit`, from Python and from a file."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

from cl_core import InputError, audit, cli

NAMES = np.array(["cat", "dog", "$fox$", "<b>owl"])
RNG = np.random.default_rng(0)
LABELS = RNG.integers(4, size=600)
LOGITS = RNG.normal(size=(600, 4)) + 1.5 * np.eye(4)[LABELS] + [0, 0, 0, 1]
PREDICTED = LOGITS.argmax(1)
FORMS = {
    "logits": (torch.tensor(LOGITS, requires_grad=True), torch.tensor(LABELS), 3),
    "probabilities": (softmax(LOGITS, 1).tolist(), LABELS.astype(float), {3}),
    "a frame": (pd.DataFrame(LOGITS, columns=NAMES).iloc[:, ::-1], NAMES[LABELS], NAMES[3]),
    "numbers": (PREDICTED[:, None] + 10, pd.Series(LABELS + 10), range(13, 14)),
    "names": (pd.Series(NAMES[PREDICTED], dtype="category"), NAMES[LABELS].tolist(), NAMES[3:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_measures_of_their_definitions(form):
    found = audit(*FORMS[form])
    is_soft = form not in ("numbers", "names")
    mean = softmax(LOGITS, 1).mean(0) if is_soft else np.bincount(PREDICTED)
    assert found.bias == pytest.approx(100 * jensenshannon(np.bincount(LABELS), mean, 2) ** 2)
    assert found.accuracy == pytest.approx(100 * np.mean(PREDICTED == LABELS))
    assert found.newest_share == pytest.approx(np.sum(PREDICTED == 3) / np.sum(LABELS == 3))
    assert found.newest_accuracy == pytest.approx(100 * np.mean(PREDICTED[LABELS == 3] == 3))
    assert str(found).startswith("The model leans to the newest classes")


@pytest.mark.parametrize(
    ("cells", "n"),
    [([0.7, 0.1, 0.1, 0.1], 100), ([0.3, 0.6, 0.01, 0.09], 200), ([0.8, 0.01, 0.17, 0.02], 150)],
)
def test_the_interval_holds_the_true_share_19_times_in_20(cells, n):
    truth, rng = (cells[1] + cells[3]) / (cells[2] + cells[3]), np.random.default_rng(0)
    drawn = rng.choice(4, (600, n), p=cells)
    intervals = [audit(each % 2, each // 2, [1]).interval for each in drawn]
    assert 0.93 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.985


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ([400, 100, 100, 400], "fair"),
        ([50_000, 2000, 1000, 50_000], "fair"),
        ([500, 0, 300, 200], "neglects"),
        ([500, 0, 500, 0], "neglects"),
        ([4, 1, 1, 4], "unclear"),
        ([2, 0, 0, 2], "unclear"),
    ],
)
def test_verdicts(counts, verdict):
    cells = np.repeat(range(4), counts)
    assert audit(cells % 2, cells // 2, [1]).verdict == verdict


@pytest.mark.parametrize("classes", [4, 30])
def test_the_figure_shows_the_shares_with_the_newest_last(classes):
    labels = np.arange(10 * classes) % classes
    found = audit(np.where(labels == 2, 0, labels), labels, [0])
    assert found.figure().axes[0].containers[0][-1].get_height() == pytest.approx(200 / classes)
    assert "data:image/png" in audit(*FORMS["names"])._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LOGITS, NAMES[LABELS], ["dog"]), "classes="),
        ((LOGITS, LABELS + 1, [3]), "labels include '4'"),
        ((PREDICTED, NAMES[LABELS], ["dog"]), "both as names or both as numbers"),
        ((LOGITS.T, LABELS, [3]), r"600 labels, but predictions of shape \(4, 600\)"),
        ((LOGITS[:, 0], LABELS, [3]), "a column for each class"),
        ((LOGITS * np.nan, LABELS, [3]), "NaN"),
        ((PREDICTED, LABELS, [7]), "newest classes include '7'"),
        ((PREDICTED, LABELS, []), "examples of the newest classes, and of older"),
        ((PREDICTED, LABELS, range(4)), "examples of the newest classes, and of older"),
        ((PREDICTED, np.eye(4)[LABELS], [3]), "one label to a row"),
        (([], [], [3]), "no labels"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        audit(*arguments)


PROBABILITIES = softmax(LOGITS, 1)
FILES = {
    "labels": ({"label": LABELS, "prediction": PREDICTED}, {}),
    "scikit-learn's names": ({"y_true": LABELS, "y_pred": PREDICTED * 1.0}, {"index": True}),
    "text": ({"Predicted": NAMES[PREDICTED], "Actual": NAMES[LABELS], "file": "a.png"}, {}),
    "scores": (dict(zip(NAMES, LOGITS.T, strict=True)) | {"label": NAMES[LABELS]}, {}),
    "from Excel": (
        {"label": LABELS, "pred": PREDICTED} | {f"p_{i}": PROBABILITIES[:, i] for i in range(4)},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_the_command_reads_a_file_as_people_save_it(form, home, capsys):
    columns, options = FILES[form]
    pd.DataFrame(columns).to_csv("saved.csv", **{"index": False} | options)
    newest = NAMES[3] if form in ("text", "scores") else "3"
    assert cli.main(["audit", "saved.csv", "--newest", newest]) == 0, capsys.readouterr().err
    expected = audit(LOGITS if form in ("scores", "from Excel") else PREDICTED, LABELS, 3)
    assert capsys.readouterr().out.splitlines()[0] == str(expected)
    assert (home / "build" / "audit" / "audit.pdf").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,guess\n0,0\n1,1\n", "needs a column 'prediction'"),
        ("label,prediction\n0,0\n1,\n", "line 3: the prediction is empty"),
        ("label,a,b,loss\na,1,0,3\nb,0,1,2\n", "['loss'] could be classes"),
        ("label,a,b\na,1,0\nb,0,x\n", "line 3: b is 'x'"),
    ],
)
def test_the_command_names_what_it_cannot_read(text, message, home, capsys):
    (home / "saved.csv").write_text(text, "utf-8")
    assert cli.main(["audit", "saved.csv", "--newest", "1"]) == 2
    assert message in capsys.readouterr().err
