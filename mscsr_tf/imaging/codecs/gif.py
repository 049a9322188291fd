"""GIF."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.GifImagePlugin import GifImageFile

from mscsr_tf.imaging.image import Header, Raster, convert_pillow_pixels
from mscsr_tf.imaging.metadata import Encoding, Metadata
from mscsr_tf.imaging.metadata.geometry import create_resolution
from mscsr_tf.imaging.profiles import remove_profile

_COMMENT, _APPLICATION = b"!\xfe", b"!\xff"
_ICC_IDENTIFIER, _XMP_IDENTIFIER = b"\x0bICCRGBG1012", b"\x0bXMP DataXMP"
_PALETTE_SIZE = 256


def read_header(file: BinaryIO) -> Header:
    image = GifImageFile(file)
    has_alpha = image.has_transparency_data or image.tile[0].extents != (0, 0, *image.size)
    return Header("GIF", image.size, "RGBA" if has_alpha else "RGB", image.n_frames)


def decode(file: BinaryIO) -> Raster:
    metadata = _read_metadata(file)
    file.seek(0)
    image = GifImageFile(file)
    box = image.tile[0].extents
    if box == (0, 0, *image.size):
        return convert_pillow_pixels(image, metadata)
    # Pillow fills the canvas around the frame with palette entry 0. Browsers leave it transparent.
    canvas = Image.new("RGBA", image.size)
    canvas.paste(image.convert("RGBA").crop(box), box)
    return convert_pillow_pixels(canvas, metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    raster, omitted = remove_profile(raster)
    is_transparent = raster.is_transparent
    color_count = _PALETTE_SIZE - is_transparent
    rgb = raster.without_alpha().to_pillow().convert("RGB")
    image = rgb.quantize(color_count)
    if not rgb.getcolors(color_count):
        omitted.append(f"colors beyond {_PALETTE_SIZE}")
    if is_transparent:
        alpha = raster.alpha[..., 0]
        palette = bytes(image.getpalette() or []).ljust(3 * _PALETTE_SIZE, b"\0")
        image = Image.fromarray(np.where(alpha < 128, np.uint8(color_count), np.asarray(image)))
        image.putpalette(palette)
        image.info["transparency"] = color_count
        if ((alpha > 0) & (alpha < 255)).any():
            omitted.append("partial transparency")
    image.save(file, "GIF", interlace=False, comment=b"\n".join(raster.metadata.comments))
    return omitted


def _read_metadata(file: BinaryIO) -> Metadata:
    icc_profile, xmp, comments = None, None, []
    for label, blocks in _iter_extensions(file):
        if label == _COMMENT:
            comments.append(b"".join(block[1:] for block in blocks))
        elif label == _APPLICATION and blocks[:1] == [_ICC_IDENTIFIER]:
            icc_profile = b"".join(block[1:] for block in blocks[1:])
        elif label == _APPLICATION and blocks[:1] == [_XMP_IDENTIFIER]:
            # XMP is stored without size bytes. A trailer, which starts with 1, ends the blocks.
            xmp = b"".join(blocks[1:]).partition(b"\1")[0]
    file.seek(12)
    aspect = file.read(1)[0]
    return Metadata(
        encoding=Encoding("GIF"),
        icc_profile=icc_profile or None,
        resolution=create_resolution(64, aspect + 15, "aspect") if aspect else None,
        xmp=xmp or None,
        comments=tuple(comments),
    )


def _iter_extensions(file: BinaryIO) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each extension's label and sub-blocks, which include their size bytes."""

    def skip_color_table(flags: int) -> None:
        file.seek(3 * 2 ** (flags % 8 + 1) * (flags >> 7), io.SEEK_CUR)

    def read_blocks() -> list[bytes]:
        blocks = []
        while (size := file.read(1)).strip(b"\0"):
            blocks.append(size + file.read(size[0]))
        return blocks

    file.seek(10)
    skip_color_table(int.from_bytes(file.read(3)[:1]))
    while (introducer := file.read(1)) in (b"!", b","):
        if introducer == b"!":
            yield introducer + file.read(1), read_blocks()
        else:
            skip_color_table(int.from_bytes(file.read(9)[8:]))
            file.read(1)
            read_blocks()
