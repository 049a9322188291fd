"""`mscsr upscale` at x2: start-up, a directory beside a plain FSRCNN loop, and large images."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measuring import (
    MSCSR,
    load_sample_image,
    measure_median_latency,
    measure_time_and_memory,
    print_table,
    run_command,
)
from peers import load_fsrcnn
from PIL import Image

from mscsr_tf.inference.runtime import get_core_count

IMAGE_COUNT = 12
SAMPLE_NAMES = ("coffee.png", "chelsea.png", "astronaut.png")


def create_command(input_path: Path, output_path: Path, *options: object) -> list[object]:
    return [MSCSR, "upscale", input_path, "-o", output_path, "--overwrite", *options]


def measure_start_up(directory: Path) -> dict[str, float]:
    Image.fromarray(load_sample_image(128, 128)).save(directory / "small.png")
    command = create_command(directory / "small.png", directory / "out.png")
    cases = {
        "import tensorflow": partial(run_command, sys.executable, "-c", "import tensorflow"),
        "128x128 PNG, photo": partial(run_command, *command),
    }
    return measure_median_latency(cases, 5)


def run_fsrcnn_loop(model_path: Path, input_directory: Path, output_path: Path) -> None:
    import cv2

    upscale_image = load_fsrcnn(model_path, 2, get_core_count())
    for path in input_directory.iterdir():
        cv2.imwrite(str(output_path), upscale_image(cv2.imread(str(path))))


def measure_directory(directory: Path, fsrcnn_path: Path | None) -> dict[str, float]:
    input_directory = directory / "in"
    input_directory.mkdir()
    for index in range(IMAGE_COUNT):
        image = load_sample_image(1024 + 8 * index, 768, SAMPLE_NAMES[index % len(SAMPLE_NAMES)])
        Image.fromarray(image).save(input_directory / f"{index}.jpg", quality=90)
    command = create_command(input_directory, directory / "out", "--model", "fast", "--format")
    cases: dict[str, Callable[[], object]] = {
        f"{IMAGE_COUNT} JPEGs to {name}, fast": partial(run_command, *command, name)
        for name in ("jpeg", "png")
    }
    if fsrcnn_path:
        cases["the same to jpeg, FSRCNN loop"] = partial(
            run_fsrcnn_loop, fsrcnn_path, input_directory, directory / "peer.jpg"
        )
    return measure_median_latency(cases, 3)


def iter_large_image_rows(
    directory: Path, model: str, megapixel_counts: list[float]
) -> Iterator[list[object]]:
    input_path = directory / "large.jpg"
    command = create_command(input_path, directory / "out.jpg", "--model", model)
    for megapixel_count in megapixel_counts:
        height = round((megapixel_count * 1e6 / 1.5) ** 0.5)
        Image.fromarray(load_sample_image(height * 3 // 2, height)).save(input_path, quality=90)
        seconds, peak = measure_time_and_memory(*command)
        yield [megapixel_count, f"{seconds:.1f}", f"{seconds / megapixel_count:.2f}", f"{peak:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fsrcnn", type=Path, help="OpenCV's FSRCNN_x2.pb")
    parser.add_argument("--model", default="photo", help="for the large images")
    parser.add_argument("--megapixels", type=float, nargs="*", default=[2.4, 24])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        seconds = measure_start_up(directory) | measure_directory(directory, options.fsrcnn)
        print_table(["Job", "Seconds"], ([job, f"{time:.2f}"] for job, time in seconds.items()))
        print_table(
            ["Megapixels", "Seconds", "Per megapixel", "Peak GiB"],
            iter_large_image_rows(directory, options.model, options.megapixels),
        )
