"""Low-resolution inputs as common programs produce them, each computed from a clean pair."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFilter

from mscsr_tf.evaluation.evaluate import Pair


def compress_input(pair: Pair, format: str, quality: int) -> np.ndarray:
    """With Pillow's default chroma subsampling, 4:2:0."""
    file = io.BytesIO()
    Image.fromarray(pair[0]).save(file, format, quality=quality)
    return np.asarray(Image.open(file))


def blur_input(pair: Pair, sigma: float) -> np.ndarray:
    return np.asarray(Image.fromarray(pair[0]).filter(ImageFilter.GaussianBlur(sigma)))


def _resize_with_opencv(pair: Pair, interpolation: str) -> np.ndarray:
    import cv2

    lr, hr = pair
    return cv2.resize(hr, lr.shape[1::-1], interpolation=getattr(cv2, interpolation))


INPUTS: dict[str, Callable[[Pair], np.ndarray]] = {
    "clean": lambda pair: pair[0],
    "soft": partial(blur_input, sigma=0.7),
    **{
        name: partial(_resize_with_opencv, interpolation=name)
        for name in ("INTER_AREA", "INTER_CUBIC", "INTER_NEAREST")
    },
    **{
        f"jpeg{quality}": partial(compress_input, format="JPEG", quality=quality)
        for quality in (85, 75, 70, 50, 25)
    },
    "webp75": partial(compress_input, format="WEBP", quality=75),
}
