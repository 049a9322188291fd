"""Conversion of stored samples that are not plain 8- or 16-bit integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import Raster, expand_to_full_range
from mscsr_tf.imaging.metadata import Metadata, SampleMapping

_GAP_FILL_RADIUS = 8


def unpack_bit_fields(words: np.ndarray, masks: Sequence[int]) -> np.ndarray:
    """`[H,W,len(masks)]` from `[H,W]` packed pixels. It is uint16 if a field has over 8 bits."""
    bit_depth = max(mask.bit_count() for mask in masks)
    if bit_depth > 16:
        raise NotImplementedError(f"{bit_depth}-bit fields")
    pixels = np.zeros((*words.shape, len(masks)), np.uint8 if bit_depth <= 8 else np.uint16)
    for index, mask in enumerate(masks):
        if mask:
            shift = (mask & -mask).bit_length() - 1
            channel = expand_to_full_range((words & mask) >> shift, mask.bit_count())
            pixels[..., index] = channel
            if channel.dtype != pixels.dtype:
                pixels[..., index] *= 257
    return pixels


def normalize_samples(
    samples: np.ndarray, mode: str, metadata: Metadata, nodata: float | None = None
) -> Raster:
    """Map signed, 32-bit or float `[H,W,C]` to floats in 0 to 1. `restore_samples` inverts it.

    Pixels that are NaN or `nodata` become transparent, so that they don't blend with valid ones.
    """
    is_valid = np.isfinite(samples)
    if nodata is not None:
        # In a pixel whose other bands are valid, 0 is a measurement.
        with np.errstate(over="ignore"):
            is_data = samples != nodata
        is_valid &= is_data.any(axis=2, keepdims=True) if nodata == 0 else is_data
    is_pixel_valid = is_valid.all(axis=2)
    has_gaps = not is_pixel_valid.all()
    if has_gaps and (mode.endswith("A") or (is_valid.any(axis=2) != is_pixel_valid).any()):
        raise InputError("Expected NaN or nodata in all bands of a pixel or in none, and no alpha.")
    mapping = _create_mapping(samples[is_pixel_valid] if has_gaps else samples)
    span = mapping.high - mapping.low or 1
    pixels = np.empty(samples.shape, np.float32)
    for output_row, row, is_row_valid in zip(pixels, samples, is_valid, strict=True):
        output_row[:] = (
            np.where(is_row_valid, row.astype(float), mapping.low) - mapping.low
        ) / span
    if mode.endswith("A") and samples.dtype.kind == "f":
        pixels[..., len(mode) - 1] = samples[..., len(mode) - 1].clip(0, 1)
    if has_gaps:
        # Alpha doesn't apply to extra bands.
        extend_into_gaps(pixels, is_pixel_valid)
        pixels, mode = np.insert(pixels, len(mode), is_pixel_valid, axis=2), mode + "A"
        mapping = replace(mapping, nodata=np.nan if nodata is None else nodata)
    encoding = replace(metadata.encoding, sample_mapping=mapping)
    return Raster(pixels, mode, replace(metadata, encoding=encoding))


def _create_mapping(samples: np.ndarray) -> SampleMapping:
    low, high = (float(samples.min()), float(samples.max())) if samples.size else (0, 1)
    if not np.isfinite(high - low):
        raise InputError(f"Expected samples in a finite range, received {low:g} to {high:g}.")
    # Floats that fill most of 0 to 1 are an ordinary image.
    if samples.dtype.kind == "f" and low >= 0 and 0.5 < high <= 1:
        low, high = 0, 1
    return SampleMapping(samples.dtype.name, low, high)


def extend_into_gaps(pixels: np.ndarray, is_valid: np.ndarray) -> None:
    """Repeat valid samples outward in place, so that no edge forms where they end."""
    is_filled = is_valid.copy()
    views = [(pixels, is_filled), (pixels.swapaxes(0, 1), is_filled.T)]
    views += [(values[::-1], flags[::-1]) for values, flags in views]
    for values, flags in views * _GAP_FILL_RADIUS:
        is_edge = flags[:-1] & ~flags[1:]
        values[1:][is_edge] = values[:-1][is_edge]
        flags[1:] |= is_edge


def offset_nodata_collisions(samples: np.ndarray, nodata: float) -> None:
    """Move valid integer samples that equal `nodata` by one level, in place."""
    samples[samples == nodata] = nodata + (-1 if nodata == np.iinfo(samples.dtype).max else 1)


def restore_samples(raster: Raster, mapping: SampleMapping) -> np.ndarray:
    """The stored samples. With `mapping.nodata`, the alpha channel is consumed."""
    dtype = np.dtype(mapping.dtype)
    values = raster.pixels.astype(np.float64) * (mapping.high - mapping.low) + mapping.low
    alpha_index = len(raster.color_mode)
    samples = (values if dtype.kind == "f" else values.round()).astype(dtype)
    nodata = raster.metadata.encoding.nodata
    if dtype.kind != "f" and nodata is not None and mapping.low < nodata < mapping.high:
        offset_nodata_collisions(samples, nodata)
    if mapping.nodata is not None:
        samples = np.delete(samples, alpha_index, 2)
        samples[raster.alpha[..., 0] < 0.5] = mapping.nodata
    elif raster.has_alpha and dtype.kind == "f":
        samples[..., alpha_index] = raster.alpha[..., 0]
    return samples
