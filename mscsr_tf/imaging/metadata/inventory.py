"""Names for the parts of `Metadata`, to report those that an output can't hold."""

from collections.abc import Container, Iterator
from enum import Enum, auto

from PIL.ExifTags import TAGS
from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import Metadata, exif, geotiff, jpeg, microscopy, photoshop, png

_IPTC_DIGEST_ID = 0x0425
_MAX_NAME_COUNT = 20


class Kind(Enum):
    """A kind of metadata that a format can hold."""

    EXIF = auto()
    XMP = auto()
    IPTC = auto()
    COMMENTS = auto()
    RESOLUTION = auto()
    ASPECT_RATIO = auto()
    PHOTOSHOP_RESOURCES = auto()
    PNG_CHUNKS = auto()
    JPEG_SEGMENTS = auto()
    TIFF_TAGS = auto()
    HEIF_PROPERTIES = auto()


def list_unsupported_metadata(metadata: Metadata, supported_kinds: Container[Kind]) -> list[str]:
    """The distinct names of the parts of `metadata` whose kind is not supported."""
    parts = _iter_parts(metadata, Kind.EXIF in supported_kinds)
    names = list(dict.fromkeys(name for kind, name in parts if kind not in supported_kinds))
    if len(names) > _MAX_NAME_COUNT:
        names[_MAX_NAME_COUNT:] = [f"{len(names) - _MAX_NAME_COUNT} more parts"]
    return names


def _iter_parts(metadata: Metadata, keeps_exif: bool) -> Iterator[tuple[Kind, str]]:
    for kind, name, value in (
        (Kind.EXIF, "EXIF", metadata.exif),
        (Kind.XMP, "XMP", metadata.xmp),
        (Kind.IPTC, "IPTC", metadata.iptc),
        (Kind.COMMENTS, "comments", metadata.comments),
        (Kind.HEIF_PROPERTIES, "HDR light levels", metadata.heif_properties),
    ):
        if value:
            yield kind, name
    if resolution := metadata.resolution:
        if not resolution.is_physical and resolution.x != resolution.y:
            yield Kind.ASPECT_RATIO, "pixel aspect ratio"
        elif resolution.is_physical and not (
            keeps_exif and exif.read_resolution(exif.parse_exif(metadata.exif))
        ):
            yield Kind.RESOLUTION, "resolution"
    for resource in metadata.photoshop_resources:
        if resource.id not in (photoshop.IPTC_ID, _IPTC_DIGEST_ID):
            yield Kind.PHOTOSHOP_RESOURCES, "Photoshop resources"
    for marker, payload in metadata.jpeg_segments:
        is_xmp = payload.startswith(jpeg.EXTENDED_XMP_PREFIX)
        name = "extended XMP" if is_xmp else f"JPEG segment APP{marker - jpeg.APP0}"
        yield Kind.JPEG_SEGMENTS, name
    yield from ((Kind.TIFF_TAGS, name) for name in _iter_tiff_names(metadata))
    yield from ((Kind.PNG_CHUNKS, name) for name in _iter_png_names(metadata))


def _iter_png_names(metadata: Metadata) -> Iterator[str]:
    for chunk in metadata.png_color_chunks:
        if chunk.type in (b"mDCV", b"cLLI"):
            yield "HDR light levels"
    for chunk in metadata.png_chunks:
        if png.get_carried_field(chunk):
            continue
        if chunk.keyword is None:
            yield f"PNG chunk {chunk.type.decode()}"
        else:
            # repr() escapes control characters, which must not reach a terminal.
            yield f"PNG text {chunk.keyword.decode('latin-1')!r}"


def _iter_tiff_names(metadata: Metadata) -> Iterator[str]:
    if (metadata.array_description or {}).keys() - {"shape", "axes"}:
        yield "tifffile metadata"
    for tag in metadata.tiff_tags:
        if tag in geotiff.TAGS:
            yield "GeoTIFF tags"
        elif tag == Tag.ImageDescription:
            yield microscopy.identify_description(metadata.tiff_tags) or "ImageDescription"
        elif tag != Tag.PageNumber:
            yield f"TIFF tag {TAGS.get(tag, tag)}"
