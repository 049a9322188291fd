"""Decoded training images, in one process or shared between loader processes."""

import logging
import multiprocessing
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from cachetools import LRUCache

from mscsr_tf.data.dataset import ImageRecord
from mscsr_tf.errors import InputError

logger = logging.getLogger(__name__)


class SharedImageStore:
    """Memory for every 8-bit image of a data set, which processes fill as they decode.

    Two processes may decode one image at once, but they write the same bytes.
    """

    def __init__(self, records: Sequence[ImageRecord], channels: int) -> None:
        self._channels = channels
        offsets = [0, *accumulate(record.width * record.height * channels for record in records)]
        self._slots = {record: (index, offsets[index]) for index, record in enumerate(records)}
        context = multiprocessing.get_context("spawn")
        self._is_filled = context.RawArray("B", len(records))
        self._buffer = context.RawArray("B", offsets[-1])

    def _get_view(self, record: ImageRecord) -> np.ndarray:
        shape = (record.height, record.width, self._channels)
        return np.ndarray(shape, np.uint8, memoryview(self._buffer), self._slots[record][1])

    def get_pixels(self, record: ImageRecord) -> np.ndarray | None:
        return self._get_view(record) if self._is_filled[self._slots[record][0]] else None

    def put_pixels(self, record: ImageRecord, pixels: np.ndarray) -> None:
        self._get_view(record)[...] = pixels
        self._is_filled[self._slots[record][0]] = 1


def _count_pixels(images: list[np.ndarray]) -> int:
    return sum(image.shape[0] * image.shape[1] for image in images)


class ImageCache:
    """The most recently used images, up to `max_pixels`. For one thread at a time.

    Attributes:
        errors: Why each unusable image was skipped.
    """

    def __init__(self, channels: int, scale: int, max_pixels: int) -> None:
        self.shared_store: SharedImageStore | None = None
        self.errors: dict[ImageRecord, str] = {}
        self._channels, self._scale = channels, scale
        self._recent: LRUCache[ImageRecord, list[np.ndarray]] = LRUCache(max_pixels, _count_pixels)

    def get_pixels(self, record: ImageRecord) -> list[np.ndarray] | None:
        """`record.read_pixels(...)`, or None for a damaged file or a misaligned pair."""
        store = self.shared_store
        if store and (pixels := store.get_pixels(record)) is not None:
            return [pixels]
        if record in self._recent or record in self.errors:
            return self._recent.get(record)
        try:
            images = record.read_pixels(self._channels, self._scale)
        except InputError as error:
            logger.warning("Skipped %s", error)
            self.errors[record] = str(error)
            return None
        if store and len(images) == 1 and images[0].dtype == np.uint8:
            store.put_pixels(record, images[0])
        elif _count_pixels(images) <= self._recent.maxsize:
            self._recent[record] = images
        return images

    def __getstate__(self) -> dict[str, object]:
        """A worker process starts with no decoded images."""
        return {**vars(self), "_recent": LRUCache(self._recent.maxsize, _count_pixels)}

    def create_no_images_error(self, split_name: str) -> InputError:
        first_error = next(iter(self.errors.values()))
        return InputError(f"None of the {split_name} images can be used. {first_error}")
