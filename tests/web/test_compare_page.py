"""The page that `mscsr compare` writes, in a browser."""

import base64
import io
import shutil

import numpy as np
from helpers import load_image, load_photo_crop, save_image

from mscsr_tf import Upscaler
from mscsr_tf.specs.model_directory import get_pretrained_directory, get_tflite_path


def open_comparison(mscsr, page, tmp_path, *arguments):
    status, _, errors = mscsr("compare", *arguments, "-o", tmp_path / "page.html")
    assert (status, errors) == (0, [])
    page.goto((tmp_path / "page.html").as_uri())


def read_shown_image(page, side):
    data_url = page.get_attribute(f".{side} img", "src")
    return load_image(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))


def test_page_is_self_contained_and_escapes_file_name(mscsr, page, tmp_path):
    name = "<img src=x onerror=alert(1)> $title $images.png"
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    open_comparison(
        mscsr, page, tmp_path, save_image(load_photo_crop(8, 8), tmp_path / name), "--model", "fast"
    )
    assert page.title() == name
    assert page.inner_text("h1") == name
    assert [url for url in urls if not url.startswith("data:")] == [page.url]


def test_either_side_shows_any_model_with_image_after_model_option(mscsr, page, tmp_path):
    lr = load_photo_crop(30, 40)
    open_comparison(
        mscsr, page, tmp_path, "--model", "photo", "fast", save_image(lr, tmp_path / "a.png")
    )
    assert np.array_equal(read_shown_image(page, "left"), Upscaler("bicubic")(lr))
    assert np.array_equal(read_shown_image(page, "right"), Upscaler("photo")(lr))
    for side in ("left", "right"):
        page.select_option(f"#{side}", "fast")
        assert np.array_equal(read_shown_image(page, side), Upscaler("fast")(lr))
        assert page.inner_text(f".{side} .label") == "fast"


def test_controls_match_images_after_back(mscsr, page, tmp_path):
    image_path = save_image(load_photo_crop(30, 40), tmp_path / "a.png")
    open_comparison(mscsr, page, tmp_path, image_path, "--model", "photo", "fast")
    page.select_option("#right", "fast")
    page.get_by_role("button", name="400%").click()
    page.goto(image_path.as_uri())
    page.go_back()
    model = page.input_value("#right")
    assert page.inner_text(".right .label") == model
    assert np.array_equal(read_shown_image(page, "right"), Upscaler(model)(load_photo_crop(30, 40)))
    zoom = {"Fit": 1, "400%": 4}[page.inner_text(".zoom [aria-pressed=true]")]
    assert page.locator(".right img").bounding_box()["width"] == 80 * zoom


def test_model_files_with_one_name_get_distinct_labels(mscsr, page, tmp_path):
    paths = [tmp_path / name / "model.tflite" for name in ("<b>&1", "2")]
    for name, path in zip(("photo", "fast"), paths, strict=True):
        path.parent.mkdir()
        shutil.copy(get_tflite_path(get_pretrained_directory(name, 3), "int8"), path)
    open_comparison(
        mscsr,
        page,
        tmp_path,
        save_image(load_photo_crop(8, 8), tmp_path / "a.png"),
        "--model",
        *paths,
    )
    labels = page.locator("#right option").all_inner_texts()
    assert labels == ["bicubic", "<b>&1/model.tflite", "2/model.tflite"]
    page.select_option("#right", labels[2])
    assert np.array_equal(
        read_shown_image(page, "right"), Upscaler("fast", 3)(load_photo_crop(8, 8))
    )


def test_twelve_megapixels_are_cropped_to_detail(mscsr, page, tmp_path):
    lr = np.full((3000, 4000), 128, np.uint8)
    lr[-800:, :1200] = np.tile(load_photo_crop(400, 300)[..., 1], (2, 4))
    open_comparison(mscsr, page, tmp_path, save_image(lr, tmp_path / "a.bmp"), "--model", "fast")
    assert "Crop 1200x800+0+2200 of 4000 × 3000" in page.inner_text("header")
    assert np.array_equal(read_shown_image(page, "right"), Upscaler("fast")(lr[-800:, :1200]))
    assert (tmp_path / "page.html").stat().st_size < 10e6
