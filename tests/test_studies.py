import json
import subprocess
import sys

import pytest
from helpers import ROOT, load_photo_crop, save_image


@pytest.fixture
def run_studies(tmp_path):
    """Runs benchmarks/paper.py on a few small images, with its results in `tmp_path / "out"`."""
    for index, directory in enumerate(["data", "data", "data", "sets/set5", "sets/set14"]):
        size = 128 if directory == "data" else 36
        save_image(
            load_photo_crop(size, size, top=50 * index), tmp_path / directory / f"{index}.png"
        )

    def run(*arguments, data="data"):
        options = ["--data", data, "--test", "sets", "--output", "out"]
        command = [sys.executable, ROOT / "benchmarks/paper.py", *arguments, *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)

    return run


def read_table(path):
    rows = [line.strip("| ").split(" | ") for line in path.read_text().strip().splitlines()]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[2:]]


def test_studies_match_evaluate_and_reuse_finished_runs(run_studies, mscsr, tmp_path):
    result = run_studies("epochs", "back-projection", "--steps", "2")
    assert result.returncode == 0, result.stderr
    output_directory = tmp_path / "out"
    assert {path.name for path in output_directory.glob("*.png")} == {
        "epochs.png",
        "back-projection.png",
    }

    def evaluate_psnr(*options):
        output = mscsr("evaluate", tmp_path / "sets/set5", "--scale", 4, "--json", *options)[1]
        return f"{json.loads(output)['folders'][0]['mean']['psnr']:.2f}"

    (checkpoint,) = output_directory.glob("*/checkpoint.npz")
    (row,) = read_table(output_directory / "epochs.md")
    assert (row["Steps"], row["Set5 x4"]) == ("2", evaluate_psnr("--model", checkpoint.parent))
    (row,) = (
        row
        for row in read_table(output_directory / "back-projection.md")
        if row["Set"] == "Set5 x4"
    )
    assert row["With back-projection"].startswith(
        evaluate_psnr("--model", "paper-deep", "--ibp", 5)
    )

    modification_time = checkpoint.with_name("float32.tflite").stat().st_mtime_ns
    assert run_studies("epochs", "--steps", "2").returncode == 0
    assert checkpoint.with_name("float32.tflite").stat().st_mtime_ns == modification_time
    assert "other data" in run_studies("epochs", "--steps", "2", data="sets").stderr
