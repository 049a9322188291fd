"""ISO base media boxes, which AVIF, JPEG XL and JPEG 2000 files consist of."""

from collections.abc import Iterator

Buffer = bytes | memoryview


def iter_boxes(content: Buffer) -> Iterator[tuple[bytes, memoryview]]:
    """Each box's type and payload, until the content ends or a size is invalid."""
    view, position = memoryview(content), 0
    while position + 8 <= len(view):
        size, header_size = int.from_bytes(view[position : position + 4]), 8
        if size == 1:
            size, header_size = int.from_bytes(view[position + 8 : position + 16]), 16
        elif size == 0:
            size = len(view) - position
        if size < header_size:
            return
        type = bytes(view[position + 4 : position + 8])
        yield type, view[position + header_size : position + size]
        position += size


def find_box(content: Buffer, *path: bytes) -> memoryview:
    """The payload of the first box along `path`. It is empty if there is none."""
    payload = memoryview(content)
    for expected_type in path:
        matches = (data for type, data in iter_boxes(payload) if type == expected_type)
        payload = next(matches, memoryview(b""))
    return payload


def serialize_box(type: bytes, *parts: Buffer) -> bytes:
    return b"".join([(8 + sum(map(len, parts))).to_bytes(4), type, *parts])


def parse_exif_payload(payload: Buffer) -> bytes:
    """HEIF and JPEG XL precede an EXIF block with the offset of its TIFF header."""
    return bytes(payload[4 + int.from_bytes(payload[:4]) :])
