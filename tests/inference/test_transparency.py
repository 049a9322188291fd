import numpy as np
import pytest
from helpers import create_noise, load_photo_crop
from numpy.testing import assert_array_equal

from mscsr_tf import Upscaler

DISK_COLOR = np.uint8([250, 220, 40])


def create_disk(hidden_color):
    """A 60x60 RGBA image with an opaque disk of radius 15 at its center."""
    y, x = np.mgrid[-30:30, -30:30]
    alpha = np.clip(255 * (15 - np.hypot(x, y)), 0, 255).astype(np.uint8)
    return np.dstack([np.where(alpha[..., None] > 0, DISK_COLOR, hidden_color), alpha])


@pytest.mark.parametrize("scale", [2, 2.5, 8])
def test_hidden_colors_do_not_affect_visible_pixels(scale):
    upscaler = Upscaler("fast", scale)
    upscaled = upscaler(create_disk(np.uint8([0, 0, 0])))
    is_visible = upscaled[..., 3] > 0
    assert np.abs(upscaled[is_visible][:, :3] - DISK_COLOR.astype(int)).max() <= 1
    assert not is_visible[: len(upscaled) // 6].any()
    assert upscaled[len(upscaled) // 2, len(upscaled) // 2, 3] == 255
    assert_array_equal(
        upscaler(create_disk(create_noise(60, 60, 3)))[is_visible], upscaled[is_visible]
    )


@pytest.mark.parametrize("scale", [2, 6])
def test_hidden_colors_survive_away_from_visible_pixels(scale):
    image, upscaler = create_disk(load_photo_crop(60, 60)), Upscaler("fast", scale)
    rows = slice(10 * scale)
    assert_array_equal(upscaler(image)[rows, :, :3], upscaler(image[..., :3])[rows])


def test_flat_hidden_color_survives():
    upscaled = Upscaler("fast")(create_disk(np.uint8([9, 80, 200])))
    assert_array_equal(upscaled[:20], np.full((20, 120, 4), [9, 80, 200, 0]))


@pytest.mark.parametrize("alpha", [0, 90, 255])
def test_constant_alpha_does_not_change_colors(alpha):
    rgb, upscaler = load_photo_crop(20, 20), Upscaler("fast")
    upscaled = upscaler(np.dstack([rgb, np.full((20, 20), alpha, np.uint8)]))
    assert_array_equal(upscaled[..., :3], upscaler(rgb))
    assert_array_equal(upscaled[..., 3], alpha)


def test_separate_alpha_is_upscaled_as_data():
    image, upscaler = create_noise(20, 20, 4), Upscaler("fast", alpha="separate")
    expected = np.dstack([upscaler(image[..., :3]), upscaler(image[..., 3])])
    assert_array_equal(upscaler(image), expected)


def test_bleeding_is_independent_of_tile_size(monkeypatch):
    image = create_noise(150, 170, 4) * (create_noise(150, 170, 1, seed=1) > 253)
    expected = Upscaler("fast")(image)
    monkeypatch.setattr("mscsr_tf.inference.transparency._TILE_SIZE", 1)
    assert_array_equal(Upscaler("fast")(image), expected)
