import base64
import io
import re
import sys

import numpy as np
import pytest
from helpers import load_image, load_photo_crop, save_image
from PIL import Image

from mscsr_tf import Upscaler
from mscsr_tf.specs.model_directory import list_pretrained_names


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(load_photo_crop(12, 16), tmp_path / "cat.png")


def read_embedded_files(path="cat-compare.html"):
    """The PNG files in a page, by label."""
    with open(path, encoding="utf-8") as file:
        matches = re.findall(r'<img alt="(.+?)" src="data:image/png;base64,(.+?)">', file.read())
    return {label: io.BytesIO(base64.b64decode(text)) for label, text in matches}


def test_default_models(mscsr):
    assert mscsr("compare", "cat.png") == (0, "Wrote cat-compare.html\n", [])
    expected = [
        name for name in ("photo", "sharp", "fast", "quality") if name in list_pretrained_names()
    ]
    assert list(read_embedded_files()) == ["bicubic", *expected]


@pytest.mark.parametrize(
    "arguments",
    [
        "cat.png --model photo fast",
        "--model photo fast cat.png",
        "--model photo cat.png --model fast",
        "--model photo --model fast cat.png --scale 2",
        "cat.png --model photo bicubic fast photo",
    ],
)
def test_argument_orders_are_equivalent(mscsr, arguments):
    assert mscsr("compare", *arguments.split())[0] == 0
    assert list(read_embedded_files()) == ["bicubic", "photo", "fast"]


def test_explicit_crop(mscsr):
    assert (
        mscsr("compare", "cat.png", "--model", "fast", "--crop", "5x4+11+2", "--scale", 3)[0] == 0
    )
    expected = Upscaler("fast", 3)(load_photo_crop(12, 16)[2:6, 11:])
    assert np.array_equal(load_image(read_embedded_files()["fast"]), expected)


def test_automatic_crop_is_reported_and_can_be_disabled(mscsr, tmp_path):
    save_image(np.zeros((1200, 1800), np.uint8), tmp_path / "cat.png")
    _, output, _ = mscsr("compare", "cat.png", "--model", "bicubic")
    assert "1200x800+0+0" in output
    assert mscsr("compare", "cat.png", "--model", "bicubic", "--crop=none", "--overwrite")[0] == 0
    assert load_image(read_embedded_files()["bicubic"]).shape == (2400, 3600)


def test_progress_names_each_model_on_terminal(mscsr, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    progress = "\n".join(mscsr("compare", "cat.png", "--model", "fast")[2])
    assert re.search(r"bicubic \(1/2\): +0%", progress)
    assert re.search(r"fast \(2/2\): +50%", progress)


def test_page_has_no_camera_metadata(mscsr, tmp_path):
    exif = Image.Exif()
    exif[0x010F] = "Camera maker"
    save_image(load_photo_crop(12, 16), tmp_path / "cat.jpg", exif=exif)
    assert mscsr("compare", "cat.jpg", "--model", "fast")[0] == 0
    assert [dict(Image.open(file).getexif()) for file in read_embedded_files().values()] == [{}, {}]


def test_existing_page_is_kept(mscsr, tmp_path):
    (tmp_path / "page.html").write_text("original")
    status, _, (error,) = mscsr("compare", "cat.png", "-o", "page.html")
    assert status == 1
    assert "--overwrite" in error
    assert (tmp_path / "page.html").read_text() == "original"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "Expected an IMAGE"),
        ("--model photo fast", "Expected an IMAGE"),
        ("--model fast missing.jpg", "missing.jpg"),
        ("--model fats cat.png", "fats: expected a pretrained model"),
        ("cat.png -o page.png", "ends in .html"),
        ("cat.png --crop 0x5", "WIDTHxHEIGHT+LEFT+TOP"),
        ("cat.png --crop 8x8+9+0", "inside the 16x12 image"),
        ("cat.png --crop none --scale 1000", "would be 16000x12000"),
        ("animation.gif", "animation"),
    ],
)
def test_invalid_arguments_print_one_error_line(mscsr, tmp_path, arguments, expected):
    save_image(
        load_photo_crop(8, 8), tmp_path / "animation.gif", append_images=[Image.new("RGB", (8, 8))]
    )
    status, _, (error,) = mscsr("compare", *arguments.split())
    assert status == 1
    assert expected in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["animation.gif", "cat.png"]
