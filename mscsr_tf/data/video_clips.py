"""Turns still patches into a short pan and zoom, compresses it, and takes one frame."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from mscsr_tf.data.downscalers import round_pixels
from mscsr_tf.data.video_degradation import compress_clip
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.image import get_max_value

# Opening an encoder takes longer than encoding one patch, so patches share a clip.
MOSAIC_PATCH_COUNT = 16
_MAX_FRAME_COUNT = 6
# Per frame: in low-resolution pixels, and as a fraction.
_MAX_PAN, _MAX_ZOOM = 2.5, 0.006
_UNCOMPRESSED_PROBABILITY = 0.04
_MACROBLOCK_SIZE = 16
_FILTERS = (
    *[Image.Resampling.BICUBIC] * 5,
    *[Image.Resampling.LANCZOS] * 2,
    Image.Resampling.HAMMING,
)


def degrade_as_video(
    patches: Sequence[np.ndarray], scale: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The low-resolution versions of `[H,W,C]` patches of one shape. Only luma is compressed."""
    column_count = math.isqrt(len(patches))
    mosaic = np.vstack(
        [
            np.hstack(patches[start : start + column_count])
            for start in range(0, len(patches), column_count)
        ]
    )
    resample = _FILTERS[rng.integers(len(_FILTERS))]
    height, width = (side // scale for side in mosaic.shape[:2])
    planes = (Image.fromarray(plane) for plane in np.moveaxis(mosaic.astype(np.float32), 2, 0))
    lr = np.dstack([np.asarray(plane.resize((width, height), resample)) for plane in planes])
    if rng.random() >= _UNCOMPRESSED_PROBABILITY:
        # Most video has luma in 16 to 235, where a quantizer step removes more detail.
        gain = (219 if rng.random() < 0.8 else 255) / get_max_value(mosaic.dtype)
        weights = np.float32(gain * (LUMA_WEIGHTS if mosaic.shape[2] == 3 else np.ones(1)))
        frames, index = _render_clip(mosaic @ weights, lr @ weights, scale, resample, rng)
        top, left = rng.integers(_MACROBLOCK_SIZE, size=2)
        padding = [(0, 0), (top, _MACROBLOCK_SIZE - top), (left, _MACROBLOCK_SIZE - left)]
        decoded = compress_clip(np.pad(frames, padding, "symmetric"), rng)
        luma = decoded[index, top : top + height, left : left + width]
        lr = lr + ((luma - lr @ weights) / gain)[..., None]
    rows = np.vsplit(round_pixels(lr, mosaic.dtype), len(patches) // column_count)
    return [patch for row in rows for patch in np.hsplit(row, column_count)]


def _render_clip(
    hr: np.ndarray, lr: np.ndarray, scale: int, resample: Image.Resampling, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """uint8 `[T,H,W]` frames of a camera that moves over `hr`, and the index of the frame `lr`."""
    frame_count = int(rng.integers(2, _MAX_FRAME_COUNT + 1))
    index = int(rng.integers(frame_count))
    velocity = scale * _MAX_PAN * rng.random() * rng.uniform(-1, 1, 2)
    zoom = rng.uniform(-_MAX_ZOOM, _MAX_ZOOM)
    size = np.array(hr.shape[::-1])
    border = math.ceil(frame_count * (scale * _MAX_PAN + _MAX_ZOOM * size.max()))
    canvas = Image.fromarray(np.pad(hr, border, "symmetric"))

    def render_frame(offset: int) -> np.ndarray:
        center, radius = border + size / 2 + offset * velocity, size / 2 * (1 + offset * zoom)
        (left, top), (right, bottom) = center - radius, center + radius
        return np.asarray(canvas.resize(lr.shape[::-1], resample, (left, top, right, bottom)))

    frames = [
        render_frame(offset) if offset else lr for offset in range(-index, frame_count - index)
    ]
    return round_pixels(np.stack(frames), np.dtype(np.uint8)), index
