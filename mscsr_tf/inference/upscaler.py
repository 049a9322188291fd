"""The public `Upscaler`."""

import copy
import math
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Raster, from_array, from_pillow
from mscsr_tf.inference.back_projection import MAX_ITERATIONS
from mscsr_tf.inference.job_executor import JobExecutor
from mscsr_tf.inference.jobs import FileOptions, FileResult
from mscsr_tf.inference.nodata import upscale_with_nodata
from mscsr_tf.inference.pipeline import RasterPipeline
from mscsr_tf.inference.runner_cache import BICUBIC, RunnerCache, is_builtin_model
from mscsr_tf.inference.runtime import LiteRtRunner, get_core_count
from mscsr_tf.inference.sizing import Size, compute_output_size, validate_positive_integers
from mscsr_tf.specs.model_directory import DEFAULT_MODEL, validate_scale

__all__ = ["ALPHA_MODES", "BICUBIC", "DEVICES", "Upscaler", "is_builtin_model"]

ALPHA_MODES = ("transparency", "separate")
DEVICES = ("cpu", "gpu")

StrPath = str | os.PathLike[str]


class Upscaler:
    """Upscales images and files. An instance can be shared between threads, and pickled.

    Args:
        model: A pretrained model's name, "bicubic", a run directory or an exported model.
            By default `photo`, and `video` for video files.
        scale: Any number above 1 for a name, and 2 by default. A directory or file has its own.
        ibp: Iterations of back-projection, which suits only images downscaled by bicubic.
        threads: CPU threads for the network. By default, all.
        tile: The tile size in input pixels. It changes memory and time, never the result.
        alpha: "transparency" avoids fringes at visible edges. "separate" treats alpha as data.
        wrap: Treat the image as a tiling texture, whose opposite edges are adjacent.
        device: "cpu", or "gpu" for LiteRT's GPU accelerator.

    Raises:
        InputError: A `ValueError` that says what was expected and what was received.
    """

    def __init__(
        self,
        model: StrPath | None = None,
        scale: float | None = None,
        ibp: int = 0,
        threads: int | None = None,
        tile: int | None = None,
        *,
        alpha: str = "transparency",
        wrap: bool = False,
        device: str = "cpu",
    ) -> None:
        if scale is not None and not (
            isinstance(scale, int | float | np.number) and 1 < scale < math.inf
        ):
            raise InputError(f"Expected a scale above 1, received {scale!r}.")
        if not isinstance(ibp, int | np.integer) or not 0 <= ibp <= MAX_ITERATIONS:
            raise InputError(
                f"Expected 0 to {MAX_ITERATIONS} iterations of back-projection, received {ibp!r}."
            )
        for name, value, choices in (("alpha", alpha, ALPHA_MODES), ("device", device, DEVICES)):
            if value not in choices:
                raise InputError(
                    f"Expected {name} to be {' or '.join(choices)}, received {value!r}."
                )
        validate_positive_integers(threads=threads, tile=tile)
        self.ibp: int = ibp
        self.threads: int = threads or get_core_count()
        self.alpha: str = alpha
        self.wrap: bool = wrap
        self.device: str = device
        self._tile_size = tile
        self._uses_default_model = model is None
        self._runners = RunnerCache(DEFAULT_MODEL if model is None else model, self.threads, device)
        if self._runners.fixed_scale:
            validate_scale(str(model), self._runners.fixed_scale, scale)
        self.scale: float = self._runners.fixed_scale or scale or 2
        if device == "gpu":
            self.warm_up()

    @overload
    def __call__(
        self, image: np.ndarray, width: int | None = None, height: int | None = None
    ) -> np.ndarray: ...

    @overload
    def __call__(
        self, image: Image.Image, width: int | None = None, height: int | None = None
    ) -> Image.Image: ...

    def __call__(
        self, image: np.ndarray | Image.Image, width: int | None = None, height: int | None = None
    ) -> np.ndarray | Image.Image:
        """Upscale by the scale, or to fit `width` and `height`, keeping the aspect ratio.

        An array is `[H,W]`, `[H,W,1]`, RGB `[H,W,3]`, RGBA `[H,W,4]` or a batch `[N,H,W,C]`, of
        uint8, uint16 or floats in 0 to 1. The result has the same layout and dtype. A Pillow image
        is returned in display orientation, with its profile and metadata in `info`.
        """
        if isinstance(image, np.ndarray):
            if image.ndim == 4 and image.shape[3] in (1, 3, 4):
                return self._upscale_batch(image, width, height)
            raster = from_array(image)
        elif isinstance(image, Image.Image):
            raster = from_pillow(image)
        else:
            raise InputError(
                f"Expected a NumPy array or a Pillow image, received {type(image).__name__}. "
                "For a path, use upscale_file."
            )
        raster = self.upscale_raster(raster, self.get_output_size(raster.size, width, height))
        if isinstance(image, np.ndarray):
            return raster.pixels[..., 0] if image.ndim == 2 else raster.pixels
        output = raster.to_pillow()
        output.info.update(raster.metadata.to_pillow_info(raster.color_mode == "L"))
        return output

    def _upscale_batch(
        self, batch: np.ndarray, width: int | None, height: int | None
    ) -> np.ndarray:
        if not batch.size:
            raise InputError(f"Expected a nonempty batch, received shape {list(batch.shape)}.")
        first = self(batch[0], width, height)
        output = np.empty((len(batch), *first.shape), first.dtype)
        output[0] = first
        for index in range(1, len(batch)):
            output[index] = self(batch[index], width, height)
        return output

    def upscale_file(self, input_path: StrPath, output_path: StrPath, **options: Any) -> FileResult:
        """Upscale one image or video file as `mscsr upscale` does, to a file or into a directory.

        Args:
            options: The command's options for size and encoding, and `overwrite`: the fields of
                `FileOptions`.

        Returns:
            A result whose status is "written", or "skipped" if the output exists.

        Raises:
            InputError: With the message that the command would print.
        """
        if os.path.isdir(input_path):
            raise InputError(
                f"Expected a file, received the directory {input_path}: use upscale_files."
            )
        (result,) = self.upscale_files([input_path], output_path, **options)
        if result.status == "failed":
            raise InputError(result.message)
        return result

    def upscale_files(
        self, inputs: StrPath | Iterable[StrPath], output: StrPath, **options: Any
    ) -> list[FileResult]:
        """`upscale_file` for files and directories. A failure is returned, not raised."""
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        executor = JobExecutor(self, FileOptions(**options))
        with closing(executor.iter_results(list(map(Path, paths)), os.fspath(output))) as results:
            return sorted(results, key=lambda result: result.input_path)

    def upscale_raster(
        self,
        raster: Raster,
        size: Size,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> Raster:
        """Upscale to exactly `size`. `on_progress` gets the completed fraction, and may raise."""
        scales = self._runners.select_scales(raster.size, size)
        pipeline = RasterPipeline(
            self._runners, scales, self.ibp, self._tile_size, self.alpha, self.wrap, on_progress
        )
        nodata = raster.metadata.encoding.nodata
        if nodata is not None and raster.pixels.dtype.kind == "u":
            pixels = upscale_with_nodata(raster, nodata, partial(pipeline.run, output_size=size))
        else:
            pixels = pipeline.run(raster, size)
        return Raster(pixels, raster.mode, raster.metadata.with_size(raster.size, size))

    def get_output_size(
        self, size: Size, width: int | None = None, height: int | None = None
    ) -> Size:
        """The width and height that an image of `size` is upscaled to."""
        output_size = compute_output_size(size, self.scale, width, height)
        self._runners.select_scales(size, output_size)
        return output_size

    @property
    def channels(self) -> int:
        """3 for an RGB network; 1 for a luma network and for bicubic."""
        scale = self._runners.select_scales((1, 1), self.get_output_size((1, 1)))[0]
        runner = self._runners.get_runner(scale, False, 1)
        return runner.info.channels if isinstance(runner, LiteRtRunner) else 1

    def warm_up(self) -> None:
        """Load and run the first model now, rather than on the first image."""
        scale = self._runners.select_scales((1, 1), self.get_output_size((1, 1)))[0]
        self._runners.get_runner(scale, False, 3)(np.zeros((1, 1, 3), np.uint8))

    def clone_single_threaded(self) -> "Upscaler":
        """A copy with its own runners, to run in parallel with others."""
        return self._clone(self._runners.model, 1)

    def with_default_model(self, model: str) -> "Upscaler":
        """An upscaler that runs the pretrained `model`, unless this one was given a model."""
        if not self._uses_default_model or model == self._runners.model:
            return self
        return self._clone(model, self.threads)

    def _clone(self, model: StrPath, thread_count: int) -> "Upscaler":
        clone = copy.copy(self)
        clone.threads = thread_count
        clone._runners = RunnerCache(model, thread_count, self.device)
        return clone
