"""Graph ops that add color chunks to a PNG file, which TensorFlow's encoder can't."""

import zlib

import numpy as np
import tensorflow as tf

from mscsr_tf.exporting.serving.byte_ops import pack_uint, slice_bytes

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

# The signature and the IHDR chunk.
_HEADER_BYTES = 33
_ADLER_MODULUS = 65_521
_DEFLATE_BLOCK_BYTES = 65_535
# Enough for 32 MiB. A JPEG file holds a profile of 16 MiB at most.
_CRC_LEVEL_COUNT = 25
_MAX_PROFILE_BYTES = 2**24


def insert_chunks(png: tf.Tensor, chunks: tf.Tensor) -> tf.Tensor:
    return slice_bytes(png, 0, _HEADER_BYTES) + chunks + slice_bytes(png, _HEADER_BYTES, -1)


def create_icc_chunk(profile: tf.Tensor) -> tf.Tensor:
    """The iCCP chunk of a non-empty ICC profile."""
    body = b"iCCPICC profile\0\0" + _wrap_in_zlib(slice_bytes(profile, 0, _MAX_PROFILE_BYTES))
    return pack_uint(tf.strings.length(body) - 4, 4) + body + pack_uint(_compute_crc32(body), 4)


def _wrap_in_zlib(content: tf.Tensor) -> tf.Tensor:
    """A zlib stream (RFC 1950) of uncompressed deflate blocks (RFC 1951)."""
    size = tf.strings.length(content)

    def create_block(start: tf.Tensor) -> tf.Tensor:
        count = tf.minimum(size - start, _DEFLATE_BLOCK_BYTES)
        lengths = [pack_uint(value, 2, little_endian=True) for value in (count, 0xFFFF - count)]
        is_last = pack_uint(start + count == size, 1)
        return tf.strings.join([is_last, *lengths, slice_bytes(content, start, count)])

    starts = tf.range(0, size, _DEFLATE_BLOCK_BYTES)
    blocks = tf.map_fn(create_block, starts, fn_output_signature=tf.string)
    sums = (1 + tf.cumsum(_to_integers(content))) % _ADLER_MODULUS
    adler32 = tf.reduce_sum(sums) % _ADLER_MODULUS * 2**16 + sums[-1]
    return b"\x78\x01" + tf.strings.reduce_join(blocks) + pack_uint(adler32, 4)


def _compute_crc32(content: tf.Tensor) -> tf.Tensor:
    """`zlib.crc32` of four bytes or more, by a parallel reduction.

    The CRC is linear: that of `a + b` is that of `a`, advanced over `len(b)` zero bytes, XOR that
    of `b`. So each level merges neighbors, and leading zeros change nothing.
    """
    tables = tf.constant(_create_crc_tables())

    def advance(crcs: tf.Tensor, level: tf.Tensor | int) -> tf.Tensor:
        a, b, c, d = (
            tf.gather(tables[level, index], crcs // 256**index % 256) for index in range(4)
        )
        return tf.bitwise.bitwise_xor(tf.bitwise.bitwise_xor(a, b), tf.bitwise.bitwise_xor(c, d))

    def merge_pairs(crcs: tf.Tensor, level: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        crcs = tf.pad(crcs, [[tf.size(crcs) % 2, 0]])
        return tf.bitwise.bitwise_xor(advance(crcs[::2], level), crcs[1::2]), level + 1

    values = _to_integers(content)
    # The initial value of all ones inverts the first four bytes.
    values = tf.concat([255 - values[:4], values[4:]], 0)
    crcs, _ = tf.while_loop(lambda crcs, _: tf.size(crcs) > 1, merge_pairs, (advance(values, 0), 0))
    return 0xFFFFFFFF - crcs[0]


def _create_crc_tables() -> np.ndarray:
    """`[level, index, value]`: a CRC with only that byte set, after `2**level` zero bytes."""
    states = np.arange(256) << 8 * np.arange(4)[:, None]
    tables = [
        np.vectorize(lambda state: zlib.crc32(b"\0", state ^ 0xFFFFFFFF) ^ 0xFFFFFFFF)(states)
    ]
    for _ in range(_CRC_LEVEL_COUNT - 1):
        table = tables[-1]
        terms = [table[index, table >> 8 * index & 255] for index in range(4)]
        tables.append(np.bitwise_xor.reduce(terms))
    return np.array(tables, np.int64)


def _to_integers(content: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(content, tf.uint8), tf.int64)
