"""An animation as a sequence of whole frames, and the compositing of partial ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from mscsr_tf.imaging.image import MODES_BY_CHANNELS, Raster, cast, get_max_value
from mscsr_tf.imaging.metadata import Metadata

LOOP_FOREVER = 0


@dataclass(frozen=True)
class Frame:
    raster: Raster
    milliseconds: float = 0


@dataclass(frozen=True)
class Animation:
    """`play_count` is the number of times that `frames` are shown, or `LOOP_FOREVER`."""

    frames: Iterable[Frame]
    play_count: int = 1


class Disposal(Enum):
    """What happens to a patch's rectangle before the next patch is drawn."""

    KEEP = auto()
    CLEAR = auto()
    RESTORE = auto()


@dataclass(frozen=True)
class Patch:
    """The rectangle that one stored frame draws. `pixels` is `[H,W,C]`, with alpha last."""

    pixels: np.ndarray = field(repr=False)
    left: int
    top: int
    milliseconds: float
    disposal: Disposal
    is_blended: bool


def composite_patches(
    patches: Iterable[Patch], size: tuple[int, int], metadata: Metadata
) -> Iterator[Frame]:
    """Draw `patches` on a transparent canvas, as browsers do.

    Pillow's own compositing loses transparency that first appears after the first frame, and blends
    the indices of palette images.
    """
    canvas = None
    for patch in patches:
        height, width, channel_count = patch.pixels.shape
        if canvas is None:
            canvas = np.zeros((size[1], size[0], channel_count), patch.pixels.dtype)
        region = canvas[patch.top : patch.top + height, patch.left : patch.left + width]
        pixels = patch.pixels[: region.shape[0], : region.shape[1]]
        previous = region.copy()
        region[...] = _blend_over(pixels, previous) if patch.is_blended else pixels
        raster = Raster(canvas.copy(), MODES_BY_CHANNELS[channel_count], metadata)
        yield Frame(raster, patch.milliseconds)
        if patch.disposal is not Disposal.KEEP:
            region[...] = previous if patch.disposal is Disposal.RESTORE else 0


def _blend_over(foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    max_value = get_max_value(foreground.dtype)
    alpha = foreground[..., -1:]
    blended = np.where(alpha == 0, background, foreground)
    is_partial = ((alpha > 0) & (alpha < max_value))[..., 0]
    upper, lower = foreground[is_partial].astype(float), background[is_partial].astype(float)
    lower_weight = lower[:, -1:] * (1 - upper[:, -1:] / max_value)
    total_alpha = upper[:, -1:] + lower_weight
    color = (upper[:, :-1] * upper[:, -1:] + lower[:, :-1] * lower_weight) / total_alpha
    blended[is_partial] = cast(np.hstack([color, total_alpha]), foreground.dtype)
    return blended


def find_changed_rectangle(
    pixels: np.ndarray, previous: np.ndarray | None, alignment: int = 1
) -> tuple[slice, slice]:
    """The rows and columns, at least one of each, outside which `pixels` equals `previous`.

    Both are `[H,W]` or `[H,W,C]`. The rectangle starts at a multiple of `alignment`.
    """
    height, width = pixels.shape[:2]
    if previous is None:
        return slice(0, height), slice(0, width)
    is_changed = (pixels != previous).reshape(height, -1)
    rows = np.flatnonzero(is_changed.any(axis=1))
    columns = np.flatnonzero(is_changed.any(axis=0).reshape(width, -1).any(axis=1))
    if not len(rows):
        return slice(0, 1), slice(0, 1)
    top, left = (int(indices[0]) // alignment * alignment for indices in (rows, columns))
    return slice(top, int(rows[-1]) + 1), slice(left, int(columns[-1]) + 1)
