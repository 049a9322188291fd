"""Iterative back-projection (section 5.2): make the output downscale to its input."""

from functools import partial

import numpy as np

from mscsr_tf.imaging import resize
from mscsr_tf.imaging.image import cast
from mscsr_tf.inference.tiling import compute_tile_shape, run_tiled

MAX_ITERATIONS = 50
# The receptive-field radius of one iteration, in input pixels.
ITERATION_RADIUS = 2 * resize.BICUBIC_RADIUS


def back_project(
    lr: np.ndarray, sr: np.ndarray, iteration_count: int, tile_size: int | None = None
) -> np.ndarray:
    """Iterate `sr += upsample(lr - downscale(sr))`, on `[H,W,C]` arrays of one dtype."""
    margin = ITERATION_RADIUS * iteration_count
    tile_shape = compute_tile_shape(lr.shape, margin, tile_size or 256)
    project_tile = partial(_project_tile, iteration_count=iteration_count)
    return run_tiled(project_tile, [lr, sr], np.empty_like(sr), tile_shape, margin)


def _project_tile(lr: np.ndarray, sr: np.ndarray, iteration_count: int) -> np.ndarray:
    # The iterations are linear, so they run at low resolution and their sum is upsampled once.
    taps = _compute_round_trip_taps(len(sr) // len(lr))
    error = lr - resize.resize_bicubic(sr.astype(np.float32), *lr.shape[:2])
    total = error = error.astype(np.float32)
    for _ in range(iteration_count - 1):
        error = error - _apply_separable_filter(error, taps)
        total = total + error
    return cast(sr + resize.resize_bicubic(total, *sr.shape[:2]), sr.dtype)


def _compute_round_trip_taps(scale: int) -> np.ndarray:
    """Upsampling and then downscaling one axis, as a filter."""
    size = 4 * ITERATION_RADIUS + 1
    downscale = resize.compute_resize_matrix(size * scale, size)
    upsample = resize.compute_resize_matrix(size, size * scale)
    return (downscale @ upsample)[size // 2, ITERATION_RADIUS:-ITERATION_RADIUS]


def _apply_separable_filter(pixels: np.ndarray, taps: np.ndarray) -> np.ndarray:
    for _ in range(2):
        padded = np.pad(pixels, [(ITERATION_RADIUS,) * 2, (0, 0), (0, 0)], "symmetric")
        shifted = [padded[start : start + len(pixels)] for start in range(len(taps))]
        pixels = np.swapaxes(sum(tap * rows for tap, rows in zip(taps, shifted, strict=True)), 0, 1)
    return pixels
