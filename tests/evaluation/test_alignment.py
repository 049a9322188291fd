import re

import imagecodecs
import numpy as np
import pytest
from helpers import create_noise, load_photo_crop
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.alignment import check_alignment
from mscsr_tf.evaluation.evaluate import make_pair, to_uint8

DEGRADATIONS = {
    "clean": lambda lr: lr,
    "blur": lambda lr: ndimage.gaussian_filter(lr, (1, 1, 0)),
    "noise": lambda lr: to_uint8(lr + np.random.default_rng(0).normal(0, 8, lr.shape)),
    "jpeg": lambda lr: imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(lr, 40)),
    "exposure": lambda lr: to_uint8(280 * (lr / 255) ** 0.7),
}
Y, X = np.mgrid[:240, :240]


def get_reported_shift(lr, hr):
    with pytest.raises(InputError, match="shifted") as error:
        check_alignment(lr, hr)
    return [float(value) for value in re.findall(r"[xy]=([-+][\d.]+\d)", str(error.value))]


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("degrade", DEGRADATIONS.values(), ids=DEGRADATIONS)
def test_one_pixel_shift_is_rejected_and_aligned_pair_passes(scale, degrade):
    lr, hr = make_pair(load_photo_crop(360, 360), scale)
    check_alignment(degrade(lr), hr)
    shift = get_reported_shift(degrade(lr), load_photo_crop(360, 360, left=121))
    assert shift == pytest.approx([1, 0], abs=0.35)


@pytest.mark.parametrize(("x", "y"), [(0, -1), (-3, 2), (12, 0), (60, -44)])
def test_error_reports_the_shift(x, y):
    lr, _ = make_pair(load_photo_crop(384, 320), 2)
    shift = get_reported_shift(lr, load_photo_crop(384, 320, top=60 + y, left=120 + x))
    assert shift == pytest.approx([x, y], abs=0.2, rel=0.05)


def test_one_channel_uint16_pairs_are_checked():
    lr, hr = (image[..., 1:2] * np.uint16(257) for image in make_pair(load_photo_crop(200, 200), 2))
    check_alignment(lr, hr)
    assert get_reported_shift(lr[:-1], hr[2:]) == pytest.approx([0, 2], abs=0.2)


def test_half_pixel_shift_passes():
    hr = load_photo_crop(240, 240)
    check_alignment(hr[::2, ::2], hr)


@given(
    period=st.integers(2, 40),
    pattern=st.sampled_from(["stripes", "checkerboard", "sawtooth", "grid"]),
    scale=st.integers(2, 4),
    degradation=st.sampled_from(list(DEGRADATIONS)),
)
def test_aligned_periodic_pairs_pass(period, pattern, scale, degradation):
    values = {
        "stripes": X % period < period / 2,
        "checkerboard": (X // period + Y // period) % 2,
        "sawtooth": X % period / period,
        "grid": (X % period == 0) | (Y % period == 0),
    }[pattern]
    lr, hr = make_pair(to_uint8(np.dstack([20.0 + 200 * values] * 3)), scale)
    check_alignment(DEGRADATIONS[degradation](np.ascontiguousarray(lr)), hr)


def test_pairs_without_common_detail_pass():
    check_alignment(np.zeros((80, 80, 3), np.uint8), np.zeros((240, 240, 3), np.uint8))
    check_alignment(
        120 + create_noise(80, 80, 3) // 32, 120 + create_noise(240, 240, 3, seed=1) // 32
    )
    check_alignment(create_noise(1, 1, 3), create_noise(2, 2, 3))
