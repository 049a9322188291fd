"""Upscaling by one integer scale: a TFLite file on LiteRT, or bicubic."""

import math
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError, format_error
from mscsr_tf.imaging import resize
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.image import cast, get_max_value
from mscsr_tf.inference.litert_sessions import CpuSession, GpuSession
from mscsr_tf.inference.tiling import compute_tile_shape, run_tiled
from mscsr_tf.specs.tflite_metadata import read_model_info

# Above the largest network that an architecture may describe.
_MAX_FILE_BYTES = 2**30
_BICUBIC_TILE_SIZE = 128
_GPU_TILE_ALIGNMENT = 32


def get_core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner(ABC):
    """Upscales `[H,W,1]` or `[H,W,3]` by `scale`, keeping the dtype. Calls are serialized."""

    def __init__(self, scale: int, margin: int) -> None:
        self.scale = scale
        self.margin = margin
        self._lock = threading.Lock()

    def __call__(
        self,
        lr: np.ndarray,
        tile_size: int | None = None,
        on_progress: Callable[[float], None] = lambda fraction: None,
    ) -> np.ndarray:
        """`on_progress` receives the completed fraction before each tile, and may raise."""
        with self._lock:
            height, width, channel_count = lr.shape
            tile_shape = self._select_tile_shape((height, width), tile_size)
            if tile_shape == (height, width):
                on_progress(0)
                return np.ascontiguousarray(self._upscale_tile(lr))
            sr = np.empty((height * self.scale, width * self.scale, channel_count), lr.dtype)
            return run_tiled(self._upscale_tile, [lr], sr, tile_shape, self.margin, on_progress)

    def _select_tile_shape(self, shape: tuple[int, int], tile_size: int | None) -> tuple[int, int]:
        return compute_tile_shape(shape, self.margin, tile_size or _BICUBIC_TILE_SIZE)

    @abstractmethod
    def _upscale_tile(self, lr: np.ndarray) -> np.ndarray: ...


class BicubicRunner(Runner):
    def __init__(self, scale: int) -> None:
        super().__init__(scale, resize.BICUBIC_RADIUS)

    def _upscale_tile(self, lr: np.ndarray) -> np.ndarray:
        height, width = (side * self.scale for side in lr.shape[:2])
        return cast(resize.resize_bicubic(lr, height, width), lr.dtype)


class LiteRtRunner(Runner):
    """Runs a TFLite file that mscsr exported, whose input has one channel or three."""

    def __init__(self, path: Path, threads: int | None = None, device: str = "cpu") -> None:
        self._path = path
        try:
            if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
                raise InputError("not a TFLite model that mscsr exported")
            content = path.read_bytes()
            self.info = read_model_info(content)
            self._session = (
                GpuSession(content)
                if device == "gpu"
                else CpuSession(content, threads or get_core_count())
            )
            _, height, width, self._channel_count = self._session.input_shape
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path}: {format_error(error).rstrip('. ')}.") from error
        super().__init__(self.info.scale, self.info.margin)
        self._fixed_shape = (height, width) if height > 0 else None
        self._previous_shape: tuple[int, ...] = ()

    def _select_tile_shape(self, shape: tuple[int, int], tile_size: int | None) -> tuple[int, int]:
        if self._fixed_shape is None and isinstance(self._session, GpuSession):
            # Rounded up, so that images of similar sizes share a compiled shape.
            tile_shape = compute_tile_shape(shape, self.margin, tile_size or self.info.tile)
            height, width = (side + -side % _GPU_TILE_ALIGNMENT for side in tile_shape)
            return min(height, shape[0]), min(width, shape[1])
        if self._fixed_shape is None:
            return compute_tile_shape(
                shape, self.margin, tile_size or self._select_tile_size(shape)
            )
        if any(
            fixed_side < side and fixed_side <= 2 * self.margin
            for fixed_side, side in zip(self._fixed_shape, shape, strict=True)
        ):
            raise InputError(
                f"{self._path} takes {self._fixed_shape[1]}x{self._fixed_shape[0]} pixels, too few "
                f"to tile a larger image: export it with sides over {2 * self.margin}."
            )
        return self._fixed_shape

    def _select_tile_size(self, shape: tuple[int, int]) -> int:
        """Allocating for a new tile shape takes XNNPACK about as long as running two tiles.

        So a new image shape gets the tile size at which that cost equals the cost of the overlap.
        A repeated shape, as of video frames or one camera's photos, gets the largest tiles.
        """
        is_repeated, self._previous_shape = shape == self._previous_shape, shape
        balanced_size = math.ceil((self.margin * math.prod(shape)) ** (1 / 3))
        return self.info.tile if is_repeated else min(balanced_size, self.info.tile)

    def _upscale_tile(self, lr: np.ndarray) -> np.ndarray:
        if self._session.input_dtype != np.uint8:
            gain = np.float32(255 / get_max_value(lr.dtype))
            return cast(self._run_network(lr * gain) / gain, lr.dtype)
        if lr.dtype != np.uint8:
            raise InputError(
                f"Expected uint8 pixels for the int8 file {self._path}, "
                f"received {lr.dtype}: use a float model."
            )
        return self._run_network(lr)

    def _run_network(self, lr: np.ndarray) -> np.ndarray:
        """Adapt the channels of `lr`, uint8 or float32 in 0 to 255, to those of the file."""
        if lr.shape[2] == self._channel_count:
            return self._invoke(lr)
        if lr.shape[2] == 1:
            sr = self._invoke(np.broadcast_to(lr, (*lr.shape[:2], 3)))
            # A luma network gives three equal channels. An RGB network may add chroma.
            return sr[..., :1] if self.info.channels == 1 else _compute_luma(sr)
        luma = _compute_luma(lr)
        sr_luma = self._invoke(luma)
        chroma = np.subtract(lr, luma, dtype=np.float32)
        sr = sr_luma + resize.resize_bicubic(chroma, *sr_luma.shape[:2])
        return cast(sr, lr.dtype) if lr.dtype == np.uint8 else sr

    def _invoke(self, lr: np.ndarray) -> np.ndarray:
        height, width, _ = lr.shape
        if self._fixed_shape:
            padding = [(0, self._fixed_shape[0] - height), (0, self._fixed_shape[1] - width)]
            lr = np.pad(lr, [*padding, (0, 0)], "symmetric")
        try:
            return self._session.run(lr)[: height * self.scale, : width * self.scale]
        except RuntimeError as error:
            raise InputError(
                f"{self._path}: LiteRT can't run it ({format_error(error)})."
            ) from error


def _compute_luma(rgb: np.ndarray) -> np.ndarray:
    """`[H,W,1]` in the dtype of `rgb`. BLAS rounding would depend on the tile shape."""
    if rgb.dtype == np.uint8:
        return np.array(Image.fromarray(rgb).convert("L"))[..., None]
    red, green, blue = (rgb[..., [index]] * float(LUMA_WEIGHTS[index]) for index in range(3))
    return red + green + blue
