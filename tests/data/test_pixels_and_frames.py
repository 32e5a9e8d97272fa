"""Pictures keep their contrast, and the frames of a clip keep to one side of the split."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from cl_core import InputError
from cl_core.data import load, read
from helpers import write_photos

FASHION = load("fashion-mini").train


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_wide_pixels_give_the_dataset_of_their_bytes(bits):
    x, y = FASHION.images[:12, 0].copy(), np.arange(12) % 2
    x[::3] //= 20  # A dark picture must stay darker than the others.
    wide = x.astype("u2") << (bits - 8)
    for n in range(12):
        for folder, pixels in [("bytes", x), ("wide", wide)]:
            Path(folder, str(y[n])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels[n]).save(f"{folder}/{y[n]}/{n}.{'png' if n % 4 else 'tif'}")
    pictures = [Image.fromarray(pixels.astype("i4")) for pixels in wide]
    assert read("wide").fingerprint == read((pictures, y)).fingerprint == read("bytes").fingerprint
    plain = read((x, y)).fingerprint
    assert read((wide, y)).fingerprint == read(list(zip(wide, y, strict=True))).fingerprint == plain


def test_pixels_that_cannot_be_scaled_are_refused(home):
    with pytest.raises(InputError, match=r"outside 0\.\.65535"):
        read((np.full((4, 8, 8), -1000), [0, 1, 0, 1]))

    def chunk(kind, data):
        return struct.pack(f">I{len(data) + 4}sI", len(data), kind + data, zlib.crc32(kind + data))

    write_photos(home / "set", "ab", 2)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    pixel = chunk(b"IDAT", zlib.compress(struct.pack(">BHHH", 0, 4095, 2000, 100)))
    Path("set/a/12.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b""))
    with pytest.raises(InputError, match="nearly black"):
        read("set")


def test_a_phones_photos_are_read_or_come_with_advice(home):
    write_photos(home / "set", "ab", 2)
    Image.new("L", (9248, 6936), 77).save("set/a/large.jpg")
    data = read("set")
    assert any((image == 77).all() for image in [*data.train.images, *data.test.images])
    Path("set/a/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(InputError, match=r"IMG_1.HEIC: HEIC is not read.*JPEG"):
        read("set")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [6, 30])
def test_the_frames_of_a_clip_stay_on_one_side(seed, count):
    """Each clip fades and flickers, and its number is in the first pixel of its frames."""
    rng = np.random.default_rng(seed)
    clip = np.repeat(np.arange(count), rng.integers(5, 50, count))
    scenes = FASHION.images[rng.permutation(12_000)[:count]][clip]
    light = rng.uniform(0.7, 1, (len(clip), 1, 1, 1))
    frames = (scenes * light + rng.normal(0, 3, scenes.shape)).clip(0, 255).astype("u1")
    frames[:, 0, 0, 0] = clip
    data = read((frames, clip % 3))
    train, test = (set(split.images[:, 0, 0, 0]) for split in (data.train, data.test))
    assert not train & test and set(data.test.labels) == {0, 1, 2} and data.grouped
    assert read((frames[::-1], clip[::-1] % 3)).fingerprint == data.fingerprint


def test_distinct_photos_are_split_one_by_one_as_stored_keys_expect():
    data = read((FASHION.images[::4], FASHION.labels[::4]))
    assert (data.fingerprint, data.grouped) == ("5bf08c99703f7fa0", False)


@pytest.mark.parametrize("size", [32, 224])
def test_a_large_photo_is_read_as_if_it_had_been_decoded_whole(size, home):
    rng, expected = np.random.default_rng(0), []
    for name in ("a/0", "a/1", "b/0", "b/1"):
        (path := home / "photos" / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
        scene = Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).resize((2016, 1512))
        (turned := Image.Exif())[0x0112] = 6
        scene.save(path, exif=turned)
        whole = ImageOps.exif_transpose(Image.open(path))
        expected.append(np.asarray(ImageOps.fit(whole, (size, size), Image.Resampling.BILINEAR)))
    found = read(home / "photos", size=size)
    for image in np.concatenate([found.train.images, found.test.images]).transpose(0, 2, 3, 1):
        assert np.abs(np.array(expected, int) - image).mean((1, 2, 3)).min() < 1
