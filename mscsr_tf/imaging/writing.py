"""Writing image files, with their metadata."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from mscsr_tf.atomic import write_atomically
from mscsr_tf.imaging.codecs import load_encoder
from mscsr_tf.imaging.formats import FORMATS, Format
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.metadata import Metadata, exif
from mscsr_tf.imaging.metadata.inventory import list_unsupported_metadata


def write_image(
    raster: Raster, destination: Path | BinaryIO, format: Format, quality: int | None = None
) -> list[str]:
    """Write a path atomically, or write to a binary file, which need not be seekable.

    Args:
        quality: 1 to 100, for the lossy formats. Without it, a lossless source stays lossless.

    Returns:
        The names of what `format` can't hold, such as "IPTC" or "GeoTIFF tags".

    Raises:
        InputError: `format` can't hold the pixels.
    """
    if isinstance(destination, Path):
        with write_atomically(destination) as temporary_path, temporary_path.open("wb") as file:
            return write_image(raster, file, format, quality)
    format.validate_capacity(raster, raster.size)
    omitted = list_omitted_metadata(raster.metadata, format)
    if format.max_bit_depth == 8 and raster.bit_depth > 8:
        omitted.append(f"{raster.bit_depth}-bit depth")
        raster = raster.to_8_bits()
    if not format.holds_alpha:
        raster = raster.without_alpha()
    is_lossless = raster.metadata.encoding.is_lossless and format.has_lossless_mode
    # libjxl's lossy mode discards the colors under transparent pixels.
    if format.name == "JPEG XL" and not raster.alpha.all():
        is_lossless = True
        omitted += ["colors under transparent pixels"] * (quality is not None)
    if quality is None and not is_lossless:
        quality = format.quality
    return omitted + load_encoder(format.name).encode(raster, destination, quality)


def write_tiff_pages(rasters: Iterable[Raster], file: BinaryIO) -> list[str]:
    """Write one TIFF page per raster, with its metadata. Returns what `write_image` returns.

    `rasters` is consumed one page at a time, and `file` need not be seekable.
    """
    from mscsr_tf.imaging.codecs.tiff_encoder import encode_pages

    omitted: list[str] = []

    def iter_validated_rasters() -> Iterator[Raster]:
        for raster in rasters:
            FORMATS["tiff"].validate_capacity(raster, raster.size)
            omitted.extend(list_omitted_metadata(raster.metadata, FORMATS["tiff"]))
            yield raster

    encode_pages(iter_validated_rasters(), file)
    return list(dict.fromkeys(omitted))


def list_omitted_metadata(metadata: Metadata, format: Format) -> list[str]:
    """The names of the parts of the source that an output in `format` lacks."""
    names = [*metadata.omitted, *list_unsupported_metadata(metadata, format.metadata_kinds)]
    if metadata.hdr_name and not format.holds_hdr:
        names.append("HDR code points")
    # A TIFF holds EXIF as tags, not as a block.
    if format.name == "TIFF" and metadata.exif and exif.is_damaged(metadata.exif):
        names.append("damaged EXIF")
    return list(dict.fromkeys(names))
