"""OME-XML and ImageJ metadata, which a TIFF stores in its ImageDescription."""

import re
import struct
from dataclasses import replace

from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import ifd
from mscsr_tf.imaging.metadata.geometry import Scaling, format_number

_IMAGEJ_BYTE_COUNTS, _IMAGEJ_METADATA = 50838, 50839
_IMAGEJ_ROI_TYPES = (int.from_bytes(b"roi "), int.from_bytes(b"over"))

_NUMBER = rb"-?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:[eE][-+]?\d{1,2})?"
_OME_ROOT = re.compile(rb"<(?:\w+:)?OME[\s>]")
_OME_ELEMENT = re.compile(
    rb"<(?:\w+:)?(?:Pixels|Rectangle|Ellipse|Point|Line|Polyline|Polygon|Label|Mask|Transform)"
    rb"""\s(?:[^<>"']|"[^<"]*"|'[^<']*')*+>"""
)
_ATTRIBUTE = re.compile(rb"""(\s(\w+)\s*=\s*["'])([^"']*)""")


def identify_description(tags: ifd.Directory) -> str | None:
    """ "OME-XML", "ImageJ metadata", or None for any other ImageDescription."""
    description = ifd.get_data(tags, Tag.ImageDescription)
    if description.startswith((b"ImageJ=", b"SCIFIO=")):
        return "ImageJ metadata"
    return "OME-XML" if _OME_ROOT.search(description) else None


def scale_description(tags: ifd.Directory, scaling: Scaling) -> ifd.Directory:
    """Update sizes, pixel sizes and pixel coordinates. ImageJ's pixel size is the resolution."""
    if not (kind := identify_description(tags)):
        return tags
    entry = tags[Tag.ImageDescription]
    if kind == "OME-XML":
        text = _OME_ELEMENT.sub(lambda match: _scale_element(match[0], scaling), entry.data)
    else:
        factors = {b"x": scaling.x, b"y": scaling.y}
        text = re.sub(
            rb"(?m)^(([xy])origin=)(%s)$" % _NUMBER,
            lambda match: match[1] + format_number(float(match[3]) * factors[match[2]]),
            entry.data,
        )
    return tags | {Tag.ImageDescription: ifd.Entry(ifd.ASCII, text)}


def _scale_element(element: bytes, scaling: Scaling) -> bytes:
    factors = {b"PhysicalSizeX": 1 / scaling.x, b"PhysicalSizeY": 1 / scaling.y}
    factors |= dict.fromkeys(b"SizeX X X1 X2 Width RadiusX A02".split(), scaling.x)
    factors |= dict.fromkeys(b"SizeY Y Y1 Y2 Height RadiusY A12".split(), scaling.y)

    def scale_point(match: re.Match[bytes]) -> bytes:
        x, y = float(match[1]) * scaling.x, float(match[2]) * scaling.y
        return format_number(x) + b"," + format_number(y)

    def scale_attribute(match: re.Match[bytes]) -> bytes:
        markup, name, value = match.groups()
        if name == b"Points":
            value = re.sub(rb"(%s),(%s)" % (_NUMBER, _NUMBER), scale_point, value)
        elif name in factors and re.fullmatch(_NUMBER, value):
            number = float(value) * factors[name]
            value = format_number(round(number) if name.startswith(b"Size") else number)
        return markup + value

    return _ATTRIBUTE.sub(scale_attribute, element)


def mark_interleaved(tags: ifd.Directory) -> ifd.Directory:
    """For a planar OME-TIFF, whose samples are written interleaved."""
    if identify_description(tags) != "OME-XML":
        return tags
    text = tags[Tag.ImageDescription].data.replace(b'Interleaved="false"', b'Interleaved="true"')
    return tags | {Tag.ImageDescription: ifd.Entry(ifd.ASCII, text)}


def remove_imagej_rois(tags: ifd.Directory) -> ifd.Directory:
    """Remove selections and overlays, which hold pixel coordinates. Labels and LUTs are kept."""
    if not {_IMAGEJ_BYTE_COUNTS, _IMAGEJ_METADATA} <= tags.keys():
        return tags
    entry = tags[_IMAGEJ_METADATA]
    sizes = [max(0, int(size)) for size in tags[_IMAGEJ_BYTE_COUNTS].values]
    if not sizes or sizes[0] % 8 != 4 or sum(sizes) > len(entry.data):
        return tags
    # A magic number, then a type and a block count for each kind of block, then the blocks.
    record = struct.Struct(entry.byte_order + "II")
    header, blocks, block_sizes = entry.data[:4], [], []
    index, position = 1, sizes[0]
    for type, count in record.iter_unpack(entry.data[4 : sizes[0]]):
        group_sizes = sizes[index : index + count]
        if type not in _IMAGEJ_ROI_TYPES:
            header += record.pack(type, count)
            blocks.append(entry.data[position : position + sum(group_sizes)])
            block_sizes += group_sizes
        index, position = index + count, position + sum(group_sizes)
    if len(header) == sizes[0]:
        return tags
    if not blocks:
        return {t: e for t, e in tags.items() if t not in (_IMAGEJ_BYTE_COUNTS, _IMAGEJ_METADATA)}
    return tags | {
        _IMAGEJ_BYTE_COUNTS: ifd.create_entry(ifd.LONG, [len(header), *block_sizes]),
        _IMAGEJ_METADATA: replace(entry, type=ifd.BYTE, data=b"".join([header, *blocks])),
    }
