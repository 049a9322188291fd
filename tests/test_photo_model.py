import numpy as np
import pytest
from helpers import load_photo_crop

from mscsr_tf import Upscaler
from mscsr_tf.data.compression import compress_image
from mscsr_tf.data.downscalers import downscale_image
from mscsr_tf.evaluation.evaluate import compute_mean_psnr
from mscsr_tf.specs.architecture import SCALES


def compute_gain(scale, downscaler, codec):
    hr = load_photo_crop(360, 360)
    lr = downscale_image(hr, scale, downscaler)
    if codec:
        lr = compress_image(lr, *codec, np.random.default_rng(0))
    actual, baseline = (
        compute_mean_psnr(Upscaler(name, scale), [(lr, hr)]) for name in ("photo", "bicubic")
    )
    return actual - baseline


# Each bound is about nine tenths of the least gain, in dB, over the three scales.
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("downscaler", "codec", "min_gain"),
    [
        ("area", None, 1.9),
        ("bilinear", None, 2.0),
        ("aliased cubic", None, 1.2),
        ("top left", None, 0.2),
        ("bicubic", ("JPEG", 75), 1.1),
        ("bicubic", ("JPEG", 25), 0.5),
        ("lanczos", ("WEBP", 75), 1.1),
    ],
)
def test_gain_over_bicubic_on_degraded_input(scale, downscaler, codec, min_gain):
    assert compute_gain(scale, downscaler, codec) > min_gain
