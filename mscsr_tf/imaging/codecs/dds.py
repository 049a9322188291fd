"""The top mipmap level of a DDS texture. It is read only."""

import struct
from typing import BinaryIO

import numpy as np
from PIL.DdsImagePlugin import DDPF, DDSCAPS2, DXGI_FORMAT, DdsImageFile

from mscsr_tf.imaging.codecs.samples import unpack_bit_fields
from mscsr_tf.imaging.image import (
    MODES_BY_CHANNELS,
    Header,
    Raster,
    convert_pillow_pixels,
    create_raster,
)
from mscsr_tf.imaging.metadata import Metadata

# Height, width, mipmap count, pixel format flags, FourCC, bit count, four masks, and caps2.
_HEADER = struct.Struct("<12xII8xI48xI4sI4I4xI12x")
# The DXGI format, the resource dimension, flags, and the array size.
_DX10_HEADER = struct.Struct("<IIII4x")
_DX10_VOLUME, _DX10_CUBE_MAP = 4, 4
_BGR_MASKS = [0xFF0000, 0xFF00, 0xFF]
# The bit count and masks of the uncompressed DXGI formats that Pillow lacks.
_DXGI_LAYOUTS = {
    DXGI_FORMAT.B8G8R8A8_UNORM: (32, [*_BGR_MASKS, 0xFF000000]),
    DXGI_FORMAT.B8G8R8A8_UNORM_SRGB: (32, [*_BGR_MASKS, 0xFF000000]),
    DXGI_FORMAT.B8G8R8X8_UNORM: (32, _BGR_MASKS),
    DXGI_FORMAT.B8G8R8X8_UNORM_SRGB: (32, _BGR_MASKS),
    DXGI_FORMAT.R10G10B10A2_UNORM: (32, [0x3FF, 0x3FF << 10, 0x3FF << 20, 3 << 30]),
    DXGI_FORMAT.R16_UNORM: (16, [0xFFFF]),
    DXGI_FORMAT.R8_UNORM: (8, [0xFF]),
}


class _Texture:
    """`masks` is empty for the formats that Pillow decodes."""

    def __init__(self, file: BinaryIO) -> None:
        fields = _HEADER.unpack(file.read(_HEADER.size))
        height, width, self.level_count, flags, fourcc, self.bit_count, *masks, caps = fields
        self.size = width, height
        self.masks: list[int] = []
        is_layered = caps & (DDSCAPS2.CUBEMAP | DDSCAPS2.VOLUME)
        if flags & DDPF.RGB and self.bit_count in (16, 32):
            self.masks = masks if flags & DDPF.ALPHAPIXELS else masks[:3]
        elif flags & DDPF.LUMINANCE and masks[0] == 0xFFFF:
            self.masks = masks[:1]
        elif flags & DDPF.FOURCC and fourcc == b"DX10":
            format, dimension, flags, count = _DX10_HEADER.unpack(file.read(_DX10_HEADER.size))
            is_layered = dimension == _DX10_VOLUME or flags & _DX10_CUBE_MAP or count > 1
            if format in (DXGI_FORMAT.BC6H_UF16, DXGI_FORMAT.BC6H_SF16):
                raise NotImplementedError("HDR BC6H blocks")
            self.bit_count, self.masks = _DXGI_LAYOUTS.get(format, (0, []))
        if is_layered:
            raise NotImplementedError("a cube map, volume or texture array")


def read_header(file: BinaryIO) -> Header:
    texture = _Texture(file)
    if not texture.masks:
        file.seek(0)
        return Header("DDS", texture.size, DdsImageFile(file).mode.replace("P", "RGBA"))
    bit_depth = 16 if max(mask.bit_count() for mask in texture.masks) > 8 else 8
    return Header("DDS", texture.size, MODES_BY_CHANNELS[len(texture.masks)], bit_depth=bit_depth)


def decode(file: BinaryIO) -> Raster:
    texture = _Texture(file)
    metadata = Metadata(omitted=("mipmaps",) * (texture.level_count > 1))
    if not texture.masks:
        file.seek(0)
        return convert_pillow_pixels(DdsImageFile(file), metadata)
    width, height = texture.size
    dtype = np.dtype(f"<u{texture.bit_count // 8}")
    words = np.frombuffer(file.read(width * height * dtype.itemsize), dtype)
    return create_raster(unpack_bit_fields(words.reshape(height, width), texture.masks), metadata)
