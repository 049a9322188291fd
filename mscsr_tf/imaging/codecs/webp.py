"""WebP."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from mscsr_tf.imaging.image import Header, Raster, convert_pillow_pixels
from mscsr_tf.imaging.metadata import Encoding, Metadata, exif
from mscsr_tf.imaging.profiles import convert_to_srgb

_KNOWN_CHUNK_TYPES = (
    b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ",
)  # fmt: skip
_FRAME_HEADER_BYTES = 16
# In lossless mode, the quality is the effort.
_LOSSLESS_EFFORT = 25


def read_header(file: BinaryIO) -> Header:
    image = WebPImageFile(file)
    header = Header("WEBP", image.size, image.mode, image.n_frames)
    return header.with_orientation(_read_metadata(image, file).orientation)


def decode(file: BinaryIO) -> Raster:
    image = WebPImageFile(file)
    return convert_pillow_pixels(image, _read_metadata(image, file))


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    # WebP stores gray as RGB, for which a gray profile is invalid.
    if raster.color_mode == "L":
        raster = convert_to_srgb(raster)
    options = raster.metadata.to_pillow_info()
    options |= {"quality": quality} if quality else {"lossless": True, "quality": _LOSSLESS_EFFORT}
    # Without `exact`, libwebp discards the colors under transparent pixels.
    raster.to_pillow().save(file, "WEBP", exact=True, **options)
    subsampling = raster.metadata.encoding.subsampling
    return ["chroma finer than 4:2:0"] if quality and subsampling and 1 in subsampling else []


def _read_metadata(image: WebPImageFile, file: BinaryIO) -> Metadata:
    types = set(_iter_chunk_types(file))
    is_lossless = b"VP8 " not in types
    return Metadata(
        encoding=Encoding(
            "WEBP", subsampling=None if is_lossless else (2, 2), is_lossless=is_lossless
        ),
        icc_profile=image.info.get("icc_profile") or None,
        exif=image.info.get("exif", b"").removeprefix(exif.PREFIX) or None,
        xmp=image.info.get("xmp") or None,
        omitted=("unknown WebP chunks",) * bool(types.difference(_KNOWN_CHUNK_TYPES)),
    ).with_exif_fallbacks()


def _iter_chunk_types(file: BinaryIO) -> Iterator[bytes]:
    """Includes the chunks inside an animation's frames."""
    file.seek(4)
    end = int.from_bytes(file.read(4), "little") + 8
    file.seek(12)
    while file.tell() < end and len(header := file.read(8)) == 8:
        yield header[:4]
        size = int.from_bytes(header[4:], "little")
        file.seek(_FRAME_HEADER_BYTES if header[:4] == b"ANMF" else size + size % 2, io.SEEK_CUR)
