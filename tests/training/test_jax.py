"""One JAX process with two CPU devices, and without TensorFlow and LiteRT, serves every test."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from backend_cases import compute_layer_outputs, compute_optimizer_updates
from helpers import ROOT, TINY, compute_absolute_difference, create_vgg16_tensors, load_photo_crop
from safetensors.numpy import save_file
from training_helpers import (
    assert_close_updates,
    read_log,
    start_process,
    train_until_interrupt,
    wait_for_process,
)

from mscsr_tf import Upscaler, load_model
from mscsr_tf.cli import main
from mscsr_tf.models.prediction import predict_images
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.training.backends.tensorflow_backend import TensorFlowBackend
from mscsr_tf.training.checkpoint import load_checkpoint


@pytest.fixture(scope="module")
def jax_results(training_images, tmp_path_factory):
    directory = tmp_path_factory.mktemp("jax")

    def create_command(name, options):
        return [
            *TINY,
            "--data",
            str(training_images),
            *options.split(),
            "-o",
            str(directory / name),
        ]

    # Ten steps have ten milestones, so each step is one call to the backend.
    handover_options = "--steps 10 --learning-rate 0.1 --patch-reuse 2"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TensorFlowBackend, "write_model_files", lambda *_: None)
        train_until_interrupt(
            lambda *arguments: (main(arguments), "", []),
            9,
            *create_command("tensorflow", handover_options),
        )
        start = load_checkpoint(directory / "tensorflow")
        shutil.copytree(directory / "tensorflow", directory / "handover")
        assert main(["train", *create_command("tensorflow", handover_options)]) == 0

    save_file(create_vgg16_tensors(), directory / "vgg16.safetensors")
    perceptual_options = "--recipe perceptual --loss-weights adversarial=0.01 --patch 16 --steps 2"
    commands = [
        create_command("handover", handover_options),
        create_command("new", "--steps 80 --learning-rate 0.01 --mixed-precision"),
        [
            *create_command("perceptual", f"{perceptual_options} --batch-size 2 --int8"),
            *["--from", str(directory / "new")],
        ],
        create_command("odd-batch", "--batch-size 3"),
    ]
    process = start_process(
        directory / "results.npz",
        json.dumps(commands),
        script=("tests/backend_cases.py",),
        PYTHONPATH=str(ROOT),
        KERAS_BACKEND="jax",
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
        MSCSR_VGG16=str(directory / "vgg16.safetensors"),
    )
    output, arrays = wait_for_process(process), dict(np.load(directory / "results.npz"))
    assert arrays["statuses"].tolist() == [0, 0, 0, 1], output
    return SimpleNamespace(directory=directory, start=start, output=output, arrays=arrays)


def test_layers_match_tensorflow(jax_results):
    for name, expected in compute_layer_outputs().items():
        errors = 255 * compute_absolute_difference(jax_results.arrays[name], expected)
        # In int8, a rounding error can move a value by a whole step.
        assert (errors.mean() if name == "int8" else errors.max()) < 0.02, name


def test_optimizers_match_tensorflow(jax_results):
    for name, expected in compute_optimizer_updates().items():
        assert expected.all()
        np.testing.assert_allclose(jax_results.arrays[name], expected, rtol=1e-3, atol=1e-4)


def test_run_on_two_devices_learns(jax_results):
    assert "on the CPU with JAX, 2 replicas" in jax_results.output
    assert "a multiple of the 2 devices, received 3" in jax_results.output
    last_row = read_log(jax_results.directory / "new")[-1]
    assert float(last_row["psnr"]) > float(last_row["bicubic_psnr"]) + 0.2


def test_tensorflow_checkpoint_resumes_on_jax_with_same_update(jax_results):
    assert "Resuming from step 9" in jax_results.output
    directory = jax_results.directory
    assert_close_updates(directory / "handover", directory / "tensorflow", jax_results.start, 1e-2)


def test_perceptual_int8_run_updates_both_optimizers(jax_results):
    checkpoint = load_checkpoint(jax_results.directory / "perceptual")
    assert read_card(jax_results.directory / "perceptual").precision == "int8"
    assert checkpoint.state.log[-1].perceptual_distance > 0
    for group in (checkpoint.optimizer, checkpoint.discriminator):
        assert max(array for array in group if array.dtype.kind in "iu") == 2


@pytest.mark.usefixtures("skip_conversion")
def test_jax_checkpoint_resumes_on_tensorflow(mscsr, jax_results, tmp_path):
    run_directory = shutil.copytree(jax_results.directory / "handover", tmp_path / "run")
    settings_path = run_directory / "settings.json"
    settings = json.loads(settings_path.read_text())
    settings_path.write_text(json.dumps(settings | {"steps": 11, "options": {}}))
    status, output, _ = mscsr("train", "--config", settings_path, "-o", run_directory)
    assert status == 0
    assert "Resuming from step 10" in output
    counters = [x for x in load_checkpoint(run_directory).optimizer if x.dtype.kind in "iu"]
    assert max(counters) == 11


def test_first_use_writes_tflite_files(jax_results):
    run_directory, image = jax_results.directory / "new", load_photo_crop(20, 24)
    assert not list(run_directory.glob("*.tflite"))
    (expected,) = predict_images(load_model(run_directory), [image])
    assert (
        compute_absolute_difference(Upscaler(run_directory)(image), expected.clip(0, 255)).max()
        < 0.51
    )
    assert (run_directory / "float32.tflite").exists()
