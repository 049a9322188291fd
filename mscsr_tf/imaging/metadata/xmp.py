"""XMP packets, edited as text so that all other bytes stay the same."""

import math
import re
from collections.abc import Callable

from mscsr_tf.imaging.metadata.geometry import Scaling, decompose_orientation, format_number

# A packet may bind a namespace to a prefix other than the usual one.
_NAMESPACES = {
    b"tiff": b"http://ns.adobe.com/tiff/1.0/",
    b"exif": b"http://ns.adobe.com/exif/1.0/",
    b"GPano": b"http://ns.google.com/photos/1.0/panorama/",
}
_MAX_PREFIX_COUNT = 8

# Thumbnails, and pointers to the gain map or video that followed the image in its file.
_STALE_PROPERTIES = (
    rb"(?:xmp|xap):Thumbnails|G?Container:Directory|hdrgm:\w+"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
)
_NUMBER = re.compile(rb"\s*(-?\d{1,18}(?:\.\d{1,18})?)(?:/([1-9]\d{0,18}))?\s*")
# Pairs of properties whose values trade places when the image is transposed.
_TRANSPOSED_PAIRS = (
    (b"tiff:XResolution", b"tiff:YResolution"),
    (b"exif:FocalPlaneXResolution", b"exif:FocalPlaneYResolution"),
    (b"stArea:x", b"stArea:y"),
    (b"stArea:w", b"stArea:h"),
)
_REGION_DIMENSIONS = re.compile(
    rb"<mwg-rs:AppliedToDimensions\b(?:[^<>]{0,999}/>|.{0,999}?</mwg-rs:AppliedToDimensions>)",
    re.DOTALL,
)


def read_orientation(packet: bytes) -> int:
    match = _compile_property(packet, b"tiff:Orientation").search(packet)
    return int(match[2]) if match and re.fullmatch(rb"[1-8]", match[2]) else 1


def reset_orientation(packet: bytes, orientation: int) -> bytes:
    """Follow pixels to which `orientation` was applied. Face regions move with them."""
    is_transposed, mirrors_x, mirrors_y = decompose_orientation(orientation)
    packet = _map_values(packet, b"tiff:Orientation", lambda _: b"1")
    for first, second in _TRANSPOSED_PAIRS if is_transposed else ():
        packet = _swap_values(packet, first, second)
    for name, is_mirrored in ((b"stArea:x", mirrors_x), (b"stArea:y", mirrors_y)):
        if is_mirrored:
            packet = _map_numbers(packet, name, lambda value: 1 - value)
    return packet


def scale_xmp(packet: bytes, scaling: Scaling) -> bytes:
    """Update sizes, densities and panorama geometry, and remove references to dropped data."""
    packet = _remove_stale_properties(packet)
    packet = _scale_axis(packet, scaling.x, scaling.new_size[0], b"X", b"Width", b"Left")
    packet = _scale_axis(packet, scaling.y, scaling.new_size[1], b"Y", b"Height", b"Top")

    def set_dimensions(match: re.Match[bytes]) -> bytes:
        text = _map_numbers(match[0], b"stDim:w", lambda _: scaling.new_size[0])
        return _map_numbers(text, b"stDim:h", lambda _: scaling.new_size[1])

    return _REGION_DIMENSIONS.sub(set_dimensions, packet, count=1)


def _scale_axis(
    packet: bytes, factor: float, length: int, axis: bytes, extent: bytes, edge: bytes
) -> bytes:
    image_extent = b"tiff:ImageWidth" if axis == b"X" else b"tiff:ImageLength"
    for name in (image_extent, b"exif:Pixel%sDimension" % axis):
        packet = _map_numbers(packet, name, lambda _: length)
    for name in (b"tiff:%sResolution" % axis, b"exif:FocalPlane%sResolution" % axis):
        packet = _map_numbers(packet, name, lambda value: value * factor)
    for name in (b"FullPano" + extent, b"CroppedAreaImage" + extent, b"CroppedArea" + edge):
        packet = _map_numbers(packet, b"GPano:%sPixels" % name, lambda v: round(v * factor))
    for name in (extent, edge):
        packet = _map_numbers(
            packet, b"GPano:LargestValidInteriorRect" + name, lambda v: round(v * factor)
        )
    return packet


def _compile_property(packet: bytes, name: bytes) -> re.Pattern[bytes]:
    """Matches an attribute or an element. Group 1 is the markup before the value, 2 the value."""
    prefix, local_name = name.split(b":")
    prefixes = [prefix]
    if prefix in _NAMESPACES:
        declaration = rb"""xmlns:(\w{1,64})\s*=\s*["']%s["']""" % re.escape(_NAMESPACES[prefix])
        prefixes += sorted(set(re.findall(declaration, packet)))[:_MAX_PREFIX_COUNT]
    qualified = rb"(?:%s):%s" % (b"|".join(prefixes), local_name)
    return re.compile(
        rb"""(\s%s\s*=\s*["']|<%s(?:\s[^<>]*)?(?<!/)>)([^"'<]*)""" % (qualified, qualified)
    )


def _map_values(packet: bytes, name: bytes, function: Callable[[bytes], bytes]) -> bytes:
    if name.split(b":")[1] not in packet:
        return packet
    return _compile_property(packet, name).sub(lambda match: match[1] + function(match[2]), packet)


def _map_numbers(packet: bytes, name: bytes, function: Callable[[float], float]) -> bytes:
    def map_number(text: bytes) -> bytes:
        if not (match := _NUMBER.fullmatch(text)):
            return text
        value = function(float(match[1]) / int(match[2] or 1))
        if not match[2]:
            return format_number(value)
        denominator = int(match[2])
        if not math.isclose(value * denominator, round(value * denominator)):
            denominator *= 10_000
        return b"%d/%d" % (round(value * denominator), denominator)

    return _map_values(packet, name, map_number)


def _swap_values(packet: bytes, first: bytes, second: bytes) -> bytes:
    first_values, second_values = (
        (match[2] for match in _compile_property(packet, name).finditer(packet))
        for name in (first, second)
    )
    swapped = _map_values(packet, first, lambda value: next(second_values, value))
    return _map_values(swapped, second, lambda value: next(first_values, value))


def _remove_stale_properties(packet: bytes) -> bytes:
    packet = re.sub(rb"""\s(?:%s)=(?:"[^"<]*"|'[^'<]*')""" % _STALE_PROPERTIES, b"", packet)
    parts, position = [], 0
    for opening in re.finditer(rb"<(%s)[\s>]" % _STALE_PROPERTIES, packet):
        if opening.start() < position:
            continue
        closing = b"</%s>" % opening[1]
        end = packet.find(closing, opening.end())
        if end < 0:
            break
        parts.append(packet[position : opening.start()])
        position = end + len(closing)
    return b"".join([*parts, packet[position:]])
