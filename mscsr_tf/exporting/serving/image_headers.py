"""Graph ops that read what a PNG or JPEG file declares, without decoding its pixels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from mscsr_tf.exporting.serving.byte_ops import find_first, has_prefix, read_uint, slice_bytes
from mscsr_tf.exporting.serving.png_chunks import PNG_SIGNATURE, create_icc_chunk

MAX_PIXELS = 25_000_000
MAX_SIDE = 16_384
# PNG chunks or JPEG segments. Writers split the pixels into chunks of 8 kB or more.
MAX_BLOCK_COUNT = 50_000

_ZERO = np.int64(0)
_COLOR_CHUNK_TYPES = [b"iCCP", b"cICP", b"sRGB", b"gAMA", b"cHRM"]
_PNG_COLOR_FLAG, _PNG_ALPHA_FLAG = 2, 4
_START_OF_SCAN = 0xFFDA
# A JPEG segment's marker and length, or either of a PNG chunk's length, type and checksum.
_FIELD_BYTES = 4
_EXIF_PREFIX = b"Exif\0\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_ICC_COLOR_SPACE_OFFSET = 16
_ORIENTATION_TAG = 0x0112
_IFD_ENTRY_BYTES = 12
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$'


class ImageHeader(NamedTuple):
    """Scalar tensors that describe one file.

    Attributes:
        orientation: The EXIF value. Any outside 2 to 8 means upright.
        color_chunks: PNG chunks that give the upscaled pixels the file's color space.
    """

    width: tf.Tensor
    height: tf.Tensor
    is_gray: tf.Tensor
    has_alpha: tf.Tensor
    is_16_bit: tf.Tensor
    orientation: tf.Tensor
    color_chunks: tf.Tensor


HEADER_DTYPES = ImageHeader(tf.int64, tf.int64, tf.bool, tf.bool, tf.bool, tf.int64, tf.string)


def read_header(content: tf.Tensor) -> ImageHeader:
    """The request fails unless `content` is a still PNG or a JPEG within the size limits."""
    is_png = has_prefix(content, PNG_SIGNATURE)
    with _require(is_png | tf.io.is_jpeg(content), "Expected a PNG or JPEG image."):
        header = tf.cond(
            tf.identity(is_png),
            lambda: _read_png_header(content),
            lambda: _read_jpeg_header(content),
        )
    size = tf.stack([header.width, header.height])
    with _require(
        (tf.reduce_max(size) <= MAX_SIDE) & (tf.reduce_prod(size) <= MAX_PIXELS),
        f"Expected at most {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE} a side, received",
        size,
    ):
        return ImageHeader(*map(tf.identity, header))


def _require(condition: tf.Tensor, *message: str | tf.Tensor) -> AbstractContextManager[None]:
    """A context whose ops run only once `condition` has been asserted."""
    return tf.control_dependencies([tf.debugging.Assert(condition, list(message))])


def _collect_blocks(
    content: tf.Tensor, start: int, read_block: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]
) -> tf.Tensor:
    """The blocks from `start` on. `read_block(offset)` gives one block and the next offset."""
    size = tf.cast(tf.strings.length(content), tf.int64)

    def append_block(offset: tf.Tensor, blocks: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        block, next_offset = read_block(offset)
        return next_offset, blocks.write(blocks.size(), block)

    offset, blocks = tf.while_loop(
        lambda offset, _: offset < size,
        append_block,
        (
            tf.constant(start, tf.int64),
            tf.TensorArray(tf.string, 0, dynamic_size=True, element_shape=[]),
        ),
        maximum_iterations=MAX_BLOCK_COUNT,
    )
    with _require(offset >= size, f"Expected at most {MAX_BLOCK_COUNT} chunks or segments."):
        return tf.identity(blocks.stack())


def _read_png_header(content: tf.Tensor) -> ImageHeader:
    def read_chunk(offset: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        byte_count = read_uint(content, offset, _FIELD_BYTES) + 3 * _FIELD_BYTES
        chunk_type = slice_bytes(content, offset + _FIELD_BYTES, _FIELD_BYTES)
        chunk = slice_bytes(content, offset, tf.where(chunk_type == b"IDAT", _ZERO, byte_count))
        return chunk, tf.where(chunk_type == b"IEND", tf.int64.max, offset + byte_count)

    chunks = _collect_blocks(content, len(PNG_SIGNATURE), read_chunk)
    types = slice_bytes(chunks, _FIELD_BYTES, _FIELD_BYTES)

    def find_data(chunk_type: bytes) -> tf.Tensor:
        return slice_bytes(find_first(chunks, types == chunk_type), 2 * _FIELD_BYTES, -1)

    frame_count = read_uint(find_data(b"acTL"), 0, 4)
    with _require(frame_count <= 1, "Expected a still image, received frames:", frame_count):
        ihdr = tf.identity(find_data(b"IHDR"))
    color_type = read_uint(ihdr, 9, 1)
    is_color_chunk = tf.reduce_any(types[:, None] == _COLOR_CHUNK_TYPES, axis=1)
    return ImageHeader(
        width=read_uint(ihdr, 0, 4),
        height=read_uint(ihdr, 4, 4),
        is_gray=color_type // _PNG_COLOR_FLAG % 2 == 0,
        has_alpha=(color_type >= _PNG_ALPHA_FLAG) | tf.reduce_any(types == b"tRNS"),
        is_16_bit=read_uint(ihdr, 8, 1) == 16,
        orientation=_read_orientation(
            find_data(b"eXIf"), find_first(chunks, has_prefix(chunks, b"XML:com.adobe.xmp", 8))
        ),
        color_chunks=tf.strings.reduce_join(tf.boolean_mask(chunks, is_color_chunk)),
    )


def _read_jpeg_header(content: tf.Tensor) -> ImageHeader:
    def read_segment(offset: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        marker = read_uint(content, offset, 2)
        # Decoders skip fill bytes, stray bytes and markers without a length.
        has_length = (
            (marker >= 0xFFC0) & (marker < 0xFFFF) & ((marker < 0xFFD0) | (marker > 0xFFD9))
        )
        byte_count = tf.where(has_length, 2 + read_uint(content, offset + 2, 2), 1)
        next_offset = tf.where(marker == _START_OF_SCAN, tf.int64.max, offset + byte_count)
        return slice_bytes(content, offset, byte_count), next_offset

    payloads = slice_bytes(_collect_blocks(content, 2, read_segment), _FIELD_BYTES, -1)
    height, width, channels = tf.unstack(tf.image.extract_jpeg_shape(content, tf.int64), 3)
    # After the prefix come the part's number and the count of parts.
    icc_parts = tf.boolean_mask(payloads, has_prefix(payloads, _ICC_PREFIX))
    icc_parts = tf.gather(icc_parts, tf.argsort(read_uint(icc_parts, len(_ICC_PREFIX), 1)))
    profile = tf.strings.reduce_join(slice_bytes(icc_parts, len(_ICC_PREFIX) + 2, -1))
    # CMYK is decoded to RGB, which its profile does not describe.
    color_space = tf.where(channels == 1, b"GRAY", b"RGB ")
    return ImageHeader(
        width=width,
        height=height,
        is_gray=channels == 1,
        has_alpha=tf.constant(False),
        is_16_bit=tf.constant(False),
        orientation=_read_orientation(
            find_first(payloads, has_prefix(payloads, _EXIF_PREFIX)),
            find_first(payloads, has_prefix(payloads, b"http://ns.adobe.com/xap/1.0/\0")),
        ),
        color_chunks=tf.cond(
            slice_bytes(profile, _ICC_COLOR_SPACE_OFFSET, 4) == color_space,
            lambda: create_icc_chunk(profile),
            lambda: tf.constant(b""),
        ),
    )


def _read_orientation(exif: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """The orientation in `exif` or else in `xmp`, or 0. Damaged data counts as absent."""
    tiff = slice_bytes(exif, tf.where(has_prefix(exif, _EXIF_PREFIX), len(_EXIF_PREFIX), 0), -1)
    little_endian = has_prefix(tiff, b"II")
    directory = read_uint(tiff, 4, 4, little_endian)
    max_entry_count = tf.cast(tf.strings.length(tiff), tf.int64) // _IFD_ENTRY_BYTES
    entry_count = tf.minimum(read_uint(tiff, directory, 2, little_endian), max_entry_count)

    def is_other_entry(index: tf.Tensor) -> tf.Tensor:
        tag = read_uint(tiff, directory + 2 + _IFD_ENTRY_BYTES * index, 2, little_endian)
        return (index < entry_count) & (tag != _ORIENTATION_TAG)

    (index,) = tf.while_loop(is_other_entry, lambda index: (index + 1,), (_ZERO,))
    entry = slice_bytes(tiff, directory + 2 + _IFD_ENTRY_BYTES * index, _IFD_ENTRY_BYTES)
    is_found = (index < entry_count) & (read_uint(entry, 0, 2, little_endian) == _ORIENTATION_TAG)
    # The standard type is SHORT (3), but some writers use LONG (4).
    exif_value = tf.where(
        read_uint(entry, 2, 2, little_endian) == 4,
        read_uint(entry, 8, 4, little_endian),
        read_uint(entry, 8, 2, little_endian),
    )
    digit = tf.strings.regex_replace(xmp, _XMP_ORIENTATION, r"\1", replace_global=False)
    xmp_value = tf.where(tf.strings.length(digit) == 1, read_uint(digit, 0, 1) - ord("0"), 0)
    return tf.where(is_found, exif_value, xmp_value)
