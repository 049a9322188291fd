"""The `tf.data` adapter over the loader."""

import atexit
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from mscsr_tf.data.dataset import list_records
from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.data.sampler import PatchSampler, SamplingConfig
from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import get_max_value

_EXIT_QUIET_SECONDS = 0.2

_callback_lock = threading.Lock()
_last_callback_time = 0.0


@atexit.register
def _wait_for_callbacks() -> None:
    """A TensorFlow thread that calls Python while the interpreter finalizes hangs the process.

    Each dataset ends once its loader is shut down. This waits until prefetching has reached that.
    """
    while True:
        with _callback_lock:
            remaining_seconds = _last_callback_time + _EXIT_QUIET_SECONDS - time.monotonic()
        if remaining_seconds <= 0:
            return
        time.sleep(remaining_seconds)


def create_block_dataset(loader: BlockLoader, first_block: int = 0) -> tf.data.Dataset:
    """The loader's blocks from `first_block` on: float32 `lr` and `hr` in 0 to 1, and the flags."""

    def load_block(block_index: np.ndarray) -> list[np.ndarray]:
        global _last_callback_time
        with _callback_lock:
            try:
                lr, hr, is_flippable = loader.get_block(int(block_index))
                white = np.float32(get_max_value(hr.dtype))
                return [lr / white, hr / white, is_flippable]
            except RuntimeError:
                # At exit the executor refuses new blocks, and an empty block ends the dataset.
                if threading.main_thread().is_alive():
                    raise
                return [np.zeros(0, np.float32), np.zeros(0, np.float32), np.zeros(0, bool)]
            finally:
                _last_callback_time = time.monotonic()

    def set_shapes(*block: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(map(tf.ensure_shape, block, loader.block_shapes))

    dtypes = (tf.float32, tf.float32, tf.bool)
    dataset = (
        tf.data.Dataset.counter(first_block)
        .map(lambda block_index: tuple(tf.numpy_function(load_block, [block_index], dtypes)))
        .take_while(lambda lr, *_: tf.size(lr) > 0)
        .map(set_shapes)
    )
    # The loader prefetches already.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def pair_dataset(
    directories: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    scale: int,
    batch_size: int = 16,
    patch: int = 32,
    degradation: str = "bicubic",
    seed: int = 0,
    channels: int = 3,
) -> tf.data.Dataset:
    """Endless batches of `(lr, hr)` from directories of images, for `model.fit`.

    Both are float32 in 0 to 1: `lr` is `[batch_size,patch,patch,channels]`, and `hr` is `scale`
    times as high and wide. `channels` is 3 for RGB or 1 for luma.
    """
    if channels not in (1, 3):
        raise InputError(f"Expected channels to be 1 or 3, received {channels!r}.")
    paths = [directories] if isinstance(directories, str | os.PathLike) else directories
    records = list_records([Path(path) for path in paths], patch * scale, scale)
    config = SamplingConfig(patch * scale)
    sampler = PatchSampler(records, scale, channels, config, degradation, seed)
    dataset = create_block_dataset(BlockLoader(sampler, batch_size))
    return dataset.map(lambda lr, hr, _: (lr[:, 0], hr[:, 0]))
