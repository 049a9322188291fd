"""Keeps the colors under transparent pixels from causing fringes at visible edges."""

from collections.abc import Callable

import numpy as np

from mscsr_tf.imaging.image import cast, get_max_value
from mscsr_tf.inference.tiling import compute_tile_shape, run_tiled

BLEED_RADII = (16, 3, 1)
BLEED_MARGIN = max(BLEED_RADII)
_TILE_SIZE = 512
# Bled colors stay in the output up to this many input pixels from a visible one, because
# Lanczos, chroma subsampling and texture filtering mix them into the edge.
EDGE_WIDTH = 4


def bleed_colors(color: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`color`, with the hidden pixels replaced by the mean of their visible neighbors."""
    tile_shape = compute_tile_shape(color.shape, BLEED_MARGIN, _TILE_SIZE)
    return run_tiled(_bleed_tile, [color, alpha], np.empty_like(color), tile_shape, BLEED_MARGIN)


def _bleed_tile(color: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.min() == alpha.max():
        return color if alpha.max() > 0 else np.zeros_like(color)
    dtype, max_value = color.dtype, get_max_value(color.dtype)
    # Integer sums are exact, so the result doesn't depend on the tiling.
    color, alpha = (
        np.rint(values * (np.float64(65535) / max_value)).astype(np.int64)
        for values in (color, alpha)
    )
    weighted = np.dstack([color * alpha, alpha])
    local_mean = np.zeros(color.shape)
    for radius in BLEED_RADII:
        sums = _compute_box_sums(weighted, radius)
        np.divide(sums[..., :-1], sums[..., -1:], out=local_mean, where=sums[..., -1:] > 0)
    # A pixel keeps its color unless it is far more transparent than a neighbor, as at cutout edges.
    blend_weight = np.minimum(
        4 * alpha / np.maximum(_apply_min_max_filter(alpha, np.maximum), 1), 1
    )
    return cast((local_mean + blend_weight * (color - local_mean)) * (max_value / 65535), dtype)


def _compute_box_sums(values: np.ndarray, radius: int) -> np.ndarray:
    for _ in range(2):
        totals = np.pad(values, [(radius + 1, radius), (0, 0), (0, 0)]).cumsum(axis=0)
        values = (totals[2 * radius + 1 :] - totals[: -2 * radius - 1]).swapaxes(0, 1)
    return values


def _apply_min_max_filter(channel: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    """Reduce each 3x3 neighborhood by `np.minimum` or `np.maximum`."""
    padded = np.pad(channel, [(1, 1), (1, 1), (0, 0)], "edge")
    rows = reduce(reduce(padded[:-2], padded[1:-1]), padded[2:])
    return reduce(reduce(rows[:, :-2], rows[:, 1:-1]), rows[:, 2:])


def restore_hidden_colors(
    color: np.ndarray,
    alpha: np.ndarray,
    sr: np.ndarray,
    upscale_color: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Away from visible pixels, replace `sr` by the upscaled `color`, which has not been bled."""
    is_hidden = alpha <= 0
    for _ in range(EDGE_WIDTH):
        is_hidden = _apply_min_max_filter(is_hidden, np.minimum)
    if not is_hidden.any():
        return
    scale = len(sr) // len(color)
    first_color = color[np.unravel_index(is_hidden.argmax(), is_hidden.shape)[:2]]
    # Most files hide one flat color, which needs no second pass of the network.
    is_flat = not ((color != first_color) & is_hidden).any()
    hidden_sr = np.broadcast_to(first_color, sr.shape) if is_flat else upscale_color(color)
    mask = is_hidden.repeat(scale, axis=1)
    for row in range(scale):
        np.copyto(sr[row::scale], hidden_sr[row::scale], where=mask)


def remove_ringing(lr: np.ndarray, sr: np.ndarray) -> None:
    """Clamp upscaled alpha to its input neighborhood, so transparent and opaque areas stay so."""
    scale = len(sr) // len(lr)
    low, high = _apply_min_max_filter(lr, np.minimum), _apply_min_max_filter(lr, np.maximum)
    for row, column in np.ndindex(scale, scale):
        phase = sr[row::scale, column::scale]
        np.clip(phase, low, high, out=phase)
