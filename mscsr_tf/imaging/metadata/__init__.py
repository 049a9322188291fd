"""Everything in an image file except the pixels, kept as bytes and updated with the geometry."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import exif, geotiff, ifd, microscopy, photoshop, xmp
from mscsr_tf.imaging.metadata.color_space import ColorSpace
from mscsr_tf.imaging.metadata.geometry import Resolution, Scaling, Size
from mscsr_tf.imaging.metadata.png_chunks import Chunk, scale_chunks


@dataclass(frozen=True)
class SampleMapping:
    """Restores signed, 32-bit or float samples: 0 in the pixels is `low`, and 1 is `high`.

    Attributes:
        nodata: The sample value of the pixels that are transparent, if the file had any.
    """

    dtype: str
    low: float = 0
    high: float = 1
    nodata: float | None = None


@dataclass(frozen=True)
class Encoding:
    """How the source stored its pixels, which an encoder repeats where it can.

    Attributes:
        bit_depth: The significant bits of uint16 pixels. They are scaled to the full range.
        subsampling: The horizontal and vertical chroma subsampling of a YCbCr source.
        alpha_storage: "mask" for a TIFF whose alpha is a 1-bit page.
        nodata: The sample value that marks missing data in a GeoTIFF.
    """

    format_name: str | None = None
    bit_depth: int = 16
    subsampling: tuple[int, int] | None = None
    is_lossless: bool = False
    sample_mapping: SampleMapping | None = None
    alpha_storage: Literal["channel", "mask"] = "channel"
    byte_order: str = "<"
    nodata: float | None = None


@dataclass(frozen=True)
class Metadata:
    """
    Attributes:
        orientation: The EXIF orientation that is still to be applied to the pixels.
        icc_profile: The embedded profile, unless something of higher precedence overrides it.
        color_space: The color space, where there is no profile or it is HDR.
        png_color_chunks: The chunks that define colors, including the overridden ones.
        heif_properties: An AVIF's HDR light-level and mastering-display boxes.
        exif: A TIFF stream, without JPEG's prefix.
        array_description: The JSON with which tifffile describes an array, without the page's axes.
        omitted: The names of the parts of the source that no output can hold.
    """

    orientation: int = 1
    encoding: Encoding = Encoding()
    icc_profile: bytes | None = None
    color_space: ColorSpace | None = None
    png_color_chunks: tuple[Chunk, ...] = ()
    heif_properties: tuple[bytes, ...] = ()
    resolution: Resolution | None = None
    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    comments: tuple[bytes, ...] = ()
    photoshop_resources: tuple[photoshop.Resource, ...] = ()
    png_chunks: tuple[Chunk, ...] = ()
    jpeg_segments: tuple[tuple[int, bytes], ...] = ()
    tiff_tags: ifd.Directory = field(default_factory=dict)
    array_description: dict[str, Any] | None = None
    omitted: tuple[str, ...] = ()

    @property
    def hdr_name(self) -> str | None:
        return self.color_space.hdr_name if self.color_space else None

    def resolve_icc_profile(self, is_gray: bool = False) -> bytes | None:
        """The embedded profile, or else one that is equivalent to `color_space`."""
        if self.icc_profile or not self.color_space:
            return self.icc_profile
        return self.color_space.create_icc_profile(is_gray)

    def select_code_points(self) -> tuple[int, int] | None:
        """The H.273 primaries and transfer, if they describe the full-range pixels."""
        color_space = self.color_space
        return color_space.code_points if color_space and color_space.is_full_range else None

    def with_exif_fallbacks(self) -> "Metadata":
        """Take the orientation, and a missing resolution, from EXIF or XMP."""
        directory = exif.parse_exif(self.exif)
        default = xmp.read_orientation(self.xmp) if self.xmp else 1
        orientation = int(ifd.get_number(directory, Tag.Orientation, default))
        return replace(
            self,
            orientation=orientation if 1 <= orientation <= 8 else 1,
            resolution=self.resolution or exif.read_resolution(directory),
        )

    def reset_orientation(self) -> "Metadata":
        """For pixels to which `orientation` has been applied."""
        is_transposed = self.orientation >= 5
        resolution, encoding = self.resolution, self.encoding
        if is_transposed and resolution:
            resolution = resolution.transpose()
        if is_transposed and encoding.subsampling:
            encoding = replace(encoding, subsampling=encoding.subsampling[::-1])
        return replace(
            self,
            orientation=1,
            encoding=encoding,
            resolution=resolution,
            exif=self.exif and exif.reset_orientation(self.exif, is_transposed),
            xmp=self.xmp and xmp.reset_orientation(self.xmp, self.orientation),
        )

    def with_size(self, old_size: Size, new_size: Size) -> "Metadata":
        """For the same image at another size in pixels. Its physical size stays the same."""
        scaling = Scaling(old_size, new_size)
        tiff_tags = geotiff.scale_geotiff(self.tiff_tags, scaling)
        return replace(
            self,
            resolution=self.resolution and self.resolution.scale(scaling),
            exif=self.exif and exif.scale_exif(self.exif, scaling),
            xmp=self.xmp and xmp.scale_xmp(self.xmp, scaling),
            photoshop_resources=photoshop.scale_resources(self.photoshop_resources, scaling),
            png_chunks=scale_chunks(self.png_chunks, scaling),
            tiff_tags=microscopy.scale_description(tiff_tags, scaling),
        )

    def strip(self) -> "Metadata":
        """Return only what gives the pixels their meaning, and the encoder settings."""
        return Metadata(
            encoding=self.encoding,
            icc_profile=self.icc_profile,
            color_space=self.color_space,
            png_color_chunks=self.png_color_chunks,
            heif_properties=self.heif_properties,
            omitted=self.omitted,
        )

    def without_color_space(self) -> "Metadata":
        """For pixels that have been converted to sRGB."""
        return replace(self, icc_profile=None, color_space=None, png_color_chunks=())

    def to_pillow_info(self, is_gray: bool = False) -> dict[str, Any]:
        """Under the names that `Image.info` and `Image.save` use."""
        resolution = self.resolution
        info = {
            "icc_profile": self.resolve_icc_profile(is_gray),
            "exif": self.exif and exif.PREFIX + self.exif,
            "xmp": self.xmp,
            "comment": b"\n".join(self.comments),
            "dpi": resolution and resolution.is_physical and resolution.convert("inch"),
        }
        return {name: value for name, value in info.items() if value}
