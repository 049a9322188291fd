"""Bounds on the metadata of one file."""

from mscsr_tf.errors import InputError

MAX_METADATA_BYTES = 256 * 2**20


def validate_metadata_size(byte_count: int) -> None:
    if byte_count > MAX_METADATA_BYTES:
        raise InputError(f"Expected at most {MAX_METADATA_BYTES >> 20} MiB of metadata.")
