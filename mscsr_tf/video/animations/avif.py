"""Animated AVIF. Pillow neither reads nor writes the play count, which is in the track headers."""

import io
import math
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import BinaryIO

from PIL import Image

from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.profiles import convert_to_srgb
from mscsr_tf.video.animations.animation import LOOP_FOREVER
from mscsr_tf.video.animations.frame_store import FrameStore

_PARENT_BOXES = (b"moov", b"trak", b"edts")
# The offset of the duration in the payload of each box, in its versions 0 and 1.
_DURATION_OFFSETS = {b"mvhd": (16, 24), b"tkhd": (20, 28), b"elst": (8, 8)}
_REPEAT_FLAG_OFFSET = 3
# AVIF has no duration of 0, which browsers show for this long in the other formats.
_DEFAULT_MILLISECONDS = 100
_ENCODER_SPEED = 8


def _iter_duration_fields(content: bytes | bytearray) -> Iterator[tuple[bytes, int, slice]]:
    """Yield the name, the payload's offset and the duration's bytes of each box that has one."""
    position = 0
    while position + 8 <= len(content):
        size, name = struct.unpack_from(">I4s", content, position)
        payload = position + 8
        if size == 1:
            size, payload = int.from_bytes(content[payload : payload + 8]), payload + 8
        if name in _DURATION_OFFSETS:
            version = int(content[payload] > 0)
            start = payload + _DURATION_OFFSETS[name][version]
            yield name, payload, slice(start, start + (4, 8)[version])
        if size < 8:
            return
        position = payload if name in _PARENT_BOXES else position + size


def read_play_count(content: bytes) -> int:
    """The first track's duration divided by that of its repeated edit."""
    track_duration = b""
    for name, payload, field in _iter_duration_fields(content):
        if name == b"tkhd":
            track_duration = content[field]
        elif name == b"elst":
            if not content[payload + _REPEAT_FLAG_OFFSET] & 1:
                return 1
            edit_duration = int.from_bytes(content[field])
            play_count = math.ceil(int.from_bytes(track_duration) / (edit_duration or 1))
            is_indefinite = set(track_duration) == {0xFF} or play_count >= 2**31
            return LOOP_FOREVER if is_indefinite else play_count
    return LOOP_FOREVER


def write_avif(frames: FrameStore, play_count: int, file: BinaryIO, quality: int | None) -> None:
    end_times = accumulate((d or _DEFAULT_MILLISECONDS for d in frames.get_durations()), initial=0)
    durations = [max(round(end) - round(start), 1) for start, end in pairwise(end_times)]
    image = _StoredImage(frames)
    image.save(
        buffer := io.BytesIO(),
        "AVIF",
        save_all=True,
        duration=durations,
        quality=quality or FORMATS["avif"].quality,
        speed=_ENCODER_SPEED,
        # Chromium shows a full-range sequence as limited range, which shifts its colors.
        range="limited",
        **image.metadata_options,
    )
    content = bytearray(buffer.getvalue())
    if play_count != LOOP_FOREVER:
        for name, payload, field in _iter_duration_fields(content):
            if name == b"elst":
                content[payload + _REPEAT_FLAG_OFFSET] = play_count > 1
            else:
                content[field] = (play_count * sum(durations)).to_bytes(field.stop - field.start)
    file.write(content)


class _StoredImage(Image.Image):
    """Presents `frames` to Pillow's encoder as one image, with only one frame in memory."""

    def __init__(self, frames: FrameStore) -> None:
        super().__init__()
        self._frames = frames
        self.n_frames, self.is_animated = len(frames), len(frames) > 1
        self.seek(0)

    def seek(self, frame: int) -> None:
        if frame >= self.n_frames:
            raise EOFError
        raster = self._frames[frame].raster
        # Gray with alpha is stored as RGB, for which a gray profile is wrong.
        raster = convert_to_srgb(raster) if raster.mode == "LA" else raster
        image = raster.to_pillow()
        self.im, self._mode, self._size, self._index = image.im, image.mode, image.size, frame
        self.metadata_options = raster.metadata.to_pillow_info(raster.color_mode == "L")

    def tell(self) -> int:
        return self._index
