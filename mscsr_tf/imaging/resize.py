"""MATLAB's `imresize` bicubic: a = -0.5, the kernel widened when downscaling, mirrored edges."""

from collections.abc import Callable

import numpy as np

BICUBIC_RADIUS = 2

Kernel = Callable[[np.ndarray], np.ndarray]


def evaluate_cubic(distance: np.ndarray, a: float = -0.5) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    x = np.abs(distance)
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = a * (((x - 5) * x + 8) * x - 4)
    return np.where(x <= 1, near, np.where(x < BICUBIC_RADIUS, far, 0.0))


def compute_taps(
    size: int,
    new_size: int,
    kernel: Kernel = evaluate_cubic,
    radius: int = BICUBIC_RADIUS,
    antialias: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """The source indices and the weights, both `[new_size, taps]`, that resize one axis."""
    # Whole numbers of 1 / (2 * new_size), so that a tile gets the very weights of a whole frame.
    unit = 2 * new_size
    stretch = 2 * max(size, new_size) if antialias else unit
    centers = (2 * np.arange(new_size)[:, None] + 1) * size - new_size
    count = -(-2 * radius * stretch // unit)
    positions = (centers - radius * stretch) // unit + 1 + np.arange(count)
    weights = kernel((positions * unit - centers) / stretch)
    folded = positions % (2 * size)
    indices = np.minimum(folded, 2 * size - 1 - folded)
    return indices, weights / weights.sum(axis=1, keepdims=True)


def compute_resize_matrix(
    size: int,
    new_size: int,
    kernel: Kernel = evaluate_cubic,
    radius: int = BICUBIC_RADIUS,
    antialias: bool = True,
) -> np.ndarray:
    """`compute_taps` as a dense `[new_size, size]` matrix, which is faster for small patches."""
    indices, weights = compute_taps(size, new_size, kernel, radius, antialias)
    matrix = np.zeros((new_size, size))
    np.add.at(matrix, (np.arange(new_size)[:, None], indices), weights)
    return matrix.astype(np.float32)


def resize_bicubic(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize `[H,W]` or `[H,W,C]`. The result is unrounded and unclipped.

    It is float32 for float32 input and float64 otherwise.
    """
    dtype = np.float32 if pixels.dtype == np.float32 else np.float64
    for new_size in (height, width):
        indices, weights = compute_taps(len(pixels), new_size)
        weights = weights.astype(dtype).reshape(*weights.shape, *[1] * (pixels.ndim - 1))
        resized = np.zeros((new_size, *pixels.shape[1:]), dtype)
        for tap in range(indices.shape[1]):
            resized += pixels[indices[:, tap]] * weights[:, tap]
        pixels = resized.swapaxes(0, 1)
    return pixels


def compute_upsampling_kernel(scale: int, channels: int = 1) -> np.ndarray:
    """Upsampling as a `[5,5,C,scale²·C]` convolution, to be followed by depth-to-space."""
    phases = (np.arange(scale) + 0.5) / scale - 0.5
    line = evaluate_cubic(np.arange(-BICUBIC_RADIUS, BICUBIC_RADIUS + 1)[:, None] - phases)
    kernel = np.einsum("yi,xj,cd->yxcijd", line, line, np.eye(channels))
    return kernel.reshape(len(line), len(line), channels, -1).astype(np.float32)
