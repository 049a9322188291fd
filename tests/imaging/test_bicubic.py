import numpy as np
import pytest
from helpers import compute_absolute_difference, create_noise
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mscsr_tf.imaging import resize

SIDES = st.integers(1, 24)


@pytest.mark.parametrize("size", [12, 16, 24, 31, 72, 96, 144])
def test_resize_matches_pillow_on_a_mirrored_image(size):
    plane = create_noise(48, 48).astype(np.float32)
    mirrored = Image.fromarray(np.pad(plane, 48, "symmetric"))
    expected = np.asarray(mirrored.resize((3 * size,) * 2, Image.Resampling.BICUBIC))[
        size:-size, size:-size
    ]
    assert (
        compute_absolute_difference(resize.resize_bicubic(plane, size, size), expected).max() < 1e-3
    )


def test_doubling_has_the_known_taps():
    assert (128 * resize.compute_resize_matrix(8, 16)[6, 1:5]).tolist() == [-3, 29, 111, -9]


@given(SIDES, SIDES, SIDES, SIDES)
def test_the_matrices_equal_resize_and_keep_brightness(height, width, new_height, new_width):
    plane = create_noise(height, width)
    rows, columns = (
        resize.compute_resize_matrix(height, new_height),
        resize.compute_resize_matrix(width, new_width),
    )
    assert (
        compute_absolute_difference(
            rows @ plane @ columns.T, resize.resize_bicubic(plane, new_height, new_width)
        ).max()
        < 1e-3
    )
    np.testing.assert_allclose(rows.sum(axis=1), 1, rtol=1e-6)
