"""One module per file format. Each is imported on first use, with the libraries that it needs."""

import re
from importlib import import_module
from typing import BinaryIO, Protocol

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Header, Raster

_SIGNATURE_BYTES = 64
# By module, in order of precedence.
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "webp": rb"RIFF....WEBP",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "gif": rb"GIF8[79]a",
    "bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "avif": rb"....ftyp(?:avi[fs]|m[is]f1(?:....)+avi[fs])",
    "heic": rb"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)",
    "jpegxl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "jpeg2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "dds": rb"DDS \x7c\0\0\0",
    "netpbm": rb"P[1-7]\s",
    # TGA has no signature: these are the valid color map types, image types and depths.
    "tga": rb".(?:\0[\x02\x03\x0a\x0b]|\x01[\x01\x02\x09\x0a]).{13}[\x01\x08\x0f\x10\x18\x20]",
}
_ENCODER_MODULES = {"TIFF": "tiff_encoder", "JPEG XL": "jpegxl"}


class Decoder(Protocol):
    """Both functions receive the file at position 0."""

    def read_header(self, file: BinaryIO) -> Header: ...

    def decode(self, file: BinaryIO) -> Raster:
        """The first frame, with `metadata.orientation` not yet applied."""


class Encoder(Protocol):
    def encode(self, raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
        """Write `raster`, which the format can hold, losslessly if `quality` is None.

        Returns the names of what was lost, beyond the kinds of metadata that the format lacks.
        """


def find_decoder(file: BinaryIO) -> Decoder:
    signature = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not signature:
        raise InputError("the file is empty.")
    for module_name, pattern in _SIGNATURES.items():
        if re.match(pattern, signature, re.DOTALL):
            return import_module(f"{__name__}.{module_name}")
    raise InputError(
        "not a PNG, JPEG, WebP, AVIF, HEIC, JPEG XL, JPEG 2000, TIFF, BMP, GIF, TGA, Netpbm "
        "or DDS image."
    )


def load_encoder(format_name: str) -> Encoder:
    return import_module(f"{__name__}.{_ENCODER_MODULES.get(format_name, format_name.lower())}")
