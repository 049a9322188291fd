"""Mean luma and RGB PSNR over a directory, under `mscsr evaluate`'s protocol."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mscsr_tf.evaluation.evaluate import Pair, UpscaleFunction, make_pair, upscale_and_crop
from mscsr_tf.evaluation.metrics import compute_psnr
from mscsr_tf.imaging.color import compute_studio_luma
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.imaging.reading import read_rgb


def load_pairs(directory: Path, scale: int, count: int | None = None) -> list[Pair]:
    """The pairs of every image, or of `count` evenly spaced ones."""
    paths = find_images(directory)
    if count:
        paths = paths[:: max(len(paths) // count, 1)][:count]
    return [make_pair(read_rgb(path), scale) for path in paths]


def compute_luma_and_rgb_psnr(upscale: UpscaleFunction, pairs: Sequence[Pair]) -> np.ndarray:
    scores = [
        (compute_psnr(compute_studio_luma(sr), compute_studio_luma(hr)), compute_psnr(sr, hr))
        for sr, hr in (upscale_and_crop(upscale, pair) for pair in pairs)
    ]
    return np.mean(scores, axis=0)
