"""One palette for all frames of a GIF."""

import numpy as np
from PIL import Image

# The last of GIF's 256 indices is reserved for transparency.
COLOR_COUNT = 255
# A color that covers this fraction of the pixels, such as a flat background, is kept exactly.
_EXACT_COLOR_FRACTION = 0.01
_KMEANS_ITERATION_COUNT = 4
_MATCH_BATCH_SIZE = 4096


class Palette:
    """Maps each color to its nearest entry, without dithering.

    An index depends on the pixel's color alone, so a color is the same in every frame.

    Args:
        samples: uint8 `[N,3]`, the colors to represent.

    Attributes:
        colors: uint8 `[K,3]`, where K is from 1 to `COLOR_COUNT`.
    """

    def __init__(self, samples: np.ndarray) -> None:
        keys, counts = np.unique(_pack_colors(samples), return_counts=True)
        self.colors = _unpack_colors(keys if len(keys) else np.zeros(1, np.uint32))
        if len(keys) > COLOR_COUNT:
            self.colors = _select_colors(self.colors, counts)
        # By packed color. COLOR_COUNT marks a color that has not been matched yet.
        self._indices = np.full(2**24, COLOR_COUNT, np.uint8)

    def find_indices(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 `[H,W]` for uint8 `[H,W,3]`."""
        keys = _pack_colors(pixels)
        new_keys = np.unique(keys[self._indices[keys] == COLOR_COUNT])
        self._indices[new_keys] = _find_nearest(_unpack_colors(new_keys), self.colors)
        return self._indices[keys]


def _select_colors(colors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Median cut of the distinct `colors`, refined by k-means with `counts` as weights."""
    exact_colors = colors[counts >= _EXACT_COLOR_FRACTION * counts.sum()]
    quantized = Image.fromarray(colors[None]).quantize(COLOR_COUNT - len(exact_colors))
    initial_colors = np.reshape(quantized.getpalette() or [], (-1, 3))
    centers = np.vstack([exact_colors, initial_colors]).astype(np.float32)[:COLOR_COUNT]
    for _ in range(_KMEANS_ITERATION_COUNT):
        nearest = _find_nearest(colors, centers)
        totals = np.bincount(nearest, counts, len(centers))
        sums = [np.bincount(nearest, counts * channel, len(centers)) for channel in colors.T]
        is_updated = (totals > 0) & (np.arange(len(centers)) >= len(exact_colors))
        centers[is_updated] = np.transpose(sums)[is_updated] / totals[is_updated, None]
    return np.rint(centers).astype(np.uint8)


def _find_nearest(colors: np.ndarray, centers: np.ndarray) -> np.ndarray:
    centers = centers.astype(np.float32)
    half_norms = (centers**2).sum(axis=1) / 2
    nearest = np.empty(len(colors), np.uint8)
    for start in range(0, len(colors), _MATCH_BATCH_SIZE):
        batch = slice(start, start + _MATCH_BATCH_SIZE)
        nearest[batch] = (half_norms - colors[batch].astype(np.float32) @ centers.T).argmin(axis=1)
    return nearest


def _pack_colors(colors: np.ndarray) -> np.ndarray:
    red, green, blue = (colors[..., index].astype(np.uint32) for index in range(3))
    return red << 16 | green << 8 | blue


def _unpack_colors(keys: np.ndarray) -> np.ndarray:
    return np.stack([keys >> 16, keys >> 8, keys], axis=-1).astype(np.uint8)
