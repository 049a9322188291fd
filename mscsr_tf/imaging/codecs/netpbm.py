"""PBM, PGM, PPM and PAM. Pillow reduces 16-bit color to 8 bits, and reads no PAM."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL.PpmImagePlugin import PpmImageFile

from mscsr_tf.imaging.image import (
    MODES_BY_CHANNELS,
    Header,
    Raster,
    convert_pillow_pixels,
    rescale_samples,
)
from mscsr_tf.imaging.metadata import Encoding, Metadata
from mscsr_tf.imaging.profiles import remove_profile

_MAX_HEADER_BYTES = 2**20
_COMMENT = re.compile(rb"#([^\r\n]*)")
_FIELD = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_BITMAP_HEADER = re.compile(rb"P[14]" + _FIELD * 2 + rb"\s")
_HEADER = re.compile(rb"P[2356]" + _FIELD * 3 + rb"\s")
_PAM_END = b"\nENDHDR\n"


class _Layout(NamedTuple):
    text: bytes
    width: int
    height: int
    max_value: int
    channel_count: int
    mode: str

    @property
    def bit_depth(self) -> int:
        return max(self.max_value.bit_length(), 8)


def read_header(file: BinaryIO) -> Header:
    layout = _read_layout(file)
    return Header(
        "Netpbm",
        (layout.width, layout.height),
        layout.mode,
        bit_depth=layout.bit_depth,
        extra_band_count=layout.channel_count - len(layout.mode),
    )


def decode(file: BinaryIO) -> Raster:
    layout = _read_layout(file)
    comments = tuple(_COMMENT.findall(layout.text))
    metadata = Metadata(encoding=Encoding("Netpbm", layout.bit_depth), comments=comments)
    if layout.text.startswith((b"P1", b"P4")):
        file.seek(0)
        return convert_pillow_pixels(PpmImageFile(file), metadata)
    file.seek(len(layout.text))
    shape = layout.height, layout.width, layout.channel_count
    sample_count = int(np.prod(shape))
    if layout.text.startswith((b"P2", b"P3")):
        samples = np.fromstring(_COMMENT.sub(b"", file.read()), np.uint16, sep=" ")
    else:
        dtype = np.dtype("u1" if layout.bit_depth == 8 else ">u2")
        samples = np.frombuffer(file.read(sample_count * dtype.itemsize), dtype)
    if len(samples) < sample_count:
        raise ValueError("image file is truncated")
    if re.match(rb"\s*P[1-7]\s", file.read(8)):
        raise NotImplementedError("a sequence of Netpbm images")
    max_value = 255 if layout.bit_depth == 8 else 65535
    pixels = rescale_samples(samples[:sample_count].reshape(shape), layout.max_value, max_value)
    return Raster(pixels, layout.mode, metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    if raster.bit_depth == 8:
        raster, omitted = remove_profile(raster)
    else:
        omitted = ["color profile"] * bool(raster.metadata.resolve_icc_profile())
    max_value = 2**raster.bit_depth - 1
    file.write(b"P5\n" if raster.mode == "L" else b"P6\n")
    for comment in raster.metadata.comments:
        file.writelines(b"#%s\n" % line for line in comment.splitlines())
    file.write(b"%d %d\n%d\n" % (*raster.size, max_value))
    pixels = raster.pixels
    if raster.bit_depth > 8:
        pixels = rescale_samples(pixels, 65535, max_value)
    file.writelines(row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    return omitted


def _read_layout(file: BinaryIO) -> _Layout:
    head = file.read(_MAX_HEADER_BYTES)
    if match := _BITMAP_HEADER.match(head):
        return _Layout(match[0], int(match[1]), int(match[2]), 1, 1, "L")
    if match := _HEADER.match(head):
        text, (width, height, max_value) = match[0], map(int, match.groups())
        channel_count = 3 if text.startswith((b"P3", b"P6")) else 1
        mode = MODES_BY_CHANNELS[channel_count]
    elif head.startswith(b"P7") and _PAM_END in head:
        text = head[: head.index(_PAM_END) + len(_PAM_END)]
        fields = dict(re.findall(rb"(?m)^([A-Z]+)[ \t]+(\w+)", text))
        width, height, max_value, channel_count = (
            int(fields.get(name, 0)) for name in (b"WIDTH", b"HEIGHT", b"MAXVAL", b"DEPTH")
        )
        tuple_type = fields.get(b"TUPLTYPE", b"")
        mode = next((mode for mode in ("RGB", "CMYK") if tuple_type.startswith(mode.encode())), "L")
        mode += "A" * tuple_type.endswith(b"_ALPHA")
    else:
        raise ValueError("invalid header")
    if not 0 < max_value <= 65535 or channel_count < len(mode):
        raise ValueError(f"invalid maximum value {max_value} or depth {channel_count}")
    return _Layout(text, width, height, max_value, channel_count, mode)
