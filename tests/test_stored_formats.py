"""Files of earlier releases still open, and give the same results. See fixtures/README.md."""

import shutil

import keras
import numpy as np
import pytest
from helpers import compute_absolute_difference, load_photo_crop
from training_helpers import FIXTURES, assert_equal_arrays, get_effective_weights

from mscsr_tf import Soap, Upscaler, load_model, patch_rms
from mscsr_tf.data.validation import load_validation_pairs
from mscsr_tf.evaluation.evaluate import compute_mean_psnr, to_uint8
from mscsr_tf.models.builder import get_architecture
from mscsr_tf.models.prediction import predict_images
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.specs.tflite_metadata import read_model_info
from mscsr_tf.training.checkpoint import load_checkpoint
from mscsr_tf.training.config import read_settings

RUN_DIRECTORY = FIXTURES / "run-format-1"
EXPECTED_DIRECTORY = FIXTURES / "expected-0.4.0"
RUN_COMMAND = ["train", "--width", 2, "--depth", 1, "--patch", 8, "--steps", 300]
DEFAULT_RUN_NAME = "x2-057e7b"


def assert_final_weights(run_directory, expected_name, start):
    architecture = start.state.get_card().architecture
    stored = list(np.load(EXPECTED_DIRECTORY / f"{expected_name}_weights.npz").values())
    groups = (load_checkpoint(run_directory).weights, stored, start.weights)
    for actual, expected, initial in zip(
        *(get_effective_weights(architecture, weights) for weights in groups), strict=True
    ):
        assert np.linalg.norm(actual - expected) < 0.02 * np.linalg.norm(expected - initial)


def test_default_run_name_is_unchanged():
    config = read_settings(RUN_DIRECTORY / "settings.json").get_config()
    assert f"x2-{config.compute_digest()}" == DEFAULT_RUN_NAME


def test_stored_run_scores_as_its_log_says():
    checkpoint, model = load_checkpoint(RUN_DIRECTORY), load_model(RUN_DIRECTORY)
    assert_equal_arrays(model.get_weights(), checkpoint.best)
    pairs = load_validation_pairs(RUN_DIRECTORY, checkpoint.state.get_card())
    psnr = compute_mean_psnr(lambda lr: to_uint8(predict_images(model, [lr])[0]), pairs)
    assert psnr == pytest.approx(max(row.psnr for row in checkpoint.state.log), abs=0.002)


def test_repeated_command_resumes_stored_run_in_output_directory(mscsr, tmp_path):
    run_directory = shutil.copytree(RUN_DIRECTORY, tmp_path / "run")
    status, output, _ = mscsr(*RUN_COMMAND, "-o", run_directory)
    assert status == 0
    assert "Resuming from step 150" in output
    assert_final_weights(run_directory, "resumed", load_checkpoint(RUN_DIRECTORY))
    assert Upscaler(run_directory)(load_photo_crop(3, 3)).shape == (6, 6, 3)


def test_repeated_command_finds_default_directory_and_matches_uninterrupted_run(
    mscsr, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run_directory = shutil.copytree(RUN_DIRECTORY, tmp_path / "runs" / DEFAULT_RUN_NAME)
    shutil.copytree(FIXTURES / "checkpoint-0.4.0", run_directory, dirs_exist_ok=True)
    start = load_checkpoint(run_directory)
    status, output, _ = mscsr(*RUN_COMMAND)
    assert status == 0
    assert "Resuming from step 265" in output
    assert list((tmp_path / "runs").iterdir()) == [run_directory]
    assert_final_weights(run_directory, "uninterrupted", start)
    # The card now has format 2, while the settings still have format 1.
    assert "Resuming from step 300" in mscsr(*RUN_COMMAND)[1]


def test_stored_model_directory_gives_same_pixels(tmp_path):
    # Equal modification times, which a checkout does not guarantee.
    model_directory = shutil.copytree(
        FIXTURES / "model-format-1", tmp_path / "model", copy_function=shutil.copyfile
    )
    expected, upscaler = np.load(EXPECTED_DIRECTORY / "model_pixels.npz"), Upscaler(model_directory)
    lr = expected["lr"]
    np.testing.assert_array_equal(upscaler(lr), expected["uint8"])
    np.testing.assert_array_equal(upscaler(lr[..., 1]), expected["gray"])
    assert compute_absolute_difference(upscaler(lr * np.uint16(257)), expected["uint16"]).max() <= 1
    actual = load_model(model_directory)(np.float32(lr[None, ..., 1:2] / 255))
    assert 255 * compute_absolute_difference(actual, expected["keras"]).mean() < 0.01
    info = read_model_info((model_directory / "int8.tflite").read_bytes())
    assert (info.scale, info.channels, info.weights_checksum) == (3, 1, None)
    assert read_card(model_directory).precision == "int8"


@pytest.mark.parametrize("name", ["compact", "int8", "paper"])
def test_compiled_keras_file_predicts_and_trains_as_before(name):
    expected = np.load(EXPECTED_DIRECTORY / "keras_outputs.npz")
    model = keras.saving.load_model(FIXTURES / f"keras-0.4.0/{name}.keras")
    assert model.loss is patch_rms
    assert isinstance(model.optimizer, Soap)
    assert (model.optimizer.offset_share, model.optimizer.refresh_steps) == (0.25, 50)
    assert get_architecture(getattr(model, "network", model)).channels == 1
    update_size = compute_absolute_difference(
        expected[name], expected[f"{name}_after_update"]
    ).mean()
    assert (
        compute_absolute_difference(model(expected["lr"]), expected[name]).mean()
        < 0.02 * update_size
    )
    model.train_on_batch(expected["lr"], expected["hr"])
    error = compute_absolute_difference(
        model(expected["lr"]), expected[f"{name}_after_update"]
    ).mean()
    assert error < 0.05 * update_size
