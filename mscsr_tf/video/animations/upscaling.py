"""Upscaling of an animation or a multi-page TIFF, from one file to another."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.formats import FORMATS_BY_SUFFIX, Format
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.reading import Header, iter_tiff_pages, read_header
from mscsr_tf.imaging.writing import write_image, write_tiff_pages
from mscsr_tf.inference.jobs import JobContext, upscale_for_format
from mscsr_tf.inference.upscaler import Upscaler
from mscsr_tf.video.animations.animation import Frame
from mscsr_tf.video.animations.apng import write_apng
from mscsr_tf.video.animations.avif import write_avif
from mscsr_tf.video.animations.frame_store import FrameStore
from mscsr_tf.video.animations.gif import write_gif
from mscsr_tf.video.animations.reading import read_animation
from mscsr_tf.video.animations.webp import write_webp
from mscsr_tf.video.frames import map_frames

MAX_FRAME_COUNT = 100_000

_WRITERS = {"GIF": write_gif, "PNG": write_apng, "WEBP": write_webp, "AVIF": write_avif}
# The progress when all frames are upscaled, and encoding starts.
_UPSCALING_FRACTION = 0.7


def upscale_sequence(context: JobContext) -> list[str]:
    """Upscale every frame or page, and return the names of the metadata that the output lacks."""
    header = read_header(context.input_path)
    output_format = FORMATS_BY_SUFFIX[context.output_path.suffix.lower()]
    frame_count, is_tiff = header.frame_count, header.format_name == "TIFF"
    if frame_count > MAX_FRAME_COUNT:
        raise InputError(f"Expected up to {MAX_FRAME_COUNT:,} frames, received {frame_count:,}.")
    if output_format.name not in (["TIFF"] if is_tiff else _WRITERS):
        content = f"{frame_count} pages" if is_tiff else f"an animation of {frame_count} frames"
        raise InputError(
            f"{output_format.name} can't hold {content}: use --format {header.format_name.lower()}."
        )
    if not is_tiff:
        return _upscale_animation(context, header, output_format)
    with context.output_path.open("wb") as file:
        return write_tiff_pages(_upscale_pages(context, frame_count, output_format), file)


def _upscale_pages(context: JobContext, page_count: int, output_format: Format) -> Iterator[Raster]:
    """Pages are large and differ in size, so they are upscaled one at a time."""

    def report_progress(page_index: int, fraction: float) -> None:
        context.on_progress((page_index + fraction) / page_count)

    for index, page in enumerate(iter_tiff_pages(context.input_path)):
        on_progress = partial(report_progress, index)
        yield upscale_for_format(
            context.upscaler, page, context.options, output_format, on_progress
        )


def _upscale_animation(context: JobContext, header: Header, output_format: Format) -> list[str]:
    options, upscaler = context.options, context.upscaler

    def upscale_frame(worker_upscaler: Upscaler, frame: Frame) -> Frame:
        raster = upscale_for_format(worker_upscaler, frame.raster, options, output_format)
        return replace(frame, raster=raster)

    animation = read_animation(context.input_path.read_bytes())
    size = upscaler.get_output_size(header.size, options.width, options.height)
    with (
        # The system's temporary directory is often in memory.
        tempfile.TemporaryFile(dir=context.output_path.parent) as temporary_file,
        closing(map_frames(upscale_frame, animation.frames, upscaler, size)) as frames,
        context.output_path.open("wb") as file,
    ):
        store = FrameStore(temporary_file, on_read=lambda: context.on_progress(_UPSCALING_FRACTION))
        for frame in frames:
            store.append(frame)
            context.on_frame()
            context.on_progress(_UPSCALING_FRACTION * len(store) / header.frame_count)
        _WRITERS[output_format.name](store, animation.play_count, file, options.quality)
        # The animation has the metadata of its first frame.
        first_raster = store[0].raster
        sample = replace(first_raster, pixels=first_raster.pixels[:1, :1])
        return write_image(sample, io.BytesIO(), output_format)
