"""The output formats, and what each can hold."""

from dataclasses import dataclass

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Header, Raster
from mscsr_tf.imaging.metadata.geometry import Size
from mscsr_tf.imaging.metadata.inventory import Kind

# TIFF and BMP have 32-bit offsets.
_MAX_32_BIT_FILE_BYTES = 4_000_000_000
# Up to this depth, a format that the user chose may reduce the depth, and reports that.
_MAX_REDUCIBLE_BIT_DEPTH = 12
_COMMON_KINDS = (Kind.EXIF, Kind.XMP)
_RESOLUTION_KINDS = (Kind.RESOLUTION, Kind.ASPECT_RATIO)
_PHOTOSHOP_KINDS = (Kind.IPTC, Kind.PHOTOSHOP_RESOURCES)


@dataclass(frozen=True)
class Format:
    """A format that can be written.

    Attributes:
        metadata_kinds: The kinds of metadata that it holds.
        quality: The default quality of a lossy format.
        holds_data: It holds extra bands, and signed, 32-bit and float samples.
    """

    name: str
    suffixes: tuple[str, ...]
    metadata_kinds: tuple[Kind, ...]
    quality: int | None = None
    has_lossless_mode: bool = False
    max_side: int = 2**31 - 1
    max_pixels: int = 2**62
    max_bytes: int = 2**62
    max_bit_depth: int = 8
    holds_alpha: bool = True
    holds_cmyk: bool = False
    holds_hdr: bool = False
    holds_data: bool = False

    def holds(self, header: Header) -> bool:
        """Whether an image of `header` is written with no loss of depth or georeferencing."""
        return (
            not self._find_unsupported_feature(header)
            and (header.bit_depth <= self.max_bit_depth or self.holds_data)
            and (Kind.TIFF_TAGS in self.metadata_kinds or not header.is_georeferenced)
        )

    def validate_capacity(self, raster: Raster, size: Size) -> None:
        """Raise `InputError` if `raster`, once scaled to `size`, can't be written."""
        metadata = raster.metadata
        header = Header(
            self.name,
            size,
            raster.mode if raster.is_transparent else raster.color_mode,
            bit_depth=raster.bit_depth,
            extra_band_count=raster.extra_bands.shape[2],
            hdr_name=None if metadata.icc_profile else metadata.hdr_name,
            has_sample_mapping=raster.pixels.dtype.kind == "f",
        )
        if feature := self._find_unsupported_feature(header):
            name = next((name for name, other in FORMATS.items() if other.holds(header)), None)
            advice = f"use --format {name}" if name else "nor can any other format"
            raise InputError(f"{self.name} can't hold {feature}: {advice}.")

    def _find_unsupported_feature(self, header: Header) -> str | None:
        width, height = header.size
        if header.has_sample_mapping and not self.holds_data:
            return "signed, 32-bit or float samples"
        if header.extra_band_count and not self.holds_data:
            return f"extra bands ({header.extra_band_count})"
        if header.mode.endswith("A") and not self.holds_alpha:
            return "transparency"
        if header.mode.startswith("CMYK") and not self.holds_cmyk:
            return "CMYK"
        if header.hdr_name and not self.holds_hdr:
            return f"HDR ({header.hdr_name})"
        max_bit_depth = max(self.max_bit_depth, _MAX_REDUCIBLE_BIT_DEPTH)
        if header.bit_depth > max_bit_depth and not self.holds_data:
            return f"{header.bit_depth} bits a channel"
        if max(width, height) > self.max_side:
            return f"a side over {self.max_side} pixels ({width}x{height})"
        pixel_bytes = (len(header.mode) + header.extra_band_count) * -(-header.bit_depth // 8)
        if width * height > min(self.max_pixels, self.max_bytes // pixel_bytes):
            return f"as many pixels as {width}x{height}"
        return None


# In order of preference, where the input's own format can't hold the output.
FORMATS = {
    "png": Format(
        "PNG",
        (".png",),
        (*_COMMON_KINDS, *_RESOLUTION_KINDS, Kind.COMMENTS, Kind.PNG_CHUNKS),
        # libpng's limit.
        max_side=1_000_000,
        max_bit_depth=16,
        holds_hdr=True,
    ),
    "tiff": Format(
        "TIFF",
        (".tif", ".tiff"),
        (*_COMMON_KINDS, *_RESOLUTION_KINDS, *_PHOTOSHOP_KINDS, Kind.TIFF_TAGS),
        max_bytes=_MAX_32_BIT_FILE_BYTES,
        max_bit_depth=16,
        holds_cmyk=True,
        holds_data=True,
    ),
    "jpeg": Format(
        "JPEG",
        (".jpg", ".jpeg", ".jpe", ".jfif"),
        (*_COMMON_KINDS, *_RESOLUTION_KINDS, *_PHOTOSHOP_KINDS, Kind.COMMENTS, Kind.JPEG_SEGMENTS),
        quality=95,
        max_side=65_500,
        holds_alpha=False,
        holds_cmyk=True,
    ),
    "webp": Format(
        "WEBP", (".webp",), _COMMON_KINDS, quality=95, has_lossless_mode=True, max_side=16_383
    ),
    "avif": Format(
        "AVIF",
        (".avif",),
        (*_COMMON_KINDS, Kind.ASPECT_RATIO, Kind.HEIF_PROPERTIES),
        quality=90,
        # The limits of libavif's decoder.
        max_side=32_768,
        max_pixels=16_384**2,
        max_bit_depth=12,
        holds_hdr=True,
    ),
    "jxl": Format(
        "JPEG XL",
        (".jxl",),
        _COMMON_KINDS,
        quality=95,
        has_lossless_mode=True,
        max_side=2**30,
        max_bit_depth=16,
        holds_hdr=True,
    ),
    "gif": Format("GIF", (".gif",), (Kind.COMMENTS,), max_side=65_535),
    "bmp": Format(
        "BMP", (".bmp",), (Kind.RESOLUTION,), max_bytes=_MAX_32_BIT_FILE_BYTES, holds_alpha=False
    ),
    "tga": Format("TGA", (".tga",), (Kind.COMMENTS,), max_side=65_535),
    "ppm": Format(
        "Netpbm", (".ppm", ".pgm", ".pnm"), (Kind.COMMENTS,), max_bit_depth=16, holds_alpha=False
    ),
}
FORMATS_BY_NAME = {format.name: format for format in FORMATS.values()}
FORMATS_BY_SUFFIX = {suffix: format for format in FORMATS.values() for suffix in format.suffixes}

READABLE_SUFFIXES = FORMATS_BY_SUFFIX.keys() | {
    ".heic", ".heif", ".hif", ".mpo", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx", ".dds", ".pbm",
    ".pam", ".dib", ".apng", ".btf",
}  # fmt: skip
