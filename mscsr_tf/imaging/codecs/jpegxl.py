"""JPEG XL."""

from dataclasses import replace
from typing import Any, BinaryIO

import imagecodecs
import numpy as np

from mscsr_tf.imaging.codecs.samples import normalize_samples
from mscsr_tf.imaging.image import Header, Raster, expand_to_full_range, rescale_samples
from mscsr_tf.imaging.metadata import Encoding, Metadata
from mscsr_tf.imaging.metadata.boxes import iter_boxes, parse_exif_payload, serialize_box
from mscsr_tf.imaging.metadata.color_space import convert_code_points
from mscsr_tf.imaging.metadata.limits import MAX_METADATA_BYTES

_JPEGXL = imagecodecs.JPEGXL
# H.273's code points for the primaries that JPEG XL enumerates, under D65.
_PRIMARIES = {_JPEGXL.PRIMARIES.SRGB: 1, _JPEGXL.PRIMARIES.BT2100: 9, _JPEGXL.PRIMARIES.P3: 12}
_TRANSFERS = (8, 13, 16, 18)
_OMITTED_BOXES = {b"jhgm": "HDR gain map", b"jumb": "C2PA manifest"}


def read_header(file: BinaryIO) -> Header:
    content = file.read()
    info = imagecodecs.jpegxl_info(content, keeporientation=True)
    height, width = info["shape"][info["frames"] > 1 :][:2]
    mode = _get_mode(info)
    metadata = _read_metadata(content, info)
    return Header(
        "JPEG XL",
        (width, height),
        mode,
        frame_count=info["frames"],
        bit_depth=max(info["bitspersample"], 8),
        extra_band_count=len(info["extrachannels"]) - mode.endswith("A"),
        hdr_name=metadata.hdr_name,
        has_sample_mapping=info["dtype"].kind == "f",
    ).with_orientation(metadata.orientation)


def decode(file: BinaryIO) -> Raster:
    content = file.read()
    info = imagecodecs.jpegxl_info(content, keeporientation=True)
    metadata = _read_metadata(content, info)
    samples = np.atleast_3d(
        imagecodecs.jpegxl_decode(content, 0, keeporientation=True, numthreads=0)
    )
    if samples.dtype.kind == "f":
        return normalize_samples(samples, _get_mode(info), metadata)
    return Raster(expand_to_full_range(samples, info["bitspersample"]), _get_mode(info), metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    metadata, pixels = raster.metadata, raster.pixels
    if raster.bit_depth > 8:
        pixels = rescale_samples(pixels, 65535, 2**raster.bit_depth - 1)
    is_gray = raster.color_mode == "L"
    primaries, transfer = metadata.select_code_points() or (0, 0)
    primaries_by_code = {code: primaries for primaries, code in _PRIMARIES.items()}
    color: dict[str, Any] = {"primaries": primaries_by_code.get(primaries), "transfer": transfer}
    if not metadata.hdr_name and not (color["primaries"] and transfer in _TRANSFERS):
        color = {"iccprofile": metadata.resolve_icc_profile(is_gray)}
    encoded = imagecodecs.jpegxl_encode(
        np.ascontiguousarray(pixels[..., 0] if raster.mode == "L" else pixels),
        level=quality,
        photometric="gray" if is_gray else "rgb",
        hasalpha=raster.has_alpha,
        bitspersample=raster.bit_depth,
        frames=False,
        usecontainer=True,
        numthreads=0,
        **color,
    )
    boxes = [serialize_box(b"Exif", bytes(4), metadata.exif)] if metadata.exif else []
    boxes += [serialize_box(b"xml ", metadata.xmp)] if metadata.xmp else []
    # Before the codestream, whose last box may extend to the end of the file.
    for type, payload in iter_boxes(memoryview(encoded)):
        if type in (b"jxlc", b"jxlp"):
            file.writelines(boxes)
            boxes = []
        file.write(serialize_box(type, payload))
    return []


def _get_mode(info: dict[str, Any]) -> str:
    if _JPEGXL.CHANNEL.BLACK in info["extrachannels"]:
        raise NotImplementedError("CMYK in JPEG XL")
    mode = "L" if info["colorspace"] == _JPEGXL.COLOR_SPACE.GRAY else "RGB"
    return mode + "A" * (info["extrachannels"][:1] == (_JPEGXL.CHANNEL.ALPHA,))


def _read_metadata(content: bytes, info: dict[str, Any]) -> Metadata:
    boxes: dict[bytes, bytes | memoryview] = {}
    for type, payload in iter_boxes(content if info["usecontainer"] else b""):
        if type != b"brob":
            boxes.setdefault(type, payload)
        elif (inner_type := bytes(payload[:4])) not in boxes:
            is_read = inner_type in (b"Exif", b"xml ")
            boxes[inner_type] = _decompress_box(payload[4:]) if is_read else b""
    color_space = None
    primaries = 1 if _get_mode(info).startswith("L") else _PRIMARIES.get(info["primaries"])
    if (
        primaries
        and info["transfer"] in _TRANSFERS
        and info["whitepoint"] == _JPEGXL.WHITE_POINT.D65
    ):
        color_space = convert_code_points(primaries, info["transfer"])
    metadata = Metadata(
        encoding=Encoding(
            "JPEG XL",
            info["bitspersample"],
            # A recompressed JPEG is not in XYB either.
            is_lossless=not info["xyb"] and b"jbrd" not in boxes,
        ),
        # libjxl generates a profile for any other color encoding.
        icc_profile=None if color_space else info["iccprofile"],
        color_space=color_space,
        exif=parse_exif_payload(boxes.get(b"Exif", b"")) or None,
        xmp=bytes(boxes.get(b"xml ", b"")) or None,
        omitted=tuple(name for type, name in _OMITTED_BOXES.items() if type in boxes),
    )
    # The codestream's orientation overrides EXIF.
    return replace(metadata.with_exif_fallbacks(), orientation=info["orientation"])


def _decompress_box(payload: memoryview) -> bytes:
    # Only the pages of the buffer that are written take memory.
    return bytes(imagecodecs.brotli_decode(payload, out=np.empty(MAX_METADATA_BYTES, np.uint8)))
