"""RGB and luma files, tested on TFLite files whose output has a closed form."""

import shutil

import numpy as np
import pytest
from PIL import Image
from tflite_helpers import write_tflite

from mscsr_tf import Upscaler
from mscsr_tf.imaging.resize import resize_bicubic
from mscsr_tf.specs.model_directory import get_pretrained_directory

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
RGB_GAINS = [1.0, 0.5, 0.25]


def create_image(*shape):
    return np.random.default_rng(0).uniform(0.3, 0.7, shape).astype(np.float32)


def repeat_pixels(pixels):
    return pixels.repeat(2, axis=0).repeat(2, axis=1)


@pytest.fixture
def rgb_file(tmp_path):
    return write_tflite(tmp_path / "rgb.tflite", RGB_GAINS)


def test_rgb_network_returns_luma_for_one_channel(rgb_file):
    gray = create_image(9, 7)
    expected = repeat_pixels(gray) * (LUMA_WEIGHTS @ RGB_GAINS)
    np.testing.assert_allclose(Upscaler(rgb_file)(gray), expected, atol=1e-6)


def test_gray_rgb_image_stays_gray(rgb_file):
    gray = create_image(9, 7, 1)
    upscaler = Upscaler(rgb_file)
    np.testing.assert_array_equal(upscaler(gray.repeat(3, 2)), upscaler(gray).repeat(3, 2))
    assert upscaler(Image.new("RGB", (4, 4), (90, 90, 90))).getcolors() == [(64, (56, 56, 56))]


def test_one_color_pixel_makes_every_tile_color(rgb_file):
    rgb = create_image(150, 40, 1).repeat(3, 2)
    rgb[149, 39, 2] = 0
    actual = Upscaler(rgb_file, tile=16)(rgb)
    np.testing.assert_allclose(actual, repeat_pixels(rgb) * RGB_GAINS, atol=1e-6)


def test_luma_file_upscales_chroma_by_bicubic(tmp_path):
    upscaler = Upscaler(write_tflite(tmp_path / "luma.tflite", [1.0]), tile=8)
    rgb = create_image(30, 20, 3)
    luma = (rgb @ LUMA_WEIGHTS)[..., None]
    expected = repeat_pixels(luma) + resize_bicubic(rgb - luma, 60, 40)
    np.testing.assert_allclose(upscaler(rgb), expected, atol=1e-6)


def test_model_directory_prefers_luma_file_for_one_channel(tmp_path):
    shutil.copy(get_pretrained_directory("fast", 2) / "card.json", tmp_path)
    for precision in ("int8", "float32"):
        write_tflite(tmp_path / f"{precision}.tflite", RGB_GAINS)
    write_tflite(tmp_path / "float32-luma.tflite", [0.5])
    upscaler, rgb = Upscaler(tmp_path), create_image(5, 6, 3)
    np.testing.assert_allclose(upscaler(rgb[..., 0]), repeat_pixels(rgb[..., 0]) / 2, atol=1e-6)
    np.testing.assert_allclose(upscaler(rgb), repeat_pixels(rgb) * RGB_GAINS, atol=1e-6)
