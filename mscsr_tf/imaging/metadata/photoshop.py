"""Photoshop image resources, which JPEG and TIFF files embed. One of them holds IPTC."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from mscsr_tf.imaging.metadata.geometry import Scaling

IPTC_ID = 0x0404
_RESOLUTION_ID = 0x03ED
_THUMBNAIL_IDS = (0x0409, 0x040C)
# For each axis: pixels per inch in 16.16 fixed point, then two display units.
_RESOLUTION = struct.Struct(">I4sI4s")


class Resource(NamedTuple):
    """`name` is a Pascal string, padded to an even length."""

    id: int
    data: bytes
    name: bytes = b"\0\0"
    signature: bytes = b"8BIM"


def parse_resources(block: bytes) -> tuple[Resource, ...]:
    resources, position = [], 0
    while position + 12 <= len(block) and block[position : position + 4].isalnum():
        signature, id, name_length = struct.unpack_from(">4sHB", block, position)
        name_end = position + 6 + (name_length + 2) // 2 * 2
        size = int.from_bytes(block[name_end : name_end + 4])
        end = name_end + 4 + size
        if end > len(block):
            break
        name = block[position + 6 : name_end]
        resources.append(Resource(id, block[name_end + 4 : end], name, signature))
        position = end + size % 2
    return tuple(resources)


def serialize_resources(resources: Iterable[Resource]) -> bytes:
    return b"".join(
        signature + id.to_bytes(2) + name + len(data).to_bytes(4) + data + bytes(len(data) % 2)
        for id, data, name, signature in resources
    )


def find_iptc(resources: Iterable[Resource]) -> bytes | None:
    return next((resource.data for resource in resources if resource.id == IPTC_ID), None)


def scale_resources(resources: Iterable[Resource], scaling: Scaling) -> tuple[Resource, ...]:
    """Update the resolution, and remove thumbnails."""
    scaled = []
    for resource in resources:
        if resource.id == _RESOLUTION_ID and len(resource.data) == _RESOLUTION.size:
            x, x_units, y, y_units = _RESOLUTION.unpack(resource.data)
            x, y = (min(round(value), 2**31 - 1) for value in (x * scaling.x, y * scaling.y))
            resource = resource._replace(data=_RESOLUTION.pack(x, x_units, y, y_units))
        if resource.id not in _THUMBNAIL_IDS:
            scaled.append(resource)
    return tuple(scaled)
