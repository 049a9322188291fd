import json
import subprocess
import sys

import pytest
from helpers import ROOT, load_photo_crop, save_image

from mscsr_tf.specs.model_directory import get_pretrained_directory


@pytest.fixture
def directory(tmp_path):
    save_image(load_photo_crop(60, 72), tmp_path / "images/a.png")
    return tmp_path / "images"


def run_benchmark(name, *arguments):
    """The cells of each table row that the script prints."""
    command = [sys.executable, ROOT / "benchmarks" / name, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    return [line.strip("| ").split(" | ") for line in result.stdout.splitlines() if "| " in line]


def test_clean_and_degraded_scores_match_evaluate(mscsr, directory):
    output = mscsr(
        "evaluate", directory, "--model", "bicubic", "--model", "fast", "--scale", 3, "--json"
    )[1]
    bicubic, fast = (report["folders"][0]["mean"] for report in json.loads(output)["models"])
    options = [directory, "--scales", 3, "--models", "fast"]
    assert run_benchmark("clean.py", *options)[-1][1] == "{psnr:.2f} / {rgb_psnr:.2f}".format(
        **fast
    )
    gains = " / ".join(f"{fast[key] - bicubic[key]:+.2f}" for key in ("psnr", "rgb_psnr"))
    assert run_benchmark("degraded.py", *options, "--inputs", "clean")[-1] == ["clean", gains]


@pytest.mark.parametrize("options", [[], ["--bare"]])
def test_speed_has_a_row_for_each_model_and_its_previous_version(options):
    previous = get_pretrained_directory("fast", 3).parent
    options = [
        *options,
        "--models",
        "fast",
        "--previous",
        previous,
        "--size",
        32,
        32,
        "--threads",
        1,
    ]
    header, *rows = run_benchmark("speed.py", *options)
    assert header[1:] == ["ms", "Speedup over previous"]
    assert [row[0] for row in rows] == ["fast", "previous fast"]


def test_perceptual_scores_are_read_back_from_the_cache(directory, tmp_path, small_vgg16):
    cache_path = tmp_path / "cache.json"
    options = [directory, "--models", "fast", "--bicubic", "--inputs", "jpeg70"]
    _, fast, bicubic = run_benchmark("perceptual.py", *options, "--cache", cache_path)
    ((key, values),) = json.loads(cache_path.read_text()).items()
    assert bicubic[2] == f"{values[0]:.4f}"
    cache_path.write_text(json.dumps({key: [1, 2, 3, 4]}))
    _, repeated_fast, bicubic = run_benchmark("perceptual.py", *options, "--cache", cache_path)
    assert bicubic[2:] == ["1.0000", "2.0000", "3.00", "4.00"]
    assert repeated_fast == fast
