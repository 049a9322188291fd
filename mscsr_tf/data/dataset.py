"""The images to train on: listed from their headers, and split."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.alignment import check_alignment
from mscsr_tf.evaluation.pairing import ImageIndex
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.imaging.reading import read_opaque_pixels, read_size

logger = logging.getLogger(__name__)

_VALIDATION_FRACTION = 0.05
MAX_VALIDATION_IMAGES = 32


@dataclass(frozen=True)
class ImageRecord:
    """A high-resolution image, with the path of its paired low-resolution image if it has one."""

    path: Path
    name: str
    width: int
    height: int
    lr_path: Path | None = None

    @property
    def shuffle_key(self) -> bytes:
        """Independent of the directory's location and of its other files."""
        return hashlib.sha256(self.name.encode(errors="surrogateescape")).digest()

    def read_pixels(self, channels: int, scale: int) -> list[np.ndarray]:
        """`[hr]` or `[hr, lr]`: `[H,W,channels]` arrays, both uint8 or both uint16."""
        hr = read_opaque_pixels(self.path, channels)
        if hr.shape[:2] != (self.height, self.width):
            raise InputError(f"{self.path}: its size is not the one that its header gave.")
        if not self.lr_path:
            return [hr]
        lr = read_opaque_pixels(self.lr_path, channels)
        hr, lr = match_bit_depths([hr, lr])
        try:
            check_alignment(lr, hr[: lr.shape[0] * scale, : lr.shape[1] * scale])
        except InputError as error:
            raise InputError(f"{self.lr_path}: {error}") from error
        return [hr, lr]


def match_bit_depths(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Convert uint8 arrays to uint16 if any array is uint16."""
    if all(array.dtype == np.uint8 for array in arrays):
        return list(arrays)
    return [array * np.uint16(257) if array.dtype == np.uint8 else array for array in arrays]


def list_records(
    directories: Sequence[Path], min_size: int, scale: int, lr_directories: Sequence[Path] = ()
) -> list[ImageRecord]:
    """The usable images in `directories`, in a fixed shuffled order. The others are logged.

    Args:
        directories: Directories, or single images.
        min_size: The least height and width.
        lr_directories: For each directory, the directory of its paired low-resolution images.
    """
    if lr_directories and len(lr_directories) != len(directories):
        raise InputError(
            f"Expected one --captures directory for each of the {len(directories)} --data "
            f"directories, received {len(lr_directories)}."
        )
    records: dict[Path, ImageRecord] = {}
    errors = []
    for index, directory in enumerate(directories):
        lr_index = ImageIndex(lr_directories[index], scale) if lr_directories else None
        root = directory.parent if directory.is_file() else directory
        for path in [directory] if directory.is_file() else find_images(directory):
            try:
                records[path.resolve()] = _create_record(path, root, min_size, scale, lr_index)
            except InputError as error:
                errors.append(error)
    if not records:
        raise InputError(f"None of the {len(errors)} images can be used. {errors[0]}")
    for skip_reason in errors:
        logger.warning("Skipped %s", skip_reason)
    return sorted(records.values(), key=lambda record: record.shuffle_key)


def _create_record(
    path: Path, root: Path, min_size: int, scale: int, lr_index: ImageIndex | None
) -> ImageRecord:
    name = path.relative_to(root)
    width, height = read_size(path)
    if min(width, height) < min_size:
        raise InputError(
            f"{path}: {width}x{height} is smaller than a training patch, {min_size}x{min_size}."
        )
    if lr_index is None:
        return ImageRecord(path, name.as_posix(), width, height)
    try:
        lr_path = lr_index.find_path(name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    lr_width, lr_height = read_size(lr_path)
    if (lr_width, lr_height) != (width // scale, height // scale):
        raise InputError(
            f"{path}: {width}x{height} at x{scale} needs a {width // scale}x{height // scale} "
            f"low-resolution image, but {lr_path} is {lr_width}x{lr_height}."
        )
    return ImageRecord(path, name.as_posix(), width, height, lr_path)


def split_train_validation(
    records: list[ImageRecord],
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    if len(records) < 2:
        raise InputError(
            "One image can't serve for both training and validation: "
            "add another, or use --validation."
        )
    count = max(round(len(records) * _VALIDATION_FRACTION), min(len(records) // 4, 4), 1)
    count = min(count, MAX_VALIDATION_IMAGES)
    return records[count:], records[:count]


def compute_fingerprint(records: Sequence[ImageRecord]) -> str:
    """Changes when an image is added, removed, renamed or resized."""
    listing = repr([(record.name, record.width, record.height) for record in records])
    return hashlib.sha256(listing.encode()).hexdigest()[:16]
