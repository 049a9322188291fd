"""`Upscaler` on LiteRT's GPU accelerator beside the CPU: latency, and how far the pixels differ.

LiteRT logs the adapter that it selected. A software driver gives valid pixels but no useful times.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from measuring import (
    describe_cpu,
    format_milliseconds,
    load_sample_image,
    measure_median_latency,
    print_table,
)

from mscsr_tf import Upscaler


def iter_rows(options: argparse.Namespace) -> Iterator[list[object]]:
    image = load_sample_image(*options.size)
    for model in options.models:
        cpu, gpu = (Upscaler(model, options.scale, device=device) for device in ("cpu", "gpu"))
        start_time = time.perf_counter()
        gpu_output = gpu(image)
        first_call_seconds = time.perf_counter() - start_time
        difference = np.abs(gpu_output.astype(np.int16) - cpu(image))
        cases = {"cpu": partial(cpu, image), "gpu": partial(gpu, image)}
        seconds = measure_median_latency(cases, options.iterations)
        latencies = map(format_milliseconds, (*seconds.values(), first_call_seconds))
        yield [model, *latencies, difference.max(), f"{np.mean(difference > 0):.2%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["fast", "photo", "quality"])
    parser.add_argument("--scale", type=int, default=2)
    parser.add_argument("--size", type=int, nargs=2, default=[1920, 1080], metavar=("W", "H"))
    parser.add_argument("--iterations", type=int, default=7)
    options = parser.parse_args()
    print(describe_cpu())
    header = [
        "Model",
        "CPU ms",
        "GPU ms",
        "First GPU call ms",
        "Max difference",
        "Values differing",
    ]
    print_table(header, list(iter_rows(options)))
