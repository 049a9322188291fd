"""Reading image files. Every command reads through this module."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError, format_error
from mscsr_tf.imaging.codecs import Decoder, find_decoder
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.formats import FORMATS, FORMATS_BY_NAME, FORMATS_BY_SUFFIX, Format
from mscsr_tf.imaging.image import Header, Raster, cast, get_max_value, validate_frame_count
from mscsr_tf.imaging.metadata.geometry import Size
from mscsr_tf.imaging.profiles import validate_displayable

# A file's path, or its content.
Source = Path | bytes


def read_header(source: Source) -> Header:
    """Raises `InputError` as `read_image` does, but accepts animations and multi-page files."""
    with _open_image(source) as (_, _, header):
        return header


def read_size(source: Source) -> Size:
    """Width and height of a still image in display orientation, from the header alone."""
    with _open_image(source) as (_, _, header):
        validate_frame_count(header.frame_count)
        return header.size


def count_frames(source: Source) -> int:
    """The number of frames of an animation or pages of a TIFF; 1 for a still image."""
    return read_header(source).frame_count


def select_output_format(
    source: Source, get_output_size: Callable[[Size], Size] | None = None
) -> Format:
    """The default output format, from the header alone. It always holds the image.

    That is the format of the path's suffix, or else of the content, if possible.

    Args:
        get_output_size: Maps the input size to the output size, which some formats limit.

    Raises:
        InputError: The file can't be read.
    """
    header = read_header(source)
    format = FORMATS["jpeg"] if header.format_name == "HEIC" else None
    format = format or FORMATS_BY_NAME.get(header.format_name, FORMATS["png"])
    if header.frame_count > 1:
        return format
    if isinstance(source, Path):
        format = FORMATS_BY_SUFFIX.get(source.suffix.lower(), format)
    # GIF's 256 colors would discard the interpolated ones.
    candidates = [FORMATS["png"], FORMATS["tiff"]]
    if format.name != "GIF":
        candidates.insert(0, format)
    if get_output_size:
        header = replace(header, size=get_output_size(header.size))
    return next((format for format in candidates if format.holds(header)), FORMATS["tiff"])


def read_image(source: Source) -> Raster:
    """The still image in a file, in display orientation and at its full depth.

    Raises:
        InputError: Names the cause, and the file if `source` is a path.
    """
    with _open_image(source) as (file, decoder, header):
        validate_frame_count(header.frame_count)
        return decoder.decode(file).apply_orientation()


def read_first_frame(source: Source) -> Raster:
    """An animation's first frame and metadata, with `metadata.orientation` not yet applied."""
    with _open_image(source) as (file, decoder, _):
        return decoder.decode(file)


def iter_tiff_pages(source: Source) -> Iterator[Raster]:
    """Each page of a TIFF in turn, as `read_image` would return it."""
    from mscsr_tf.imaging.codecs.tiff import iter_pages

    with _open_image(source) as (file, _, _):
        for raster in iter_pages(file):
            yield raster.apply_orientation()


def read_opaque_pixels(source: Source, channels: int) -> np.ndarray:
    """`[H,W,channels]` composited on white, where `channels` is 1 (luma) or 3 (RGB).

    The dtype is uint8 for an 8-bit file, and uint16 for a deeper one.
    """
    if channels not in (1, 3):
        raise ValueError(f"Expected channels to be 1 or 3, received {channels!r}.")
    raster = _read_displayable_image(source)
    if raster.pixels.dtype == np.uint8:
        return np.atleast_3d(_composite_on_white(raster, "L" if channels == 1 else "RGB"))
    unit = np.float32(1 / get_max_value(raster.pixels.dtype))
    color = raster.color * unit
    if raster.color_mode == "CMYK":
        color = (1 - color[..., :3]) * (1 - color[..., 3:])
    if raster.has_alpha:
        color = 1 - (1 - color) * (raster.alpha * unit)
    if color.shape[2] != channels:
        weights = LUMA_WEIGHTS.astype(np.float32)[:, None]
        color = color @ weights if channels == 1 else color.repeat(3, axis=2)
    return cast(color * 65535, np.dtype(np.uint16))


def read_rgb(source: Source) -> np.ndarray:
    """uint8 `[H,W,3]`, composited on white."""
    return _composite_on_white(_read_displayable_image(source).to_8_bits(), "RGB")


def read_luma(source: Source) -> np.ndarray:
    """uint8 `[H,W]`, composited on white."""
    return _composite_on_white(_read_displayable_image(source).to_8_bits(), "L")


def _read_displayable_image(source: Source) -> Raster:
    raster = read_image(source)
    with _translate_errors(source):
        validate_displayable(raster)
    return raster


def _composite_on_white(raster: Raster, mode: str) -> np.ndarray:
    image = raster.without_alpha().to_pillow()
    if raster.has_alpha:
        image = image.convert("RGBA")
        image.putalpha(Image.fromarray(np.ascontiguousarray(raster.alpha[..., 0])))
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.asarray(image.convert(mode))


@contextmanager
def _open_image(source: Source) -> Iterator[tuple[BinaryIO, Decoder, Header]]:
    """The content selects the decoder, not the name. The size is validated before any decoding."""
    with _translate_errors(source):
        if isinstance(source, Path) and source.exists() and not source.is_file():
            raise InputError("not a regular file.")
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            decoder = find_decoder(file)
            header = decoder.read_header(file)
            header.validate_size()
            file.seek(0)
            yield file, decoder, header


@contextmanager
def _translate_errors(source: Source) -> Iterator[None]:
    prefix = f"{source}: " if isinstance(source, Path) else ""
    try:
        yield
    except (InputError, Image.DecompressionBombError, ImportError) as error:
        raise InputError(f"{prefix}{error}") from error
    except MemoryError as error:
        raise InputError(f"{prefix}not enough memory to read it.") from error
    # Decoders report damage with errors of nearly every class.
    except Exception as error:
        message = format_error(error)
        is_unsupported = isinstance(error, NotImplementedError) or "supported" in message
        cause = "unsupported encoding" if is_unsupported else "the file is damaged"
        cause = getattr(error, "strerror", None) or f"{cause} ({message})"
        raise InputError(f"{prefix}{cause}.") from error
