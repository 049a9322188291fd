"""BMP. Pillow ignores its profile, most bit masks, and alpha that has no mask."""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from mscsr_tf.imaging.codecs.samples import unpack_bit_fields
from mscsr_tf.imaging.image import (
    Header,
    Raster,
    convert_pillow_pixels,
    create_raster,
    validate_size,
)
from mscsr_tf.imaging.metadata import Encoding, Metadata
from mscsr_tf.imaging.metadata.geometry import create_resolution
from mscsr_tf.imaging.profiles import remove_profile

_FILE_HEADER_BYTES = 14
_CORE_HEADER_BYTES, _INFO_HEADER_BYTES, _V3_HEADER_BYTES, _V5_HEADER_BYTES = 12, 40, 56, 124
_HEAD_BYTES = _FILE_HEADER_BYTES + _V5_HEADER_BYTES
# The pixel offset, then the info header through its resolution, then the four bit masks.
_FIELDS = struct.Struct("<10xIIii2xHI4xii8x4I")
# The color space type, then the profile's offset and size, after the bit masks.
_PROFILE_FIELDS = struct.Struct("<4s52xII4x")
_RGB, _BITFIELDS, _ALPHA_BITFIELDS = 0, 3, 6
# The header stores pixels per meter in 31 bits.
_MAX_DPI = 50_000_000
_BGRA_MASKS = [0xFF0000, 0xFF00, 0xFF, 0xFF000000]


def read_header(file: BinaryIO) -> Header:
    if (pixels := _decode_packed_pixels(file)) is None:
        image = _open_with_pillow(file)
        return Header("BMP", image.size, "RGB")
    raster = create_raster(pixels, Metadata())
    return Header("BMP", raster.size, raster.mode, bit_depth=raster.bit_depth)


def decode(file: BinaryIO) -> Raster:
    metadata = _read_metadata(file)
    if (pixels := _decode_packed_pixels(file)) is None:
        return convert_pillow_pixels(_open_with_pillow(file), metadata)
    return create_raster(pixels, metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    metadata = raster.metadata
    # Many programs ignore a BMP's profile, so one is written only if the source BMP had it.
    profile = metadata.icc_profile if metadata.encoding.format_name == "BMP" else None
    dpi = [min(value, _MAX_DPI) for value in metadata.to_pillow_info().get("dpi", (0, 0))]
    if not profile:
        raster, omitted = remove_profile(raster)
        raster.to_pillow().save(file, "BMP", dpi=dpi)
        return omitted
    buffer = io.BytesIO()
    raster.to_pillow().save(buffer, "BMP", dpi=dpi)
    content = buffer.getbuffer()
    growth = _V5_HEADER_BYTES - _INFO_HEADER_BYTES
    pixel_offset = _FIELDS.unpack_from(bytes(content[:_HEAD_BYTES]).ljust(_HEAD_BYTES))[0] + growth
    end = len(content) + growth
    head_end = _FILE_HEADER_BYTES + _INFO_HEADER_BYTES
    file.write(struct.pack("<2sI4xII", b"BM", end + len(profile), pixel_offset, _V5_HEADER_BYTES))
    file.write(content[_FILE_HEADER_BYTES + 4 : head_end])
    file.write(bytes(16) + _PROFILE_FIELDS.pack(b"DEBM", end - _FILE_HEADER_BYTES, len(profile)))
    file.writelines([content[head_end:], profile])
    return []


def _open_with_pillow(file: BinaryIO) -> BmpImageFile:
    file.seek(0)
    return BmpImageFile(file)


def _read_head(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(_HEAD_BYTES).ljust(_HEAD_BYTES, b"\0")


def _read_metadata(file: BinaryIO) -> Metadata:
    head = _read_head(file)
    _, header_size, _, _, _, _, x, y, *_ = _FIELDS.unpack_from(head)
    space, offset, size = _PROFILE_FIELDS.unpack_from(head, _FIELDS.size)
    has_space = header_size == _V5_HEADER_BYTES
    profile = None
    if has_space and space == b"DEBM":
        file_size = file.seek(0, io.SEEK_END)
        file.seek(_FILE_HEADER_BYTES + offset)
        profile = file.read(min(size, file_size)) or None
    return Metadata(
        encoding=Encoding("BMP"),
        icc_profile=profile,
        resolution=create_resolution(x, y, "meter") if header_size > _CORE_HEADER_BYTES else None,
        omitted=("linked color profile",) * (has_space and space == b"KNIL"),
    )


def _decode_packed_pixels(file: BinaryIO) -> np.ndarray | None:
    """The pixels of a file that has bit masks or 32 bits a pixel. None for any other file."""
    offset, header_size, width, height, bit_count, compression, _, _, *masks = _FIELDS.unpack_from(
        _read_head(file)
    )
    is_plain = (compression, bit_count) == (_RGB, 32)
    has_masks = compression in (_BITFIELDS, _ALPHA_BITFIELDS) and bit_count in (16, 32)
    if header_size == _CORE_HEADER_BYTES or not (is_plain or has_masks):
        return None
    if is_plain:
        masks = _BGRA_MASKS
    elif header_size < _V3_HEADER_BYTES and compression != _ALPHA_BITFIELDS:
        masks = masks[:3]
    validate_size(width, abs(height))
    row_bytes = (width * bit_count + 31) // 32 * 4
    file.seek(offset)
    words = np.frombuffer(file.read(row_bytes * abs(height)), f"<u{bit_count // 8}")
    words = words.reshape(abs(height), row_bytes * 8 // bit_count)[:, :width]
    pixels = unpack_bit_fields(words[::-1] if height > 0 else words, masks)
    # Writers leave an unused fourth channel at 0, or without a mask at 255.
    alpha = pixels[..., 3:]
    return pixels[..., :3] if not alpha.any() or (is_plain and alpha.min() == 255) else pixels
