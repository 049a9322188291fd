"""Runs a local operation in bands of rows, which bounds memory and keeps features in cache."""

from collections.abc import Callable

import tensorflow as tf

# Maps uint8 or uint16 `[N,H,W,C]` to the same, upscaled.
UpscaleBatch = Callable[[tf.Tensor], tf.Tensor]


def map_bands(
    process: Callable[[tf.Tensor], tf.Tensor],
    images: tf.Tensor,
    band_pixel_count: int,
    margin: int,
    scale: int = 1,
) -> tf.Tensor:
    """`process(images)` for `[N,H,W,C]`, with the same data type.

    Args:
        band_pixel_count: The input pixels that a band should hold, over the whole batch.
        margin: The receptive-field radius of `process`.
        scale: The factor by which `process` upscales.
    """
    batch_size, height, width, _ = tf.unstack(tf.shape(images), 4)
    row_count = tf.maximum(band_pixel_count // tf.maximum(batch_size * width, 1), 8 * margin)
    band_count = (height + row_count - 1) // row_count

    def append_band(index: tf.Tensor, bands: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        top = index * row_count
        start = tf.maximum(top - margin, 0)
        result = process(images[:, start : top + row_count + margin])
        kept = result[:, (top - start) * scale : (top - start + row_count) * scale]
        return index + 1, bands.write(index, tf.transpose(kept, [1, 0, 2, 3]))

    bands = tf.TensorArray(images.dtype, band_count, infer_shape=False, element_shape=[None] * 4)
    _, bands = tf.while_loop(
        lambda index, _: index < band_count, append_band, (0, bands), parallel_iterations=1
    )
    return tf.transpose(bands.concat(), [1, 0, 2, 3])
