"""The validation crops, on which checkpoints and int8 ranges are chosen."""

import zipfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from mscsr_tf.atomic import write_atomically
from mscsr_tf.data.dataset import MAX_VALIDATION_IMAGES, ImageRecord, list_records
from mscsr_tf.data.degradations import create_evaluation_pair
from mscsr_tf.data.image_cache import ImageCache
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.evaluate import Pair
from mscsr_tf.imaging.sample_images import list_sample_image_paths
from mscsr_tf.specs.architecture import Architecture
from mscsr_tf.specs.model_card import ModelCard

VALIDATION_FILE = "held_out.npz"
# In low-resolution pixels.
_MIN_QUARTER_SIZE = 16


def create_validation_pairs(
    records: Sequence[ImageRecord], architecture: Architecture, degradation: str
) -> list[Pair]:
    """One `[H,W,C]` crop of each image, small enough to score often.

    Under a random degradation, each quarter of it gets its own draw. With one draw an image,
    sampling noise would choose the best checkpoint.
    """
    scale = architecture.scale
    crop_size = (288 if architecture.feature_scale == 1 else 120) // scale
    rng = np.random.default_rng(0)
    cache = ImageCache(architecture.channels, scale, max_pixels=0)
    pairs = []
    for hr, *paired in filter(None, map(cache.get_pixels, records[:MAX_VALIDATION_IMAGES])):
        rows, columns = _find_max_variance_crop(
            hr[scale - 1 :: scale, scale - 1 :: scale], crop_size
        )
        hr = hr[
            rows.start * scale : rows.stop * scale, columns.start * scale : columns.stop * scale
        ].copy()
        if paired:
            pairs.append((paired[0][rows, columns].copy(), hr))
        else:
            crops = [hr] if degradation == "bicubic" else _split_into_quarters(hr, scale)
            pairs += [create_evaluation_pair(crop, scale, degradation, rng) for crop in crops]
    if not pairs:
        raise cache.create_no_images_error("validation")
    return pairs


def _split_into_quarters(hr: np.ndarray, scale: int) -> list[np.ndarray]:
    height, width = (side // (2 * scale) * scale for side in hr.shape[:2])
    if min(height, width) < _MIN_QUARTER_SIZE * scale:
        return [hr]
    return [hr[top:, left:][:height, :width] for top, left in product((0, height), (0, width))]


def _find_max_variance_crop(image: np.ndarray, crop_size: int) -> tuple[slice, slice]:
    """The middle of a scan or a screenshot may be blank."""
    row_slices, column_slices = (
        [
            slice(start, min(start + crop_size, size))
            for start in np.linspace(0, max(size - crop_size, 0), 3, dtype=int)
        ]
        for size in image.shape[:2]
    )
    return max(
        product(row_slices, column_slices), key=lambda crop: image[crop].std(axis=(0, 1)).sum()
    )


def save_validation_pairs(run_directory: Path, pairs: Sequence[Pair]) -> None:
    with write_atomically(run_directory / VALIDATION_FILE) as temporary_path:
        # The file holds the user's pixels.
        temporary_path.touch()
        temporary_path.chmod(0o600)
        np.savez_compressed(temporary_path, *[image for pair in pairs for image in pair])


def load_validation_pairs(model_directory: Path, card: ModelCard) -> list[Pair]:
    """A run's own crops. Any other model gets crops of the sample photos."""
    path = model_directory / VALIDATION_FILE
    if not path.exists():
        return _create_sample_pairs(card)
    try:
        with np.load(path) as archive:
            # Format 1 has no channel axis.
            images = [np.atleast_3d(image) for image in archive.values()]
        return list(zip(images[::2], images[1::2], strict=True))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: the file is damaged.") from error


def load_calibration_pairs(model_directory: Path, card: ModelCard) -> list[Pair]:
    """The 8-bit validation crops, or crops of the sample photos if a run has none.

    Int8 files take only 8-bit images, and 16-bit data may fill a small part of its range.
    """
    pairs = load_validation_pairs(model_directory, card)
    return [pair for pair in pairs if pair[0].dtype == np.uint8] or _create_sample_pairs(card)


def _create_sample_pairs(card: ModelCard) -> list[Pair]:
    records = list_records(list_sample_image_paths(), 1, card.architecture.scale)
    # Video's codecs are an extra, and its activations lie within those of `mixed`.
    degradation = "mixed" if card.degradation == "video" else card.degradation
    return create_validation_pairs(records, card.architecture, degradation)
