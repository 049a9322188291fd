"""Round trips through lossy image codecs."""

import imagecodecs
import numpy as np

# JPEG's largest block, with 4:2:0 chroma, and WebP's macroblock.
_BLOCK_SIZE = 16


# On a small JPEG, Pillow takes over ten times as long for the same pixels.
def _round_trip_jpeg(pixels: np.ndarray, quality: int, subsampling: str) -> np.ndarray:
    options = {"subsampling": subsampling} if pixels.shape[2] == 3 else {}
    content = imagecodecs.jpeg8_encode(pixels, quality, **options)
    return imagecodecs.jpeg8_decode(content).reshape(pixels.shape)


def _round_trip_webp(pixels: np.ndarray, quality: int) -> np.ndarray:
    rgb = pixels.repeat(3 // pixels.shape[2], axis=2)
    decoded = imagecodecs.webp_decode(imagecodecs.webp_encode(rgb, quality, lossless=False))
    return decoded if pixels.shape[2] == 3 else decoded[..., 1:2]


def compress_image(
    pixels: np.ndarray,
    codec: str,
    quality: int,
    rng: np.random.Generator,
    subsampling: str = "420",
) -> np.ndarray:
    """Pass uint8 `[H,W,C]` through "JPEG" or "WEBP", whose grid of blocks starts at any offset.

    With the grid at the corner, a network would find the blocks by their distance from the patch's
    edge, which it can't do inside an image.
    """
    top, left = rng.integers(_BLOCK_SIZE, size=2)
    padded = np.ascontiguousarray(np.pad(pixels, ((top, 0), (left, 0), (0, 0)), "symmetric"))
    if codec == "JPEG":
        return _round_trip_jpeg(padded, quality, subsampling)[top:, left:]
    return _round_trip_webp(padded, quality)[top:, left:]
