"""Conversion between a JPEG's APPn and COM segments and `Metadata`."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mscsr_tf.imaging.metadata import Metadata, exif, ifd, photoshop
from mscsr_tf.imaging.metadata.color_space import ADOBE_RGB
from mscsr_tf.imaging.metadata.geometry import Resolution, Unit, create_resolution

# A marker's second byte, and the payload.
Segment = tuple[int, bytes]

APP0, APP1, APP2, APP11, APP13, APP14, COM = 0xE0, 0xE1, 0xE2, 0xEB, 0xED, 0xEE, 0xFE
EXTENDED_XMP_PREFIX = b"http://ns.adobe.com/xmp/extension/\0"
JFIF_PREFIX = b"JFIF\0"
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ICC_PREFIX = b"ICC_PROFILE\0"
_PHOTOSHOP_PREFIX = b"Photoshop 3.0\0"
_MPF_PREFIX = b"MPF\0"
_PARSED_PREFIXES = {
    APP0: (JFIF_PREFIX, b"JFXX\0"),
    APP1: (exif.PREFIX[:5], _XMP_PREFIX),
    APP2: (_ICC_PREFIX, _MPF_PREFIX, b"urn:iso:std:iso:ts:21496"),
    APP13: (_PHOTOSHOP_PREFIX,),
    APP14: (b"Adobe",),
}
_MAX_PAYLOAD_BYTES = 65_533
_MAX_ICC_SEGMENT_COUNT = 255
_JFIF_UNITS: dict[int, Unit] = {1: "inch", 2: "centimeter"}
_MP_ENTRY_TAG = 0xB002
_MP_THUMBNAIL_CLASS = 1


def is_metadata_marker(marker: int) -> bool:
    return marker == COM or APP0 <= marker <= APP0 + 15


def parse_metadata(segments: Sequence[Segment], trailer: bytes = b"") -> Metadata:
    """`trailer` is what follows the image in the file."""

    def find_payloads(marker: int, prefix: bytes) -> list[bytes]:
        return [p[len(prefix) :] for m, p in segments if m == marker and p.startswith(prefix)]

    other_segments = [
        (marker, payload)
        for marker, payload in segments
        if is_metadata_marker(marker)
        and marker != COM
        and not payload.startswith(_PARSED_PREFIXES.get(marker, ()))
    ]
    # A signature of the source's bytes doesn't hold for the output.
    has_c2pa = any(m == APP11 and b"c2pa" in payload[:64] for m, payload in other_segments)
    omitted = ["C2PA manifest"] * has_c2pa
    omitted += _describe_trailer(trailer, b"".join(find_payloads(APP2, _MPF_PREFIX)[:1]))
    exif_blocks = [payload[1:] for payload in find_payloads(APP1, exif.PREFIX[:5])]
    # An EXIF block over 64 KB continues in segments that have no TIFF header.
    exif_blocks[1:] = [b for b in exif_blocks[1:] if not b.startswith(ifd.SIGNATURES)]
    resources = photoshop.parse_resources(b"".join(find_payloads(APP13, _PHOTOSHOP_PREFIX)))
    metadata = Metadata(
        icc_profile=b"".join(part[2:] for part in sorted(find_payloads(APP2, _ICC_PREFIX))) or None,
        resolution=_parse_resolution(b"".join(find_payloads(APP0, JFIF_PREFIX))),
        exif=b"".join(exif_blocks) or None,
        xmp=next(iter(find_payloads(APP1, _XMP_PREFIX)), None),
        iptc=photoshop.find_iptc(resources),
        comments=tuple(find_payloads(COM, b"")),
        photoshop_resources=resources,
        jpeg_segments=tuple(s for s in other_segments if not (has_c2pa and s[0] == APP11)),
        omitted=tuple(omitted),
    ).with_exif_fallbacks()
    if not metadata.icc_profile and exif.declares_adobe_rgb(exif.parse_exif(metadata.exif)):
        return replace(metadata, color_space=ADOBE_RGB)
    return metadata


def serialize_metadata(metadata: Metadata, color_mode: str) -> tuple[bytes, list[str]]:
    """The segments that follow SOI, and the names of the blocks that are too large for them."""
    segments: list[Segment] = []
    oversized = []
    # JFIF implies gray or YCbCr samples, but a CMYK file has no other place for its resolution.
    if color_mode != "CMYK" or metadata.resolution:
        segments.append((APP0, _create_jfif_payload(metadata.resolution)))
    for name, prefix, block in (
        ("EXIF", exif.PREFIX, metadata.exif),
        ("XMP", _XMP_PREFIX, metadata.xmp),
    ):
        if block and len(prefix) + len(block) > _MAX_PAYLOAD_BYTES:
            oversized.append(f"{name} over 64 KB")
        elif block:
            segments.append((APP1, prefix + block))
    icc_profile = metadata.resolve_icc_profile(color_mode == "L") or b""
    parts = list(_split(icc_profile, len(_ICC_PREFIX) + 2))
    if len(parts) > _MAX_ICC_SEGMENT_COUNT:
        oversized.append("ICC profile over 16 MB")
    else:
        for number, part in enumerate(parts, 1):
            segments.append((APP2, _ICC_PREFIX + bytes([number, len(parts)]) + part))
    resources = metadata.photoshop_resources
    if metadata.iptc and not photoshop.find_iptc(resources):
        resources += (photoshop.Resource(photoshop.IPTC_ID, metadata.iptc),)
    for part in _split(photoshop.serialize_resources(resources), len(_PHOTOSHOP_PREFIX)):
        segments.append((APP13, _PHOTOSHOP_PREFIX + part))
    segments += metadata.jpeg_segments
    segments += [(COM, part) for comment in metadata.comments for part in _split(comment, 0)]
    return b"".join(map(serialize_segment, segments)), oversized


def serialize_segment(segment: Segment) -> bytes:
    marker, payload = segment
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def _split(block: bytes, prefix_length: int) -> Iterator[bytes]:
    step = _MAX_PAYLOAD_BYTES - prefix_length
    return (block[start : start + step] for start in range(0, len(block), step))


def _parse_resolution(jfif: bytes) -> Resolution | None:
    if len(jfif) < 7:
        return None
    unit, x, y = struct.unpack_from(">BHH", jfif, 2)
    return create_resolution(x, y, _JFIF_UNITS.get(unit, "aspect"))


def _create_jfif_payload(resolution: Resolution | None) -> bytes:
    unit, x, y = 0, 1, 1
    if resolution and resolution.is_physical:
        unit = 2 if resolution.unit == "centimeter" else 1
        x, y = map(round, resolution.convert(_JFIF_UNITS[unit]))
    if resolution and not (unit and 0 < x <= 0xFFFF and 0 < y <= 0xFFFF):
        unit, (x, y) = 0, ifd.convert_to_ratio(resolution.x / resolution.y, 0xFFFF)
    return JFIF_PREFIX + struct.pack(">BBBHHBB", 1, 1, unit, max(x, 1), y, 0, 0)


def _describe_trailer(trailer: bytes, mpf: bytes) -> list[str]:
    """Name the data after the image. Previews are not named."""
    if not trailer.strip(b"\0\xff\r\n\xd9"):
        return []
    names = []
    if any(text in trailer for text in (b"hdrgm:", b"HDRGainMap", b"iso:ts:21496")):
        names.append("HDR gain map")
    if any(brand in trailer for brand in (b"ftypmp4", b"ftypiso", b"ftypqt")):
        names.append("motion-photo video")
    if names or not mpf:
        return names or ["data after the JPEG image"]
    # The second byte of each 16-byte entry's big-endian attribute is the image's class.
    entries = ifd.get_data(exif.parse_exif(mpf), _MP_ENTRY_TAG)
    classes = entries[16 + (1 if mpf.startswith(b"MM") else 2) :: 16]
    return ["additional MPO images"] if set(classes) - {_MP_THUMBNAIL_CLASS} else []
