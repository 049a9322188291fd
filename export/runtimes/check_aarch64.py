"""Checks that each pretrained int8 file gives the same pixels on aarch64, under QEMU."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from mscsr_tf.imaging.sample_images import get_sample_image_path
from mscsr_tf.inference.runtime import LiteRtRunner
from mscsr_tf.specs.model_directory import PRETRAINED_DIRECTORY

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "devices"
# XNNPACK picks its kernels by CPU: the first has no int8 dot product, and the second has.
CPU_PARTS = {"cortex-a53": 0xD03, "cortex-a76": 0xD0B}
# Runs the device example on many files, since starting Python under QEMU is slow.
GUEST_PROGRAM = """
import platform, sys
from pathlib import Path
from PIL import Image
from upscale import upscale_image

assert platform.machine() == "aarch64"
directory, *model_paths = map(Path, sys.argv[1:])
for index, path in enumerate(model_paths):
    sr = upscale_image(path.read_bytes(), Image.open(directory / "lr.png"))
    sr.save(directory / f"{index}.png")
"""


def write_cpuinfo(sysroot: Path, cpu: str) -> None:
    """QEMU passes the host's /proc/cpuinfo through, on which LiteRT's CPU detection crashes."""
    (sysroot / "proc").mkdir(exist_ok=True)
    entries = [
        f"processor\t: {index}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {CPU_PARTS[cpu]:#x}\n"
        "CPU revision\t: 0\n\n"
        for index in range(os.cpu_count() or 1)
    ]
    (sysroot / "proc/cpuinfo").write_text("".join(entries))


def run_guest(qemu: str, prefix: Path, cpu: str, arguments: list[Path]) -> None:
    sysroot = prefix / "aarch64-conda-linux-gnu/sysroot"
    write_cpuinfo(sysroot, cpu)
    python_path = f"PYTHONPATH={EXAMPLE_DIRECTORY}:{prefix / 'packages'}"
    emulator = [qemu, "-cpu", cpu, "-L", sysroot, "-E", python_path]
    command = [*emulator, prefix / "bin/python", "-c", GUEST_PROGRAM, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{cpu}: exit status {result.returncode}\n{result.stderr}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prefix", type=Path, help="the environment that `make check-runtimes` makes"
    )
    parser.add_argument("--qemu", default="qemu-aarch64-static")
    options = parser.parse_args()
    model_paths = sorted(PRETRAINED_DIRECTORY.glob("*/int8*.tflite"))
    with Image.open(get_sample_image_path("chelsea.png")) as photo:
        image = photo.crop((160, 100, 185, 119))
    mismatch_count = 0
    for cpu in CPU_PARTS:
        with tempfile.TemporaryDirectory() as directory:
            image.save(Path(directory, "lr.png"))
            run_guest(options.qemu, options.prefix.resolve(), cpu, [Path(directory), *model_paths])
            for index, path in enumerate(model_paths):
                with Image.open(Path(directory, f"{index}.png")) as actual:
                    expected = LiteRtRunner(path)(np.atleast_3d(image.convert(actual.mode)))
                    errors = np.abs(np.subtract(np.atleast_3d(actual), expected, dtype=int))
                name = path.relative_to(PRETRAINED_DIRECTORY)
                print(f"{cpu}, {name}: at most {errors.max()} levels from this CPU")
                mismatch_count += errors.any()
    if mismatch_count:
        sys.exit(f"Expected equal pixels, received {mismatch_count} results that differ.")


if __name__ == "__main__":
    main()
