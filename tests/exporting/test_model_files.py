import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import load_photo_crop
from training_helpers import FIXTURES, assert_equal_arrays

from mscsr_tf import InputError, Upscaler, load_model
from mscsr_tf.exporting.model_files import write_model_files
from mscsr_tf.inference import model_resolution
from mscsr_tf.inference.model_resolution import find_tflite, is_current_tflite
from mscsr_tf.quantization.storage import save_model
from mscsr_tf.specs.model_card import TrainingRecord, read_card, write_card

IMAGE = load_photo_crop(20, 24)


def zero_residual(model_directory):
    model = load_model(model_directory)
    layer = getattr(model, "network", model).get_layer("reconstruction")
    layer.set_weights([0 * layer.get_weights()[0]])
    save_model(model, model_directory / "model.keras")


@pytest.fixture(params=["format 1", "format 2"])
def outdated_model(request, tmp_path):
    """A directory whose weights changed after conversion, and the old weights' output."""
    is_format_1 = request.param == "format 1"
    source = FIXTURES / "model-format-1" if is_format_1 else request.getfixturevalue("tiny_run")
    model_directory = shutil.copytree(source, tmp_path / "model", copy_function=shutil.copyfile)
    old_output = Upscaler(model_directory)(IMAGE)
    zero_residual(model_directory)
    # Format 1 is judged by time. Format 2 has a checksum, which a newer time must not override.
    time = (model_directory / "model.keras").stat().st_mtime + (-60 if is_format_1 else 60)
    for path in model_directory.glob("*.tflite"):
        os.utime(path, (time, time))
    return model_directory, old_output


def test_outdated_file_is_converted_again(outdated_model, monkeypatch, caplog):
    model_directory, old_output = outdated_model
    # tests/training/test_jax.py covers the child process.
    monkeypatch.setattr(model_resolution, "convert_model_directory", write_model_files)
    assert not np.array_equal(Upscaler(model_directory)(IMAGE), old_output)
    assert "older than model.keras" in caplog.text
    assert all(map(is_current_tflite, model_directory.glob("*.tflite")))


@pytest.mark.parametrize("is_missing", [False, True])
def test_outdated_or_missing_file_without_tensorflow_raises_error(
    outdated_model, monkeypatch, is_missing
):
    model_directory, _ = outdated_model
    monkeypatch.setattr(model_resolution, "find_spec", lambda name: name != "tensorflow")
    models = [model_directory, model_directory / "float32.tflite"]
    if is_missing:
        models.pop()
        for path in model_directory.glob("*.tflite"):
            path.unlink()
    for model in models:
        with pytest.raises(InputError, match=r"older than model\.keras.*train extra"):
            Upscaler(model)


def test_weights_replaced_during_conversion_give_converted_file(outdated_model, monkeypatch):
    model_directory, _ = outdated_model
    monkeypatch.setattr(model_resolution, "convert_model_directory", lambda _: None)
    assert find_tflite(model_directory, high_bit_depth=True) == model_directory / "float32.tflite"


def test_copy_with_newer_keras_file_of_same_weights_stays_current(tiny_run, tmp_path):
    model_directory = shutil.copytree(tiny_run, tmp_path / "model")
    os.utime(model_directory / "float32.tflite", (1e9, 1e9))
    assert is_current_tflite(model_directory / "float32.tflite")


def test_model_export_has_no_pixels_or_absolute_paths(mscsr, tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run, tmp_path / "run")
    card = read_card(run_directory)
    command = (
        r"python train.py --data /srv/lr=3/a 'C:\srv\b' --validation=/srv/c -o/srv/d --from e/f"
    )
    write_card(
        run_directory, replace(card, training=(*card.training, TrainingRecord(command, 1, 1)))
    )
    model_directory = tmp_path / "shared"
    status, output, _ = mscsr("export", run_directory, "--format", "model", "-o", model_directory)
    assert (status, output) == (0, f"Wrote {model_directory}\n")

    names = {path.name for path in model_directory.iterdir()}
    assert names == {"card.json", "model.keras", "float32.tflite"}
    for name in names:
        assert os.fsencode(tmp_path.parent) not in (model_directory / name).read_bytes()
    commands = [record.command for record in read_card(model_directory).training]
    assert commands[-1] == "python train.py --data a b --validation=c -od --from e/f"
    assert_equal_arrays(*(load_model(path).get_weights() for path in (model_directory, tiny_run)))
    np.testing.assert_array_equal(Upscaler(model_directory)(IMAGE), Upscaler(tiny_run)(IMAGE))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-o .", "choose a new directory"),
        ("-o a --size 8x8", "do not apply"),
        ("-o a --precision int8", "is for TFLite"),
    ],
)
def test_invalid_model_export_writes_nothing(mscsr, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    status, _, (message,) = mscsr(
        "export", "fast", "--scale", 2, "--format", "model", *arguments.split()
    )
    assert status == 1
    assert expected in message
    assert not list(tmp_path.iterdir())
