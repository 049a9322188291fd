"""Checks an export against the Keras model that it came from."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops
from PIL import Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.resize import resize_bicubic
from mscsr_tf.imaging.sample_images import get_sample_image_path
from mscsr_tf.models.lowering import call_lowered
from mscsr_tf.models.naming import SKIP_LAYER
from mscsr_tf.models.prediction import duplicate_single_image
from mscsr_tf.quantization.fake_quantization import ClippedOps
from mscsr_tf.specs.model_card import Ranges

# The RMS difference allowed, in 8-bit levels. Rounding to whole levels alone makes 0.29.
TOLERANCES = {"float32": 0.01, "float16": 0.25, "uint8": 0.35, "int8": 3.0}


def compute_reference_output(
    network: keras.Model, ranges: Ranges | None, image: np.ndarray
) -> np.ndarray:
    """What a float export must give for an `[H,W,C]` image in 0 to 255."""
    skip = network.get_layer(SKIP_LAYER)
    is_luma_on_rgb = skip.channels < image.shape[-1]
    pixels = image @ LUMA_WEIGHTS[:, None] if is_luma_on_rgb else image
    lr = duplicate_single_image(ops.convert_to_tensor(pixels[None] / 255, "float32"))
    sr = call_lowered(network, lr, ClippedOps(ranges)) if ranges else network(lr)
    if not is_luma_on_rgb:
        return 255 * ops.convert_to_numpy(sr)[0].clip(0, 1)
    learned_skip, residual = (
        255 * ops.convert_to_numpy(term)[0]
        for term in (skip.upsample(lr, skip.get_learned_kernel()), sr - skip(lr))
    )
    upsampled = resize_bicubic(image, *residual.shape[:2]) + learned_skip
    return (upsampled.clip(0, 255) + residual).clip(0, 255)


def validate_parity(
    export: Callable[[np.ndarray], np.ndarray],
    network: keras.Model,
    ranges: Ranges | None,
    precision: str,
    size: tuple[int, int] | None = None,
    input_kind: str = "rgb",
) -> None:
    """Raise `InputError` unless `export`, given uint8 `[H,W,C]`, agrees with Keras on a photo."""
    with Image.open(get_sample_image_path("chelsea.png")) as photo:
        crop = photo.crop((130, 80, 252, 174)).resize(size or (61, 47))
    probe = np.atleast_3d(np.asarray(crop.convert("RGB" if input_kind == "rgb" else "L")))
    errors = export(probe) - compute_reference_output(network, ranges, probe)
    rms_error = float(np.sqrt(np.mean(np.square(errors))))
    if not rms_error <= TOLERANCES[precision]:
        advice = (
            " Fine-tune it with train.py --int8, or export floats." if precision == "int8" else ""
        )
        raise InputError(
            f"The export differs from the Keras model by {rms_error:.2f} 8-bit levels, where "
            f"{TOLERANCES[precision]} is allowed, so it was not written.{advice}"
        )
