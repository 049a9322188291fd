"""The metadata of a Pillow image that a caller opened or created."""

import contextlib
import struct

from PIL import Image
from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import Metadata, exif
from mscsr_tf.imaging.metadata.color_space import convert_code_points, convert_png_parameters
from mscsr_tf.imaging.metadata.geometry import create_resolution

# Pillow reports damaged or mistyped EXIF with any of these.
_EXIF_ERRORS = (
    OSError, ValueError, TypeError, KeyError, AttributeError, SyntaxError, ArithmeticError,
    struct.error,
)  # fmt: skip


def read_pillow_metadata(image: Image.Image) -> Metadata:
    info = image.info
    block, orientation = info.get("exif"), 1
    with contextlib.suppress(*_EXIF_ERRORS):
        tags = image.getexif()
        orientation = tags.get(Tag.Orientation, 1)
        if not block and tags:
            directory = exif.parse_exif(tags.tobytes().removeprefix(exif.PREFIX))
            descriptive = {tag: directory[tag] for tag in directory.keys() & exif.DESCRIPTIVE_TAGS}
            block = exif.serialize_exif(descriptive, "<")
    color_space = None
    if nclx := info.get("nclx_profile"):
        color_space = convert_code_points(nclx["color_primaries"], nclx["transfer_characteristics"])
    elif image.format == "PNG" and "srgb" not in info:
        color_space = convert_png_parameters(info.get("gamma"), info.get("chromaticity"))
    x, y = map(float, info.get("dpi", (0, 0)))
    comment = _convert_to_bytes(info.get("comment"))
    return Metadata(
        orientation=orientation if orientation in range(1, 9) else 1,
        icc_profile=info.get("icc_profile") or None,
        color_space=color_space,
        resolution=create_resolution(x, y, "inch") if min(x, y) > 1 else None,
        exif=block.removeprefix(exif.PREFIX) if block else None,
        xmp=_convert_to_bytes(info.get("xmp")),
        comments=(comment,) if comment else (),
    )


def _convert_to_bytes(value: str | bytes | None) -> bytes | None:
    return value.encode() if isinstance(value, str) else value
