"""The options, jobs and results of upscaling files, and the interface of a file handler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mscsr_tf.errors import InputError, format_error, format_import_error
from mscsr_tf.imaging.formats import FORMATS, Format
from mscsr_tf.imaging.image import Raster
from mscsr_tf.inference.sizing import Size, validate_positive_integers
from mscsr_tf.specs.model_directory import DEFAULT_MODEL

if TYPE_CHECKING:
    from mscsr_tf.inference.upscaler import Upscaler

DEINTERLACE_MODES = ("auto", "always", "never")


@dataclass(frozen=True)
class FileOptions:
    """The options of `mscsr upscale` that are not those of `Upscaler`, under the same names."""

    width: int | None = None
    height: int | None = None
    format: str | None = None
    quality: int | None = None
    codec: str | None = None
    crf: int | None = None
    container: str | None = None
    deinterlace: str = "auto"
    allow_damage: bool = False
    strip_metadata: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        validate_positive_integers(width=self.width, height=self.height)
        if self.quality is not None and self.quality not in range(1, 101):
            raise InputError(f"Expected a quality from 1 to 100, received {self.quality!r}.")
        if self.deinterlace not in DEINTERLACE_MODES:
            modes = ", ".join(DEINTERLACE_MODES)
            raise InputError(f"Expected deinterlace out of {modes}, received {self.deinterlace!r}.")
        if self.format is not None and self.format not in FORMATS:
            raise InputError(
                f"Expected a format out of {', '.join(FORMATS)}, received {self.format!r}."
            )


@dataclass(frozen=True)
class FileResult:
    """What happened to one input.

    Attributes:
        status: "skipped" if the output exists, and "ignored" for an entry of an input directory
            that is not an image or a video.
        message: The error of a failed file. For an ignored one, its extension or category.
        dropped_metadata: The names of what the output format can't hold.
    """

    input_path: Path
    output_path: Path | None
    status: Literal["written", "skipped", "ignored", "failed"]
    message: str | None = None
    dropped_metadata: tuple[str, ...] = ()

    @classmethod
    def from_error(
        cls, input_path: Path, error: Exception, output_path: Path | None = None
    ) -> FileResult:
        """A failure, whose message starts with `input_path`."""
        if import_message := format_import_error(error):
            message = import_message
        elif isinstance(error, MemoryError):
            message = "not enough memory to upscale it."
        elif isinstance(error, OSError) and output_path and error.filename != str(input_path):
            message = f"can't write {output_path}: {error.strerror or format_error(error)}."
        else:
            message = format_error(error).removeprefix(f"{input_path}: ")
        return cls(input_path, output_path, "failed", f"{input_path}: {message}")


@dataclass(frozen=True)
class OutputPlan:
    """What a handler will write for one input.

    Attributes:
        suffix: The output's extension, unless the user names the output file.
        pixel_count: Output pixels in memory at once, which limits how many jobs run in parallel.
            None runs the job alone, on all threads.
    """

    suffix: str
    pixel_count: int | None = None


@dataclass(frozen=True)
class JobContext:
    """The arguments of `FileHandler.upscale_file`.

    Attributes:
        input_path: A regular file. It has no extension if it holds standard input.
        output_path: An empty temporary file with the output's extension. The executor sets its
            permissions, and renames or removes it.
        on_progress: To be called often with the completed fraction. It raises on cancellation.
        on_frame: To be called after each frame of a video or an animation.
    """

    input_path: Path
    output_path: Path
    upscaler: Upscaler
    options: FileOptions
    on_progress: Callable[[float], None]
    on_frame: Callable[[], None] = lambda: None


class FileHandler(ABC):
    """Upscales one kind of file. `handlers.get_handlers` lists the instances.

    Attributes:
        input_suffixes: The lowercase extensions to look for in directories.
        output_suffixes: The lowercase extensions that it can write.
        default_model: Used if the user chose no model.
    """

    input_suffixes: Collection[str]
    output_suffixes: Collection[str]
    default_model: str = DEFAULT_MODEL

    @abstractmethod
    def plan_output(
        self, path: Path, options: FileOptions, get_output_size: Callable[[Size], Size]
    ) -> OutputPlan | None:
        """Inspect the header of `path`, and return None if the file is of another kind."""

    @abstractmethod
    def upscale_file(self, context: JobContext) -> list[str]:
        """Write the output, and return the names of the metadata that it can't hold."""


@dataclass(frozen=True)
class Job:
    input_path: Path
    output_path: Path
    handler: FileHandler
    pixel_count: int | None


def upscale_for_format(
    upscaler: Upscaler,
    raster: Raster,
    options: FileOptions,
    output_format: Format,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Raster:
    """Apply `options` to `raster`. Raises `InputError` first if `output_format` can't hold it."""
    if options.strip_metadata:
        raster = replace(raster, metadata=raster.metadata.strip())
    size = upscaler.get_output_size(raster.size, options.width, options.height)
    output_format.validate_capacity(raster, size)
    return upscaler.upscale_raster(raster, size, on_progress)
