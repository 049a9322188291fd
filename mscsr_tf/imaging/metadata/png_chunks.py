"""PNG chunks: their framing, their text, and those that hold sizes."""

import io
import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from mscsr_tf.imaging.metadata.geometry import Scaling, format_number
from mscsr_tf.imaging.metadata.limits import MAX_METADATA_BYTES, validate_metadata_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
TEXT_TYPES = (b"tEXt", b"zTXt", b"iTXt")

# What precedes the payload: the keyword, compression fields, and iTXt's language fields.
_PAYLOAD_PREFIXES = {
    b"tEXt": re.compile(rb"[^\0]*\0"),
    b"zTXt": re.compile(rb"[^\0]*\0\0"),
    b"iCCP": re.compile(rb"[^\0]*\0\0"),
    b"iTXt": re.compile(rb"[^\0]*\0[\0\1].[^\0]*\0[^\0]*\0", re.DOTALL),
}
# Chunks that start with pairs of x and y in pixels, with the number of pairs.
_PIXEL_PAIR_COUNTS = {b"oFFs": 1, b"vpAg": 1, b"grAb": 1, b"caNv": 2}
_PIXEL_SIZE = re.compile(rb"(.)([\d.]{1,30}(?:[eE][-+]?\d+)?)\0([\d.]{1,30}(?:[eE][-+]?\d+)?)")


class Chunk(NamedTuple):
    type: bytes
    data: bytes

    @property
    def keyword(self) -> bytes | None:
        """The keyword of a text chunk."""
        return self.data[:80].partition(b"\0")[0] if self.type in TEXT_TYPES else None

    def read_payload(self) -> bytes | None:
        """The decompressed text or profile. None if the chunk is damaged."""
        if not (match := _PAYLOAD_PREFIXES[self.type].match(self.data)):
            return None
        payload = self.data[match.end() :]
        if self._is_compressed():
            try:
                payload = zlib.decompressobj().decompress(payload, MAX_METADATA_BYTES + 1)
            except zlib.error:
                return None
            validate_metadata_size(len(payload))
        return payload

    def with_payload(self, payload: bytes) -> "Chunk":
        """The same kind of chunk, with the same keyword and compression."""
        match = _PAYLOAD_PREFIXES[self.type].match(self.data)
        if not match or payload == self.read_payload():
            return self
        payload = zlib.compress(payload) if self._is_compressed() else payload
        return Chunk(self.type, match[0] + payload)

    def serialize(self) -> bytes:
        checksum = zlib.crc32(self.data, zlib.crc32(self.type))
        return len(self.data).to_bytes(4) + self.type + self.data + checksum.to_bytes(4)

    def _is_compressed(self) -> bool:
        if self.type == b"iTXt":
            return self.data[self.data.index(0) + 1] == 1
        return self.type != b"tEXt"


def iter_chunks(file: BinaryIO, skip_pixels: bool = False) -> Iterator[Chunk]:
    """The chunks before IEND, or before the end of a truncated file. Checksums are not verified."""
    file_size = file.seek(0, io.SEEK_END)
    position = len(SIGNATURE)
    while position + 8 <= file_size:
        file.seek(position)
        size, type = struct.unpack(">I4s", file.read(8))
        if type == b"IEND" or not type.isalpha():
            return
        is_skipped = type == b"fdAT" or (skip_pixels and type == b"IDAT")
        yield Chunk(type, b"" if is_skipped else file.read(min(size, file_size - position)))
        position += 12 + size


def scale_chunks(chunks: Iterable[Chunk], scaling: Scaling) -> tuple[Chunk, ...]:
    """Update offsets, canvas sizes and sCAL's pixel size."""
    return tuple(Chunk(chunk.type, _scale_data(*chunk, scaling)) for chunk in chunks)


def _scale_data(type: bytes, data: bytes, scaling: Scaling) -> bytes:
    if type == b"sCAL" and (match := _PIXEL_SIZE.fullmatch(data)):
        try:
            width, height = float(match[2]) / scaling.x, float(match[3]) / scaling.y
        except ValueError:
            return data
        return match[1] + format_number(width) + b"\0" + format_number(height)
    pair_count = _PIXEL_PAIR_COUNTS.get(type, 0)
    layout = struct.Struct(f">{2 * pair_count}i")
    # A final byte other than 0 selects a physical unit.
    if not pair_count or len(data) < layout.size or any(data[layout.size :]):
        return data
    pairs = zip(layout.unpack_from(data), [scaling.x, scaling.y] * pair_count, strict=True)
    values = [round(min(max(value * factor, -(2**31)), 2**31 - 1)) for value, factor in pairs]
    return layout.pack(*values) + data[layout.size :]
