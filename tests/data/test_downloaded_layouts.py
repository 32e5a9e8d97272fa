"""Images whose labels are in tables give the dataset that a folder for each class gives."""

import json
import shutil
from pathlib import Path

import pytest

from cl_core import InputError
from cl_core.data import read
from helpers import write_photos


@pytest.fixture
def photos(home):
    """(file, label) for twenty pictures, of which every fifth is in a test set if there is one."""
    return [
        (home / "clean" / p, label) for p, label in write_photos(home / "clean", ["elm", "oak"])
    ]


def identity(data):
    return data.fingerprint, data.classes


def lay_out(photos, place, table, header, row):
    """Copy picture n to `place(n)`, and list it as `row(n, label)` in the file `table(n)`."""
    for n, (file, label) in enumerate(photos):
        (target := Path("set", place(n))).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
        (listing := Path("set", table(n))).parent.mkdir(exist_ok=True)
        before = listing.read_text("utf-8") if listing.exists() else header
        listing.write_text(f"{before}{row(n, label)}\n", "utf-8")


def one_hot(label):
    return "1, 0" if label == "elm" else "0, 1"


@pytest.mark.parametrize(
    ("place", "table", "header", "row"),
    [
        ("train_images/{n}.png", "train.csv", "image_id,label\n", "{n}.png,{label}"),
        ("train/{n:03}.png", "labels.csv", "id,breed\n", "{n:03},{label}"),
        ("train/train/{n}.png", "trainLabels.csv", "id,label\n", "{n},{label}"),
        ("images_part_{part}/im{n}.png", "meta.csv", "image_id,age,class\n", "im{n},5,{label}"),
        ("images/T{n}.png", "train.csv", "image_id,elm,oak\n", "T{n},{hot}"),
        ("{n}.png", "_classes.csv", "filename, elm, oak\n", "{n}.png, {hot}"),
        ("media/7/{n}.png", "export.csv", "image,choice\n", "/data/upload/7/{n}.png,{label}"),
        ("images/{n}.png", "list.csv", "path;label\n", r"C:\Users\me\Pictures\{n}.PNG;{label}"),
        ("images/leaf {n}.png", "list.txt", "", "images/leaf {n}.png {label}"),
        ("images/{n}.png", "list.csv", "", "{label},{n}.png"),
    ],
)
def test_a_download_is_read_from_its_top_and_from_its_label_file(photos, place, table, header, row):
    lay_out(
        photos,
        lambda n: place.format(n=n, part=n % 2),
        lambda n: table,
        header,
        lambda n, label: row.format(n=n, label=label, hot=one_hot(label)),
    )
    if place.startswith("train"):  # Kaggle's test images have no labels, and may share names.
        shutil.copytree("clean/oak", Path("set", place.split("/")[0].replace("train", "test")))
        Path("set/test.csv").write_text("id\n0\n1\n", "utf-8")
        Path("set/sample_submission.csv").write_text("id,label\n0,elm\n1,elm\n", "utf-8")
    Path("set/README.txt").write_text("Leaves, 20 of them.\nSee the paper, page 3.\n", "utf-8")
    assert identity(read("set")) == identity(read(f"set/{table}")) == identity(read("clean"))


def as_json(n, label):
    return json.dumps({"file_name": f"{n}.png", "label": label})


@pytest.mark.parametrize(
    ("table", "header", "row"),
    [
        ("{split}/_classes.csv", "filename, elm, oak\n", lambda n, c: f"{n}.png, {one_hot(c)}"),
        ("{split}/metadata.csv", "file_name,label\n", lambda n, c: f"{n}.png,{c}"),
        ("{split}/metadata.jsonl", "", as_json),
        ("metadata.csv", "file_name,label\n", lambda n, c: f"{n}.png,{c}"),
        ("lists/{split}.txt", "", lambda n, c: f"{n}.png {c}"),
    ],
)
def test_a_download_keeps_its_own_split(photos, table, header, row):
    splits = ["valid", "train", "train", "train", "train"] * 4
    lay_out(
        photos,
        lambda n: f"{splits[n]}/{n}.png",
        lambda n: table.format(split=splits[n]),
        header,
        row,
    )
    for split, (file, label) in zip(splits, photos, strict=True):
        Path("sorted", split, label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("sorted", split, label))
    assert identity(read("set")) == identity(read("sorted"))


def test_folders_that_store_images_never_become_classes(photos):
    for name, label in [("train", "elm"), ("test", "oak")]:
        shutil.copytree(f"clean/{label}", f"bare/{name}")
    with pytest.raises(InputError, match="or a table that labels"):
        read("bare")
    header = "lesion_id,image_id,dx,age\n"
    lay_out(
        photos,
        lambda n: f"part_{n % 2}/im{n}.png",
        lambda n: "meta.csv",
        header,
        "x{0},im{0},{1},5".format,
    )
    with pytest.raises(InputError, match=r"--label-column.*lesion_id, image_id, dx, age"):
        read("set")
    assert identity(read("set", label_column="dx")) == identity(read("clean"))


def test_a_table_beside_folders_of_classes_must_agree_with_them(photos):
    clean = identity(read("clean"))

    def write(header, cell):
        rows = [f"{label}/{file.name},{cell(n, label)}" for n, (file, label) in enumerate(photos)]
        Path("clean/meta.csv").write_text("\n".join([header, *rows]), "utf-8")

    for header, cell in [
        ("path,label", lambda n, label: label.upper()),
        ("path,label", lambda n, label: f"{label} {n % 2}"),
        ("path,licence", lambda n, label: n % 2),
    ]:
        write(header, cell)
        assert identity(read("clean")) == clean
    write("path,label", lambda n, label: n % 2)
    with pytest.raises(InputError, match="give different classes"):
        read("clean")
    assert identity(read("clean", exclude="meta.csv")) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n0.png,a\n1.png,b\n", r"(?s)0.png could be any.*elm.*oak"),
        ("path,label\nelm/0.png,a\nelm/only.png,b\n", "only.png: No such file"),
        ("path,a,b\nelm/0.png,1,0\nelm/1.png,1,1\n", "line 3: it marks 2 classes"),
    ],
)
def test_a_name_or_a_label_is_never_guessed(photos, text, cause):
    shutil.copy("clean/oak/0.png", "clean/oak/only.png")
    shutil.copytree("clean/oak", "clean/masks/elm")
    Path("clean/list.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        read("clean/list.csv")


def test_a_missing_training_image_is_not_taken_from_the_test_images(photos):
    lay_out(photos, "train/{}.png".format, lambda n: "train.csv", "id,label\n", "{},{}".format)
    Path("set/test").mkdir()
    Path("set/train/7.png").rename("set/test/7.png")
    with pytest.raises(InputError, match="7: No such file"):
        read("set")


def test_a_table_may_lie_beside_the_folder_of_its_images(photos):
    lay_out(photos, "a/{}.png".format, lambda n: "b/c.csv", "path,label\n", "../A/{}.PNG,{}".format)
    assert identity(read("set/b/c.csv")) == identity(read("clean"))


def test_two_tables_for_one_image_are_refused(photos):
    lay_out(photos, "{}.png".format, lambda n: "a.csv", "path,label\n", "{}.png,{}".format)
    shutil.copy("set/a.csv", "set/b.csv")
    with pytest.raises(InputError, match="both label"):
        read("set")


def test_features_stay_features_beside_images_of_their_ids(photos):
    lay_out(
        photos,
        "images/{}.png".format,
        lambda n: "a.csv",
        "id,width,label\n",
        "{0},{0}.5,{1}".format,
    )
    assert read("set/a.csv").train.images.shape == (16, 1)
