"""Animated WebP. Each frame is written as a still WebP.

libwebp's animation encoder would merge identical frames, which loses their durations.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.writing import write_image
from mscsr_tf.video.animations.animation import find_changed_rectangle
from mscsr_tf.video.animations.frame_store import FrameStore

_RIFF_HEADER_BYTES = 12
_METADATA_FLAGS = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04}
_ALPHA_FLAG, _ANIMATION_FLAG = 0x10, 0x02
_NO_BLENDING_FLAG = b"\x02"


def write_webp(frames: FrameStore, play_count: int, file: BinaryIO, quality: int | None) -> None:
    """Write each frame as the rectangle that differs from the previous frame."""
    frame_chunks: list[bytes] = []
    previous_pixels = None
    metadata_chunks: dict[bytes, bytes] = {}
    elapsed_milliseconds = 0.0
    for frame in frames:
        # The format stores half of each offset.
        rows, columns = find_changed_rectangle(frame.raster.pixels, previous_pixels, alignment=2)
        previous_pixels = frame.raster.pixels
        patch = replace(frame.raster, pixels=frame.raster.pixels[rows, columns])
        write_image(patch, still := io.BytesIO(), FORMATS["webp"], quality)
        chunks = dict(_iter_chunks(still.getvalue()))
        if not frame_chunks:
            metadata_chunks = {name: chunks[name] for name in _METADATA_FLAGS if name in chunks}
        duration = round(elapsed_milliseconds + frame.milliseconds) - round(elapsed_milliseconds)
        elapsed_milliseconds += frame.milliseconds
        width, height = patch.size
        header = _pack_uint24(columns.start // 2, rows.start // 2, width - 1, height - 1, duration)
        bitstream = b"".join(chunks.get(name, b"") for name in (b"ALPH", b"VP8 ", b"VP8L"))
        frame_chunks.append(_pack_chunk(b"ANMF", header + _NO_BLENDING_FLAG + bitstream))

    flags = _ANIMATION_FLAG | _ALPHA_FLAG * frames.is_transparent
    flags |= sum(_METADATA_FLAGS[name] for name in metadata_chunks)
    width, height = frames[0].raster.size
    parts = [
        b"WEBP",
        _pack_chunk(b"VP8X", struct.pack("<I", flags) + _pack_uint24(width - 1, height - 1)),
        metadata_chunks.pop(b"ICCP", b""),
        _pack_chunk(b"ANIM", struct.pack("<IH", 0, min(play_count, 2**16 - 1))),
        *frame_chunks,
        *metadata_chunks.values(),
    ]
    file.writelines([b"RIFF", struct.pack("<I", sum(map(len, parts))), *parts])


def _iter_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's name, and the whole chunk with its header and padding."""
    position = _RIFF_HEADER_BYTES
    while position < len(content):
        name, length = struct.unpack_from("<4sI", content, position)
        end = position + 8 + length + length % 2
        yield name, content[position:end]
        position = end


def _pack_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack("<4sI", name, len(data)) + data + bytes(len(data) % 2)


def _pack_uint24(*values: int) -> bytes:
    return b"".join(min(value, 2**24 - 1).to_bytes(3, "little") for value in values)
