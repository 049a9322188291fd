import errno
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest
from helpers import TINY, load_image, save_image
from training_helpers import (
    assert_equal_checkpoints,
    read_log,
    start_process,
    train_until_interrupt,
    wait_for_process,
)

from mscsr_tf.specs.architecture import PRESETS
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.specs.model_directory import get_pretrained_directory
from mscsr_tf.training.checkpoint import load_checkpoint

pytestmark = pytest.mark.usefixtures("skip_conversion")


def read_step(run_directory):
    checkpoint = load_checkpoint(run_directory)
    return checkpoint.state.step if checkpoint else 0


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_resume_after_sigkill_and_sigint_matches_uninterrupted_run(training_images, tmp_path):
    arguments = [*TINY, "--data", training_images, "--steps", 300, "--degradation", "mixed"]
    arguments += ["--threads", 1, "-o"]
    uninterrupted_process = start_process(*arguments, tmp_path / "uninterrupted")
    run_directory, step = tmp_path / "resumed", 0
    for signal_number in (signal.SIGKILL, signal.SIGINT):
        with start_process(*arguments, run_directory, "--workers", 1) as process:
            while process.poll() is None and read_step(run_directory) <= step:
                time.sleep(0.05)
            process.send_signal(signal_number)
            assert "Traceback" not in process.communicate(timeout=300)[0]
        step = read_step(run_directory)
        assert 0 < step < 300
    output = wait_for_process(start_process(*arguments, run_directory))
    assert f"Resuming from step {step}" in output
    wait_for_process(uninterrupted_process)
    assert_equal_checkpoints(run_directory, tmp_path / "uninterrupted")


def test_resume_inside_reused_block_after_preset_change_is_exact(
    mscsr, training_images, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    arguments = [*TINY, "--data", training_images, "--steps", 50, "--patch-reuse", 3]
    assert mscsr("train", *arguments, "-o", "uninterrupted")[0] == 0
    # Blocks have 24 steps, and calls end at each multiple of 5 and of 24.
    train_until_interrupt(mscsr, 8, *arguments)
    monkeypatch.setitem(PRESETS, "fast", PRESETS["paper-shallow"])
    status, output, _ = mscsr("train", *arguments)
    assert status == 0
    assert "Resuming from step 35" in output
    (run_directory,) = (tmp_path / "runs").iterdir()
    assert_equal_checkpoints(run_directory, tmp_path / "uninterrupted")


def test_full_disk_keeps_last_checkpoint(mscsr, training_images, tmp_path, monkeypatch):
    arguments, savez = (
        ["train", *TINY, "--data", training_images, "--steps", 4, "-o", tmp_path],
        np.savez,
    )

    def fail_from_step_3(path, **arrays):
        if json.loads(arrays["state"])["step"] < 3:
            return savez(path, **arrays)
        path.write_bytes(b"partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", fail_from_step_3)
        assert mscsr(*arguments)[::2] == (1, ["mscsr: No space left on device."])
    assert not list(tmp_path.glob(".partial*"))
    status, output, _ = mscsr(*arguments)
    assert status == 0
    assert "Resuming from step 2" in output


def test_resumed_run_keeps_its_validation_crops(mscsr, training_images, tmp_path):
    data = shutil.copytree(training_images, tmp_path / "data")
    arguments = [*TINY, "--data", data, "--steps", 2, "-o", tmp_path / "run"]
    train_until_interrupt(mscsr, 1, *arguments)
    for path in data.rglob("*.png"):
        save_image(load_image(path) // 2, path)
    assert mscsr("train", *arguments)[0] == 0
    assert len({row["bicubic_psnr"] for row in read_log(tmp_path / "run")}) == 1

    save_image(load_image(path), data / "added.png")
    assert "differs in: images" in mscsr("train", *arguments)[2][0]


def test_run_resumes_after_its_start_is_replaced_or_deleted(
    mscsr, training_images, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    start = shutil.copytree(tiny_run, tmp_path / "start")
    arguments = ["--from", start, "--data", training_images, "--patch", 8, "--steps", 3]
    train_until_interrupt(mscsr, 1, *arguments)
    shutil.rmtree(start)
    train_until_interrupt(mscsr, 1, *arguments)
    shutil.copytree(get_pretrained_directory("quality", 3), start)
    status, output, _ = mscsr("train", *arguments)
    assert status == 0
    assert "Resuming from step 2" in output
    (run_directory,) = (tmp_path / "runs").iterdir()
    assert read_card(run_directory).architecture == read_card(tiny_run).architecture
