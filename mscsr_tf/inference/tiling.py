"""Runs a local operation tile by tile, with the same result as on the whole image."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np


def compute_tile_shape(shape: tuple[int, ...], margin: int, tile_size: int) -> tuple[int, int]:
    """The height and width of the fewest equal tiles that keep up to `tile_size`² pixels each."""

    def fit_side(size: int, max_side: int) -> int:
        tile_count = -(-max(size - 2 * margin, 1) // max_side)
        return min(size, -(-(size - 2 * margin) // tile_count) + 2 * margin)

    # The overlap stays a small fraction of the work, whatever the receptive field.
    tile_size = max(tile_size, 4 * margin)
    height = fit_side(shape[0], max(tile_size, tile_size**2 // shape[1]))
    return height, fit_side(shape[1], max(tile_size, tile_size**2 // height))


def _iter_tile_ranges(size: int, tile_side: int, margin: int) -> Iterator[tuple[int, int, int]]:
    """Along one axis: each tile's offset, and the start and stop of the result that is kept.

    Tiles never extend past the image, so its borders are padded as in the whole image.
    """
    start = 0
    while start < size:
        offset = max(0, min(start - margin, size - tile_side))
        stop = size if offset + tile_side >= size else offset + tile_side - margin
        yield offset, start, stop
        start = stop


def _crop(
    array: np.ndarray, scale: int, top: int, bottom: int, left: int, right: int
) -> np.ndarray:
    return array[top * scale : bottom * scale, left * scale : right * scale]


def run_tiled(
    process_tile: Callable[..., np.ndarray],
    inputs: list[np.ndarray],
    output: np.ndarray,
    tile_shape: tuple[int, int],
    margin: int,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> np.ndarray:
    """Fill `output` with `process_tile(*tiles of the inputs)`.

    `tile_shape` and `margin` are in pixels of the first input. The other inputs and `output` are
    integer multiples of its size. A tile side that is smaller than the image's must exceed twice
    `margin`. `on_progress` receives the completed fraction before each tile.
    """
    height, width = inputs[0].shape[:2]
    tile_height, tile_width = tile_shape
    scale = len(output) // height
    ranges = list(
        product(
            _iter_tile_ranges(height, tile_height, margin),
            _iter_tile_ranges(width, tile_width, margin),
        )
    )
    for index, ((y, top, bottom), (x, left, right)) in enumerate(ranges):
        on_progress(index / len(ranges))
        bounds = (y, y + tile_height, x, x + tile_width)
        tile = process_tile(*(_crop(array, len(array) // height, *bounds) for array in inputs))
        interior = _crop(tile, scale, top - y, bottom - y, left - x, right - x)
        _crop(output, scale, top, bottom, left, right)[...] = interior
    return output
