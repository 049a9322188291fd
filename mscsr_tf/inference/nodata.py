"""Keeps the nodata samples of an unsigned GeoTIFF apart from its valid samples."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mscsr_tf.imaging.codecs.samples import extend_into_gaps, offset_nodata_collisions
from mscsr_tf.imaging.image import Raster


def upscale_with_nodata(
    raster: Raster, nodata: float, upscale: Callable[[Raster], np.ndarray]
) -> np.ndarray:
    """The upscaled pixels, which equal `nodata` only where the nearest input sample is nodata."""
    alpha_indices = range(len(raster.color_mode), len(raster.mode))
    bands = [index for index in range(raster.pixels.shape[2]) if index not in alpha_indices]
    is_valid = raster.pixels[..., bands] != nodata
    # In a pixel whose other bands are valid, 0 and any level of 8-bit RGB are measurements.
    if nodata == 0 or (raster.color_mode == "RGB" and raster.pixels.dtype == np.uint8):
        is_valid[:] = is_valid.any(axis=2, keepdims=True)

    pixels = raster.pixels.copy()
    for index, is_band_valid in zip(bands, np.moveaxis(is_valid, 2, 0), strict=True):
        if is_band_valid.any() and not is_band_valid.all():
            band = pixels[..., index]
            band[~is_band_valid] = band.mean(where=is_band_valid)
            extend_into_gaps(band, is_band_valid)
    output = upscale(replace(raster, pixels=pixels))

    rows, columns = (
        (2 * np.arange(output.shape[axis]) + 1) * pixels.shape[axis] // (2 * output.shape[axis])
        for axis in (0, 1)
    )
    for index, is_band_valid in zip(bands, np.moveaxis(is_valid, 2, 0), strict=True):
        band = output[..., index]
        offset_nodata_collisions(band, nodata)
        band[~is_band_valid[rows][:, columns]] = nodata
    return output
