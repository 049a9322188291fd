import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mscsr_tf import InputError
from mscsr_tf.evaluation.comparison_crop import Crop, parse_crop, select_crop
from mscsr_tf.evaluation.comparison_page import create_labels


def create_blank_image(width, height):
    return np.broadcast_to(np.uint8(0), (height, width, 1))


def test_labels_are_shortest_unique_suffixes():
    models = ["fast", "runs/fast", "a/x/m.tflite", "b/x/m.tflite", "c/other.tflite"]
    expected = ["fast", "runs/fast", "a/x/m.tflite", "b/x/m.tflite", "other.tflite"]
    assert create_labels(models) == dict(zip(expected, models, strict=True))


@given(st.lists(st.lists(st.sampled_from(["a", "b", ".", ".."]), min_size=1).map("/".join)))
def test_each_distinct_path_gets_one_label(paths):
    actual = sorted(map(os.path.abspath, create_labels(paths).values()))
    assert actual == sorted({os.path.abspath(Path(path)) for path in paths})


@given(st.builds(Crop, *[st.integers(1, 10**6)] * 2, *[st.integers(0, 10**6)] * 2))
def test_parse_crop_inverts_str(crop):
    assert parse_crop(str(crop)) == crop


@given(st.text("0123456789x+- ²", max_size=12))
def test_parse_crop_returns_nonempty_crop_or_raises_input_error(text):
    try:
        crop = parse_crop(text)
    except InputError as error:
        assert repr(text) in str(error)
    else:
        assert crop.width * crop.height > 0


@given(st.integers(1, 20_000), st.integers(1, 20_000), st.floats(1.1, 16))
def test_automatic_crop_is_inside_image_and_bounds_output(width, height, scale):
    crop = select_crop(create_blank_image(width, height), scale, "auto") or Crop(width, height)
    assert 0 < crop.width <= width - crop.left
    assert 0 < crop.height <= height - crop.top
    assert crop.width * crop.height * scale * scale <= 3840 * 2160


def test_full_hd_at_x2_is_not_cropped():
    assert select_crop(create_blank_image(1920, 1080), 2, "auto") is None


def test_size_limit_names_scale_that_fits():
    pixels = create_blank_image(4000, 3000)
    with pytest.raises(InputError, match=r"would be 12000x9000.*--scale 2\.8 or less"):
        select_crop(pixels, 3, "none")
    assert select_crop(pixels, 2.8, "none") is None
