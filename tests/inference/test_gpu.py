"""The GPU path, in subprocesses because the Vulkan loader reads its environment once."""

import os
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from helpers import ROOT, compute_absolute_difference, load_photo_crop, save_image

from mscsr_tf import Upscaler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="selects a Vulkan driver")

SOFTWARE_DRIVER = Path(
    os.environ.get("VK_DRIVER_FILES", "/usr/lib/chromium/vk_swiftshader_icd.json")
)


def run_on_gpu(driver, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "mscsr_tf", "upscale", "--device", "gpu", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, "VK_DRIVER_FILES": str(driver), "VK_ICD_FILENAMES": str(driver)},
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(not SOFTWARE_DRIVER.is_file(), reason="needs SwiftShader, or VK_DRIVER_FILES")
def test_gpu_pixels_are_close_to_cpu_pixels(tmp_path):
    images = {
        "rgb.png": load_photo_crop(20, 28),
        "gray.png": load_photo_crop(2, 300)[..., 1].copy(),
        "uint16.png": load_photo_crop(12, 10) * np.uint16(257),
    }
    for name, pixels in images.items():
        (tmp_path / name).write_bytes(imagecodecs.png_encode(pixels))
    result = run_on_gpu(SOFTWARE_DRIVER, tmp_path, "-o", tmp_path / "out", "--model", "fast")
    assert (result.returncode, result.stderr) == (0, "")
    for name, pixels in images.items():
        actual = imagecodecs.png_decode((tmp_path / "out" / name).read_bytes())
        # The GPU emulates int8 in float, so ties round differently and propagate through layers.
        errors = compute_absolute_difference(actual, Upscaler("fast")(pixels))
        assert errors.max() <= 3
        assert errors.mean() < 0.25


def test_missing_gpu_prints_one_error_line(tmp_path):
    path = save_image(load_photo_crop(4, 4), tmp_path / "a.png")
    result = run_on_gpu(tmp_path / "missing.json", path, "-o", tmp_path / "b.png")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "found no GPU" in line
