"""`inference/transparency.py` in graph ops, on uint8 or uint16 `[1,H,W,C]`."""

from collections.abc import Callable

import tensorflow as tf

from mscsr_tf.exporting.serving.bands import UpscaleBatch, map_bands
from mscsr_tf.inference.transparency import BLEED_MARGIN, BLEED_RADII, EDGE_WIDTH

_BAND_PIXEL_COUNT = 512**2


def upscale_with_alpha(upscale_rgb: UpscaleBatch, image: tf.Tensor) -> tf.Tensor:
    """Upscale RGB or RGBA, whose number of channels is known only at run time."""
    color, alpha = image[..., :3], image[..., 3:]
    is_transparent = tf.reduce_any(alpha != image.dtype.max)
    sr = upscale_rgb(
        tf.cond(
            is_transparent,
            lambda: map_bands(_bleed_colors, image, _BAND_PIXEL_COUNT, BLEED_MARGIN),
            lambda: color,
        )
    )

    def append_upscaled_alpha() -> tf.Tensor:
        sr_color = _restore_hidden_colors(color, alpha, sr, upscale_rgb)
        sr_alpha = upscale_rgb(tf.concat([alpha] * 3, -1))[..., :1]
        return tf.concat([sr_color, _remove_ringing(alpha, sr_alpha)], -1)

    def append_opaque_alpha() -> tf.Tensor:
        paddings = [(0, 0)] * 3 + [(0, tf.shape(alpha)[3])]
        return tf.pad(sr, paddings, constant_values=sr.dtype.max)

    return tf.cond(is_transparent, append_upscaled_alpha, append_opaque_alpha)


def _bleed_colors(image: tf.Tensor) -> tf.Tensor:
    """The RGB of RGBA, with the hidden pixels replaced by the mean of their visible neighbors."""
    # Sums of products of 16-bit levels are exact in float64.
    levels = tf.cast(image, tf.float64)
    color, alpha = levels[..., :3], levels[..., 3:]
    weighted = tf.concat([color * alpha, alpha], -1)
    local_mean = tf.zeros_like(color)
    for radius in BLEED_RADII:
        sums = _compute_box_sums(weighted, radius)
        local_mean = tf.where(sums[..., 3:] > 0, sums[..., :3] / sums[..., 3:], local_mean)
    max_alpha = tf.maximum(_apply_min_max_filter(alpha, tf.maximum), 1)
    blend_weight = tf.minimum(4 * alpha / max_alpha, 1)
    return tf.cast(local_mean + blend_weight * (color - local_mean) + 0.5, image.dtype)


def _compute_box_sums(values: tf.Tensor, radius: int) -> tf.Tensor:
    for _ in range(2):
        totals = tf.cumsum(tf.pad(values, [(0, 0), (radius + 1, radius), (0, 0), (0, 0)]), axis=1)
        sums = totals[:, 2 * radius + 1 :] - totals[:, : -2 * radius - 1]
        values = tf.transpose(sums, [0, 2, 1, 3])
    return values


def _apply_min_max_filter(channel: tf.Tensor, reduce: Callable[..., tf.Tensor]) -> tf.Tensor:
    """Reduce each 3x3 neighborhood by `tf.minimum` or `tf.maximum`."""
    padded = tf.pad(channel, [(0, 0), (1, 1), (1, 1), (0, 0)], "SYMMETRIC")
    rows = reduce(reduce(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    return reduce(reduce(rows[:, :, :-2], rows[:, :, 1:-1]), rows[:, :, 2:])


def _restore_hidden_colors(
    color: tf.Tensor, alpha: tf.Tensor, sr: tf.Tensor, upscale_rgb: UpscaleBatch
) -> tf.Tensor:
    """`sr` near visible pixels, and elsewhere the upscaled `color`, which has not been bled."""
    for _ in range(EDGE_WIDTH):
        alpha = _apply_min_max_filter(alpha, tf.maximum)
    is_hidden = alpha == 0
    first_color = tf.reshape(color, [-1, 3])[tf.argmax(tf.reshape(is_hidden, [-1]))]
    # Most files hide one flat color, which needs no second pass of the network.
    hidden_sr = tf.cond(
        tf.reduce_any((color != first_color) & is_hidden),
        lambda: _split_phases(upscale_rgb(color), color),
        lambda: tf.reshape(first_color, [1, 1, 1, 1, 3]),
    )
    phases = tf.where(_split_phases(is_hidden, color), hidden_sr, _split_phases(sr, color))
    return tf.reshape(phases, tf.shape(sr))


def _remove_ringing(lr: tf.Tensor, sr: tf.Tensor) -> tf.Tensor:
    """Clamp upscaled alpha to its input neighborhood."""
    low, high = (
        _split_phases(_apply_min_max_filter(lr, reduce), lr) for reduce in (tf.minimum, tf.maximum)
    )
    return tf.reshape(tf.minimum(tf.maximum(_split_phases(sr, lr), low), high), tf.shape(sr))


def _split_phases(image: tf.Tensor, lr: tf.Tensor) -> tf.Tensor:
    """Reshape to `[H,scale,W,scale,C]`, in which images of `lr`'s size broadcast."""
    _, height, width, _ = tf.unstack(tf.shape(lr), 4)
    scale = tf.shape(image)[1] // height
    return tf.reshape(image, [height, scale, width, scale, -1])
