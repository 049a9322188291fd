"""Graph ops on byte strings."""

import numpy as np
import tensorflow as tf

_SINGLE_BYTES = np.array([bytes([value]) for value in range(256)], object)


def slice_bytes(content: tf.Tensor, start: tf.Tensor | int, count: tf.Tensor | int) -> tf.Tensor:
    """`content[start : start + count]`, which is empty past the end. A count of -1 takes all."""
    start = tf.minimum(tf.cast(start, tf.int64), tf.cast(tf.strings.length(content), tf.int64))
    return tf.strings.substr(content, start, tf.cast(count, tf.int64) + tf.zeros_like(start))


def has_prefix(content: tf.Tensor, prefix: bytes, start: int = 0) -> tf.Tensor:
    return slice_bytes(content, start, len(prefix)) == prefix


def read_uint(
    content: tf.Tensor,
    start: tf.Tensor | int,
    byte_count: int,
    little_endian: tf.Tensor | bool = False,
) -> tf.Tensor:
    """The unsigned integer at `start`, as int64. Bytes past the end read as 0."""
    field = slice_bytes(content, start, byte_count)
    digits = tf.cast(tf.io.decode_raw(field, tf.uint8, fixed_length=byte_count), tf.int64)
    weights = 256 ** np.arange(byte_count, dtype=np.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, weights, weights[::-1]), axis=-1)


def pack_uint(value: tf.Tensor, byte_count: int, little_endian: bool = False) -> tf.Tensor:
    """The bytes of a scalar unsigned integer."""
    weights = 256 ** np.arange(byte_count, dtype=np.int64)
    digits = tf.cast(value, tf.int64) // (weights if little_endian else weights[::-1]) % 256
    return tf.strings.reduce_join(tf.gather(_SINGLE_BYTES, digits))


def find_first(strings: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The first of `strings` for which `mask` is true, or the empty string."""
    return tf.strings.reduce_join(tf.boolean_mask(strings, mask)[:1])
