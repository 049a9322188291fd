"""Samples blocks of batches ahead of the trainer, in a thread or in worker processes."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from mscsr_tf.data.image_cache import SharedImageStore
from mscsr_tf.data.sampler import Batch, PatchSampler
from mscsr_tf.inference.runtime import get_core_count

# A data set up to this size is decoded once, into memory that all workers share.
MAX_SHARED_BYTES = 8 * 2**30
_MAX_WORKERS = 60
_MAX_UNSHARED_WORKERS = 4
_THREAD_PREFETCH_COUNT = 8

_worker_sampler: PatchSampler


def choose_worker_count(sampler: PatchSampler) -> int:
    """Every core but the trainer's, or a few where each worker would hold its own images."""
    max_count = _MAX_WORKERS if _fits_shared_memory(sampler) else _MAX_UNSHARED_WORKERS
    return min(get_core_count() - 1, max_count)


def _fits_shared_memory(sampler: PatchSampler) -> bool:
    is_paired = sampler.records[0].lr_path is not None
    return not is_paired and sampler.pixel_count * sampler.channels <= MAX_SHARED_BYTES


class BlockLoader:
    """Gives block `i`: batches `i * batch_count` and on, as `[rows, batch_count, ...]` arrays.

    Args:
        rows: The part of each batch that this host needs. By default, all of it.
        worker_count: Worker processes. With 0, one thread samples, since more would only contend
            for the GIL. The patches are the same for any count.
    """

    def __init__(
        self,
        sampler: PatchSampler,
        batch_size: int,
        batch_count: int = 1,
        rows: range | None = None,
        worker_count: int = 0,
    ) -> None:
        self._block_patch_count = batch_size * batch_count
        self._offsets = np.add.outer(rows or range(batch_size), batch_size * np.arange(batch_count))
        hr_size = sampler.config.patch_size
        self.block_shapes = [
            *(
                (*self._offsets.shape, size, size, sampler.channels)
                for size in (hr_size // sampler.scale, hr_size)
            ),
            self._offsets.shape,
        ]
        self._executor: Executor
        if worker_count:
            if _fits_shared_memory(sampler):
                sampler.cache.shared_store = SharedImageStore(sampler.records, sampler.channels)
            context = multiprocessing.get_context("spawn")
            self._executor = ProcessPoolExecutor(worker_count, context, _start_worker, (sampler,))
            self._sample_batch = _sample_in_worker
        else:
            self._executor = ThreadPoolExecutor(1)
            self._sample_batch = sampler.sample_batch  # type: ignore[assignment]
        self._prefetch_count = 2 * worker_count or _THREAD_PREFETCH_COUNT
        self._submit_once = lru_cache(self._prefetch_count + 1)(self._submit_block)

    def _submit_block(self, block_index: int) -> Future[Batch]:
        patch_indices = block_index * self._block_patch_count + self._offsets
        return self._executor.submit(self._sample_batch, patch_indices)

    def prefetch_blocks(self, block_index: int) -> Future[Batch]:
        """Start on this block and the next ones, and return the future of this one."""
        indices = range(block_index, block_index + self._prefetch_count)
        return [self._submit_once(index) for index in indices][0]  # noqa: RUF015

    def get_block(self, block_index: int) -> Batch:
        return self.prefetch_blocks(block_index).result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


def _start_worker(sampler: PatchSampler) -> None:
    global _worker_sampler
    _worker_sampler = sampler
    # These reach the whole process group, and the trainer still needs its last block.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    threadpool_limits(1)
    # The reader has a limit of its own.
    Image.MAX_IMAGE_PIXELS = None
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _sample_in_worker(patch_indices: np.ndarray) -> Batch:
    return _worker_sampler.sample_batch(patch_indices)
