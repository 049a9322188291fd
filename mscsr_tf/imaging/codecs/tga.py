"""TGA. Its ID field is treated as a comment."""

import io
from typing import BinaryIO

from PIL.TgaImagePlugin import TgaImageFile

from mscsr_tf.imaging.image import Header, Raster, convert_pillow_pixels
from mscsr_tf.imaging.metadata import Encoding, Metadata
from mscsr_tf.imaging.profiles import remove_profile

_FOOTER_BYTES = 26
_FOOTER_SIGNATURE = b"TRUEVISION-XFILE.\0"
_MAX_ID_BYTES = 255


def read_header(file: BinaryIO) -> Header:
    image = TgaImageFile(file)
    return Header("TGA", image.size, "RGBA" if image.has_transparency_data else "RGB")


def decode(file: BinaryIO) -> Raster:
    depth, descriptor = file.read(18)[16:]
    file.seek(max(file.seek(0, io.SEEK_END) - _FOOTER_BYTES, 0))
    footer = file.read()
    has_extension = footer.endswith(_FOOTER_SIGNATURE) and any(footer[:8])
    file.seek(0)
    image = TgaImageFile(file)
    comment = image.info.get("id_section")
    metadata = Metadata(
        encoding=Encoding("TGA"),
        comments=(comment,) if comment else (),
        omitted=("TGA extension area",) * has_extension,
    )
    raster = convert_pillow_pixels(image, metadata)
    # The descriptor counts the alpha bits. Writers leave unused ones at 0.
    is_alpha_unused = descriptor % 16 == 0 and (
        (depth == 16 and raster.mode == "RGBA") or not raster.alpha.any()
    )
    return raster.without_alpha() if is_alpha_unused else raster


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    raster, omitted = remove_profile(raster)
    comment = b"\n".join(raster.metadata.comments)
    if len(comment) > _MAX_ID_BYTES:
        comment = b""
        omitted.append("comments")
    raster.to_pillow().save(file, "TGA", id_section=comment)
    return omitted
