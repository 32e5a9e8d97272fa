"""CORe50's reader against its makers' file lists and real frames (docs/development.md)."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cl_core.data import load
from cl_core.data.core50 import read_core50

CLONES = os.environ.get("CORE50_CLONES")
pytestmark = pytest.mark.skipif(
    not CLONES, reason="CORE50_CLONES does not name a folder with CORe50's lists and frames."
)


@pytest.fixture
def extras():
    return Path(CLONES) / "core50" / "extras"


@pytest.fixture
def test_list(extras):
    """Some of the makers' test frames, by path, with their labels."""
    lines = (extras / "test_filelist_reduced.txt").read_text("utf-8").splitlines()
    return {path: int(label) for path, label in map(str.split, lines)}


@pytest.fixture
def test_sessions(test_list):
    return {path.split("/")[0] for path in test_list}


def png(*colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def read_copy(path, files):
    """Read these files, and a black training frame of each object, since each needs one."""
    black = {f"s1/o{o}/C_01_{o:02}_999.png": png(0, 0, 0) for o in range(1, 51)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (files | black).items():
            archive.writestr(f"core50_128x128/{name}", content)
    return read_core50(path)


def test_the_makers_test_frames_get_the_makers_labels(test_list, extras, tmp_path):
    files = {path: png(label, 0, 0) for path, label in test_list.items()}
    dataset = read_copy(tmp_path / "copy.zip", files)
    assert len(dataset.test.labels) == len(test_list) > 2000
    assert np.array_equal(dataset.test.labels, dataset.test.images[:, 0, 0, 0])

    # The makers write "scissor1" and "glass1" where we write "scissors 1" and "glasses 1".
    names = (extras / "core50_labels.txt").read_text("utf-8").split()
    for ours, theirs in zip(dataset.classes, names, strict=True):
        assert ours.startswith(theirs[:-1].replace("_", " "))
        assert ours.endswith(f" {theirs[-1]}")


def test_real_frames_are_averaged_over_blocks_of_four(test_sessions, tmp_path):
    frames = sorted((Path(CLONES) / "core50_segmentation" / "images").glob("C_*.png"))
    assert len(frames) == 90
    files, expected = {}, {"train": [], "test": []}
    for frame in frames:
        session, thing = map(int, frame.stem.split("_")[1:3])
        files[f"s{session}/o{thing}/{frame.name}"] = frame.read_bytes()
        small = np.asarray(Image.open(frame)).reshape(32, 4, 32, 4, 3).mean((1, 3))
        part = "test" if f"s{session}" in test_sessions else "train"
        expected[part].append((small.transpose(2, 0, 1), thing - 1))

    dataset = read_copy(tmp_path / "copy.zip", files)
    for part, wanted in expected.items():
        split = getattr(dataset, part)
        assert split.images.any((1, 2, 3)).sum() == len(wanted) > 0
        for pixels, label in wanted:  # Pillow rounds after each of its two passes
            assert np.abs(split.images[split.labels == label] - pixels).max((1, 2, 3)).min() <= 1


def test_a_copy_with_the_makers_counts_of_frames_is_accepted(extras, test_sessions, home):
    with zipfile.ZipFile(extras / "dataset_dims.zip") as tables:
        table = pd.read_csv(tables.open("dataset_dims/Color128x128.tsv"), sep="\t", index_col=0)
    counts = table.drop(index="totale", columns="totale")
    (home / "data").mkdir()
    with zipfile.ZipFile(home / "data" / "core50_128x128.zip", "w") as archive:
        for (thing, session), count in counts.stack().items():
            s, o = int(session[1:]), int(thing[1:])
            content = png(s, o, 0)
            for frame in range(count):
                name = f"core50_128x128/{session}/{thing}/C_{s:02}_{o:02}_{frame:03}.png"
                archive.writestr(name, content)

    dataset = load("core50")
    tested = counts.columns.isin(test_sessions)
    for split, part in [
        (dataset.train, counts.loc[:, ~tested]),
        (dataset.test, counts.loc[:, tested]),
    ]:
        assert np.bincount(split.labels).tolist() == part.sum(axis=1).tolist()
        assert {f"s{s}" for s in split.images[:, 0, 0, 0]} == set(part.columns)
