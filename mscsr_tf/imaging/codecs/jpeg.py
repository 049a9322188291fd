"""JPEG, and the first image of an MPO file."""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO, NamedTuple

import numpy as np

from mscsr_tf.imaging.image import Header, Raster, expand_to_full_range
from mscsr_tf.imaging.metadata import Encoding
from mscsr_tf.imaging.metadata.jpeg import (
    APP0,
    APP14,
    JFIF_PREFIX,
    Segment,
    is_metadata_marker,
    parse_metadata,
    serialize_metadata,
    serialize_segment,
)

_SOI, _EOI = b"\xff\xd8", b"\xff\xd9"
_SOS = 0xDA
_MAX_SKIPPED_BYTES = 2**20
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_MARKER = 0xC3
# A marker that has a length, or EOI.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
# Entropy-coded filler, with each restart marker, since a decoder waits for the next in sequence.
_FILLER = b"".join(b"\x55\xaa" * 64 + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)) * 2


class _Frame(NamedTuple):
    bit_depth: int
    size: tuple[int, int]
    mode: str
    subsampling: tuple[int, int] | None
    is_lossless: bool


def read_header(file: BinaryIO) -> Header:
    segments = list(_iter_segments(file))
    frame = _parse_frame(segments)
    header = Header("JPEG", frame.size, frame.mode, bit_depth=frame.bit_depth)
    return header.with_orientation(parse_metadata(segments).orientation)


def decode(file: BinaryIO) -> Raster:
    segments = list(_iter_segments(file))
    frame = _parse_frame(segments)
    # Of the metadata, only the JFIF and Adobe segments affect decoding.
    head = _SOI + b"".join(
        serialize_segment((marker, payload))
        for marker, payload in segments
        if not is_metadata_marker(marker)
        or (marker, payload[:5]) in ((APP0, JFIF_PREFIX), (APP14, b"Adobe"))
    )
    scans = file.read()
    end = _find_end_marker(scans)
    pixels = _decode_pixels(b"".join([head, memoryview(scans)[:end], _EOI]), frame)
    # libjpeg pads a truncated image silently. If only EOI is missing, filler changes no pixel.
    if end is None and not np.array_equal(
        pixels, _decode_pixels(head + scans.rstrip(b"\xff") + _FILLER + _EOI, frame)
    ):
        raise ValueError("image file is truncated")
    metadata = parse_metadata(segments, b"" if end is None else scans[end + len(_EOI) :])
    encoding = Encoding("JPEG", frame.bit_depth, frame.subsampling)
    return Raster(np.atleast_3d(pixels), frame.mode, replace(metadata, encoding=encoding))


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    """Unlike Pillow, imagecodecs has every subsampling and needs no copy of the pixels."""
    import imagecodecs

    color_space = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}[raster.mode]
    subsampling = raster.metadata.encoding.subsampling or (1, 1)
    encoded = imagecodecs.jpeg8_encode(
        # Adobe's convention inverts CMYK.
        np.ascontiguousarray(~raster.pixels if raster.mode == "CMYK" else raster.pixels),
        level=quality,
        colorspace=color_space,
        subsampling=subsampling if raster.mode == "RGB" else None,
    )
    segments, oversized = serialize_metadata(raster.metadata, raster.mode)
    # The encoder's own JFIF segment is replaced.
    start = 4 + int.from_bytes(encoded[4:6]) if encoded[3] == APP0 else len(_SOI)
    file.write(_SOI + segments)
    file.write(memoryview(encoded)[start:])
    return oversized


def _iter_segments(file: BinaryIO) -> Iterator[Segment]:
    """The segments through the first scan's header. Bytes between segments are skipped."""
    file.seek(len(_SOI))
    previous, skipped_count = b"", 0
    while skipped_count < _MAX_SKIPPED_BYTES and (byte := file.read(1)):
        skipped_count += 1
        if _MARKER.fullmatch(previous + byte) and previous + byte != _EOI:
            yield byte[0], file.read(max(int.from_bytes(file.read(2)) - 2, 0))
            if byte[0] == _SOS:
                return
        previous = byte


def _parse_frame(segments: Sequence[Segment]) -> _Frame:
    marker, payload = next((s for s in segments if s[0] in _FRAME_MARKERS), (None, b""))
    if marker is None:
        raise ValueError("no frame header")
    bit_depth, height, width, component_count = struct.unpack_from(">BHHB", payload)
    if component_count not in _MODES:
        raise NotImplementedError(f"JPEG with {component_count} components")
    subsampling = None
    if component_count == 3:
        (luma_x, luma_y), (chroma_x, chroma_y) = divmod(payload[7], 16), divmod(payload[10], 16)
        subsampling = max(luma_x // max(chroma_x, 1), 1), max(luma_y // max(chroma_y, 1), 1)
        # An encoder's unit holds at most 10 blocks, and has no factor of 3.
        if subsampling not in ((1, 1), (2, 1), (1, 2), (2, 2), (4, 1), (1, 4)):
            subsampling = min(subsampling[0], 2), min(subsampling[1], 2)
    mode = _MODES[component_count]
    return _Frame(bit_depth, (width, height), mode, subsampling, marker == _LOSSLESS_MARKER)


def _find_end_marker(scans: bytes) -> int | None:
    position = 0
    while match := _MARKER.search(scans, position):
        if match[0] == _EOI:
            return match.start()
        position = match.end() + int.from_bytes(scans[match.end() : match.end() + 2])
    return None


def _decode_pixels(content: bytes, frame: _Frame) -> np.ndarray:
    if frame.bit_depth != 8 or frame.is_lossless:
        import imagecodecs

        return expand_to_full_range(imagecodecs.jpeg8_decode(content), frame.bit_depth)
    from PIL.JpegImagePlugin import JpegImageFile

    with JpegImageFile(io.BytesIO(content)) as image:
        return np.asarray(image)
