import json
import os
import re
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, load_image, load_photo_crop, save_image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from threadpoolctl import threadpool_info, threadpool_limits
from training_helpers import read_log

from mscsr_tf import Upscaler, load_model
from mscsr_tf.data.downscalers import downscale_image
from mscsr_tf.data.validation import load_validation_pairs
from mscsr_tf.evaluation.metrics import compute_psnr
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.training import report
from mscsr_tf.training.backends import tensorflow_backend
from mscsr_tf.training.checkpoint import load_checkpoint
from mscsr_tf.training.losses import LOSSES

pytestmark = pytest.mark.usefixtures("skip_conversion")


def test_run_learns_and_writes_its_files(tiny_run):
    log = read_log(tiny_run)
    assert float(log[-1]["psnr"]) > float(log[-1]["bicubic_psnr"]) + 0.3
    assert float(log[-1]["rgb_psnr"]) > float(log[0]["rgb_psnr"]) + 0.3
    names = {path.name for path in tiny_run.iterdir()}
    assert {"settings.json", "model.keras", "last.keras", "curve.png", "samples.png"} <= names
    assert "float32.tflite" in names
    events = EventAccumulator(str(tiny_run)).Reload().Scalars("psnr")
    assert [event.value for event in events] == pytest.approx([float(row["psnr"]) for row in log])
    assert Upscaler(tiny_run)(load_photo_crop(4, 5)).shape == (12, 15, 3)


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
def test_files_with_training_pixels_are_private(tiny_run):
    for name in ("held_out.npz", "samples.png"):
        assert (tiny_run / name).stat().st_mode & 0o077 == 0


def test_run_without_data_uses_sample_photos(mscsr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--model {3,5}-3 --width 2 --recipe paper --batch-norm --minutes 0.01"
    status, output, _ = mscsr("train", *options.split())
    (run_directory,) = (tmp_path / "runs").iterdir()
    assert status == 0
    assert "on the CPU" in output
    assert "over bicubic" in output.splitlines()[-3]
    assert f"mscsr export runs/{run_directory.name}" in output.splitlines()[-1]


def test_10_bit_values_in_16_bit_files_gain_over_bicubic(mscsr, training_images, tmp_path):
    for path in training_images.rglob("*.png"):
        save_image(
            load_image(path).sum(axis=2, dtype=np.uint16) * 4 // 3,
            tmp_path / f"data/{path.stem}.tif",
        )
    run_directory = tmp_path / "run"
    options = ["--data", tmp_path / "data", "--channels", 1, "--steps", 200]
    options += ["--validation", tmp_path / "data/3.tif"]
    assert mscsr("train", *TINY, *options, "-o", run_directory)[0] == 0
    ((lr, hr),) = load_validation_pairs(run_directory, read_card(run_directory))
    assert len(np.unique(hr)) > 200
    last_row = read_log(run_directory)[-1]
    assert float(last_row["psnr"]) > float(last_row["bicubic_psnr"]) + 0.3
    psnr, bicubic_psnr = (
        compute_psnr(Upscaler(model, 2)(lr[..., 0]) / 4, hr[..., 0] / 4)
        for model in (run_directory, "bicubic")
    )
    assert psnr > bicubic_psnr + 0.3
    status, output, errors = mscsr("export", run_directory, "-o", tmp_path / "a.tflite")
    assert status == 0, errors
    assert abs(float(re.search(r"PSNR lost.*: (\S+) dB", output)[1])) < 1


def test_numpy_has_one_thread_during_run(mscsr, training_images, tmp_path, monkeypatch):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    counts_during_run = set()
    monkeypatch.setattr(
        report, "print_progress", lambda *_: counts_during_run.update(get_thread_counts())
    )
    with threadpool_limits(2, "blas"):
        initial_counts = get_thread_counts()
        assert (
            mscsr("train", *TINY, "--data", training_images, "--steps", 2, "-o", tmp_path)[0] == 0
        )
        assert counts_during_run == {1}
        assert 2 in initial_counts & get_thread_counts()


@pytest.mark.parametrize("options", [[], ["--batch-norm"]])
def test_only_batch_norm_disables_tensor_float_32(mscsr, training_images, tmp_path, options):
    tf.config.experimental.enable_tensor_float_32_execution(True)
    assert (
        mscsr("train", *TINY, *options, "--data", training_images, "--steps", 1, "-o", tmp_path)[0]
        == 0
    )
    assert tf.config.experimental.tensor_float_32_execution_enabled() == (not options)


def test_other_settings_or_second_process_never_overwrite(mscsr, training_images, tiny_run):
    expected = (tiny_run / "checkpoint.npz").read_bytes()
    arguments = ["train", *TINY, "--scale", 3, "--data", training_images, "-o", tiny_run, "--steps"]
    assert "differs in: steps" in mscsr(*arguments, 7)[2][0]
    with filelock.FileLock(tiny_run / ".lock"):
        assert "another process" in mscsr(*arguments, 200)[2][0]
    assert (tiny_run / "checkpoint.npz").read_bytes() == expected


def test_divergence_stops_run_and_keeps_finite_checkpoint(mscsr, training_images, tmp_path):
    options = ["--recipe", "paper", "--learning-rate", 1e9, "--steps", 500]
    status, _, (message,) = mscsr(
        "train", *TINY, *options, "--data", training_images, "-o", tmp_path
    )
    assert status == 1
    assert re.search("NaN.*--learning-rate", message)
    assert all(np.isfinite(weight).all() for weight in load_checkpoint(tmp_path).weights)


def test_validation_images_may_be_smaller_than_patch(mscsr, training_images, tmp_path):
    validation = save_image(load_photo_crop(12, 12), tmp_path / "validation/a.png").parent
    options = ["--data", training_images, "--validation", validation, "--patch", 16, "--steps", 1]
    status, output, _ = mscsr("train", *TINY, *options, "-o", tmp_path / "run")
    assert status == 0
    assert "6 images, 1 more for validation" in output


@pytest.mark.parametrize("is_fast", [True, False])
def test_mixed_precision_run_saves_float32(mscsr, training_images, tmp_path, monkeypatch, is_fast):
    monkeypatch.setattr(tensorflow_backend, "has_bfloat16_cpu", lambda: is_fast)
    options = ["--mixed-precision", "--steps", 2, "--data", training_images]
    status, output, _ = mscsr("train", *TINY, *options, "-o", tmp_path)
    assert status == 0
    assert ("no fast bfloat16" in output) != is_fast
    assert load_model(tmp_path).get_layer("layer_1").compute_dtype == "float32"


def test_run_minimizes_named_loss_and_records_sources(
    mscsr, training_images, tmp_path, monkeypatch
):
    data = shutil.copytree(training_images, tmp_path / "photos")
    (data / "sources.csv").write_text("file,license\n0/0.png,CC0\n")
    compute_l1_loss = LOSSES["l1"]
    monkeypatch.setitem(LOSSES, "l1", lambda hr, sr: 100 + compute_l1_loss(hr, sr))
    options = ["--loss", "l1", "--license", "MIT", "--data", data, "--steps", 1]
    assert mscsr("train", *TINY, *options, "-o", tmp_path / "run")[0] == 0
    assert 100 < float(read_log(tmp_path / "run")[-1]["loss"]) < 100.2
    assert json.loads((tmp_path / "run/settings.json").read_text())["loss"] == "l1"
    card = read_card(tmp_path / "run")
    assert card.data == ("photos: 1 images, credited in sources.csv. CC0 (1).",)
    assert card.license == "MIT"


def test_log_that_cannot_be_replaced_does_not_end_run(
    mscsr, training_images, tmp_path, monkeypatch, caplog
):
    replace_path = Path.replace

    def deny_log(path, target):
        if target.name == "log.csv":
            raise PermissionError(13, "Access is denied")
        return replace_path(path, target)

    monkeypatch.setattr(Path, "replace", deny_log)
    assert mscsr("train", *TINY, "--data", training_images, "--steps", 2, "-o", tmp_path)[0] == 0
    assert "log.csv is in use" in caplog.text
    assert load_checkpoint(tmp_path).state.step == 2
    assert not list(tmp_path.glob(".partial*"))


def test_misaligned_captures_start_no_run(mscsr, tmp_path):
    for index in range(2):
        save_image(load_photo_crop(128, 128, top=60 + index), tmp_path / f"hr/{index}.png")
        save_image(
            downscale_image(load_photo_crop(128, 128, top=61 + index), 2),
            tmp_path / f"lr/{index}.png",
        )
    options = ["--data", tmp_path / "hr", "--captures", tmp_path / "lr"]
    status, _, errors = mscsr("train", *TINY, *options, "-o", tmp_path / "run")
    assert status == 1
    assert "is shifted by" in errors[-1]
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--data missing", "no such directory"),
        ("--data empty", "no images"),
        ("--data small", "smaller than a training patch"),
        ("--scale 5", "scale of 2, 3 or 4"),
        ("--model 5,9,13-7-5", "{5,9,13}-7-5"),
        ("--model paper-deep --channels 3", "luma only"),
        ("--from small/a.png", "training run's directory"),
        ("--from fast --width 3", "same network"),
        ("--int8", "--from"),
        ("--minutes 0", "above 0"),
        ("--minutes 1 --steps 1", "not allowed"),
        ("--output small", "not a training run"),
        ("--patch-reuse 9", "from 1 to 8"),
        ("--workers -1", "0 or more"),
        ("--loss huber", "patch_rms"),
        ("--loss-weights lpips=1", "--recipe perceptual"),
        ("--recipe perceptual --loss-weights ssim=1", "received ssim=1"),
        ("--recipe perceptual --patch 8", "at least 32"),
        ("--config missing.toml", "missing.toml"),
    ],
)
def test_invalid_arguments_print_one_error_line(mscsr, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    save_image(load_photo_crop(9, 9), tmp_path / "small/a.png")
    status, _, (message,) = mscsr("train", *arguments.split())
    assert status != 0
    assert expected in message
    assert not (tmp_path / "runs").exists()
