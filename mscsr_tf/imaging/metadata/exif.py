"""EXIF blocks: TIFF streams that are patched in place, so that maker notes' offsets stay valid."""

import io
import struct
from collections.abc import Iterable, Sequence

from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import ifd
from mscsr_tf.imaging.metadata.geometry import Resolution, Scaling, Unit, create_resolution

PREFIX = b"Exif\0\0"

# The tags of a TIFF's main directory that EXIF defines too, apart from the pixels' layout.
DESCRIPTIVE_TAGS = {
    Tag.DocumentName, Tag.ImageDescription, Tag.Make, Tag.Model, Tag.PageName, Tag.Software,
    Tag.DateTime, Tag.Artist, Tag.HostComputer, Tag.Copyright, Tag.Rating, Tag.RatingPercent,
    Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject,
    Tag.TransferFunction, Tag.WhitePoint, Tag.PrimaryChromaticities, ifd.EXIF_IFD, ifd.GPS_IFD,
}  # fmt: skip

_DENSITY_TAGS = (
    (Tag.XResolution, Tag.YResolution),
    (Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution),
)
_UNITS: dict[float, Unit] = {2: "inch", 3: "centimeter"}
_INTEROP_INDEX = 1
_EMPTY_BLOCK_BYTES = 14

_Update = tuple[ifd.Entry, Sequence[float]]


def parse_exif(block: bytes | None) -> ifd.Directory:
    """The main directory, with its subdirectories. It is empty if `block` is damaged."""
    reader = ifd.DirectoryReader(io.BytesIO(block or b""))
    return reader.read_directory(reader.first_offset)


def is_damaged(block: bytes) -> bool:
    """Whether no tag can be read from a block that is longer than an empty directory."""
    return len(block) > _EMPTY_BLOCK_BYTES and not parse_exif(block)


def serialize_exif(directory: ifd.Directory, byte_order: str) -> bytes | None:
    if not directory:
        return None
    return ifd.serialize_header(byte_order) + ifd.serialize_directory(
        directory, ifd.HEADER_BYTES, byte_order
    )


def read_resolution(directory: ifd.Directory) -> Resolution | None:
    x, y = (ifd.get_number(directory, tag) for tag in (Tag.XResolution, Tag.YResolution))
    unit = _UNITS.get(ifd.get_number(directory, Tag.ResolutionUnit, 2), "aspect")
    return create_resolution(x, y, unit)


def declares_adobe_rgb(directory: ifd.Directory) -> bool:
    """Cameras mark Adobe RGB with the DCF option file index, and embed no profile."""
    exif_directory = ifd.get_children(directory, ifd.EXIF_IFD)
    interop_directory = ifd.get_children(exif_directory, ifd.INTEROP_IFD)
    return ifd.get_data(interop_directory, _INTEROP_INDEX).startswith(b"R03")


def reset_orientation(block: bytes, is_transposed: bool) -> bytes:
    entries = _flatten(parse_exif(block))
    updates: list[_Update] = [(entries[tag], [1]) for tag in {Tag.Orientation} & entries.keys()]
    for x_tag, y_tag in _DENSITY_TAGS:
        if is_transposed and x_tag in entries and y_tag in entries:
            x, y = entries[x_tag], entries[y_tag]
            updates += [(x, y.values), (y, x.values)]
    return _patch(block, updates)


def scale_exif(block: bytes, scaling: Scaling) -> bytes:
    """Update the sizes and densities, and remove the thumbnail."""
    block = _remove_thumbnail(block)
    directory = parse_exif(block)
    entries = _flatten(directory)
    width, height = scaling.new_size
    sizes = {
        Tag.ImageWidth: width,
        Tag.ImageLength: height,
        Tag.ExifImageWidth: width,
        Tag.ExifImageHeight: height,
    }
    factors = {
        Tag.FocalPlaneXResolution: [scaling.x],
        Tag.FocalPlaneYResolution: [scaling.y],
        # SubjectArea and SubjectLocation: x, y, and optionally width and height.
        0x9214: [scaling.x, scaling.y] * 2,
        0xA214: [scaling.x, scaling.y],
    }
    if ifd.get_number(directory, Tag.ResolutionUnit, 2) in _UNITS:
        factors |= {Tag.XResolution: [scaling.x], Tag.YResolution: [scaling.y]}
    updates: list[_Update] = [(entries[tag], [sizes[tag]]) for tag in sizes if tag in entries]
    updates += [
        (entry, [value * factor for value, factor in zip(entry.values, factors[tag], strict=False)])
        for tag, entry in entries.items()
        if tag in factors
    ]
    return _patch(block, updates)


def _flatten(directory: ifd.Directory) -> ifd.Directory:
    return directory | ifd.get_children(directory, ifd.EXIF_IFD)


def _patch(block: bytes, updates: Iterable[_Update]) -> bytes:
    patched = bytearray(block)
    written: dict[int, bytes] = {}
    for old, values in updates:
        if len(values) != old.count or list(values) == old.values or old.type == ifd.ASCII:
            continue
        new = old.with_values(values)
        offset = old.data_offset
        # Two tags may share one value, and a value that became LONG may not fit where it was.
        is_shared = written.setdefault(offset, new.data) != new.data
        if is_shared or len(new.data) > max(len(old.data), 4):
            patched += bytes(len(patched) % 2)
            offset = len(patched)
            struct.pack_into(old.byte_order + "I", patched, old.record_offset + 8, offset)
        struct.pack_into(old.byte_order + "H", patched, old.record_offset + 2, new.type)
        patched[offset : offset + len(new.data)] = new.data
    return bytes(patched)


def _remove_thumbnail(block: bytes) -> bytes:
    reader = ifd.DirectoryReader(io.BytesIO(block))
    pointer = reader.find_next_pointer(reader.first_offset)
    if reader.first_offset < ifd.HEADER_BYTES or pointer + 4 > len(block):
        return block
    directory = reader.read_directory(
        struct.unpack_from(reader.byte_order + "I", block, pointer)[0]
    )
    if not directory:
        return block
    block = block[:pointer] + bytes(4) + block[pointer + 4 :]
    start = int(ifd.get_number(directory, Tag.JpegIFOffset))
    end = start + int(ifd.get_number(directory, Tag.JpegIFByteCount))
    if not (pointer < start < end and block.startswith(b"\xff\xd8", start)):
        return block
    suffix = block[end:]
    return block[:start] + (bytes(end - start) + suffix if suffix.strip(b"\0") else b"")
