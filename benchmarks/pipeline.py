"""The loader alone: its time to start and its patches a second, for each count of workers."""

import argparse
import os
import resource
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

from measuring import describe_cpu, load_sample_image, print_table
from PIL import Image
from threadpoolctl import threadpool_limits

from mscsr_tf.data.dataset import list_records
from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.data.sampler import PatchSampler, SamplingConfig

SCALE, PATCH_SIZE, BATCH_SIZE, BATCH_COUNT = 3, 32, 16, 8
DIV2K_SIZE = (2040, 1356)


def create_large_dataset(directory: Path, image_count: int = 8000) -> Path:
    """Copies of one PNG of DIV2K's size. Hard links take no space, but each is decoded."""
    for index in range(image_count):
        if index % 500 == 0:
            original = directory / f"{index}.png"
            Image.fromarray(load_sample_image(*DIV2K_SIZE)).save(original, compress_level=1)
        else:
            os.link(original, directory / f"{index}.png")
    return directory


def measure_loader(
    directories: list[Path], degradation: str, worker_count: int, seconds: float
) -> list[object]:
    start_time = time.perf_counter()
    records = list_records(directories, SCALE * PATCH_SIZE, SCALE)
    sampler = PatchSampler(records, SCALE, 3, SamplingConfig(SCALE * PATCH_SIZE), degradation)
    loader = BlockLoader(sampler, BATCH_SIZE, BATCH_COUNT, worker_count=worker_count)
    with closing(loader):
        loader.get_block(index := 0)
        startup_seconds = time.perf_counter() - start_time
        # The first pass waits for every worker to start.
        for _ in range(2):
            first_index, start_time = index, time.perf_counter()
            while (elapsed := time.perf_counter() - start_time) < seconds:
                loader.get_block(index := index + 1)
    rate = (index - first_index) * BATCH_SIZE * BATCH_COUNT / elapsed
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [degradation, worker_count, f"{startup_seconds:.1f}", f"{rate:,.0f}", f"{peak:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directories", type=Path, nargs="*", help="(default: 8,000 images, ten times DIV2K)")
    add("--workers", type=int, nargs="+", default=[0, 2])
    add("--degradations", nargs="+", default=["bicubic", "mixed"])
    add("--seconds", type=float, default=5)
    options = parser.parse_args()
    threadpool_limits(1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directories = options.directories or [create_large_dataset(Path(temporary_directory))]
        print_table(
            [describe_cpu(), "Workers", "Seconds to start", "Patches a second", "Peak GiB so far"],
            (
                measure_loader(directories, *case, options.seconds)
                for case in product(options.degradations, options.workers)
            ),
        )


if __name__ == "__main__":
    main()
