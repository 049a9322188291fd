import runpy
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, compute_absolute_difference, load_image, load_photo_crop, save_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mscsr_tf import Upscaler
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.specs.model_directory import get_pretrained_directory

EXAMPLE_PATH = ROOT / "export/devices/upscale.py"
EXAMPLE = runpy.run_path(str(EXAMPLE_PATH))


def test_tiled_command_matches_upscaler(tmp_path):
    pixels, model_path = (
        load_photo_crop(300, 280),
        get_pretrained_directory("fast", 3) / "int8.tflite",
    )
    input_path, output_path = save_image(pixels, tmp_path / "a.png"), tmp_path / "b.png"
    subprocess.run([sys.executable, EXAMPLE_PATH, model_path, input_path, output_path], check=True)
    assert np.array_equal(load_image(output_path), Upscaler("fast", 3)(pixels))


@pytest.mark.parametrize(("precision", "input_kind"), [("float16", "rgb"), ("int8", "luma")])
def test_fixed_size_file_matches_upscaler(luma_model, tmp_path, precision, input_kind):
    path = tmp_path / "a.tflite"
    export_tflite(*luma_model, path, precision, (32, 24), input_kind)
    for height, width in [(1, 1), (10, 70), (55, 61)]:
        image = Image.fromarray(load_photo_crop(height, width)).convert(
            "RGB" if input_kind == "rgb" else "L"
        )
        actual = EXAMPLE["upscale_image"](path.read_bytes(), image)
        assert (
            compute_absolute_difference(np.asarray(actual), np.asarray(Upscaler(path)(image))).max()
            <= 1
        )


@given(size=st.integers(1, 300), margin=st.integers(0, 20), kept_size=st.integers(1, 50))
def test_tile_ranges_cover_each_pixel_once_with_overlap(size, margin, kept_size):
    tile_size, covered = 2 * margin + kept_size, []
    for start, keep_start, keep_stop in EXAMPLE["iter_tile_ranges"](size, tile_size, margin):
        assert start <= max(keep_start - margin, 0)
        assert start + tile_size >= min(keep_stop + margin, size)
        covered += range(keep_start, keep_stop)
    assert covered == list(range(size))
