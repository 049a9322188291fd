"""Temporary storage of upscaled frames, for encoders that need two passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import imagecodecs
import numpy as np

from mscsr_tf.imaging.image import Raster
from mscsr_tf.video.animations.animation import Frame


@dataclass(frozen=True)
class _Record:
    offset: int
    byte_count: int
    milliseconds: float


class FrameStore:
    """Frames of one shape and mode, compressed in `file`, so that memory use is constant.

    Alpha is removed from the frames that are read, unless one of them is transparent.
    `on_read` is called before each read, and may raise to cancel the encoder.
    """

    def __init__(self, file: BinaryIO, on_read: Callable[[], None]) -> None:
        self._on_read = on_read
        self._file = file
        self._records: list[_Record] = []
        self._first_raster: Raster | None = None
        self.is_transparent = False

    def append(self, frame: Frame) -> None:
        self._first_raster = self._first_raster or frame.raster
        self.is_transparent = self.is_transparent or frame.raster.is_transparent
        compressed = imagecodecs.zstd_encode(np.ascontiguousarray(frame.raster.pixels), level=-1)
        self._records.append(_Record(self._file.seek(0, 2), len(compressed), frame.milliseconds))
        self._file.write(compressed)

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Frame:
        record, first = self._records[index], self._first_raster
        assert first
        self._on_read()
        self._file.seek(record.offset)
        content = imagecodecs.zstd_decode(self._file.read(record.byte_count))
        pixels = np.frombuffer(content, first.pixels.dtype).reshape(first.pixels.shape)
        raster = Raster(pixels, first.mode, first.metadata)
        return Frame(raster if self.is_transparent else raster.without_alpha(), record.milliseconds)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))

    def get_durations(self) -> list[float]:
        return [record.milliseconds for record in self._records]
