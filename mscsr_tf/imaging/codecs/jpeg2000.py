"""JPEG 2000, as a JP2 file or a raw codestream. It is read only."""

import io
import struct
from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from mscsr_tf.imaging.codecs.samples import normalize_samples
from mscsr_tf.imaging.image import MODES_BY_CHANNELS, Header, Raster, expand_to_full_range
from mscsr_tf.imaging.metadata import Encoding, Metadata, exif, geotiff, ifd
from mscsr_tf.imaging.metadata.boxes import find_box, iter_boxes
from mscsr_tf.imaging.metadata.geometry import Resolution, create_resolution

_EXIF_UUID = b"JpgTiffExif->JP2"
_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_IPTC_UUID = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_GEOTIFF_UUID = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_OPACITY_CHANNEL_TYPES = (1, 2)


def read_header(file: BinaryIO) -> Header:
    content = file.read()
    info = imagecodecs.jpeg2k_info(content)
    height, width, channel_count = (*info["shape"], 1)[:3]
    mode = _get_mode(content, info, channel_count)
    metadata = _read_metadata(content, info)
    return Header(
        "JPEG 2000",
        (width, height),
        mode,
        bit_depth=max(info["bitspersample"], 8),
        extra_band_count=channel_count - len(mode),
        has_sample_mapping=_needs_mapping(info["dtype"]),
        is_georeferenced=bool(metadata.tiff_tags),
    ).with_orientation(metadata.orientation)


def decode(file: BinaryIO) -> Raster:
    content = file.read()
    info = imagecodecs.jpeg2k_info(content)
    metadata = _read_metadata(content, info)
    samples = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False, numthreads=0))
    mode = _get_mode(content, info, samples.shape[2])
    if _needs_mapping(samples.dtype):
        return normalize_samples(samples, mode, metadata)
    # With a palette, the header gives the depth of the indices.
    has_palette = bool(find_box(content, b"jp2h", b"pclr"))
    bit_depth = 8 * samples.itemsize if has_palette else info["bitspersample"]
    metadata = replace(metadata, encoding=Encoding("JPEG 2000", bit_depth))
    return Raster(expand_to_full_range(samples, bit_depth), mode, metadata)


def _needs_mapping(dtype: np.dtype) -> bool:
    return dtype.kind == "i" or dtype.itemsize > 2


def _get_mode(content: bytes, info: dict[str, Any], channel_count: int) -> str:
    spaces = imagecodecs.JPEG2K.CLRSPC
    if info["colorspace"] == spaces.CMYK and channel_count >= 4:
        mode = "CMYK"
    else:
        mode = "L" if channel_count < 3 or info["colorspace"] == spaces.GRAY else "RGB"
    # Each channel definition is an index, a type and an association.
    if not (definitions := find_box(content, b"jp2h", b"cdef")[2:]):
        return (
            MODES_BY_CHANNELS.get(channel_count, mode) if channel_count == len(mode) + 1 else mode
        )
    types = np.frombuffer(definitions, ">u2")[1::3]
    return mode + "A" * bool(
        channel_count > len(mode) and np.isin(types, _OPACITY_CHANNEL_TYPES).any()
    )


def _read_metadata(content: bytes, info: dict[str, Any]) -> Metadata:
    boxes = list(iter_boxes(content)) if content[4:8] == b"jP  " else []
    blocks = {bytes(data[:16]): bytes(data[16:]) for type, data in boxes if type == b"uuid"}
    reader = ifd.DirectoryReader(io.BytesIO(blocks.pop(_GEOTIFF_UUID, b"")))
    tags = reader.read_directory(reader.first_offset)
    metadata = Metadata(
        icc_profile=info["iccprofile"],
        resolution=_parse_resolution(find_box(content, b"jp2h", b"res ")),
        exif=blocks.pop(_EXIF_UUID, b"").removeprefix(exif.PREFIX) or None,
        xmp=blocks.pop(_XMP_UUID, None),
        iptc=blocks.pop(_IPTC_UUID, None),
        tiff_tags={tag: tags[tag] for tag in tags.keys() & geotiff.TAGS},
    )
    if blocks or any(type in (b"xml ", b"asoc") for type, _ in boxes):
        metadata = replace(metadata, omitted=("JPEG 2000 XML and UUID boxes",))
    return metadata.with_exif_fallbacks()


def _parse_resolution(superbox: memoryview) -> Resolution | None:
    box = find_box(superbox, b"resc") or find_box(superbox, b"resd")
    if len(box) != 10:
        return None
    y, y_denominator, x, x_denominator, y_exponent, x_exponent = struct.unpack(">4H2b", box)
    return create_resolution(
        x / (x_denominator or 1) * 10**x_exponent,
        y / (y_denominator or 1) * 10**y_exponent,
        "meter",
    )
