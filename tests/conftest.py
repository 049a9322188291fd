import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def set5():
    directory = Path(__file__).parents[2] / "shared/data/test/set5"
    if not directory.is_dir():
        pytest.skip("needs ../shared/data")
    return directory


@pytest.fixture
def mscsr(capsys):
    """Runs the command in this process, and returns its status, output and error lines."""
    from mscsr_tf.cli import main

    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        captured = capsys.readouterr()
        return status, captured.out, captured.err.splitlines()

    return run_command


@pytest.fixture(scope="session")
def training_images(tmp_path_factory):
    """A small directory to train on."""
    from helpers import load_photo_crop, save_image

    directory = tmp_path_factory.mktemp("images")
    for index in range(6):
        save_image(
            load_photo_crop(72, 80, top=36 * index, left=60 * index),
            directory / f"{index % 2}" / f"{index}.png",
        )
    return directory


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, training_images):
    """A finished float run at x3."""
    from helpers import TINY

    from mscsr_tf.cli import main

    directory = tmp_path_factory.mktemp("runs") / "tiny"
    arguments = [
        "train",
        *TINY,
        "--scale",
        3,
        "--data",
        training_images,
        "--steps",
        200,
        "-o",
        directory,
    ]
    assert main([str(argument) for argument in arguments]) == 0
    return directory


@pytest.fixture(scope="session")
def saved_model(tmp_path_factory):
    """Version 1 of `fast` at x2."""
    from mscsr_tf.exporting.saved_model import export_saved_model
    from mscsr_tf.specs.model_directory import find_card

    return export_saved_model(*find_card("fast", 2), tmp_path_factory.mktemp("serving") / "fast")


@pytest.fixture
def small_vgg16(tmp_path_factory, monkeypatch):
    """Points `MSCSR_VGG16` at a narrow random VGG16, and returns that file's path."""
    from helpers import create_vgg16_tensors
    from safetensors.numpy import save_file

    path = tmp_path_factory.mktemp("vgg16") / "model.safetensors"
    save_file(create_vgg16_tensors(), path)
    monkeypatch.setenv("MSCSR_VGG16", str(path))
    return path


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("needs Chromium on the PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )
