"""Data that could be misread gives the clean result or a message that says what was found."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision.datasets import ImageFolder

from cl_core import Experiment, InputError, run
from cl_core.data import Dataset, Split, read
from helpers import TOY, experiment, write_photos


def counts(data):
    return data.classes, *(np.bincount(s.labels).tolist() for s in (data.train, data.test))


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", "test_set"),
        ("seg_train", "seg_test"),
        ("train", "eval"),
        ("TrainData", "ValData"),
    ],
)
def test_split_folders_go_by_the_words_of_their_names(names, home, capsys):
    for name, count in zip(names, (5, 3), strict=True):
        write_photos(home / "set" / name, "ab", count)
    assert counts(read("set")) == (["a", "b"], [5, 5], [3, 3])
    said = capsys.readouterr().err
    assert "2 classes, 10 training and 6 test examples (its own)" in said and "'b' 5 + 3" in said
    assert "6 test examples are in the training set too" in said


def test_a_class_called_train_may_have_folders(home):
    write_photos(home / "set", ["car", "ship", "test_tube"], 5)
    write_photos(home / "set" / "train", ["diesel", "steam"], 5)
    assert read("set").classes == ["car", "ship", "test_tube", "train"]


def test_folders_that_are_not_used_or_may_be_splits_are_named(home):
    for name in ("train", "test", "val", "spare"):
        write_photos(home / "set" / name, "ab", 3)
    with pytest.warns(UserWarning, match=r"(?s)left out.*6 in set.spare.*6 in set.val"):
        read("set")
    for name in ("monday", "tuesday"):
        write_photos(home / "days" / name, "ab", 3)
    with pytest.warns(UserWarning, match="If those are classes"):
        read("days")


def test_links_and_strangers_are_left_out_and_reported(home, capsys):
    write_photos(root := home / "set", "ab", 5)
    clean = read("set").fingerprint
    for link, target in [("a/up", ".."), ("all", "."), ("c", "not mounted"), ("b/x", "x")]:
        (root / link).symlink_to(target)
    Image.new("RGB", (8, 8)).save(root / "a" / "scan", "JPEG")
    with pytest.warns(UserWarning, match="leads nowhere"):
        assert read("set").fingerprint == clean
    said = capsys.readouterr().err
    assert "2 links that lead back up" in said and "scan" in said


def test_masks_are_counted_and_can_be_excluded(home, capsys):
    write_photos(home / "set", "ab", 5)
    clean = read("set").fingerprint
    for name in "ab":
        write_photos(home / "set" / name, ["maps"], 5)
    assert len(read("set").train.labels) == 16 and "10 in maps/" in capsys.readouterr().err
    assert read("set", exclude="maps").fingerprint == clean


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ('set/a/0.png,a,train,"blurry\nset/a/1.png,a,train,', "line 12: a quote is not closed"),
        ("set/a/0.png,a,test,", "lines 2 and 12 list one file for training and for testing"),
        ('set/a/0.png,a,train,"5\nset/a/1.png,a,train,6"', "line 12: a quote is not closed"),
        ("set/a/0.png,b,train,", "under two labels"),
    ],
)
def test_a_manifest_that_contradicts_itself_is_refused(extra, cause, home):
    rows = [f"set/{path},{label},train," for path, label in write_photos(home / "set", "ab", 5)]
    (home / "list.csv").write_text("\n".join(["path,label,split,note", *rows, extra]), "utf-8")
    with pytest.raises(InputError, match=cause):
        read("list.csv")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("shift_jis", ["犬", "猫"]), ("cp1251", ["кошка", "собака"]), ("utf-16", ["é", "ü"])],
)
def test_an_encoding_can_be_named(encoding, names, home, capsys):
    rows = [f"set/{p},{names[c == 'b']}" for p, c in write_photos(home / "set", "ab", 5)]
    (home / "list.csv").write_text("\n".join(["path,label", *rows]), encoding)
    with pytest.raises(InputError, match=r"not text in UTF-8.*--encoding"):
        read("list.csv")
    assert read("list.csv", encoding=encoding).classes == names
    assert names[0] in capsys.readouterr().err


def test_wrappers_keep_the_names_of_their_classes(home):
    write_photos(home / "train", ["ant", "bee", "cat"], 4)
    write_photos(home / "val", ["ant", "cat"], 2)
    train, val = ImageFolder("train"), ImageFolder("val")
    with pytest.warns(UserWarning, match="no test example"):
        found = read((ConcatDataset([Subset(train, range(12))]), Subset(val, range(4))))
    assert counts(found) == (["ant", "bee", "cat"], [4, 4, 4], [2, 0, 2])
    assert read(ImageFolder("train", target_transform=lambda t: int(t == 0))).classes == ["0", "1"]


def test_two_classes_of_one_name_stay_two_and_class_order_takes_the_users_numbers():
    animals = TensorDataset(torch.randn(40, 4).bfloat16(), torch.arange(40) % 4)
    animals.classes = ["zebra", "crane", "ant", "crane"]
    result = run(Experiment(animals, class_order=[0, 1, 2, 3], probes=0))
    order = [result.classes[number] for task in result.record["stream"]["tasks"] for number in task]
    assert order == ["zebra", "crane (1)", "ant", "crane (3)"]


def test_arrays_as_people_save_them(capsys):
    x, y = TOY.train.images, TOY.train.labels
    np.savez("one-hot.npz", x=x, y=np.eye(4)[y], ids=y)
    before = x.copy()
    assert read("one-hot.npz").fingerprint == read((x, y)).fingerprint
    assert np.array_equal(x, before) and "left out: ids" in capsys.readouterr().err
    np.savez("valid.npz", x_train=x, y_train=y, x_valid=x[::4], y_valid=y[::4])
    assert len(read("valid.npz").test.labels) == 40


@pytest.mark.parametrize(("name", "way_out"), [("a.zip", "unpack it"), ("a.xlsx", "as CSV")])
def test_other_files_are_refused_with_the_way_out(name, way_out, home):
    (home / name).touch()
    with pytest.raises(InputError, match=way_out):
        read(name)


def test_a_run_that_ends_near_chance_says_so(recwarn):
    run(experiment(updates=3))
    assert not [warning for warning in recwarn if "chance" in str(warning.message)]
    blank = Split(np.zeros((1200, 2), "f4"), np.arange(1200) % 4)
    with pytest.warns(UserWarning, match="near the 25.0% of chance. It predicts hardly any"):
        run(Experiment(Dataset("blank", list("abcd"), blank, blank), probes=0))


def test_a_dataframes_cells_may_be_paths_dates_and_fractions(home):
    rows = write_photos(home / "photos", names=("bag", "shoe"))
    days = pd.date_range("2020-01-01", periods=5).repeat(2).tolist() * 2
    labels = [0.5 if name == "bag" else 1.0 for _, name in rows]
    table = {"path": [home / "photos" / path for path, _ in rows], "label": labels, "group": days}
    dataset = read(pd.DataFrame(table))
    assert dataset.classes == ["0.5", "1"] and dataset.grouped
