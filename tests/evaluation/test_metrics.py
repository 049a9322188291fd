from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from helpers import create_noise, load_photo_crop
from skimage import color, metrics

from mscsr_tf.evaluation.evaluate import (
    compute_mean_psnr,
    compute_metrics,
    make_pair,
    upsample_bicubic,
)
from mscsr_tf.evaluation.metrics import MAX_PSNR, compute_psnr, compute_ssim
from mscsr_tf.imaging.color import compute_studio_luma


def test_luma_psnr_and_ssim_equal_scikit_image():
    rgb = load_photo_crop(40, 50)
    a, b = compute_studio_luma(rgb), compute_studio_luma(rgb // 2 + create_noise(40, 50, 3) // 8)
    assert a == pytest.approx(color.rgb2ycbcr(rgb)[..., 0])
    assert compute_psnr(a, b) == pytest.approx(
        metrics.peak_signal_noise_ratio(a, b, data_range=255)
    )
    assert compute_ssim(a, b) == pytest.approx(
        metrics.structural_similarity(
            a, b, data_range=255, gaussian_weights=True, use_sample_covariance=False
        )
    )


def test_equal_images_score_a_finite_maximum():
    assert compute_psnr(load_photo_crop(8, 8), load_photo_crop(8, 8)) == MAX_PSNR


def test_gray_images_score_the_same_in_every_layout():
    pair = make_pair(load_photo_crop(40, 50)[..., 1], 2)
    upscale = partial(upsample_bicubic, scale=2)
    expected = compute_metrics(upscale, pair)
    for channel_count in (1, 3):
        expanded = tuple(np.dstack([image] * channel_count) for image in pair)
        assert astuple(compute_metrics(upscale, expanded)) == pytest.approx(astuple(expected))
        assert compute_mean_psnr(upscale, [expanded]) == pytest.approx(expected.psnr)
