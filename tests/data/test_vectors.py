"""Tables of numbers, and items as Hugging Face's datasets have them."""

import io
from collections import UserList
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import TensorDataset

from cl_core import InputError
from cl_core.data import read
from helpers import write_photos

X = np.random.default_rng(0).normal(size=(30, 3)).round(3)
Y = np.array(["007", "é, ü", "NA"] * 10)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=Y)


def saved(**options):
    FRAME.to_csv("table.csv", **{"index": False} | options)
    return "table.csv"


def titled():
    text = FRAME.to_csv(index=False, lineterminator=",\r\n")
    with open("table.csv", "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        file.write(f"Measurements\r\n\r\n{text}\r\n,,,,\r\n")
    return "table.csv"


FORMS = {
    "lists": lambda: (X.tolist(), Y.tolist()),
    "a frame and a series": lambda: (FRAME[["a", "b", "c"]], FRAME["label"]),
    "a frame": lambda: FRAME,
    "a frame with categories": lambda: FRAME.astype({"label": "category"}).assign(id=range(30)),
    "a frame with one-hot labels": lambda: pd.get_dummies(FRAME),
    "csv": saved,
    "with its index": lambda: saved(index=True),
    "with decimal commas": lambda: saved(sep=";", decimal=","),
    "with tabs": lambda: saved(sep="\t"),
    "with a mark and quotes": lambda: saved(encoding="utf-8-sig", quoting=1),
    "with a title and empty cells": titled,
    "dictionaries": lambda: [
        {"embedding": x.tolist(), "label": y} for x, y in zip(X, Y, strict=True)
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_is_the_same_dataset(form):
    plain, data = read((X, Y)), read(FORMS[form]())
    assert (data.fingerprint, data.classes) == (plain.fingerprint, ["007", "NA", "é, ü"])


def test_a_table_has_splits_groups_and_an_order(capsys):
    frame = FRAME.rename(columns={"label": "kind"}).assign(split=["train"] * 24 + ["test"] * 6)
    data = read(frame, label_column="kind", keep_order=True)
    assert np.array_equal(data.train.images, X[:24].astype("f4")) and len(data.test.labels) == 6
    assert "The features are a, b, c." in "".join(capsys.readouterr())
    assert read(FRAME.assign(clip=np.arange(30) // 3), group_column="clip").grouped


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME.assign(b=[*X[:29, 1], np.nan]), r"(row 29|line 31): b is '', and no finite"),
        (FRAME.assign(colour="red"), "colour is 'red'"),
        (FRAME.assign(b="1,23.5"), "b is '1,23.5'"),
        (FRAME.assign(label=[None, *Y[1:]]), "the label is empty"),
        (FRAME.drop(columns="label"), "column 'label'"),
        (FRAME.assign(split="later"), "'later' is not train"),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(frame, cause):
    frame.to_csv("table.csv", index=False)
    for source in (frame, "table.csv"):
        with pytest.raises(InputError, match=cause):
            read(source)


class Hub(list):
    features = {"label": SimpleNamespace(names=["bag", "dress", "shirt", "shoe"])}  # noqa: RUF012


def test_pictures_in_items_and_in_frames_are_the_same_dataset_as_in_a_folder(home):
    rows = [(f"photos/{path}", name) for path, name in write_photos(home / "photos")]
    number = Hub.features["label"].names.index
    sources = [
        Hub({"image": Image.open(path), "label": number(name)} for path, name in rows),
        [{"img": {"bytes": (home / p).read_bytes(), "path": None}, "label": n} for p, n in rows],
        pd.DataFrame(rows, columns=["path", "label"]),
        pd.DataFrame([{"image": Image.open(path), "label": name} for path, name in rows]),
        tuple(map(list, zip(*rows, strict=True))),
    ]
    plain = read("photos")
    for source in sources:
        assert (read(source).fingerprint, read(source).classes) == (
            plain.fingerprint,
            plain.classes,
        )
    split = read({"train": Hub(sources[0][::2]), "validation": Hub(sources[0][1::2])})
    assert len(split.test.labels) == 20 and split.classes == plain.classes
    with pytest.raises(InputError, match="has \\['image', 'kind'\\]"):
        read([{"image": io.BytesIO(), "kind": 0}] * 3)


def test_hugging_faces_unlabelled_rows_and_columns(home):
    pictures = [Image.open(f"photos/{path}") for path, _ in write_photos(home / "photos")]
    rows = [{"image": picture, "label": n // 10} for n, picture in enumerate(pictures)]
    secret = Hub({"image": picture, "label": -1} for picture in pictures[:5])
    plain = read("photos").fingerprint
    assert read(Hub(rows + secret)).fingerprint == plain
    assert read({"train": Hub(rows), "test": secret}).fingerprint == plain
    split = read({"train": Hub(rows[::2]), "test": secret, "validation": Hub(rows[1::2])})
    assert len(split.test.labels) == 20
    assert read((UserList(pictures), UserList(np.arange(40) // 10))).fingerprint == plain
    assert set(read((X, [-1, 1] * 15)).classes) == {"-1", "1"}


def test_a_class_with_synonyms_goes_by_the_first():
    animals = TensorDataset(torch.tensor(X), torch.arange(30) % 3)
    animals.classes = [("ant", "emmet"), ("bee",), ("cat", "puss")]
    assert read(animals).classes == ["ant", "bee", "cat"]


def read_rows(text, **options):
    """The features of a table whose rows are all for training, in their order."""
    header, *rows = text.split("\n")
    sign = next(sign for sign in ";\t," if sign in header)
    rows = [f"{row}{sign}{n % 2}{sign}train" for n, row in enumerate(rows)]
    lines = [f"{header}{sign}label{sign}split", *rows, rows[0].replace("train", "test")]
    Path("table.csv").write_text("\n".join(lines), "utf-8")
    return read("table.csv", keep_order=True, **options).train.images.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a;b\n0,5;950\n1;2.622",
        "a;b\n0.5;950\n1;2,622",
        'a,b\n0.5,950\n1,"2,622"',
        'a,b\n"0,5",950\n1,"2.622,0"',
        "a\tb\n0,5\t950,00\n1\t2\u202f622,00",
        "a;b\n5E-1;950\n1;2'622",
    ],
)
def test_a_tables_own_numbers_settle_its_thousands(text):
    assert read_rows(text) == [[0.5, 950], [1, 2622]]


def test_thousands_that_could_be_fractions_are_asked_about():
    Path("table.csv").write_text("a;grams;label\n1;950;x\n2;2.625;y", "utf-8")
    with pytest.raises(InputError, match=r"grams.*--decimal"):
        read("table.csv")
    assert read_rows("a;b\n1;950\n2;2.625", decimal=",") == [[1, 950], [2, 2625]]
    assert read_rows("a;b\n1;950\n2;2.625", decimal=".") == [[1, 950], [2, 2.625]]
    assert read_rows("a;b\n1;1.000.000\n2;2.625") == [[1, 1e6], [2, 2625]]
    assert read_rows('a,b\n1,950\n2,"2,625"') == [[1, 950], [2, 2625]]


def test_remarks_can_be_left_out():
    FRAME.assign(Remarks='wet, "very"\nso', site="x").to_csv("table.csv", index=False)
    with pytest.raises(InputError, match="exclude='Remarks'"):
        read("table.csv")
    assert read("table.csv", exclude="remarks, site").fingerprint == read((X, Y)).fingerprint


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("header", [False, True])
def test_a_column_is_named_by_its_position_and_no_row_is_lost(separator, header):
    y = np.arange(30) % 2 * 2 - 1
    frame = pd.DataFrame(X).assign(y=y).set_axis(range(4), axis=1)
    frame.to_csv("table.csv", sep=separator, header=header, index=False)
    found = [read(s, label_column=c) for s in ("table.csv", frame) for c in ("-1", 3)]
    assert {data.fingerprint for data in found} == {read((X, y)).fingerprint}
    with pytest.raises(InputError, match="position, such as -1"):
        read("table.csv")


@pytest.mark.parametrize("span", [60, 86_400, 3e7])
def test_timestamps_keep_their_seconds(span):
    times = 1.7e9 + np.linspace(0, span, 30).round()
    x, text = np.c_[X, times], pd.to_datetime(times, unit="s")
    FRAME.assign(time=times).to_csv("seconds.csv", index=False)
    FRAME.assign(time=text).to_csv("dates.csv", index=False)
    for source in [
        (x, Y),
        list(zip(x, Y, strict=True)),
        "seconds.csv",
        "dates.csv",
        FRAME.assign(time=text),
    ]:
        data = read(source)
        assert sorted([*data.train.images[:, 3], *data.test.images[:, 3]]) == times.tolist()


def test_other_tables_stay_in_float32():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1, 1, 1], 30)
    x = np.c_[X, rng.lognormal(18, 2, 30), rng.normal(1013, 5, 30), shares.sum(1), [0.1] * 30]
    assert read((x, Y)).train.images.dtype == np.float32
