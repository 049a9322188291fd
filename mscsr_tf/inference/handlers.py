"""The handler of still images, and the list of all handlers."""

from collections.abc import Callable
from pathlib import Path

from mscsr_tf.imaging.formats import FORMATS, FORMATS_BY_SUFFIX, READABLE_SUFFIXES
from mscsr_tf.imaging.reading import read_image, read_size, select_output_format
from mscsr_tf.imaging.writing import write_image
from mscsr_tf.inference.jobs import (
    FileHandler,
    FileOptions,
    JobContext,
    OutputPlan,
    upscale_for_format,
)
from mscsr_tf.inference.sizing import Size


class ImageHandler(FileHandler):
    """Accepts every file, so that the image reader explains why one can't be read."""

    input_suffixes = READABLE_SUFFIXES
    output_suffixes = FORMATS_BY_SUFFIX.keys()

    def plan_output(
        self, path: Path, options: FileOptions, get_output_size: Callable[[Size], Size]
    ) -> OutputPlan:
        width, height = get_output_size(read_size(path))
        output_format = (
            FORMATS[options.format]
            if options.format
            else select_output_format(path, get_output_size)
        )
        keeps_suffix = path.suffix.lower() in output_format.suffixes
        return OutputPlan(
            path.suffix if keeps_suffix else output_format.suffixes[0], width * height
        )

    def upscale_file(self, context: JobContext) -> list[str]:
        options = context.options
        output_format = FORMATS_BY_SUFFIX[context.output_path.suffix.lower()]
        raster = upscale_for_format(
            context.upscaler,
            read_image(context.input_path),
            options,
            output_format,
            context.on_progress,
        )
        with context.output_path.open("wb") as file:
            return write_image(raster, file, output_format, options.quality)


def get_handlers() -> list[FileHandler]:
    """In order of precedence: the first that returns a plan for a file upscales it."""
    from mscsr_tf.video.handlers import SequenceHandler, VideoHandler

    return [VideoHandler(), SequenceHandler(), ImageHandler()]
