"""Latency at x3 through the bare int8 file, `Upscaler` and the command, at three input sizes."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

from measuring import (
    MSCSR,
    describe_cpu,
    format_milliseconds,
    load_sample_image,
    measure_median_latency,
    print_table,
    run_command,
)
from peers import load_tflite
from PIL import Image

from mscsr_tf import Upscaler
from mscsr_tf.specs.model_directory import find_model, get_tflite_path

SCALE = 3
ITERATION_COUNT_BY_SIZE = {(64, 64): 15, (640, 360): 5, (3840, 2160): 1}
# A bare file allocates gigabytes for a 4K frame, which `Upscaler` avoids by tiling.
MAX_BARE_PIXELS = 10**6


def iter_rows(options: argparse.Namespace, directory: Path) -> Iterator[list[object]]:
    for model, size, threads in product(options.models, ITERATION_COUNT_BY_SIZE, options.threads):
        frame, input_path = load_sample_image(*size), directory / "input.jpg"
        Image.fromarray(frame).save(input_path, quality=90)
        command = [MSCSR, "upscale", input_path, "-o", directory / "output.jpg", "--overwrite"]
        command += ["--model", model, "--scale", SCALE, "--threads", threads]
        cases = {
            "api": partial(Upscaler(model, SCALE, threads=threads), frame),
            "command": partial(run_command, *command),
        }
        if size[0] * size[1] <= MAX_BARE_PIXELS:
            content = get_tflite_path(find_model(model, SCALE), "int8").read_bytes()
            cases["file"] = partial(load_tflite(content, threads), frame)
        seconds = measure_median_latency(cases, ITERATION_COUNT_BY_SIZE[size])
        cells = {key: format_milliseconds(value) for key, value in seconds.items()}
        label = "{}x{}".format(*size)
        yield [model, label, threads, *(cells.get(key, "") for key in ("file", "api", "command"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["fast", "quality"], metavar="NAME|PATH")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            [f"ms, {describe_cpu()}", "Input", "Threads", "File", "`Upscaler`", "Command"],
            iter_rows(options, Path(directory)),
        )


if __name__ == "__main__":
    main()
