"""AVIF, at up to 12 bits."""

from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from mscsr_tf.imaging.image import (
    MODES_BY_CHANNELS,
    Header,
    Raster,
    create_raster,
    expand_to_full_range,
    rescale_samples,
    validate_size,
)
from mscsr_tf.imaging.metadata import Encoding, Metadata, ifd
from mscsr_tf.imaging.metadata.avif import insert_metadata, parse_crop, parse_metadata
from mscsr_tf.imaging.metadata.color_space import convert_code_points
from mscsr_tf.imaging.profiles import convert_to_srgb

_PIXEL_FORMAT = imagecodecs.AVIF.PIXEL_FORMAT
_SUBSAMPLINGS = {
    _PIXEL_FORMAT.YUV444: (1, 1),
    _PIXEL_FORMAT.YUV422: (2, 1),
    _PIXEL_FORMAT.YUV420: (2, 2),
}
_SRGB_CODE_POINTS, _UNSPECIFIED_CODE_POINTS = (1, 13), (2, 2)
_BT601_MATRIX = 6
_MAX_QUALITY = 100
_MIN_TILE_SIDE, _MAX_TILE_LOG2 = 512, 2


def read_header(file: BinaryIO) -> Header:
    content = file.read()
    info, metadata = _parse(content)
    height, width, channel_count = (*info["shape"][info["frames"] > 1 :], 1)[:3]
    validate_size(width, height)
    rows, columns = parse_crop(content, width, height)
    return Header(
        "AVIF",
        (len(columns), len(rows)),
        MODES_BY_CHANNELS[channel_count],
        frame_count=info["frames"],
        bit_depth=info["bitspersample"],
        hdr_name=metadata.hdr_name,
    ).with_orientation(metadata.orientation)


def decode(file: BinaryIO) -> Raster:
    content = file.read()
    info, metadata = _parse(content)
    pixels = imagecodecs.avif_decode(content, index=0, numthreads=0)
    rows, columns = parse_crop(content, pixels.shape[1], pixels.shape[0])
    pixels = pixels[rows.start : rows.stop, columns.start : columns.stop]
    return create_raster(expand_to_full_range(pixels, info["bitspersample"]), metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    # Decoders return gray with alpha as RGBA, for which a gray profile is invalid.
    if raster.mode == "LA" and raster.bit_depth == 8 and raster.metadata.icc_profile:
        raster = convert_to_srgb(raster)
    metadata, pixels = raster.metadata, raster.pixels
    bit_depth = next(depth for depth in (8, 10, 12) if depth >= raster.bit_depth)
    if bit_depth > 8:
        pixels = rescale_samples(pixels, 65535, 2**bit_depth - 1)
    code_points, icc_profile = metadata.select_code_points(), None
    if not code_points:
        icc_profile = metadata.resolve_icc_profile(raster.color_mode == "L")
        code_points = _UNSPECIFIED_CODE_POINTS if icc_profile else _SRGB_CODE_POINTS
    pixel_formats = {subsampling: format for format, subsampling in _SUBSAMPLINGS.items()}
    # Tiles let the encoder use several threads.
    column_log2, row_log2 = (
        min((side // _MIN_TILE_SIDE // 2).bit_length(), _MAX_TILE_LOG2) for side in raster.size
    )
    encoded = imagecodecs.avif_encode(
        np.ascontiguousarray(pixels),
        level=quality,
        tilelog2=(column_log2, row_log2),
        bitspersample=bit_depth,
        pixelformat=pixel_formats.get(
            metadata.encoding.subsampling or (1, 1), _PIXEL_FORMAT.YUV444
        ),
        codec="aom",
        primaries=code_points[0],
        transfer=code_points[1],
        # The maximum quality is lossless, with the identity matrix.
        matrix=None if quality == _MAX_QUALITY else _BT601_MATRIX,
        iccprofile=icc_profile,
        numthreads=0,
    )
    # libavif refuses a file whose EXIF block has no valid header.
    has_damaged_exif = bool(metadata.exif and not metadata.exif.startswith(ifd.SIGNATURES))
    if has_damaged_exif:
        metadata = replace(metadata, exif=None)
    file.writelines(insert_metadata(bytes(encoded), metadata))
    return ["damaged EXIF"] * has_damaged_exif


def _parse(content: bytes) -> tuple[dict[str, Any], Metadata]:
    info = imagecodecs.avif_info(content)
    color_space = convert_code_points(info["primaries"], info["transfer"])
    if info["iccprofile"] and color_space and not color_space.hdr_name:
        color_space = None
    return info, replace(
        parse_metadata(content),
        encoding=Encoding("AVIF", info["bitspersample"], _SUBSAMPLINGS.get(info["pixelformat"])),
        icc_profile=info["iccprofile"],
        color_space=color_space,
    )
