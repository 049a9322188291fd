"""The region of an image that a comparison page shows."""

import math
import re
from dataclasses import dataclass
from itertools import product

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import get_max_value

# Browsers refuse data URLs of a few hundred megabytes.
MAX_OUTPUT_PIXELS = 100_000_000
# Lossless images keep the comparison exact, so only their area can bound the page's size.
_MAX_UNCROPPED_OUTPUT_PIXELS = 3840 * 2160
_AUTO_CROP_OUTPUT_SIZE = (2400, 1600)
_CANDIDATES_PER_AXIS = 7
_SAMPLE_ROW_COUNT = 64


@dataclass(frozen=True)
class Crop:
    """A rectangle in input pixels, in display orientation."""

    width: int
    height: int
    left: int = 0
    top: int = 0

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def __str__(self) -> str:
        return f"{self.width}x{self.height}+{self.left}+{self.top}"


def parse_crop(text: str) -> Crop | str:
    """A `Crop` for WIDTHxHEIGHT+LEFT+TOP, whose offset is optional. "auto" and "none" pass."""
    if text in ("auto", "none"):
        return text
    match = re.fullmatch(r"([1-9]\d{0,8})x([1-9]\d{0,8})(?:\+(\d{1,9})\+(\d{1,9}))?", text)
    if not match:
        raise InputError(
            f"Expected --crop to be WIDTHxHEIGHT+LEFT+TOP, auto or none, received {text!r}."
        )
    return Crop(*map(int, match.groups("0")))


def select_crop(pixels: np.ndarray, scale: float, requested: Crop | str) -> Crop | None:
    """The region of `pixels` `[H,W,C]` to upscale by `scale`, or None for all of it.

    Args:
        requested: A region, "none", or "auto" for the most detailed region of a large image.

    Raises:
        InputError: The region is outside the image, or its output is too large for a page.
    """
    height, width = pixels.shape[:2]
    crop = whole = Crop(width, height)
    if isinstance(requested, Crop):
        crop = requested
    elif requested == "auto" and width * height * scale * scale > _MAX_UNCROPPED_OUTPUT_PIXELS:
        crop = _find_max_detail_crop(pixels, scale)
    if crop.left + crop.width > width or crop.top + crop.height > height:
        raise InputError(f"Expected a --crop inside the {width}x{height} image, received {crop}.")
    if crop.width * crop.height * scale * scale > MAX_OUTPUT_PIXELS:
        max_scale = math.floor(10 * math.sqrt(MAX_OUTPUT_PIXELS / (crop.width * crop.height))) / 10
        raise InputError(
            f"At scale {scale:g}, the output for {crop.width}x{crop.height} pixels would be "
            f"{crop.width * scale:.0f}x{crop.height * scale:.0f}, over a page's limit of "
            f"{MAX_OUTPUT_PIXELS // 10**6} megapixels: use a smaller --crop"
            + (f", or --scale {max_scale:g} or less." if max_scale > 1 else ".")
        )
    return None if crop == whole else crop


def _find_max_detail_crop(pixels: np.ndarray, scale: float) -> Crop:
    image_height, image_width = pixels.shape[:2]
    width, height = (max(1, int(length / scale)) for length in _AUTO_CROP_OUTPUT_SIZE)
    # A strip that is narrower or lower than the crop gets the same area along its other axis.
    area = width * height
    height = min(image_height, area // min(width, image_width))
    width = min(image_width, area // height)
    offsets = product(
        np.linspace(0, image_width - width, _CANDIDATES_PER_AXIS, dtype=int).tolist(),
        np.linspace(0, image_height - height, _CANDIDATES_PER_AXIS, dtype=int).tolist(),
    )
    candidates = (Crop(width, height, left, top) for left, top in offsets)
    return max(candidates, key=lambda crop: _compute_gradient_energy(pixels[crop.slices]))


def _compute_gradient_energy(pixels: np.ndarray) -> float:
    """Of a sample of rows. Unlike variance, it tells focused regions from blurred ones."""
    rows = pixels[:: max(1, len(pixels) // _SAMPLE_ROW_COUNT)]
    values = rows / np.float32(get_max_value(pixels.dtype))
    return float(np.square(np.diff(values, axis=1)).sum())
