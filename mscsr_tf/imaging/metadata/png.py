"""Conversion between a PNG's ancillary chunks and `Metadata`."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence

from mscsr_tf.imaging.metadata import Metadata, exif
from mscsr_tf.imaging.metadata.color_space import (
    ColorSpace,
    convert_code_points,
    convert_png_parameters,
)
from mscsr_tf.imaging.metadata.geometry import Resolution, create_resolution
from mscsr_tf.imaging.metadata.ifd import convert_to_ratio
from mscsr_tf.imaging.metadata.png_chunks import Chunk

_COLOR_TYPES = (b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"mDCV", b"cLLI")
# These describe the source's encoding, or are rebuilt from `Metadata`.
_ENCODING_TYPES = (
    b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"sBIT", b"hIST", b"iDOT", b"acTL", b"fcTL", b"fdAT",
    b"pHYs", b"orNT", *_COLOR_TYPES,
)  # fmt: skip
# Not marked safe to copy, but still true after scaling.
_COPIED_TYPES = (b"tIME", b"bKGD", b"sCAL", b"pCAL", b"sPLT", b"sTER")
_INVALIDATED_TYPES = {b"caBX": "C2PA manifest", b"npTc": "nine-patch data"}

_XMP_KEYWORD = b"XML:com.adobe.xmp"
_APP1_KEYWORD = b"Raw profile type APP1"
# ImageMagick and GIMP store blocks as hexadecimal text under these keywords.
_RAW_PROFILE_FIELDS = {
    b"Raw profile type exif": "exif",
    _APP1_KEYWORD: "exif",
    b"Raw profile type xmp": "xmp",
}
_RAW_PROFILE = re.compile(rb"\n([^\n]*)\n *\d+\n([\s0-9a-fA-F]*)")
# ImageMagick repeats EXIF tags as text. The EXIF block has the updated values.
_STALE_KEYWORD = re.compile(
    rb"(?:exif|tiff):(?:thumbnail:.*|Orientation|.*[XY](?:Resolution|Dimension)"
    rb"|.*Image(?:Width|Length|Height)|Subject(?:Area|Location))"
)
_MAX_INTEGER = 2**31 - 1


def parse_metadata(chunks: Sequence[Chunk]) -> Metadata:
    """`chunks` starts with IHDR."""
    first_chunks = {chunk.type: chunk for chunk in reversed(chunks)}
    kept, omitted = [], []
    for chunk in _iter_without_repeated_blocks(chunks):
        if chunk.type in _ENCODING_TYPES or _STALE_KEYWORD.fullmatch(chunk.keyword or b""):
            continue
        if chunk.type in _INVALIDATED_TYPES:
            omitted.append(_INVALIDATED_TYPES[chunk.type])
        elif chunk.type == b"bKGD":
            kept.append(_expand_background(chunk, first_chunks))
        elif chunk.type[3:].islower() or chunk.type in _COPIED_TYPES:
            kept.append(chunk)
        else:
            omitted.append(f"PNG chunk {chunk.type.decode()}")
    blocks = {field: _read_block(chunk) for field, chunk in _find_carriers(kept).items()}
    icc_profile, color_space = _resolve_color(first_chunks)
    return Metadata(
        icc_profile=icc_profile,
        color_space=color_space,
        png_color_chunks=tuple(first_chunks[t] for t in _COLOR_TYPES if t in first_chunks),
        resolution=_parse_resolution(first_chunks.get(b"pHYs")),
        exif=blocks.get("exif"),
        xmp=blocks.get("xmp"),
        png_chunks=tuple(kept),
        omitted=tuple(omitted),
    ).with_exif_fallbacks()


def iter_metadata_chunks(metadata: Metadata, is_gray: bool) -> Iterator[Chunk]:
    """The chunks to write between IHDR and IDAT."""
    yield from metadata.png_color_chunks or _iter_color_chunks(metadata, is_gray)
    if metadata.resolution:
        yield _create_resolution_chunk(metadata.resolution)
    for chunk in metadata.png_chunks:
        if chunk.type == b"bKGD":
            yield Chunk(chunk.type, chunk.data[: 2 if is_gray else 6])
        elif (field := get_carried_field(chunk)) and (block := getattr(metadata, field)):
            yield _write_block(chunk, block)
        else:
            yield chunk
    carriers = _find_carriers(metadata.png_chunks)
    if metadata.exif and "exif" not in carriers:
        yield Chunk(b"eXIf", metadata.exif)
    if metadata.xmp and "xmp" not in carriers:
        yield Chunk(b"iTXt", _XMP_KEYWORD + bytes(5) + metadata.xmp)
    for comment in metadata.comments:
        yield Chunk(b"tEXt", b"Comment\0" + comment.rstrip(b"\0"))


def get_carried_field(chunk: Chunk) -> str | None:
    """The field of `Metadata` whose block `chunk` stores: "exif", "xmp" or None."""
    if chunk.type == b"eXIf":
        return "exif"
    if chunk.keyword == _XMP_KEYWORD:
        return "xmp"
    # An APP1 segment holds either EXIF or XMP.
    if chunk.keyword == _APP1_KEYWORD and not _read_raw_profile(chunk).startswith(exif.PREFIX):
        return None
    return _RAW_PROFILE_FIELDS.get(chunk.keyword or b"")


def _iter_without_repeated_blocks(chunks: Sequence[Chunk]) -> Iterator[Chunk]:
    """Readers use one block per keyword. Each repetition would be decompressed and rewritten."""
    unique_keys = {b"eXIf", _XMP_KEYWORD, *_RAW_PROFILE_FIELDS}
    seen_keys = set()
    for chunk in chunks:
        key = chunk.keyword or chunk.type
        if key not in unique_keys or key not in seen_keys:
            yield chunk
        seen_keys.add(key)


def _find_carriers(chunks: Sequence[Chunk]) -> dict[str, Chunk]:
    """A standard chunk takes precedence over a raw profile."""
    ordered = sorted(chunks, key=lambda chunk: chunk.keyword not in _RAW_PROFILE_FIELDS)
    return {field: chunk for chunk in ordered if (field := get_carried_field(chunk))}


def _read_block(chunk: Chunk) -> bytes | None:
    if chunk.keyword in _RAW_PROFILE_FIELDS:
        return _read_raw_profile(chunk).removeprefix(exif.PREFIX)
    return chunk.data.removeprefix(exif.PREFIX) if chunk.type == b"eXIf" else chunk.read_payload()


def _read_raw_profile(chunk: Chunk) -> bytes:
    match = _RAW_PROFILE.match(chunk.read_payload() or b"")
    digits = b"".join(match[2].split()) if match else b""
    return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())


def _write_block(chunk: Chunk, block: bytes) -> Chunk:
    if chunk.type == b"eXIf":
        return Chunk(chunk.type, block)
    if chunk.keyword and chunk.keyword in _RAW_PROFILE_FIELDS:
        block = exif.PREFIX + block if get_carried_field(chunk) == "exif" else block
        lines = block.hex("\n", -36).encode()
        block = b"\n%s\n%8d\n%s\n" % (chunk.keyword.split()[-1], len(block), lines)
    return chunk.with_payload(block)


def _resolve_color(chunks: dict[bytes, Chunk]) -> tuple[bytes | None, ColorSpace | None]:
    """Apply the precedence of PNG's third edition: cICP, iCCP, sRGB, then cHRM and gAMA."""
    cicp, gamma, chromaticities = (
        chunks[type].data if type in chunks else b"" for type in (b"cICP", b"gAMA", b"cHRM")
    )
    icc_profile = chunks[b"iCCP"].read_payload() if b"iCCP" in chunks else None
    if len(cicp) == 4 and (color_space := convert_code_points(cicp[0], cicp[1], bool(cicp[3]))):
        # An HDR file's profile is its author's fallback for formats without code points.
        return icc_profile if color_space.hdr_name else None, color_space
    if icc_profile or b"sRGB" in chunks or not (gamma or chromaticities):
        return icc_profile, None
    values = struct.unpack(">8I", chromaticities) if len(chromaticities) == 32 else ()
    return None, convert_png_parameters(
        int.from_bytes(gamma[:4]) / 100_000, tuple(value / 100_000 for value in values)
    )


def _iter_color_chunks(metadata: Metadata, is_gray: bool) -> Iterator[Chunk]:
    color_space = metadata.color_space
    if color_space and color_space.code_points and not color_space.is_srgb:
        primaries, transfer = color_space.code_points
        # Decoders ignore a cICP chunk that has "unspecified" values.
        yield Chunk(
            b"cICP",
            bytes([1 if primaries == 2 else primaries, 13 if transfer == 2 else transfer, 0, 1]),
        )
    if icc_profile := metadata.resolve_icc_profile(is_gray):
        yield Chunk(b"iCCP", b"ICC Profile\0\0" + zlib.compress(icc_profile))


def _parse_resolution(chunk: Chunk | None) -> Resolution | None:
    if not chunk or len(chunk.data) != 9:
        return None
    x, y, unit = struct.unpack(">IIB", chunk.data)
    if unit != 1 and x and y:
        return Resolution(x, y, "aspect")
    return create_resolution(x, y, "meter")


def _create_resolution_chunk(resolution: Resolution) -> Chunk:
    if resolution.is_physical:
        x, y = resolution.convert("meter")
    elif resolution.x % 1 or resolution.y % 1:
        x, y = convert_to_ratio(resolution.x / resolution.y, 0xFFFF)
    else:
        x, y = resolution.x, resolution.y
    x, y = (min(max(round(value), 1), _MAX_INTEGER) for value in (x, y))
    return Chunk(b"pHYs", struct.pack(">IIB", x, y, resolution.is_physical))


def _expand_background(chunk: Chunk, chunks: dict[bytes, Chunk]) -> Chunk:
    """Convert bKGD to RGB at the decoded depth, since palettes and low depths are expanded."""
    if len(chunk.data) == 1 and b"PLTE" in chunks:
        color = list(chunks[b"PLTE"].data[3 * chunk.data[0] :][:3].ljust(3, b"\0"))
    else:
        max_value = 2 ** chunks[b"IHDR"].data[8] - 1
        samples = struct.unpack(">3H", (chunk.data * 3)[:6].ljust(6, b"\0"))
        color = [min(value, max_value) * max(255 // max_value, 1) for value in samples]
    return Chunk(chunk.type, struct.pack(">3H", *color))
