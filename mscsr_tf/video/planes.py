"""Upscaling of one PyAV frame."""

import threading

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from mscsr_tf.imaging.image import from_array
from mscsr_tf.inference.upscaler import Upscaler
from mscsr_tf.video.color_tags import ColorTags, infer_color_tags, is_rgb

_CHROMA_INTERPOLATION = Interpolation.LANCZOS
# Without these flags, swscale repeats chroma samples and rounds RGB down.
_RGB_INTERPOLATION = (
    Interpolation.LANCZOS
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)
# swscale has one constant for both BT.601 code points, and one for both of BT.2020.
_SWSCALE_MATRICES = {6: Colorspace.ITU601, 10: Colorspace.BT2020}
_IDENTITY_MATRIX = 0
_thread_state = threading.local()


def get_bit_depth(pixel_format: av.VideoFormat) -> int:
    return max(8, *(component.bits for component in pixel_format.components))


def get_working_depth(pixel_format: av.VideoFormat) -> int:
    """A depth that holds `pixel_format`, and that FFmpeg has in every planar layout."""
    return next((depth for depth in (8, 10) if depth >= get_bit_depth(pixel_format)), 16)


def has_alpha(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.has_palette or len(pixel_format.components) in (2, 4)


def get_subsampling(pixel_format: av.VideoFormat) -> str:
    """The coarsest of "420", "422" and "444" that holds the chroma of `pixel_format`."""
    if pixel_format.chroma_width(2) == 2:
        return "444"
    return "422" if pixel_format.chroma_height(2) == 2 else "420"


def format_yuv_name(subsampling: str, bit_depth: int, alpha: bool = False) -> str:
    return f"yuv{'a' * alpha}{subsampling}p{f'{bit_depth}le' * (bit_depth > 8)}"


def is_transparent(frame: av.VideoFrame) -> bool:
    return has_alpha(frame.format) and bool(frame.to_ndarray(format="rgba")[..., 3].min() < 255)


def upscale_video_frame(
    upscaler: Upscaler,
    frame: av.VideoFrame,
    size: tuple[int, int],
    pixel_format: str | None = None,
    padded_size: tuple[int, int] | None = None,
) -> av.VideoFrame:
    """Upscale `frame` to `size`, keeping its timestamp, color tags and side data.

    A luma model processes the luma plane, and chroma is upsampled by Lanczos. An RGB model, or a
    frame with alpha, goes through RGB.

    Args:
        pixel_format: Of the result. By default, that of `frame`, or RGBA for a palette.
        padded_size: The result's size, if the last column or row is to be repeated.
    """
    tags = infer_color_tags(frame)
    default_format = "rgba" if frame.format.has_palette else frame.format.name
    output_format = av.VideoFormat(pixel_format or default_format)
    padded_size = padded_size or size
    if upscaler.channels == 3 or has_alpha(output_format) or is_rgb(output_format):
        return _upscale_rgb(upscaler, frame, tags, output_format, size, padded_size)

    # Packed, semi-planar and RGB frames are converted. Planar YCbCr, the usual case, is not.
    bit_depth = get_working_depth(output_format)
    lr_frame = _convert(frame, format_yuv_name(get_subsampling(frame.format), bit_depth), tags)
    # This upsamples luma too, which costs less than scaling the chroma planes by other means.
    sr_format = format_yuv_name(get_subsampling(output_format), bit_depth)
    sr_frame = _convert(lr_frame, sr_format, tags, padded_size)
    sr_frame.make_writable()
    max_value = np.float32(2**bit_depth - 1)
    luma = _get_first_plane(lr_frame)
    if bit_depth > 8:
        luma = np.minimum(luma / max_value, 1)
    luma = _upscale_pixels(upscaler, luma, size, padded_size)
    _get_first_plane(sr_frame)[...] = luma if bit_depth == 8 else np.rint(luma * max_value)
    return _convert(sr_frame, output_format.name, tags)


def _upscale_rgb(
    upscaler: Upscaler,
    frame: av.VideoFrame,
    tags: ColorTags,
    output_format: av.VideoFormat,
    size: tuple[int, int],
    padded_size: tuple[int, int],
) -> av.VideoFrame:
    is_8_bit = get_bit_depth(frame.format) == 8
    names = ("rgba", "rgba64le") if has_alpha(output_format) else ("rgb24", "rgb48le")
    lr_frame = _convert(frame, names[not is_8_bit], tags)
    pixels = _upscale_pixels(upscaler, _get_first_plane(lr_frame), size, padded_size)
    # PyAV copies a frame's properties and side data only when it reformats the frame.
    sr_frame = lr_frame.reformat(*padded_size, interpolation=Interpolation.POINT, threads=1)
    sr_frame.make_writable()
    _get_first_plane(sr_frame)[...] = pixels
    sr_frame.chroma_location = frame.chroma_location
    return _convert(sr_frame, output_format.name, tags)


def _upscale_pixels(
    upscaler: Upscaler, pixels: np.ndarray, size: tuple[int, int], padded_size: tuple[int, int]
) -> np.ndarray:
    upscaled = upscaler.upscale_raster(from_array(pixels), size).pixels
    if padded_size == size:
        return upscaled
    padding = [(0, padded_size[1] - size[1]), (0, padded_size[0] - size[0]), (0, 0)]
    return np.pad(upscaled, padding, "edge")


def _get_first_plane(frame: av.VideoFrame) -> np.ndarray:
    """A `[H,W,C]` view of the luma of planar YCbCr, or of the pixels of packed RGB."""
    plane = frame.planes[0]
    dtype = np.dtype(np.uint8 if get_bit_depth(frame.format) == 8 else "<u2")
    channel_count = len(frame.format.components) if frame.format.is_rgb else 1
    if plane.line_size < 0:
        # A bottom-up frame, as in uncompressed AVI, has no contiguous buffer.
        pixels = frame.to_ndarray()
        return pixels.reshape(frame.height, frame.width, channel_count)
    rows = np.frombuffer(plane, dtype).reshape(frame.height, -1)
    return rows[:, : frame.width * channel_count].reshape(frame.height, frame.width, channel_count)


def _convert(
    frame: av.VideoFrame, pixel_format: str, tags: ColorTags, size: tuple[int, int] | None = None
) -> av.VideoFrame:
    """Change the pixel format and size. `tags` describes whichever side is YCbCr."""
    size = size or (frame.width, frame.height)
    if (frame.format.name, frame.width, frame.height) == (pixel_format, *size):
        return frame
    from_rgb, to_rgb = is_rgb(frame.format), is_rgb(av.VideoFormat(pixel_format))
    # A reformatter caches its filter coefficients, and is not thread-safe.
    reformatter = vars(_thread_state).setdefault(
        f"{frame.format.name} {pixel_format}", VideoReformatter()
    )
    # Between YCbCr formats the matrix is irrelevant, and swscale rejects those that it lacks.
    matrix = _SWSCALE_MATRICES.get(tags.matrix, tags.matrix) if from_rgb != to_rgb else 1
    converted = reformatter.reformat(
        frame,
        *size,
        pixel_format,
        src_colorspace=matrix,
        dst_colorspace=matrix,
        src_color_range=ColorRange.JPEG if from_rgb else tags.range,
        dst_color_range=ColorRange.JPEG if to_rgb else tags.range,
        interpolation=_RGB_INTERPOLATION if from_rgb or to_rgb else _CHROMA_INTERPOLATION,
        threads=1,
    )
    if to_rgb:
        converted.colorspace = _IDENTITY_MATRIX
    else:
        tags.apply_to(converted)
    return converted
