"""Conversion between a TIFF page's tags and `Metadata`."""

import json
from dataclasses import replace
from typing import Any

from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import Metadata, exif, geotiff, ifd, microscopy, photoshop
from mscsr_tf.imaging.metadata.geometry import Resolution, create_resolution

# These say how the source stores its pixels and previews.
LAYOUT_TAGS = {
    254, 255, 256, 257, 258, 259, 262, 263, 264, 265, 266, 273, 277, 278, 279, 280, 281, 284, 288,
    289, 292, 293, 317, 322, 323, 324, 325, 326, 327, 328, 330, 338, 339, 340, 341, 347,
    *range(512, 522), 529, 530, 531, 532, 32995, 32996, 32997, 32998, 50674,
}  # fmt: skip
_XMP, _IPTC, _PHOTOSHOP, _ICC_PROFILE = 700, 33723, 34377, 34675
_PARSED_TAGS = {
    Tag.Orientation, Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit, Tag.ColorMap,
    _XMP, _IPTC, _PHOTOSHOP, _ICC_PROFILE,
}  # fmt: skip
# These hold file offsets, pixel sizes or signatures that can't be updated.
_INVALIDATED_TAGS = {
    **dict.fromkeys((33628, 33629, 33630, 33631), "MetaMorph metadata"),
    **dict.fromkeys((34118, 34119, 34680, 34682, 34683), "electron microscope metadata"),
    33560: "Olympus SIS metadata",
    34412: "Zeiss LSM metadata",
    37724: "Photoshop layers",
    52545: "C2PA manifest",
}


def parse_metadata(tags: ifd.Directory, byte_order: str, page_shape: tuple[int, ...]) -> Metadata:
    """`tags` excludes `LAYOUT_TAGS`. `page_shape` is the page's shape in tifffile."""
    omitted = [name for tag, name in _INVALIDATED_TAGS.items() if tag in tags]
    tags_without_rois = microscopy.remove_imagej_rois(tags)
    if tags_without_rois is not tags:
        omitted.append("ImageJ selections and overlays")
    remaining = {
        tag: entry
        for tag, entry in tags_without_rois.items()
        if tag not in _PARSED_TAGS and tag not in _INVALIDATED_TAGS
    }
    array_description = _parse_array_description(tags, page_shape)
    if array_description is not None:
        del remaining[Tag.ImageDescription]
    description_kind = microscopy.identify_description(tags)
    exif_tags = exif.DESCRIPTIVE_TAGS - ({Tag.ImageDescription} if description_kind else set())
    exif_directory = {tag: remaining.pop(tag) for tag in exif_tags & remaining.keys()}
    resolution = exif.read_resolution(tags)
    if not (resolution and resolution.is_physical):
        # ImageJ names the unit in its description. Otherwise 1 by 1 means no resolution.
        has_unit = b"\nunit=" in ifd.get_data(tags, Tag.ImageDescription)
        x, y = (ifd.get_number(tags, tag, 1) for tag in (Tag.XResolution, Tag.YResolution))
        resolution = create_resolution(x, y, "other") if has_unit or (x, y) != (1, 1) else None
    resources = photoshop.parse_resources(ifd.get_data(tags, _PHOTOSHOP))
    metadata = Metadata(
        icc_profile=ifd.get_data(tags, _ICC_PROFILE) or None,
        resolution=resolution,
        exif=exif.serialize_exif(exif_directory, byte_order),
        xmp=ifd.get_data(tags, _XMP) or None,
        iptc=ifd.get_data(tags, _IPTC) or photoshop.find_iptc(resources),
        photoshop_resources=resources,
        tiff_tags=remaining,
        array_description=array_description,
        omitted=tuple(omitted),
    ).with_exif_fallbacks()
    orientation = int(ifd.get_number(tags, Tag.Orientation, metadata.orientation))
    if not 1 < orientation <= 8:
        return replace(metadata, orientation=1)
    if description_kind or tags.keys() & geotiff.TAGS:
        # Coordinates refer to the stored rows and columns, so these are not rotated.
        remaining[Tag.Orientation] = ifd.create_entry(ifd.SHORT, [orientation])
        orientation = 1
    return replace(metadata, orientation=orientation, tiff_tags=remaining)


def create_tags(metadata: Metadata, page_shape: tuple[int, ...], is_gray: bool) -> ifd.Directory:
    """All tags except `LAYOUT_TAGS`, for a page of `[H,W]` or `[H,W,C]`."""
    tags = {
        tag: entry
        for tag, entry in exif.parse_exif(metadata.exif).items()
        if tag not in LAYOUT_TAGS and tag not in _PARSED_TAGS
    }
    tags |= metadata.tiff_tags
    # Baseline TIFF requires a resolution.
    tags |= _create_resolution_tags(metadata.resolution or Resolution(1, 1, "aspect"))
    if metadata.array_description is not None:
        tags[Tag.ImageDescription] = _create_array_description(
            metadata.array_description, page_shape
        )
    for tag, type, block in (
        (_ICC_PROFILE, ifd.UNDEFINED, metadata.resolve_icc_profile(is_gray)),
        (_XMP, ifd.BYTE, metadata.xmp),
        (_IPTC, ifd.UNDEFINED, metadata.iptc),
        (_PHOTOSHOP, ifd.BYTE, photoshop.serialize_resources(metadata.photoshop_resources)),
    ):
        if block:
            tags[tag] = ifd.Entry(type, block)
    return tags


def _create_resolution_tags(resolution: Resolution) -> ifd.Directory:
    x, y = (
        resolution.convert("inch") if resolution.unit == "meter" else (resolution.x, resolution.y)
    )
    unit = {"inch": 2, "meter": 2, "centimeter": 3}.get(resolution.unit, 1)
    return {
        Tag.XResolution: ifd.create_entry(ifd.RATIONAL, [x]),
        Tag.YResolution: ifd.create_entry(ifd.RATIONAL, [y]),
        Tag.ResolutionUnit: ifd.create_entry(ifd.SHORT, [unit]),
    }


def _parse_array_description(
    tags: ifd.Directory, page_shape: tuple[int, ...]
) -> dict[str, Any] | None:
    """tifffile's JSON, with the page's own axes removed from "shape" and "axes"."""
    text = ifd.get_data(tags, Tag.ImageDescription).rstrip(b"\0")
    if not text.startswith(b"{") or b'"shape":' not in text:
        return None
    try:
        description = json.loads(text)
    except (ValueError, RecursionError):
        return None
    shape = description.get("shape")
    if not isinstance(shape, list) or not all(isinstance(length, int) for length in shape):
        return None
    if shape[-1:] == [1] and page_shape[-1] != 1:
        shape = shape[:-1]
    leading_count = len(shape) - len(page_shape)
    if leading_count < 0 or tuple(shape[leading_count:]) != page_shape:
        return None
    description["shape"] = shape[:leading_count]
    if "axes" in description:
        description["axes"] = str(description["axes"])[:leading_count]
    return description


def _create_array_description(
    description: dict[str, Any], page_shape: tuple[int, ...]
) -> ifd.Entry:
    description = description | {"shape": [*description["shape"], *page_shape]}
    if "axes" in description:
        description["axes"] += "YXS"[: len(page_shape)]
    return ifd.Entry(ifd.ASCII, json.dumps(description).encode() + b"\0")
