"""Reading TIFF and BigTIFF, through tifffile."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.codecs.samples import normalize_samples
from mscsr_tf.imaging.codecs.tiff_pages import Page, list_pages
from mscsr_tf.imaging.image import (
    Header,
    Raster,
    expand_to_full_range,
    get_max_value,
    unpremultiply_alpha,
)
from mscsr_tf.imaging.metadata import Encoding, Metadata, geotiff, ifd, microscopy
from mscsr_tf.imaging.metadata.tiff import LAYOUT_TAGS, parse_metadata

_COLOR_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.MASK: "L",
    PHOTOMETRIC.PALETTE: "L",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
}
_ALPHA_TYPES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)


def read_header(file: BinaryIO) -> Header:
    with _open_tiff(file) as tiff:
        pages = list_pages(tiff)
        metadata = _read_metadata(file, pages[0])
        if len(pages) == 1 and _count_planes(pages[0].image, metadata) > 1:
            raise NotImplementedError("a stack of images in one TIFF directory")
        return replace(_create_header(pages[0], metadata), frame_count=len(pages))


def decode(file: BinaryIO) -> Raster:
    with _open_tiff(file) as tiff:
        return _decode_page(file, list_pages(tiff)[0])


def iter_pages(file: BinaryIO) -> Iterator[Raster]:
    with _open_tiff(file) as tiff:
        for page in list_pages(tiff):
            yield _decode_page(file, page)


def _open_tiff(file: BinaryIO) -> TiffFile:
    # Following OME-XML would open the other files that it names.
    return TiffFile(file, is_ome=False)


def _count_planes(image: TiffPage, metadata: Metadata) -> int:
    """ImageJ and tifffile can describe a whole stack in its first directory, and write no other."""
    match = re.search(r"^images=(\d+)", image.imagej_description or "", re.MULTILINE)
    shape = (metadata.array_description or {}).get("shape", [])
    plane_count = int(match[1]) if match else math.prod(shape)
    # A page that was extracted from a stack may still have the stack's description.
    return plane_count if image.parent.filehandle.size >= plane_count * image.nbytes else 1


def _create_header(page: Page, metadata: Metadata) -> Header:
    image = page.image
    if image.photometric not in _COLOR_MODES:
        name = getattr(image.photometric, "name", image.photometric)
        raise InputError(f"Expected a gray, RGB or CMYK image, received {name}.")
    if image.dtype is None or image.dtype.kind == "c" or image.imagedepth > 1:
        raise NotImplementedError("complex samples or a volume")
    if image.compression not in TIFF.DECOMPRESSORS and not _needs_libtiff(image):
        raise NotImplementedError(f"TIFF compression {int(image.compression)}")
    mode = _get_stored_mode(image)
    extra_band_count = image.samplesperpixel - len(mode)
    if _is_indexed(image, metadata):
        mode = mode.replace("L", "RGB")
        if metadata.encoding.nodata is not None:
            mode = "RGBA"
    return Header(
        "TIFF",
        (image.imagewidth, image.imagelength),
        mode.removesuffix("A") + "A" if page.mask else mode,
        bit_depth=8 * image.dtype.itemsize,
        extra_band_count=extra_band_count,
        has_sample_mapping=image.dtype.kind in "if" or image.dtype.itemsize > 2,
    ).with_orientation(metadata.orientation)


def _get_stored_mode(image: TiffPage) -> str:
    mode = _COLOR_MODES[PHOTOMETRIC(image.photometric)]
    if image.samplesperpixel < len(mode):
        return "L"
    extra_types = image.extrasamples[: image.samplesperpixel - len(mode)]
    # Old writers store RGBA without the ExtraSamples tag.
    is_implicit = mode == "RGB" and image.samplesperpixel == 4 and not extra_types
    return mode + "A" * (is_implicit or any(type in _ALPHA_TYPES for type in extra_types))


def _is_indexed(image: TiffPage, metadata: Metadata) -> bool:
    return image.photometric == PHOTOMETRIC.PALETTE and Tag.ColorMap not in metadata.tiff_tags


def _read_metadata(file: BinaryIO, page: Page) -> Metadata:
    image = page.image
    reader = ifd.DirectoryReader(file)
    tags = reader.read_directory(image.offset, LAYOUT_TAGS)
    if image.is_subifd:
        # The thumbnail's directory holds the descriptive tags.
        parent = image.parent.pages[image.treeindex[0]]
        tags = reader.read_directory(parent.offset, LAYOUT_TAGS) | tags
    tags = microscopy.mark_interleaved(tags) if image.samplesperpixel > 1 else tags
    metadata = parse_metadata(tags, reader.byte_order, image.shape)
    # In microscopy, a monotonic color map is a display table over intensities.
    is_scientific = image.parent.is_imagej or microscopy.identify_description(tags)
    if is_scientific and image.colormap is not None and _is_display_table(image):
        metadata = replace(
            metadata, tiff_tags=metadata.tiff_tags | {Tag.ColorMap: tags[Tag.ColorMap]}
        )
    return replace(
        metadata,
        encoding=Encoding(
            "TIFF",
            subsampling=image.subsampling if image.photometric == PHOTOMETRIC.YCBCR else None,
            alpha_storage="mask" if page.mask else "channel",
            byte_order=reader.byte_order,
            nodata=geotiff.read_nodata(tags),
        ),
        omitted=metadata.omitted + ("pyramid levels",) * page.has_pyramid,
    )


def _is_display_table(image: TiffPage) -> bool:
    if image.photometric != PHOTOMETRIC.PALETTE:
        return True
    steps = np.diff(np.asarray(image.colormap, int))
    return image.bitspersample == 8 and bool((steps >= 0).all())


def _decode_page(file: BinaryIO, page: Page) -> Raster:
    image = page.image
    metadata = _read_metadata(file, page)
    header = _create_header(page, metadata)
    header.validate_size()
    mode = _get_stored_mode(image)
    samples = _move_alpha_first(_decode_samples(file, image), image, mode)
    if _is_indexed(image, metadata):
        raster = _apply_palette(samples, image, mode, metadata)
    elif header.has_sample_mapping:
        if (
            samples.dtype == np.uint32
            and image.bitspersample < 32
            and metadata.encoding.nodata is None
        ):
            samples = _expand_to_32_bits(samples, image.bitspersample)
        raster = normalize_samples(samples, mode, metadata, metadata.encoding.nodata)
    else:
        # tifffile itself expands samples of unequal depths, such as RGB565.
        bit_depth = image.bitspersample if isinstance(image.bitspersample, int) else 8
        metadata = _convert_nodata(metadata, image, bit_depth)
        raster = Raster(expand_to_full_range(samples, bit_depth), mode, metadata)
    if image.photometric == PHOTOMETRIC.MINISWHITE:
        raster.color[:] = get_max_value(raster.pixels.dtype) - raster.color
    if EXTRASAMPLE.ASSOCALPHA in image.extrasamples and raster.has_alpha:
        raster = unpremultiply_alpha(raster)
    return _apply_mask(raster, page.mask) if page.mask else raster


def _expand_to_32_bits(samples: np.ndarray, bit_depth: int) -> np.ndarray:
    return (samples << 32 - bit_depth) | (samples >> 2 * bit_depth - 32)


def _convert_nodata(metadata: Metadata, image: TiffPage, bit_depth: int) -> Metadata:
    """Expand and invert the nodata value like the unsigned samples."""
    nodata = metadata.encoding.nodata
    if nodata is None or nodata not in range(2**bit_depth):
        return replace(metadata, encoding=replace(metadata.encoding, nodata=None))
    sample = expand_to_full_range(np.array([[int(nodata)]]), bit_depth)
    value = (~sample if image.photometric == PHOTOMETRIC.MINISWHITE else sample).item()
    return _replace_nodata(metadata, value) if value != nodata else metadata


def _replace_nodata(metadata: Metadata, nodata: int | None) -> Metadata:
    tags = {tag: entry for tag, entry in metadata.tiff_tags.items() if tag != geotiff.NODATA_TAG}
    if nodata is not None:
        tags[geotiff.NODATA_TAG] = ifd.Entry(ifd.ASCII, b"%d\0" % nodata)
    return replace(metadata, tiff_tags=tags, encoding=replace(metadata.encoding, nodata=nodata))


def _needs_libtiff(image: TiffPage) -> bool:
    """tifffile decodes no old-style or planar JPEG, and converts YCbCr only inside JPEG."""
    if image.compression in _JPEG_COMPRESSIONS:
        return image.planarconfig != 1 and image.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    return image.photometric == PHOTOMETRIC.YCBCR or image.compression == COMPRESSION.OJPEG


def _decode_samples(file: BinaryIO, image: TiffPage) -> np.ndarray:
    """`[H,W,C]`, in the stored type."""
    if _needs_libtiff(image):
        import imagecodecs

        file.seek(0)
        rgba = imagecodecs.tiff_decode(file.read(), index=image.index, asrgb=True)
        # imagecodecs leaves planar JPEG planar, even as RGB.
        rgba = np.moveaxis(rgba, 0, -1) if image.compression in _JPEG_COMPRESSIONS else rgba
        return rgba[..., : image.samplesperpixel]
    samples = image.asarray(squeeze=False)[:, 0]
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    return samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)


def _move_alpha_first(samples: np.ndarray, image: TiffPage, mode: str) -> np.ndarray:
    """Put alpha before the other extra samples."""
    index = next((i for i, type in enumerate(image.extrasamples) if type in _ALPHA_TYPES), 0)
    if not index or not mode.endswith("A"):
        return samples
    order = list(range(samples.shape[2]))
    order.insert(len(mode) - 1, order.pop(len(mode) - 1 + index))
    return samples[..., order]


def _apply_palette(samples: np.ndarray, image: TiffPage, mode: str, metadata: Metadata) -> Raster:
    if image.colormap is None:
        raise ValueError("no color map")
    # Some writers store 8-bit entries unscaled.
    palette = (image.colormap.T >> (8 if image.colormap.max() > 255 else 0)).astype(np.uint8)
    if (palette == palette[:, :1]).all() and not metadata.icc_profile:
        palette = palette[:, :1]
    else:
        mode = mode.replace("L", "RGB")
    extra_samples = expand_to_full_range(samples[..., 1:], image.bitspersample)
    pixels = np.dstack([palette[samples[..., 0]], extra_samples >> (image.bitspersample > 8) * 8])
    if metadata.encoding.nodata is not None and not mode.endswith("A"):
        # The nodata value is a palette index, which no longer exists.
        alpha = 255 * (samples[..., 0] != metadata.encoding.nodata)
        pixels, mode = np.insert(pixels, len(mode), alpha, axis=2), mode + "A"
    return Raster(pixels.astype(np.uint8, copy=False), mode, _replace_nodata(metadata, None))


def _apply_mask(raster: Raster, mask: TiffPage) -> Raster:
    dtype = raster.pixels.dtype
    alpha = raster.alpha if raster.has_alpha else dtype.type(get_max_value(dtype))
    alpha = alpha * (mask.asarray() != 0)[..., None]
    pixels = np.dstack([raster.color, alpha, raster.extra_bands])
    metadata = raster.metadata
    if raster.has_alpha:
        metadata = replace(metadata, encoding=replace(metadata.encoding, alpha_storage="channel"))
    return Raster(pixels, raster.color_mode + "A", metadata)
