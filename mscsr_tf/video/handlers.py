"""The file handlers of videos, animations and multi-page TIFF. PyAV is imported on first use."""

from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.formats import FORMATS, FORMATS_BY_SUFFIX, READABLE_SUFFIXES
from mscsr_tf.imaging.reading import read_header
from mscsr_tf.inference.jobs import FileHandler, FileOptions, JobContext, OutputPlan
from mscsr_tf.inference.sizing import Size
from mscsr_tf.specs.model_directory import DEFAULT_VIDEO_MODEL
from mscsr_tf.video.encoders import CONTAINERS, CONTAINERS_BY_SUFFIX

# These often have bitmap subtitles or PCM audio, which MKV holds and MP4 doesn't.
_DISC_AND_BROADCAST_SUFFIXES = (".vob", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".wtv")
_OTHER_SUFFIXES = (
    ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".m2v", ".mpeg", ".mpg", ".ogv",
    ".qt", ".rm", ".rmvb", ".wmv", ".y4m",
)  # fmt: skip


class VideoHandler(FileHandler):
    input_suffixes = (*CONTAINERS_BY_SUFFIX, *_DISC_AND_BROADCAST_SUFFIXES, *_OTHER_SUFFIXES)
    output_suffixes = CONTAINERS_BY_SUFFIX.keys()
    default_model = DEFAULT_VIDEO_MODEL

    def plan_output(
        self, path: Path, options: FileOptions, get_output_size: Callable[[Size], Size]
    ) -> OutputPlan | None:
        suffix = path.suffix.lower()
        if suffix not in self.input_suffixes and not _has_video_content(path):
            return None
        if options.container:
            if options.container not in CONTAINERS:
                names = ", ".join(CONTAINERS)
                raise InputError(
                    f"Expected a container among {names}, received {options.container!r}."
                )
            return OutputPlan(CONTAINERS[options.container].suffixes[0])
        default_name = "mkv" if suffix in _DISC_AND_BROADCAST_SUFFIXES else "mp4"
        container = CONTAINERS_BY_SUFFIX.get(suffix, CONTAINERS[default_name])
        if options.codec and options.codec not in container.codec_names:
            container = CONTAINERS["mkv"]
        return OutputPlan(path.suffix if suffix in container.suffixes else container.suffixes[0])

    def upscale_file(self, context: JobContext) -> list[str]:
        from mscsr_tf.video.transcoding import upscale_video

        return upscale_video(context)


def _has_video_content(path: Path) -> bool:
    """For standard input, and for a file with an unusual extension."""
    if path.suffix.lower() in READABLE_SUFFIXES:
        return False
    with suppress(InputError):
        read_header(path)
        return False
    if not find_spec("av"):
        return False
    from mscsr_tf.video.demuxing import is_video_file

    return is_video_file(path)


class SequenceHandler(FileHandler):
    """Animations and multi-page TIFF. Their default output format is that of the content."""

    input_suffixes = FORMATS_BY_SUFFIX.keys()
    output_suffixes = FORMATS_BY_SUFFIX.keys()

    def plan_output(
        self, path: Path, options: FileOptions, get_output_size: Callable[[Size], Size]
    ) -> OutputPlan | None:
        header = read_header(path)
        if header.frame_count == 1 or header.format_name.lower() not in FORMATS:
            return None
        suffixes = FORMATS[options.format or header.format_name.lower()].suffixes
        return OutputPlan(path.suffix if path.suffix.lower() in suffixes else suffixes[0])

    def upscale_file(self, context: JobContext) -> list[str]:
        from mscsr_tf.video.animations.upscaling import upscale_sequence

        return upscale_sequence(context)
