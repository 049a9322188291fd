"""The items and properties in an AVIF's meta box (ISO/IEC 23008-12).

imagecodecs, which encodes more than 8 bits, handles no EXIF or XMP, and Pillow rewrites EXIF.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.metadata.boxes import (
    Buffer,
    find_box,
    iter_boxes,
    parse_exif_payload,
    serialize_box,
)
from mscsr_tf.imaging.metadata.geometry import create_resolution
from mscsr_tf.imaging.metadata.ifd import convert_to_ratio
from mscsr_tf.imaging.metadata.limits import validate_metadata_size

_HDR_PROPERTY_TYPES = (b"clli", b"mdcv")
# The version and flags that start a "full" box.
_VERSION_0 = bytes(4)
_XMP_ITEM_TYPE = b"mimeXMP\0application/rdf+xml\0"
# The EXIF orientation, by mirror axis and then by counterclockwise quarter turns.
_ORIENTATIONS = {None: (1, 8, 3, 6), 0: (4, 5, 2, 7), 1: (2, 7, 4, 5)}
_MAX_EXTENT_COUNT = 65_536

# For each item ID: whether offsets refer to the idat box, and each extent's offset and length.
_Locations = dict[int, tuple[bool, list[tuple[int, int]]]]


def parse_metadata(content: bytes) -> Metadata:
    """The primary item's EXIF, XMP, orientation, pixel aspect ratio and HDR properties."""
    meta = find_box(content, b"meta")[4:]
    item_types = dict(_iter_item_types(meta))
    locations = _parse_locations(find_box(meta, b"iloc"))

    def read_item(expected_type: bytes) -> bytes:
        for item_id, (is_inline, extents) in locations.items():
            if item_types.get(item_id) == expected_type:
                data = find_box(meta, b"idat") if is_inline else memoryview(content)
                parts = [data[offset : offset + length] for offset, length in extents]
                validate_metadata_size(sum(map(len, parts)))
                return b"".join(parts)
        return b""

    properties = _parse_primary_properties(meta)
    spacing = properties.get(b"pasp", b"")
    metadata = Metadata(
        exif=parse_exif_payload(read_item(b"Exif")) or None,
        xmp=read_item(b"mime") or None,
        resolution=create_resolution(
            int.from_bytes(spacing[4:8]), int.from_bytes(spacing[:4]), "aspect"
        ),
        heif_properties=tuple(
            serialize_box(type, properties[type])
            for type in _HDR_PROPERTY_TYPES
            if type in properties
        ),
        omitted=("HDR gain map",) * (b"tmap" in item_types.values())
        + ("additional AVIF images",) * _has_independent_images(meta, item_types),
    )
    # The rotation and mirroring properties override EXIF.
    quarter_turns = int.from_bytes(properties.get(b"irot", b"")) % 4
    mirror_axis = int.from_bytes(properties[b"imir"]) % 2 if b"imir" in properties else None
    orientation = _ORIENTATIONS[mirror_axis][quarter_turns]
    return replace(metadata.with_exif_fallbacks(), orientation=orientation)


def parse_crop(content: bytes, width: int, height: int) -> tuple[range, range]:
    """The rows and columns of the clean aperture, with which encoders crop their padding."""
    aperture = _parse_primary_properties(find_box(content, b"meta")[4:]).get(b"clap", b"")
    if len(aperture) != 32:
        return range(height), range(width)
    terms = struct.unpack(">8i", aperture)
    crop_width, crop_height, x, y = (n / (d or 1) for n, d in batched(terms, 2))

    def compute_range(length: int, crop_length: float, center_offset: float) -> range:
        start = max(round((length - crop_length) / 2 + center_offset), 0)
        return range(length)[start : start + round(crop_length)] or range(length)

    return compute_range(height, crop_height, y), compute_range(width, crop_width, x)


def insert_metadata(content: bytes, metadata: Metadata) -> list[Buffer]:
    """Add `metadata` to a still image that libavif wrote. Returns the parts of the new file."""
    items = [(b"ExifExif\0", bytes(4) + metadata.exif)] if metadata.exif else []
    items += [(_XMP_ITEM_TYPE, metadata.xmp)] if metadata.xmp else []
    properties = list(metadata.heif_properties)
    if (resolution := metadata.resolution) and not resolution.is_physical:
        spacing = convert_to_ratio(resolution.y / resolution.x, 0xFFFF)
        properties.append(serialize_box(b"pasp", struct.pack(">II", *spacing)))
    if not items and not properties:
        return [content]

    boxes = {type: bytes(data) for type, data in iter_boxes(find_box(content, b"meta")[4:])}
    primary_id = boxes[b"pitm"][4:]
    payloads: dict[int, Buffer] = {
        item_id: memoryview(content)[offset : offset + length]
        for item_id, (_, [(offset, length)]) in _parse_locations(boxes[b"iloc"]).items()
    }
    for item_type, payload in items:
        item_id = max(payloads) + 1
        payloads[item_id] = payload
        entry = serialize_box(b"infe", struct.pack(">B3xHH", 2, item_id, 0), item_type)
        boxes[b"iinf"] = _VERSION_0 + len(payloads).to_bytes(2) + boxes[b"iinf"][6:] + entry
        reference = serialize_box(b"cdsc", struct.pack(">HH", item_id, 1), primary_id)
        boxes[b"iref"] = boxes.get(b"iref", _VERSION_0) + reference
    boxes[b"iprp"] = _add_properties(boxes[b"iprp"], properties)

    def serialize_head(data_offset: int) -> bytes:
        locations = _VERSION_0 + struct.pack(">BBH", 0x44, 0, len(payloads))
        for item_id, payload in payloads.items():
            locations += struct.pack(">HHHII", item_id, 0, 1, data_offset, len(payload))
            data_offset += len(payload)
        children = [serialize_box(*box) for box in (boxes | {b"iloc": locations}).items()]
        return (
            serialize_box(b"ftyp", find_box(content, b"ftyp"))
            + serialize_box(b"meta", _VERSION_0, *children)
            + struct.pack(">I4s", 8 + sum(map(len, payloads.values())), b"mdat")
        )

    return [serialize_head(len(serialize_head(0))), *payloads.values()]


def _add_properties(iprp: bytes, properties: list[bytes]) -> bytes:
    """Associate `properties` with the first item, which is the primary one in libavif's files."""
    container, associations = find_box(iprp, b"ipco"), bytearray(find_box(iprp, b"ipma"))
    first_index = len(list(iter_boxes(container))) + 1
    # After the version, the entry count and the item ID comes the number of associations.
    end = 11 + associations[10]
    associations[10] += len(properties)
    associations[end:end] = range(first_index, first_index + len(properties))
    return serialize_box(b"ipco", container, *properties) + serialize_box(
        b"ipma", bytes(associations)
    )


def _parse_primary_properties(meta: Buffer) -> dict[bytes, memoryview]:
    properties = list(iter_boxes(find_box(meta, b"iprp", b"ipco")))
    primary_id = int.from_bytes(find_box(meta, b"pitm")[4:])
    stream = io.BytesIO(find_box(meta, b"iprp", b"ipma"))
    version, _, _, flags = stream.read(8).ljust(8, b"\0")[:4]
    while item_id := stream.read(4 if version else 2):
        count = int.from_bytes(stream.read(1))
        # The high bit marks an essential property. Indices start at 1.
        size, mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
        indices = [int.from_bytes(stream.read(size)) & mask for _ in range(count)]
        if int.from_bytes(item_id) == primary_id:
            return dict(properties[index - 1] for index in indices if 0 < index <= len(properties))
    return {}


def _has_independent_images(meta: Buffer, item_types: dict[int, bytes]) -> bool:
    """Whether an image is neither the primary one, nor a tile, alpha plane or thumbnail."""
    excluded_ids = {int.from_bytes(find_box(meta, b"pitm")[4:])}
    iref = find_box(meta, b"iref")
    id_size = 4 if any(iref[:1]) else 2
    for type, data in iter_boxes(iref[4:]):
        if type in (b"auxl", b"thmb"):
            excluded_ids.add(int.from_bytes(data[:id_size]))
        elif type == b"dimg":
            excluded_ids.update(map(int.from_bytes, batched(data[id_size + 2 :], id_size)))
    return any(item_types[id] in (b"av01", b"grid") for id in item_types.keys() - excluded_ids)


def _iter_item_types(meta: Buffer) -> Iterator[tuple[int, bytes]]:
    info = find_box(meta, b"iinf")
    for _, entry in iter_boxes(info[6 if info[:1] == b"\0" else 8 :]):
        id_end = 6 if entry[:1] == b"\2" else 8
        yield int.from_bytes(entry[4:id_end]), bytes(entry[id_end + 2 : id_end + 6])


def _parse_locations(iloc: Buffer) -> _Locations:
    stream = io.BytesIO(iloc)

    def read_integer(size: int) -> int:
        return int.from_bytes(stream.read(size))

    version = read_integer(4) >> 24
    offset_size, length_size = divmod(read_integer(1), 16)
    base_size, index_size = divmod(read_integer(1), 16)
    id_size = 2 if version < 2 else 4
    locations: _Locations = {}
    total_count = 0
    for _ in range(min(read_integer(id_size), len(iloc))):
        item_id = read_integer(id_size)
        is_inline = version > 0 and read_integer(2) & 15 == 1
        read_integer(2)
        base_offset, extent_count = read_integer(base_size), read_integer(2)
        total_count += extent_count
        if total_count > _MAX_EXTENT_COUNT:
            break
        extents = []
        for _ in range(extent_count):
            read_integer(index_size if version else 0)
            extents.append((base_offset + read_integer(offset_size), read_integer(length_size)))
        locations[item_id] = is_inline, extents
    return locations
