"""The filters with which programs downscale images."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from mscsr_tf.imaging.image import get_max_value
from mscsr_tf.imaging.resize import compute_resize_matrix, evaluate_cubic


def _evaluate_box(distance: np.ndarray) -> np.ndarray:
    return ((distance > -0.5) & (distance <= 0.5)).astype(float)


def _evaluate_triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.abs(distance), 0)


def _evaluate_lanczos(distance: np.ndarray) -> np.ndarray:
    return np.sinc(distance) * np.sinc(distance / 3) * (np.abs(distance) < 3)


def _compute_top_left_matrix(size: int, new_size: int) -> np.ndarray:
    """OpenCV's nearest, which also shifts the image."""
    return np.eye(size, dtype=np.float32)[:: size // new_size]


_compute_aliased_matrix = partial(compute_resize_matrix, antialias=False)

# Each gives the `[new_size, size]` matrix that downscales one axis.
DOWNSCALERS: dict[str, Callable[[int, int], np.ndarray]] = {
    "bicubic": compute_resize_matrix,
    "area": partial(compute_resize_matrix, kernel=_evaluate_box),
    "lanczos": partial(compute_resize_matrix, kernel=_evaluate_lanczos, radius=3),
    "bilinear": partial(compute_resize_matrix, kernel=_evaluate_triangle),
    "aliased cubic": partial(_compute_aliased_matrix, kernel=partial(evaluate_cubic, a=-0.75)),
    "aliased linear": partial(_compute_aliased_matrix, kernel=_evaluate_triangle),
    "nearest": partial(_compute_aliased_matrix, kernel=_evaluate_box),
    "top left": _compute_top_left_matrix,
}


@lru_cache(maxsize=32)
def _get_matrix(downscaler: str, size: int, scale: int) -> np.ndarray:
    return DOWNSCALERS[downscaler](size, size // scale)


def round_pixels(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.rint(values).clip(0, get_max_value(dtype)).astype(dtype, order="C")


def apply_separable(pixels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`rows @ channel @ columns.T` for each channel of `[H,W,C]`, as float32."""
    planes = pixels.transpose(2, 0, 1).astype(np.float32, order="C")
    return (rows @ planes @ columns.T).transpose(1, 2, 0)


def downscale_image(hr: np.ndarray, scale: int, downscaler: str = "bicubic") -> np.ndarray:
    """Downscale and round integer `[H,W,C]` pixels, whose sides are multiples of `scale`."""
    rows, columns = (_get_matrix(downscaler, size, scale) for size in hr.shape[:2])
    return round_pixels(apply_separable(hr, rows, columns), hr.dtype)


@lru_cache(maxsize=256)
def _get_gaussian_matrix(size: int, sigma: float) -> np.ndarray:
    return compute_resize_matrix(
        size, size, lambda distance: np.exp(-0.5 * (distance / sigma) ** 2), int(3 * sigma) + 1
    )


def blur_image(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of `[H,W,C]` with mirrored edges, as float32. `sigma` is rounded to 0.1."""
    rows, columns = (_get_gaussian_matrix(size, round(sigma, 1)) for size in pixels.shape[:2])
    return apply_separable(pixels, rows, columns)
