"""PSNR and SSIM of pixels in 0 to 255."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# Equal images score this rather than infinity, which would make every mean infinite.
MAX_PSNR = 100.0
SSIM_WINDOW = 11


def compute_psnr(a: np.ndarray, b: np.ndarray) -> float:
    mean_square = np.mean(np.square(np.subtract(a, b, dtype=np.float64)))
    return float(-10 * np.log10(np.maximum(mean_square / 255**2, 10 ** (-MAX_PSNR / 10))))


def compute_ssim(a: np.ndarray, b: np.ndarray) -> float:
    """Wang et al., 2004, on `[H,W]` arrays: an 11x11 Gaussian window with sigma 1.5."""
    weights = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5) ** 2)
    weights /= weights.sum()

    def compute_local_mean(values: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            values = sliding_window_view(values, SSIM_WINDOW, axis) @ weights
        return values

    a, b = a.astype(np.float64), b.astype(np.float64)
    mean_a, mean_b = compute_local_mean(a), compute_local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    structure = (2 * (compute_local_mean(a * b) - product) + c2) / (
        compute_local_mean(a * a + b * b) - squares + c2
    )
    return float(np.mean((2 * product + c1) / (squares + c1) * structure))
