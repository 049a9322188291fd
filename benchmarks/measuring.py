"""Timing, sample images and tables for the benchmarks. Importing it needs only NumPy."""

import math
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

MSCSR = Path(sys.executable).with_name("mscsr")
FIGURES = Path(__file__).parents[1] / "docs" / "figures"
_MIN_ITERATION_COUNT = 3
# The instructions that decide int8 speed, by their flag in /proc/cpuinfo, best first.
_INT8_EXTENSIONS = {
    "amx_int8": "AMX and VNNI",
    "avx512_vnni": "AVX-512 VNNI",
    "avx_vnni": "AVX VNNI",
    "avx512bw": "AVX-512, no VNNI",
    "avx2": "AVX2, no VNNI",
    "i8mm": "NEON I8MM",
    "asimddp": "NEON dot product",
}


def measure_median_latency[Key](
    cases: Mapping[Key, Callable[[], object]], iteration_count: int, timeout: float = math.inf
) -> dict[Key, float]:
    """Median seconds of each case. They are interleaved, so that load affects all of them alike.

    After `timeout` seconds, it stops early if it has three samples of each.
    """
    samples: dict[Key, list[float]] = {key: [] for key in cases}
    deadline = time.perf_counter() + timeout
    for index in range(iteration_count):
        if index >= _MIN_ITERATION_COUNT and time.perf_counter() > deadline:
            break
        for key, case in cases.items():
            start_time = time.perf_counter()
            case()
            samples[key].append(time.perf_counter() - start_time)
    return {key: statistics.median(seconds) for key, seconds in samples.items()}


def describe_cpu() -> str:
    """The CPU's model and, on Linux, its best int8 instructions."""
    if sys.platform != "linux":
        return platform.processor() or platform.machine()
    text = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", text)
    flags = set(text.split())
    extension = next((name for flag, name in _INT8_EXTENSIONS.items() if flag in flags), "baseline")
    return f"{model[1] if model else platform.machine()} ({extension})"


def run_command(*command: object) -> None:
    result = subprocess.run([str(part) for part in command], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)


def measure_time_and_memory(*command: object) -> tuple[float, float]:
    """The seconds and the peak GiB of a command, on Linux."""
    # Through a small parent: a child's peak starts from the size of the process that forked it.
    report = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start_time = time.perf_counter()
    kibibytes = subprocess.check_output([sys.executable, "-c", report, *map(str, command)])
    return time.perf_counter() - start_time, int(kibibytes) / 2**20


def load_sample_image(width: int, height: int, name: str = "coffee.png") -> np.ndarray:
    """A real photo, cropped or mirrored to any size."""
    from mscsr_tf.imaging.reading import read_rgb
    from mscsr_tf.imaging.sample_images import get_sample_image_path

    image = read_rgb(get_sample_image_path(name))[:height, :width]
    padding = [(0, height - image.shape[0]), (0, width - image.shape[1]), (0, 0)]
    return np.pad(image, padding, "symmetric")


def iter_table_lines(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """A Markdown table, one row at a time."""
    yield f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}"
    for row in rows:
        yield f"| {' | '.join(map(str, row))} |"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for line in iter_table_lines(header, rows):
        print(line, flush=True)


def format_milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f}"
