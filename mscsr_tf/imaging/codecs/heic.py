"""HEIC, through the optional pillow-heif. It is read only."""

from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import (
    Header,
    Raster,
    create_raster,
    expand_to_full_range,
    unpremultiply_alpha,
)
from mscsr_tf.imaging.metadata import Encoding, Metadata, exif
from mscsr_tf.imaging.metadata.color_space import convert_code_points
from mscsr_tf.imaging.metadata.geometry import create_resolution

_SUBSAMPLINGS = {444: (1, 1), 422: (2, 1), 420: (2, 2)}


def read_header(file: BinaryIO) -> Header:
    image = _open_heif(file)
    mode = ("RGB" if image.mode.startswith("RGB") else "L") + "A" * image.has_alpha
    return Header(
        "HEIC",
        image.size,
        mode,
        frame_count=len(image),
        bit_depth=image.info["bit_depth"],
        hdr_name=_read_metadata(image.info).hdr_name,
    )


def decode(file: BinaryIO) -> Raster:
    image = _open_heif(file)
    pixels = np.asarray(image)[:, : image.size[0]]
    if pixels.dtype != np.uint8:
        # The decoder shifts the samples into the high bits.
        bit_depth = image.info["bit_depth"]
        pixels = expand_to_full_range(pixels >> (16 - bit_depth), bit_depth)
    raster = create_raster(pixels, _read_metadata(image.info))
    return unpremultiply_alpha(raster) if image.premultiplied_alpha else raster


def _open_heif(file: BinaryIO) -> Any:
    try:
        import pillow_heif
    except ImportError:
        raise InputError(
            'HEIC needs the heic extra. In a checkout, run: pip install ".[heic]"'
        ) from None
    return pillow_heif.open_heif(file.read(), convert_hdr_to_8bit=False)


def _read_metadata(info: dict[str, Any]) -> Metadata:
    nclx = info.get("nclx_profile")
    x_spacing, y_spacing = info.get("pixel_aspect_ratio", (1, 1))
    omitted = ["depth map"] * bool(info.get("depth_images"))
    for auxiliary_type in info.get("aux", ()):
        omitted.append("HDR gain map" if "gainmap" in auxiliary_type else "auxiliary images")
    if info.keys() & {"content_light_level", "mastering_display_colour_volume"}:
        omitted.append("HDR light levels")
    metadata = Metadata(
        encoding=Encoding("HEIC", info["bit_depth"], _SUBSAMPLINGS.get(info.get("chroma", 0))),
        icc_profile=info.get("icc_profile") or None,
        color_space=nclx
        and convert_code_points(nclx["color_primaries"], nclx["transfer_characteristics"]),
        resolution=create_resolution(y_spacing, x_spacing, "aspect"),
        exif=(info.get("exif") or b"").removeprefix(exif.PREFIX) or None,
        xmp=info.get("xmp"),
        omitted=tuple(omitted),
    ).with_exif_fallbacks()
    # libheif has applied the container's rotation, which the EXIF orientation repeats.
    return replace(metadata.reset_orientation(), encoding=metadata.encoding)
