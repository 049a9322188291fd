import re

import numpy as np
import pytest
from helpers import ROOT, compute_absolute_difference, load_image, load_photo_crop, save_image
from training_helpers import FIXTURES, assert_equal_arrays

from mscsr_tf import InputError, Soap, Upscaler, load_model, patch_rms, save_run
from mscsr_tf.models.prediction import predict_images
from mscsr_tf.specs.model_card import read_card


@pytest.mark.usefixtures("skip_conversion")
def test_documented_example_gives_run_that_every_command_accepts(
    mscsr, training_images, tmp_path, monkeypatch
):
    page = (ROOT / "docs/training.md").read_text("utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(code.splitlines()) <= 10
    assert "steps_per_epoch=500" in code
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_images").symlink_to(training_images)
    namespace = {}
    exec(code.replace("steps_per_epoch=500", "steps_per_epoch=6"), namespace)
    losses = namespace["model"].history.history["loss"]
    assert losses[-1] < losses[0]

    (run_directory,) = (tmp_path / "runs").iterdir()
    assert read_card(run_directory).training[-1].steps == 6 * len(losses)
    for arguments in (
        [
            "upscale",
            save_image(load_photo_crop(20, 24), tmp_path / "a.png"),
            "-o",
            "b.png",
            "--model",
        ],
        ["evaluate", training_images, "--model"],
        ["models"],
        ["export", "-o", "a.onnx"],
        ["train", "--data", training_images, "--patch", 8, "--steps", 1, "-o", "tuned", "--from"],
    ):
        status, _, errors = mscsr(*arguments, run_directory)
        assert status == 0, errors
    (expected,) = predict_images(namespace["model"], [load_photo_crop(20, 24)])
    assert (
        compute_absolute_difference(load_image(tmp_path / "b.png"), expected.clip(0, 255)).max()
        < 0.51
    )


def test_fine_tuned_int8_model_keeps_its_card_and_replaces_its_run(tmp_path, monkeypatch):
    monkeypatch.setattr("mscsr_tf.training.fitted_model.can_convert_models", lambda: False)
    start_directory = FIXTURES / "model-format-1"
    model = load_model(start_directory)
    save_run(model, tmp_path)
    model.compile(optimizer=Soap(), loss=patch_rms)
    lr = np.float32(load_photo_crop(8, 8)[None, ..., :1] / 255)
    model.train_on_batch(lr, lr.repeat(3, 1).repeat(3, 2))
    save_run(model, tmp_path)
    assert_equal_arrays(load_model(tmp_path).get_weights(), model.get_weights())
    card, start_card = read_card(tmp_path), read_card(start_directory)
    assert (card.int8_ranges, card.degradation) == (start_card.int8_ranges, "mixed")
    assert card.training[:-1] == start_card.training


def test_save_run_never_overwrites_other_files(tiny_run, tmp_path):
    model, expected = load_model(tiny_run), Upscaler(tiny_run)(load_photo_crop(5, 5))
    (tmp_path / "notes.txt").write_text("notes")
    for directory in (tmp_path, tmp_path / "notes.txt", tiny_run):
        with pytest.raises(InputError, match="not written by save_run"):
            save_run(model, directory)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]
    np.testing.assert_array_equal(Upscaler(tiny_run)(load_photo_crop(5, 5)), expected)
