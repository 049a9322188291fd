"""An image in memory, and its conversion from and to NumPy and Pillow."""

from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.metadata.geometry import Size, decompose_orientation
from mscsr_tf.imaging.metadata.pillow import read_pillow_metadata

MAX_INPUT_PIXELS = 500_000_000
MAX_OUTPUT_PIXELS = 2_000_000_000
# Extra bands count too: this is the pixel limit at four channels.
_MAX_SAMPLES_PER_PIXEL = 4

MODES_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_TIFF_SUBFILE_TYPE = 254


@dataclass(frozen=True)
class Header:
    """What is known of a file without decoding its pixels.

    Attributes:
        format_name: The content's format: "PNG", "JPEG", "TIFF", "GIF", "WEBP", "AVIF", "HEIC"...
        size: Width and height of the first frame, in display orientation.
        frame_count: Frames or pages. Pyramid levels, masks, thumbnails and MPO views don't count.
        has_sample_mapping: The samples are signed, 32-bit or floats.
    """

    format_name: str
    size: Size
    mode: str
    frame_count: int = 1
    bit_depth: int = 8
    extra_band_count: int = 0
    hdr_name: str | None = None
    has_sample_mapping: bool = False
    is_georeferenced: bool = False

    def with_orientation(self, orientation: int) -> "Header":
        """Convert a stored size to the displayed size."""
        is_transposed, _, _ = decompose_orientation(orientation)
        return replace(self, size=self.size[::-1]) if is_transposed else self

    def validate_size(self) -> None:
        validate_size(*self.size, len(self.mode) + self.extra_band_count)


@dataclass(frozen=True)
class Raster:
    """Pixels with their metadata.

    Attributes:
        pixels: `[H,W,C]` of uint8, uint16, or floats in 0 to 1. The first `len(mode)` channels are
            those that `mode` names. Any further channels are extra bands (near infrared, spot
            colors, masks): independent data. Alpha is not premultiplied.
        mode: "L", "LA", "RGB", "RGBA", "CMYK" or "CMYKA", at any depth.
    """

    pixels: np.ndarray
    mode: str
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def size(self) -> Size:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def has_alpha(self) -> bool:
        return self.mode.endswith("A")

    @property
    def color_mode(self) -> str:
        """`mode` without alpha."""
        return self.mode.removesuffix("A")

    @property
    def color(self) -> np.ndarray:
        """A view of the color channels, `[H,W,1]`, `[H,W,3]` or `[H,W,4]`."""
        return self.pixels[..., : len(self.color_mode)]

    @property
    def alpha(self) -> np.ndarray:
        """A view of the alpha channel: `[H,W,1]`, or `[H,W,0]` if there is none."""
        return self.pixels[..., len(self.color_mode) : len(self.mode)]

    @property
    def extra_bands(self) -> np.ndarray:
        """A view of the extra bands, `[H,W,N]`. N is usually 0."""
        return self.pixels[..., len(self.mode) :]

    @property
    def is_transparent(self) -> bool:
        return self.has_alpha and bool(self.alpha.min() < get_max_value(self.pixels.dtype))

    @property
    def bit_depth(self) -> int:
        """The significant bits of a sample."""
        if self.pixels.dtype == np.uint16:
            return self.metadata.encoding.bit_depth
        return 8 * self.pixels.itemsize

    def without_alpha(self) -> "Raster":
        """The color channels alone: extra bands are removed too."""
        return Raster(self.color, self.color_mode, self.metadata)

    def to_8_bits(self) -> "Raster":
        if self.pixels.dtype == np.uint8:
            return self
        max_value = get_max_value(self.pixels.dtype)
        return replace(self, pixels=rescale_samples(self.pixels, max_value, 255))

    def to_pillow(self) -> Image.Image:
        """Pillow holds no extra bands, and more than 8 bits only in gray."""
        if self.mode == "L":
            return Image.fromarray(np.ascontiguousarray(self.pixels[..., 0]))
        pixels = np.ascontiguousarray(self.pixels[..., : len(self.mode)])
        return Image.frombuffer(self.mode, self.size, pixels, "raw", self.mode, 0, 1)

    def apply_orientation(self) -> "Raster":
        """Rotate and mirror the pixels as `metadata.orientation` says, and reset it."""
        is_transposed, mirrors_x, mirrors_y = decompose_orientation(self.metadata.orientation)
        pixels = self.pixels.swapaxes(0, 1) if is_transposed else self.pixels
        pixels = pixels[:: -1 if mirrors_y else 1, :: -1 if mirrors_x else 1]
        return Raster(pixels, self.mode, self.metadata.reset_orientation())


def create_raster(pixels: np.ndarray, metadata: Metadata) -> Raster:
    """A gray or RGB raster, with or without alpha, from `[H,W]` or `[H,W,C]`."""
    pixels = np.atleast_3d(pixels)
    return Raster(pixels, MODES_BY_CHANNELS[pixels.shape[2]], metadata)


def get_max_value(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Clip floats to the range of `dtype`, rounding halves up if it is an integer type."""
    if dtype.kind != "f":
        values = values + np.float32(0.5)
    return values.clip(0, get_max_value(dtype)).astype(dtype)


def rescale_samples(samples: np.ndarray, old_max: float, new_max: int) -> np.ndarray:
    """Map 0 to `old_max` onto 0 to `new_max`, as uint8 or uint16."""
    dtype = np.dtype(np.uint8 if new_max <= 255 else np.uint16)
    if old_max == new_max:
        return samples.astype(dtype, copy=False)
    if samples.dtype.kind == "f":
        return cast(samples * np.float32(new_max), dtype)
    table = cast(np.arange(int(old_max) + 1) * (new_max / old_max), dtype)
    output = np.empty(samples.shape, dtype)
    # Row by row, because indexing makes a 64-bit copy of the indices.
    for row, output_row in zip(samples, output, strict=True):
        table.take(row, mode="clip", out=output_row)
    return output


def expand_to_full_range(samples: np.ndarray, bit_depth: int) -> np.ndarray:
    """Scale unsigned samples of `bit_depth` to uint8 or uint16."""
    return rescale_samples(samples, 2**bit_depth - 1, 255 if bit_depth <= 8 else 65535)


def unpremultiply_alpha(raster: Raster) -> Raster:
    pixels = raster.pixels.copy()
    max_value = get_max_value(pixels.dtype)
    for row, alpha in zip(pixels[..., : len(raster.color_mode)], raster.alpha, strict=True):
        row[:] = cast(row * (max_value / np.where(alpha > 0, alpha, max_value)), pixels.dtype)
    return replace(raster, pixels=pixels)


def validate_size(width: int, height: int, channel_count: int = 1) -> None:
    if min(width, height) < 1 or width * height > MAX_INPUT_PIXELS:
        raise InputError(
            f"Expected from 1 pixel to {MAX_INPUT_PIXELS // 10**6} megapixels, "
            f"received {width}x{height}."
        )
    if width * height * channel_count > MAX_INPUT_PIXELS * _MAX_SAMPLES_PER_PIXEL:
        raise InputError(
            f"Expected at most {MAX_INPUT_PIXELS * _MAX_SAMPLES_PER_PIXEL:,} samples, "
            f"received {width}x{height} with {channel_count} channels."
        )


def validate_frame_count(frame_count: int) -> None:
    if frame_count > 1:
        raise InputError(
            f"Expected one image, received an animation or multi-page file of {frame_count} frames."
        )


def from_array(array: np.ndarray) -> Raster:
    """Validate a user's gray, RGB or RGBA array."""
    kind = array.dtype.kind
    is_valid_dtype = kind == "f" or (kind == "u" and array.dtype.itemsize <= 2)
    is_valid_shape = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
    if not is_valid_dtype or not is_valid_shape:
        raise InputError(
            "Expected a uint8, uint16 or float array of shape [H,W], [H,W,1], [H,W,3] or [H,W,4], "
            f"received {array.dtype} of shape {list(array.shape)}."
        )
    validate_size(array.shape[1], array.shape[0])
    # The tolerance is for rounding errors in the caller's arithmetic.
    if kind == "f" and not (array.min() >= -1e-3 and array.max() <= 1 + 1e-3):
        raise InputError(f"Expected floats in 0 to 1, received {array.min():g} to {array.max():g}.")
    return create_raster(np.asarray(array, array.dtype.newbyteorder("=")), Metadata())


def from_pillow(image: Image.Image) -> Raster:
    """Convert a still Pillow image, which is not modified, in display orientation."""
    validate_size(*image.size)
    validate_frame_count(_count_pillow_frames(image))
    # Loading a TIFF applies its orientation, and removes the tag.
    image.load()
    return convert_pillow_pixels(image, read_pillow_metadata(image)).apply_orientation()


def convert_pillow_pixels(image: Image.Image, metadata: Metadata) -> Raster:
    """The current frame as it is stored, with palettes and color keys expanded."""
    if image.mode == "F":
        return replace(from_array(np.asarray(image)), metadata=metadata)
    if image.mode.startswith("I"):
        values = np.asarray(image)
        if values.min() < 0 or values.max() > 65535:
            raise InputError(
                f"Expected gray levels in 0 to 65535, received {values.min()} to {values.max()}."
            )
        return create_raster(values.astype(np.uint16), metadata)
    mode = _select_mode(image, has_profile=bool(metadata.icc_profile))
    pixels = np.asarray(image if mode == image.mode else image.convert(mode))
    return Raster(np.atleast_3d(pixels), mode, metadata)


def _select_mode(image: Image.Image, has_profile: bool) -> str:
    if image.mode in ("CMYK", "LA", "RGBA"):
        return image.mode
    if image.mode in ("LAB", "HSV"):
        raise InputError(f"Expected a gray, RGB or CMYK image, received {image.mode}.")
    is_gray = image.mode in ("1", "L", "La")
    if image.mode == "P":
        palette = np.reshape(image.getpalette() or [], (-1, 3))
        # A gray image can't carry the RGB profile that a palette has.
        is_gray = bool((palette == palette[:, :1]).all()) and not has_profile
    return ("L" if is_gray else "RGB") + ("A" if image.has_transparency_data else "")


def _count_pillow_frames(image: Image.Image) -> int:
    """Previews, masks and MPO views don't count."""
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if image.format == "TIFF" and frame_count > 1:
        current_index = image.tell()
        for index in range(1, frame_count):
            image.seek(index)
            frame_count -= bool(image.getexif().get(_TIFF_SUBFILE_TYPE, 0) & 0b101)
        image.seek(current_index)
    return frame_count
