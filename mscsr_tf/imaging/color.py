"""BT.601 luma and chroma."""

import numpy as np

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
# Full range, with chroma in -0.5 to 0.5: Cb is scaled B - Y, and Cr is scaled R - Y.
RGB_TO_YCBCR = np.array(
    [LUMA_WEIGHTS, *((np.eye(3)[i] - LUMA_WEIGHTS) / (2 - 2 * LUMA_WEIGHTS[i]) for i in (2, 0))]
)


def luma(pixels: np.ndarray) -> np.ndarray:
    """Full-range luma `[H,W]` of `[H,W]`, `[H,W,1]` or `[H,W,3]`, in the units of `pixels`."""
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    return pixels.astype(np.float64) if pixels.ndim == 2 else pixels @ LUMA_WEIGHTS


def compute_studio_luma(pixels: np.ndarray) -> np.ndarray:
    """Unrounded luma in 16 to 235, on which papers score, of pixels in 0 to 255."""
    return 16 + luma(pixels) * (219 / 255)
