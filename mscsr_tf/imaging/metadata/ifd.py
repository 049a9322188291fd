"""TIFF image file directories (IFDs), which EXIF uses too.

Values stay bytes. Pillow and tifffile decode text and vendor tags, which changes them on rewriting.
"""

import io
import struct
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from mscsr_tf.imaging.metadata.limits import validate_metadata_size

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SRATIONAL, DOUBLE = 1, 2, 3, 4, 5, 7, 10, 12
EXIF_IFD, GPS_IFD, INTEROP_IFD, MAKER_NOTE = 34665, 34853, 40965, 37500
HEADER_BYTES = 8
SIGNATURES = b"II*\0", b"MM\0*"

_DTYPES = {
    1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 10: "i4",
    11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8", 129: "u1",
}  # fmt: skip
_POINTER_TYPES = (13, 18)
# The subdirectories of each directory. None is the main directory.
_CHILD_TAGS: dict[int | None, tuple[int, ...]] = {
    None: (EXIF_IFD, GPS_IFD),
    EXIF_IFD: (INTEROP_IFD,),
}
_MAX_MAKER_NOTE_PADDING = 16_384


@dataclass(frozen=True)
class Entry:
    """One tag's value.

    Attributes:
        record_offset: Where the tag's record was in the parsed stream.
        data_offset: Where `data` was in the parsed stream.
        children: The subdirectory that the tag points to, if any.
    """

    type: int
    data: bytes
    byte_order: str = "<"
    record_offset: int = 0
    data_offset: int = 0
    children: "dict[int, Entry] | None" = None

    @property
    def count(self) -> int:
        return len(self.data) // _get_item_size(self.type)

    @property
    def values(self) -> list[float]:
        """The numbers. A rational with a denominator of 0, or a non-finite float, is 0."""
        numbers = np.frombuffer(self.data, self.byte_order + _DTYPES[self.type]).tolist()
        if self.type in (RATIONAL, SRATIONAL):
            return [n / d if d else 0 for n, d in zip(numbers[::2], numbers[1::2], strict=True)]
        return np.nan_to_num(numbers, posinf=0, neginf=0).tolist()

    def with_values(self, values: Sequence[float]) -> "Entry":
        """Keep the type, except that a SHORT that overflows becomes a LONG."""
        type = LONG if self.type == SHORT and max(values, default=0) > 0xFFFF else self.type
        return replace(self, type=type, data=create_entry(type, values, self.byte_order).data)

    def to_bytes(self, byte_order: str) -> bytes:
        dtype = _DTYPES[self.type]
        return (
            np.frombuffer(self.data, self.byte_order + dtype).astype(byte_order + dtype).tobytes()
        )


Directory = dict[int, Entry]


def create_entry(type: int, values: Sequence[float], byte_order: str = "<") -> Entry:
    dtype = np.dtype(byte_order + _DTYPES[type])
    if type in (RATIONAL, SRATIONAL):
        values = [term for value in values for term in convert_to_ratio(value, 2**31 - 1)]
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        values = [round(min(max(value, limits.min), limits.max)) for value in values]
    return Entry(type, np.array(values, dtype).tobytes(), byte_order)


def convert_to_ratio(value: float, max_term: int) -> tuple[int, int]:
    """The numerator and denominator, each at most `max_term`, that best approximate `value`."""
    from fractions import Fraction

    value = min(max(value, -max_term), max_term)
    max_denominator = max(1, int(max_term / max(abs(value), 1)))
    return Fraction(value).limit_denominator(max_denominator).as_integer_ratio()


def get_number(directory: Directory, tag: int, default: float = 0) -> float:
    """The first value of `tag`."""
    return next(iter(directory[tag].values), default) if tag in directory else default


def get_data(directory: Directory, tag: int) -> bytes:
    return directory[tag].data if tag in directory else b""


def get_children(directory: Directory, tag: int) -> Directory:
    return (directory[tag].children or {}) if tag in directory else {}


def _get_item_size(type: int) -> int:
    return int(_DTYPES[type][1]) * (2 if type in (RATIONAL, SRATIONAL) else 1)


class DirectoryReader:
    """Reads the directories of a TIFF or BigTIFF stream. Invalid entries are skipped."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._file_size = file.seek(0, io.SEEK_END)
        self._byte_count = 0
        header = self._read(0, 16).ljust(16, b"\0")
        self.byte_order = ">" if header.startswith(b"MM") else "<"
        is_big = header[:4] in (b"II+\0", b"MM\0+")
        self._count = struct.Struct(self.byte_order + ("Q" if is_big else "H"))
        self._offset = struct.Struct(self.byte_order + ("Q" if is_big else "I"))
        self._record = struct.Struct(self.byte_order + ("HHQ8s" if is_big else "HHI4s"))
        is_valid = header[:2] in (b"II", b"MM")
        self.first_offset = self._offset.unpack_from(header, self._offset.size)[0] * is_valid

    def read_directory(
        self, offset: int, skipped_tags: Container[int] = (), parent_tag: int | None = None
    ) -> Directory:
        directory: Directory = {}
        start = offset + self._count.size
        for index in range(self._read_entry_count(offset)):
            record_offset = start + index * self._record.size
            tag, type, count, field = self._record.unpack(
                self._read(record_offset, self._record.size)
            )
            if type not in _DTYPES or tag in directory or tag in skipped_tags:
                continue
            size = count * _get_item_size(type)
            data_offset = record_offset + self._record.size - len(field)
            if size > len(field):
                (data_offset,) = self._offset.unpack(field)
            if data_offset + size > self._file_size:
                continue
            self._byte_count += size
            validate_metadata_size(self._byte_count)
            data = self._read(data_offset, size)
            entry = Entry(type, data, self.byte_order, record_offset, data_offset)
            if tag in _CHILD_TAGS.get(parent_tag, ()):
                child_offset = int(get_number({tag: entry}, tag))
                if children := self.read_directory(child_offset, parent_tag=tag):
                    directory[tag] = replace(entry, children=children)
            elif type not in _POINTER_TYPES:
                directory[tag] = entry
        return directory

    def find_next_pointer(self, offset: int) -> int:
        """The position of the field that links the directory at `offset` to the next one."""
        return offset + self._count.size + self._read_entry_count(offset) * self._record.size

    def _read_entry_count(self, offset: int) -> int:
        space = self._file_size - offset - self._count.size
        if offset < HEADER_BYTES or space < 0:
            return 0
        (count,) = self._count.unpack(self._read(offset, self._count.size))
        return min(count, space // self._record.size, 0xFFFF)

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


def serialize_header(byte_order: str) -> bytes:
    """The header of a stream whose first directory follows immediately."""
    return SIGNATURES[byte_order == ">"] + struct.pack(byte_order + "I", 8)


def serialize_directory(
    directory: Directory, offset: int, byte_order: str, next_offset: int = 0
) -> bytes:
    """The directory, followed by its values and subdirectories, for the even position `offset`."""
    records = []
    values = bytearray()
    start = offset + 2 + 12 * len(directory) + 4
    # Many maker notes contain absolute offsets, so they are placed first, where they were.
    for tag in sorted(directory, key=lambda tag: (tag != MAKER_NOTE, tag != EXIF_IFD)):
        entry = directory[tag]
        if tag == MAKER_NOTE and 0 <= entry.data_offset - start <= _MAX_MAKER_NOTE_PADDING:
            values += bytes(entry.data_offset - start - len(values))
        position = start + len(values)
        pointer = struct.pack(byte_order + "I", position)
        if entry.children is not None:
            records.append((tag, LONG, 1, pointer))
            values += serialize_directory(entry.children, position, byte_order)
        elif len(data := entry.to_bytes(byte_order)) > 4:
            records.append((tag, entry.type, entry.count, pointer))
            values += data
        else:
            records.append((tag, entry.type, entry.count, data))
        values += bytes(len(values) % 2)
    return b"".join(
        [
            struct.pack(byte_order + "H", len(records)),
            *(struct.pack(byte_order + "HHI4s", *record) for record in sorted(records)),
            struct.pack(byte_order + "I", next_offset),
            values,
        ]
    )
