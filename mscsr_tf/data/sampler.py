"""Crops LR/HR patches from images. Each patch depends only on the seed and its index."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from mscsr_tf.data.dataset import ImageRecord, match_bit_depths
from mscsr_tf.data.degradations import Rng, Sample, get_degradation
from mscsr_tf.data.downscalers import round_pixels
from mscsr_tf.data.image_cache import ImageCache
from mscsr_tf.imaging.color import LUMA_WEIGHTS

# Patches come from a window that slides over the images, so that memory is bounded and each
# image is decoded once a pass. The window opens small, to start quickly, and grows to this size.
WINDOW_PIXELS = 400_000_000
_INITIAL_WINDOW_PIXELS = 16_000_000
_NEW_PIXELS_PER_PATCH = 2048

_RESCALE_PROBABILITY = 0.6
_MAX_RESCALE_FACTOR = 1.8
_GRAY_PROBABILITY = 0.06
_CHANNEL_SHUFFLE_PROBABILITY = 0.1
_MAX_HARD_PIXEL_LEVELS = 12
_MIN_HARD_PIXEL_CONTRAST = 96
_LARGE_PRIME = 2_147_483_647


@dataclass(frozen=True)
class SamplingConfig:
    """Where patches are cropped.

    Attributes:
        patch_size: The side of a high-resolution patch, a multiple of the scale.
        stride: Patches start on a grid of this many pixels.
        max_positions: Use a fixed subset of this many grid positions, which then make one epoch.
        rescale: Also crop patches from downscaled images.
        candidate_count: Take the most detailed of this many positions. Flat patches teach little.
    """

    patch_size: int
    stride: int = 1
    max_positions: int | None = None
    rescale: bool = True
    candidate_count: int = 3

    def get_grid_shape(self, record: ImageRecord) -> tuple[int, int]:
        """How many rows and columns of positions an image has."""
        row_count, column_count = (
            (side - self.patch_size) // self.stride + 1 for side in (record.height, record.width)
        )
        return row_count, column_count


class Batch(NamedTuple):
    """Samples stacked along leading axes. The patches are all uint8 or all uint16."""

    lr: np.ndarray
    hr: np.ndarray
    is_flippable: np.ndarray


class PatchSampler:
    """Random patches with flips and rotations, degraded or taken from paired images."""

    def __init__(
        self,
        records: Sequence[ImageRecord],
        scale: int,
        channels: int,
        config: SamplingConfig,
        degradation: str = "bicubic",
        seed: int = 0,
        window_pixels: int = WINDOW_PIXELS,
    ) -> None:
        self.records = records
        self.scale = scale
        self.channels = channels
        self.config = config
        self._degradation = get_degradation(degradation)
        self._seed = seed
        self._window_pixels = window_pixels
        pixel_counts = [record.width * record.height for record in records]
        self._pixel_ends = np.cumsum(pixel_counts)
        self.pixel_count = sum(pixel_counts)
        # For the window, the images that straddle its ends, and their low-resolution pairs.
        self.cache = ImageCache(
            channels, scale, int(1.25 * (window_pixels + 2 * max(pixel_counts)))
        )
        position_count = sum(int(np.prod(config.get_grid_shape(record))) for record in records)
        self._position_fraction = min(
            1.0, (config.max_positions or position_count) / position_count
        )
        self.patches_per_epoch = (
            min(config.max_positions, position_count)
            if config.max_positions
            else max(1, self.pixel_count // config.patch_size**2)
        )

    def sample_batch(self, patch_indices: np.ndarray) -> Batch:
        """The patches with these indices, with the leading axes of `patch_indices`."""
        group_size = self._degradation.group_size
        group_indices = np.unique(patch_indices // group_size).tolist()
        groups = {index: self._sample_group(index) for index in group_indices}
        samples = [groups[index // group_size][index % group_size] for index in patch_indices.flat]
        lr, hr, is_flippable = zip(*samples, strict=True)
        arrays = (
            np.stack(match_bit_depths(lr)),
            np.stack(match_bit_depths(hr)),
            np.array(is_flippable),
        )
        return Batch(*(array.reshape(patch_indices.shape + array.shape[1:]) for array in arrays))

    def _sample_group(self, group_index: int) -> list[Sample]:
        group_size = self._degradation.group_size
        crops = []
        for patch_index in range(group_index * group_size, (group_index + 1) * group_size):
            rng = np.random.default_rng([self._seed, patch_index])
            crops.append(self._augment_patches(self._crop_patches(patch_index, rng), rng))
        if len(crops[0]) == 2:
            return [Sample(lr, hr) for hr, lr in crops]
        patches = match_bit_depths([hr for (hr,) in crops])
        if self._degradation.keeps_hard_pixels:
            lr = patches[0][: len(patches[0]) // self.scale, : len(patches[0]) // self.scale]
            if _has_hard_pixels(lr):
                return [Sample(lr, lr.repeat(self.scale, 0).repeat(self.scale, 1))]
        return self._degradation.degrade_patches(patches, self.scale, rng)

    def _crop_patches(self, patch_index: int, rng: Rng) -> list[np.ndarray]:
        """`[hr]`, or `[hr, lr]` from paired images."""
        record, (hr, *paired) = self._choose_image(patch_index, rng)
        size, scale = self.config.patch_size, self.scale
        top, left = max(
            (self._choose_position(record, rng) for _ in range(self.config.candidate_count)),
            key=lambda corner: _compute_detail_score(hr[corner[0] :, corner[1] :][:size, :size]),
        )
        # Drawn before the rescaling, in the order that stored runs resume with.
        turn_count, direction = int(rng.integers(4)), 1 - 2 * int(rng.integers(2))
        if paired:
            top, left = top // scale, left // scale
            patches = [
                hr[top * scale :, left * scale :][:size, :size],
                paired[0][top:, left:][: size // scale, : size // scale],
            ]
        else:
            patches = [self._crop_and_rescale(hr, top, left, rng)]
        return [np.rot90(patch, turn_count)[::direction] for patch in patches]

    def _augment_patches(self, patches: list[np.ndarray], rng: Rng) -> list[np.ndarray]:
        # Paired images keep their colors: a sensor's channels are not interchangeable.
        if self.channels == 1 or len(patches) == 2:
            return patches
        (hr,), draw = patches, rng.random()
        if draw < _GRAY_PROBABILITY:
            return [round_pixels(hr @ LUMA_WEIGHTS[:, None], hr.dtype).repeat(3, axis=2)]
        if draw < _GRAY_PROBABILITY + _CHANNEL_SHUFFLE_PROBABILITY:
            return [hr[..., rng.permutation(3)]]
        return patches

    def _choose_image(self, patch_index: int, rng: Rng) -> tuple[ImageRecord, list[np.ndarray]]:
        end = _INITIAL_WINDOW_PIXELS + patch_index * _NEW_PIXELS_PER_PATCH
        if self.pixel_count <= self._window_pixels:
            start, end = 0, min(end, self.pixel_count)
        else:
            start = max(0, end - self._window_pixels)
        pixel_index = rng.integers(start, end) % self.pixel_count
        first = int(np.searchsorted(self._pixel_ends, pixel_index, "right"))
        for offset in range(len(self.records)):
            record = self.records[(first + offset) % len(self.records)]
            if images := self.cache.get_pixels(record):
                return record, images
        raise self.cache.create_no_images_error("training")

    def _choose_position(self, record: ImageRecord, rng: Rng) -> tuple[int, int]:
        row_count, column_count = self.config.get_grid_shape(record)
        position_count = row_count * column_count
        subset_size = max(1, round(position_count * self._position_fraction))
        # Multiplying by a prime permutes the positions, which scatters the subset.
        position = int(rng.integers(subset_size)) * _LARGE_PRIME % position_count
        row, column = divmod(position, column_count)
        return row * self.config.stride, column * self.config.stride

    def _crop_and_rescale(self, image: np.ndarray, top: int, left: int, rng: Rng) -> np.ndarray:
        size = self.config.patch_size
        if not self.config.rescale or rng.random() > _RESCALE_PROBABILITY:
            return image[top : top + size, left : left + size]
        height, width = image.shape[:2]
        crop_size = min(round(size * rng.uniform(1, _MAX_RESCALE_FACTOR)), height, width)
        top = top * (height - crop_size) // max(1, height - size)
        left = left * (width - crop_size) // max(1, width - size)
        return _resize_lanczos(image[top : top + crop_size, left : left + crop_size], size)


def _resize_lanczos(pixels: np.ndarray, size: int) -> np.ndarray:
    def resize_array(array: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(array).resize((size, size), Image.Resampling.LANCZOS))

    if pixels.dtype == np.uint8:
        return np.atleast_3d(resize_array(pixels if pixels.shape[2] == 3 else pixels[..., 0]))
    planes = np.moveaxis(pixels.astype(np.float32), 2, 0)
    return round_pixels(np.dstack([resize_array(plane) for plane in planes]), pixels.dtype)


def _compute_detail_score(patch: np.ndarray) -> int:
    """Second differences, which a smooth ramp lacks. Every other row is enough to rank by."""
    return int(np.abs(np.diff(patch[::2, :, patch.shape[2] // 2].astype(np.int32), 2)).sum())


def _has_hard_pixels(patch: np.ndarray) -> bool:
    """Whether an 8-bit patch is graphics without antialiasing: few levels, with large steps."""
    if patch.dtype != np.uint8:
        return False
    levels = np.flatnonzero(np.bincount(patch[..., patch.shape[2] // 2].ravel()))
    return len(levels) <= _MAX_HARD_PIXEL_LEVELS and int(np.ptp(levels)) >= _MIN_HARD_PIXEL_CONTRAST
