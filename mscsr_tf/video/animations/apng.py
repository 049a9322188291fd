"""Animated PNG. Each frame's pixels are coded as a still PNG, so 16 bits and metadata are kept."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.image import Raster, get_max_value
from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.writing import write_image
from mscsr_tf.video.animations.animation import (
    Animation,
    Disposal,
    Patch,
    composite_patches,
    find_changed_rectangle,
)
from mscsr_tf.video.animations.frame_store import FrameStore

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Sequence number, width, height, left, top, delay numerator and denominator, disposal, blending.
_FRAME_CONTROL = struct.Struct(">5I2H2B")
_DISPOSALS = (Disposal.KEEP, Disposal.CLEAR, Disposal.RESTORE)
_MAX_UINT16 = 2**16 - 1


def read_apng(content: bytes, image: Image.Image, metadata: Metadata) -> Animation:
    frames = composite_patches(_iter_patches(content, image.size), image.size, metadata)
    return Animation(frames, image.info["loop"])


def _iter_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    position, name = len(_SIGNATURE), b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", content, position)
        yield name, content[position + 8 : position + 8 + length]
        position += length + 12


def _pack_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I4s", len(data), name) + data + struct.pack(">I", zlib.crc32(name + data))


def _iter_patches(content: bytes, canvas_size: tuple[int, int]) -> Iterator[Patch]:
    header, palette_chunks, control = b"", b"", b""
    data: list[bytes] = []
    for name, chunk in _iter_chunks(content):
        if name == b"IHDR":
            header = chunk
        elif name in (b"PLTE", b"tRNS"):
            palette_chunks += _pack_chunk(name, chunk)
        elif name in (b"IDAT", b"fdAT"):
            data.append(chunk if name == b"IDAT" else chunk[4:])
        elif name in (b"fcTL", b"IEND"):
            # Image data without a control chunk is the fallback for viewers of still PNG.
            if control:
                yield _decode_patch(header, palette_chunks, control, b"".join(data), canvas_size)
            control, data = chunk, []


def _decode_patch(
    header: bytes, palette_chunks: bytes, control: bytes, data: bytes, canvas_size: tuple[int, int]
) -> Patch:
    _, width, height, left, top, numerator, denominator, disposal, blending = _FRAME_CONTROL.unpack(
        control
    )
    if left + width > canvas_size[0] or top + height > canvas_size[1]:
        raise InputError(f"a frame of {width}x{height} lies outside the animation.")
    still = [
        _SIGNATURE,
        _pack_chunk(b"IHDR", struct.pack(">2I", width, height) + header[8:]),
        palette_chunks,
        _pack_chunk(b"IDAT", data),
        _pack_chunk(b"IEND", b""),
    ]
    pixels = np.atleast_3d(imagecodecs.png_decode(b"".join(still)))
    if pixels.shape[2] in (1, 3):
        pixels = np.dstack([pixels, np.full_like(pixels[..., 0], get_max_value(pixels.dtype))])
    milliseconds = 1000 * numerator / (denominator or 100)
    return Patch(pixels, left, top, milliseconds, _DISPOSALS[disposal], bool(blending))


def write_apng(frames: FrameStore, play_count: int, file: BinaryIO, quality: int | None) -> None:
    """Write each frame as the rectangle that differs from the previous frame."""
    file.write(_SIGNATURE)
    previous_pixels, sequence_number = None, 0
    for frame in frames:
        raster = frame.raster
        rows, columns = find_changed_rectangle(raster.pixels, previous_pixels)
        is_first = previous_pixels is None
        patch = raster if is_first else Raster(raster.pixels[rows, columns], raster.mode)
        write_image(patch, still := io.BytesIO(), FORMATS["png"])
        chunks = list(_iter_chunks(still.getvalue()))
        if is_first:
            file.writelines(_pack_chunk(*c) for c in chunks if c[0] not in (b"IDAT", b"IEND"))
            file.write(_pack_chunk(b"acTL", struct.pack(">2I", len(frames), play_count)))
        delay = _to_delay(frame.milliseconds)
        rectangle = (*patch.size, columns.start, rows.start)
        control = _FRAME_CONTROL.pack(sequence_number, *rectangle, *delay, 0, 0)
        file.write(_pack_chunk(b"fcTL", control))
        data = b"".join(chunk for name, chunk in chunks if name == b"IDAT")
        if is_first:
            file.write(_pack_chunk(b"IDAT", data))
        else:
            file.write(_pack_chunk(b"fdAT", struct.pack(">I", sequence_number + 1) + data))
        previous_pixels, sequence_number = raster.pixels, sequence_number + (1 if is_first else 2)
    file.write(_pack_chunk(b"IEND", b""))


def _to_delay(milliseconds: float) -> tuple[int, int]:
    """Seconds as a ratio of two 16-bit integers."""
    seconds = min(Fraction(milliseconds) / 1000, Fraction(_MAX_UINT16))
    return seconds.limit_denominator(_MAX_UINT16 // max(math.ceil(seconds), 1)).as_integer_ratio()
