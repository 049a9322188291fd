"""Upscales the color, alpha and extra bands of one raster to an exact size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from mscsr_tf.imaging.image import Raster, cast
from mscsr_tf.inference.back_projection import ITERATION_RADIUS, back_project
from mscsr_tf.inference.runner_cache import RunnerCache
from mscsr_tf.inference.sizing import Size
from mscsr_tf.inference.transparency import (
    BLEED_MARGIN,
    bleed_colors,
    remove_ringing,
    restore_hidden_colors,
)

_LANCZOS_RADIUS = 3


@dataclass
class RasterPipeline:
    """For one call of `run`. The fields are those of `Upscaler`."""

    runners: RunnerCache
    scales: tuple[int, ...]
    ibp: int
    tile_size: int | None
    alpha: str
    wrap: bool
    on_progress: Callable[[float], None]
    # Progress is measured in passes: one channel group through all the scales.
    _pass_count: int = field(default=1, init=False)
    _completed_passes: float = field(default=0, init=False)
    _reported_fraction: float = field(default=0, init=False)

    def run(self, raster: Raster, output_size: Size) -> np.ndarray:
        """The upscaled pixels, with the channels and dtype of `raster`."""
        is_transparent = raster.is_transparent
        hides_color = is_transparent and self.alpha == "transparency"
        color_passes = 4 if raster.color_mode == "CMYK" else 1
        self._pass_count = color_passes + is_transparent + raster.extra_bands.shape[2]
        padding = self._compute_wrap_padding(raster, hides_color) if self.wrap else 0
        if padding:
            pixels = np.pad(raster.pixels, [(padding, padding)] * 2 + [(0, 0)], "wrap")
            raster = replace(raster, pixels=pixels)

        def fit_size(sr: np.ndarray) -> np.ndarray:
            return _crop_and_downscale(sr, padding * math.prod(self.scales), output_size)

        if hides_color:
            color = self._upscale_color(bleed_colors(raster.color, raster.alpha))
            self._pass_count += color_passes
            restore_hidden_colors(raster.color, raster.alpha, color, self._upscale_color)
        else:
            color = self._upscale_color(raster.color)
        color = fit_size(color)
        if raster.pixels.shape[2] == color.shape[2]:
            return np.ascontiguousarray(color)

        output = np.empty((*color.shape[:2], raster.pixels.shape[2]), color.dtype)
        output[..., : color.shape[2]] = color
        del color
        for index in range(len(raster.color_mode), output.shape[2]):
            channel = raster.pixels[..., index : index + 1]
            is_alpha = index < len(raster.mode)
            output[..., index : index + 1] = (
                channel[0, 0]
                if is_alpha and not is_transparent
                else fit_size(self._upscale_channels(channel, is_alpha and hides_color))
            )
        return output

    def _compute_wrap_padding(self, raster: Raster, hides_color: bool) -> int:
        """The receptive-field radius of the whole pipeline, in input pixels."""
        high_bit_depth = raster.pixels.dtype != np.uint8
        radius = float(_LANCZOS_RADIUS + BLEED_MARGIN * hides_color)
        for index, scale in enumerate(self.scales):
            margin = self.runners.get_runner(scale, high_bit_depth, 3).margin
            radius += (margin + ITERATION_RADIUS * self.ibp) / math.prod(self.scales[:index])
        return math.ceil(radius)

    def _upscale_color(self, color: np.ndarray) -> np.ndarray:
        if color.shape[2] == 4:
            # Each CMYK ink alone, so that none appears where there was none.
            return np.dstack([self._upscale_channels(ink) for ink in np.dsplit(color, 4)])
        if color.shape[2] == 3 and _is_gray(color):
            return self._upscale_channels(color[..., :1]).repeat(3, axis=2)
        return self._upscale_channels(color)

    def _upscale_channels(self, pixels: np.ndarray, is_alpha: bool = False) -> np.ndarray:
        """One pass, over `[H,W,1]` or `[H,W,3]`."""
        areas = [math.prod(self.scales[:index]) ** 2 for index in range(len(self.scales))]
        for scale, area in zip(self.scales, areas, strict=True):
            lr, weight = pixels, area / sum(areas)

            def on_progress(fraction: float, weight: float = weight) -> None:
                total = (self._completed_passes + weight * fraction) / self._pass_count
                self._reported_fraction = max(self._reported_fraction, total)
                self.on_progress(self._reported_fraction)

            runner = self.runners.get_runner(scale, lr.dtype != np.uint8, lr.shape[2])
            pixels = runner(lr, self.tile_size, on_progress)
            if self.ibp:
                pixels = back_project(lr, pixels, self.ibp, self.tile_size)
            if is_alpha:
                remove_ringing(lr, pixels)
            self._completed_passes += weight
        return pixels


def _is_gray(rgb: np.ndarray) -> bool:
    """Whether R = G = B in every pixel. A sparse sample first rejects most color images."""
    blocks = (rgb[::16, ::16], *(rgb[top : top + 64] for top in range(0, len(rgb), 64)))
    return all(
        np.array_equal(block[..., 0], block[..., index]) for block in blocks for index in (1, 2)
    )


def _crop_and_downscale(pixels: np.ndarray, border: int, size: Size) -> np.ndarray:
    """Resize what is inside `border` to `size`. Lanczos reads the border too."""
    height, width, channel_count = pixels.shape
    if (width - 2 * border, height - 2 * border) == size:
        return pixels[border : height - border, border : width - border]
    box = (border, border, width - border, height - border)
    output = np.empty((size[1], size[0], channel_count), pixels.dtype)
    is_uint8 = pixels.dtype == np.uint8
    for index in range(channel_count):
        channel = np.ascontiguousarray(pixels[..., index], np.uint8 if is_uint8 else np.float32)
        resized = np.asarray(Image.fromarray(channel).resize(size, Image.Resampling.LANCZOS, box))
        output[..., index] = resized if is_uint8 else cast(resized, pixels.dtype)
    return output
