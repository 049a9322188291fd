"""Writing TIFF as Deflate strips. tifffile writes no EXIF, and Pillow no 16-bit color."""

import zlib
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import BinaryIO

import numpy as np
from PIL.ExifTags import Base as Tag

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.codecs.samples import restore_samples
from mscsr_tf.imaging.image import Raster, get_max_value
from mscsr_tf.imaging.metadata import SampleMapping, ifd
from mscsr_tf.imaging.metadata.tiff import create_tags

_STRIP_BYTES = 2**20
_MAX_FILE_BYTES = 2**32 - 1
_PHOTOMETRICS = {"L": 1, "RGB": 2, "CMYK": 5}
_PALETTE, _MASK = 3, 4
_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}
_DEFLATE, _HORIZONTAL_PREDICTOR, _UNASSOCIATED_ALPHA = 8, 2, 2

# A directory without its strip offsets and byte counts, and its compressed strips.
_EncodedImage = tuple[ifd.Directory, list[bytes]]


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    encode_pages([raster], file)
    return []


def encode_pages(rasters: Iterable[Raster], file: BinaryIO) -> None:
    """Each directory precedes its strips, so the file is written sequentially."""
    pending: _EncodedImage | None = None
    byte_order, offset = "", ifd.HEADER_BYTES
    for raster in rasters:
        if not byte_order:
            # Opaque tags, such as maker notes, are in the source's byte order.
            is_big_endian = (raster.metadata.exif or b"").startswith(b"MM")
            byte_order = ">" if is_big_endian else raster.metadata.encoding.byte_order
            file.write(ifd.serialize_header(byte_order))
        for image in _encode_raster(raster, byte_order):
            if pending:
                offset = _write_image(pending, file, offset, byte_order, is_last=False)
            pending = image
    if pending:
        _write_image(pending, file, offset, byte_order, is_last=True)


def _write_image(
    image: _EncodedImage, file: BinaryIO, offset: int, byte_order: str, is_last: bool
) -> int:
    """Returns the offset at which the next directory starts."""
    tags, strips = image
    sizes = [len(strip) for strip in strips]
    tags[Tag.StripOffsets] = tags[Tag.StripByteCounts] = ifd.create_entry(ifd.LONG, sizes)
    start = offset + len(ifd.serialize_directory(tags, offset, byte_order))
    *strip_offsets, end = accumulate(sizes, initial=start)
    if end >= _MAX_FILE_BYTES:
        raise InputError("TIFF can't hold more than 4 GB: split the pages over several files.")
    tags[Tag.StripOffsets] = ifd.create_entry(ifd.LONG, strip_offsets)
    next_offset = end + end % 2
    file.write(ifd.serialize_directory(tags, offset, byte_order, 0 if is_last else next_offset))
    file.writelines([*strips, bytes(end % 2)])
    return next_offset


def _encode_raster(raster: Raster, byte_order: str) -> Iterator[_EncodedImage]:
    """The page, then its mask if it has one."""
    encoding = raster.metadata.encoding
    mapping = None
    if raster.pixels.dtype.kind == "f":
        mapping = encoding.sample_mapping or SampleMapping("float32")
    has_mask = raster.has_alpha and encoding.alpha_storage == "mask"
    has_nodata = mapping is not None and mapping.nodata is not None

    def convert_rows(rows: slice) -> np.ndarray:
        samples = raster.pixels[rows]
        if mapping:
            samples = restore_samples(Raster(samples, raster.mode, raster.metadata), mapping)
        return np.delete(samples, len(raster.color_mode), axis=2) if has_mask else samples

    width, height = raster.size
    first_row = convert_rows(slice(1))
    dtype, channel_count = first_row.dtype, first_row.shape[2]
    row_count = max(1, _STRIP_BYTES // first_row.nbytes)
    row_ranges = [slice(top, top + row_count) for top in range(0, height, row_count)]
    extra_types = [_UNASSOCIATED_ALPHA] * (raster.has_alpha and not has_mask and not has_nodata)
    extra_types += [0] * raster.extra_bands.shape[2]
    page_shape = (height, width, channel_count)[: 2 + (channel_count > 1)]
    tags = create_tags(raster.metadata, page_shape, raster.color_mode == "L")
    is_palette = Tag.ColorMap in tags and dtype == np.uint8
    uses_predictor = dtype.kind != "f" and dtype.itemsize <= 4
    common_tags = _create_entries(
        ifd.LONG,
        {Tag.ImageWidth: [width], Tag.ImageLength: [height], Tag.RowsPerStrip: [row_count]},
    ) | _create_entries(ifd.SHORT, {Tag.Compression: [_DEFLATE], Tag.PlanarConfiguration: [1]})
    layout = {
        Tag.BitsPerSample: [8 * dtype.itemsize] * channel_count,
        Tag.SamplesPerPixel: [channel_count],
        Tag.SampleFormat: [_SAMPLE_FORMATS[dtype.kind]] * channel_count if mapping else [],
        Tag.PhotometricInterpretation: [
            _PALETTE if is_palette else _PHOTOMETRICS[raster.color_mode]
        ],
        Tag.ExtraSamples: extra_types,
        Tag.Predictor: [_HORIZONTAL_PREDICTOR] * uses_predictor,
    }
    strips = []
    for rows in row_ranges:
        samples = convert_rows(rows)
        if uses_predictor:
            samples = np.diff(samples, axis=1, prepend=dtype.type(0))
        strips.append(
            zlib.compress(np.ascontiguousarray(samples, byte_order + dtype.str[1:]).data, 1)
        )
    yield tags | common_tags | _create_entries(ifd.SHORT, layout), strips

    if has_mask:
        threshold = get_max_value(raster.pixels.dtype) / 2
        bits = np.packbits(raster.alpha[..., 0] > threshold, axis=1)
        layout = {Tag.BitsPerSample: [1], Tag.PhotometricInterpretation: [_MASK]}
        mask_tags = _create_entries(ifd.LONG, {Tag.NewSubfileType: [_MASK]})
        strips = [zlib.compress(bits[rows].tobytes(), 1) for rows in row_ranges]
        yield mask_tags | common_tags | _create_entries(ifd.SHORT, layout), strips


def _create_entries(type: int, values_by_tag: dict[Tag, list[int]]) -> ifd.Directory:
    return {tag: ifd.create_entry(type, values) for tag, values in values_by_tag.items() if values}
