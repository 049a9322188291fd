import multiprocessing
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from helpers import ROOT, compute_absolute_difference
from training_helpers import assert_equal_arrays, start_process, wait_for_process

from mscsr_tf import InputError, pair_dataset
from mscsr_tf.data.dataset import list_records
from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.data.sampler import PatchSampler, SamplingConfig
from mscsr_tf.imaging.resize import resize_bicubic


def create_sampler(directory, degradation="mixed"):
    return PatchSampler(list_records([directory], 16, 2), 2, 3, SamplingConfig(16), degradation)


@pytest.mark.parametrize(("worker_count", "is_shared"), [(0, False), (1, False), (2, True)])
def test_blocks_do_not_depend_on_worker_count(
    training_images, monkeypatch, worker_count, is_shared
):
    monkeypatch.setattr("mscsr_tf.data.loader.MAX_SHARED_BYTES", 2**30 * is_shared)
    sampler, reference = create_sampler(training_images), create_sampler(training_images)
    with closing(BlockLoader(sampler, 4, 3, worker_count=worker_count)) as loader:
        for index in (5, 6, 0):
            patch_indices = 12 * index + np.arange(12).reshape(3, 4).T
            assert_equal_arrays(loader.get_block(index), reference.sample_batch(patch_indices))
    assert (sampler.cache.shared_store is not None) == is_shared
    assert not multiprocessing.active_children()


def test_hosts_split_each_batch_by_rows(training_images):
    whole, *shards = (
        BlockLoader(create_sampler(training_images), 6, 2, rows).get_block(5).lr
        for rows in (None, range(3), range(3, 6))
    )
    np.testing.assert_array_equal(np.concatenate(shards), whole)


START_WORKERS = """
import sys
from pathlib import Path
from mscsr_tf.data import dataset, loader, sampler
records = dataset.list_records([Path(sys.argv[1])], 16, 2)
patch_sampler = sampler.PatchSampler(records, 2, 3, sampler.SamplingConfig(16))
block_loader = loader.BlockLoader(patch_sampler, 2, worker_count=2)
block_loader.get_block(0)
print("ready", flush=True)
sys.stdin.read()
"""


def test_workers_exit_when_parent_is_killed(training_images):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", START_WORKERS, training_images]
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        assert process.stdout.readline().strip() == b"ready"
        process.kill()
        # The workers inherit standard output, which ends only when all of them have exited.
        assert process.communicate(timeout=120)[0] == b""


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_pair_dataset_uses_matlab_bicubic(training_images, scale, channels):
    dataset = pair_dataset(training_images, scale, batch_size=6, patch=10, channels=channels)
    lr, hr = next(dataset.as_numpy_iterator())
    assert (lr.shape, hr.shape) == ((6, 10, 10, channels), (6, 10 * scale, 10 * scale, channels))
    for actual, patch in zip(lr, hr, strict=True):
        assert (
            255
            * compute_absolute_difference(actual, resize_bicubic(patch, 10, 10).clip(0, 1)).max()
            < 0.501
        )


def test_each_pair_dataset_iterator_yields_the_sampler_batches(training_images):
    sampler = create_sampler(training_images, "bicubic")
    dataset = pair_dataset(training_images, 2, batch_size=2, patch=8)
    for batch_count in (30, 3):
        for index, (_, hr) in enumerate(dataset.take(batch_count)):
            expected = sampler.sample_batch(2 * index + np.arange(2)).hr
            np.testing.assert_array_equal(hr, expected / np.float32(255))


def test_pair_dataset_rejects_invalid_channels(training_images):
    with pytest.raises(InputError, match="channels"):
        pair_dataset(training_images, 2, channels=2)


EXIT_WHILE_SAMPLING = """
import sys, mscsr_tf
datasets = [mscsr_tf.pair_dataset(sys.argv[1], 2, batch_size=64) for _ in range(2)]
iterators = [iter(datasets[0]), iter(datasets[1].prefetch(10_000))]
for iterator in iterators:
    next(iterator)
"""


def test_program_exits_while_sampling_and_prefetching(training_images):
    output = wait_for_process(start_process(training_images, script=("-c", EXIT_WHILE_SAMPLING)))
    assert "Traceback" not in output
