"""PNG. The pixel decoders receive no metadata, so its size or damage can't make them fail."""

import io
import struct
from typing import BinaryIO

import numpy as np

from mscsr_tf.imaging.image import Header, Raster, convert_pillow_pixels, create_raster
from mscsr_tf.imaging.metadata.png import iter_metadata_chunks, parse_metadata
from mscsr_tf.imaging.metadata.png_chunks import SIGNATURE, Chunk, iter_chunks

_PIXEL_CHUNK_TYPES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_MODES_BY_COLOR_TYPE = {0: "L", 2: "RGB", 3: "RGB", 4: "LA", 6: "RGBA"}
_IHDR_END = 33


def read_header(file: BinaryIO) -> Header:
    chunks = list(iter_chunks(file, skip_pixels=True))
    if chunks and chunks[0].type == b"CgBI":
        raise NotImplementedError("Apple's CgBI variant of PNG")
    if not chunks or chunks[0].type != b"IHDR":
        raise ValueError("no IHDR chunk")
    width, height, bit_depth, color_type = struct.unpack_from(">IIBB", chunks[0].data)
    data_by_type = dict(chunks)
    mode = _MODES_BY_COLOR_TYPE[color_type]
    metadata = parse_metadata(chunks)
    return Header(
        "PNG",
        (width, height),
        mode.removesuffix("A") + "A" if b"tRNS" in data_by_type else mode,
        frame_count=max(int.from_bytes(data_by_type.get(b"acTL", b"")[:4]), 1),
        bit_depth=max(bit_depth, 8),
        hdr_name=metadata.hdr_name,
    ).with_orientation(metadata.orientation)


def decode(file: BinaryIO) -> Raster:
    chunks = list(iter_chunks(file))
    metadata = parse_metadata(chunks)
    bit_depth, color_type = chunks[0].data[8:10]
    has_color_key = color_type == 0 and any(chunk.type == b"tRNS" for chunk in chunks)
    pixel_chunks = (chunk.serialize() for chunk in chunks if chunk.type in _PIXEL_CHUNK_TYPES)
    content = b"".join([SIGNATURE, *pixel_chunks, Chunk(b"IEND", b"").serialize()])
    del chunks
    # Pillow reduces 16-bit color to 8 bits, and ignores the color key of 2- and 4-bit gray.
    if bit_depth == 16 or (bit_depth in (2, 4) and has_color_key):
        import imagecodecs

        return create_raster(imagecodecs.png_decode(content), metadata)
    from PIL.PngImagePlugin import PngImageFile

    with PngImageFile(io.BytesIO(content)) as image:
        return convert_pillow_pixels(image, metadata)


def encode(raster: Raster, file: BinaryIO, quality: int | None) -> list[str]:
    """Pillow writes no 16-bit color, and tries every filter on every row, which is slow."""
    import imagecodecs

    encoded = imagecodecs.png_encode(
        np.ascontiguousarray(raster.pixels),
        level=1,
        filter=imagecodecs.PNG.FILTER.PAETH,
        strategy=imagecodecs.PNG.STRATEGY.RLE,
    )
    file.write(encoded[:_IHDR_END])
    for chunk in iter_metadata_chunks(raster.metadata, raster.color_mode == "L"):
        file.write(chunk.serialize())
    file.write(memoryview(encoded)[_IHDR_END:])
    return []
