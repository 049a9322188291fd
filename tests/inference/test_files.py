"""`Upscaler.upscale_file` and `upscale_files`: output names, reruns and permissions."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from helpers import create_noise, load_image, load_photo_crop, save_image
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mscsr_tf import InputError, Upscaler
from mscsr_tf.inference import planning, provenance
from mscsr_tf.inference.handlers import get_handlers
from mscsr_tf.inference.jobs import FileHandler, OutputPlan

upscaler = Upscaler("bicubic", threads=2)


def save_rows(row_count, path):
    """An image that its height identifies."""
    return save_image(create_noise(row_count, 4, 3), path)


def get_input_heights(directory):
    return {path.name: len(load_image(path)) // 2 for path in directory.iterdir()}


def get_statuses(results):
    return {result.input_path.name: result.status for result in results}


@pytest.fixture
def extended_attributes(tmp_path):
    path = save_rows(1, tmp_path / "probe.png")
    provenance.write_record(path, provenance.create_record(path))
    if provenance.read_record(path) is None:
        pytest.skip("needs a filesystem with extended attributes")
    path.unlink()


def test_upscale_file_writes_skips_and_overwrites(tmp_path):
    input_path, output_path = (
        save_image(load_photo_crop(6, 8), tmp_path / "a.png"),
        tmp_path / "new/b.png",
    )
    assert upscaler.upscale_file(str(input_path), str(output_path)).status == "written"
    assert upscaler.upscale_file(input_path, output_path, width=24).status == "skipped"
    assert_array_equal(load_image(output_path), upscaler(load_photo_crop(6, 8)))
    upscaler.upscale_file(input_path, output_path, width=24, overwrite=True)
    assert load_image(output_path).shape == (18, 24, 3)


def test_upscale_file_raises_error_that_names_input(tmp_path):
    with pytest.raises(InputError, match=r"missing\.png: No such file"):
        upscaler.upscale_file(tmp_path / "missing.png", tmp_path / "b.png")
    with pytest.raises(InputError, match="upscale_files"):
        upscaler.upscale_file(tmp_path, tmp_path / "out")


def test_colliding_inputs_get_distinct_outputs(tmp_path):
    names = ["x/a.jpg", "x/a.png", "y/A.png", "y/a-2.png"]
    paths = [save_rows(index + 1, tmp_path / name) for index, name in enumerate(names)]
    upscaler.upscale_files(paths, tmp_path / "out", format="png")
    expected = {"a.jpg.png": 1, "a.png": 2, "A-3.png": 3, "a-2.png": 4}
    assert get_input_heights(tmp_path / "out") == expected


@pytest.mark.usefixtures("extended_attributes")
@pytest.mark.parametrize("overwrite", [False, True])
def test_added_input_does_not_take_existing_output(tmp_path, overwrite):
    save_rows(1, tmp_path / "in/a.gif")
    upscaler.upscale_files(tmp_path / "in", tmp_path / "out")
    save_rows(2, tmp_path / "in/a.png")
    results = upscaler.upscale_files(tmp_path / "in", tmp_path / "out", overwrite=overwrite)
    assert get_statuses(results) == {
        "a.gif": "written" if overwrite else "skipped",
        "a.png": "written",
    }
    assert get_input_heights(tmp_path / "out") == {"a.png": 1, "a-2.png": 2}


@pytest.mark.usefixtures("extended_attributes")
@given(st.lists(st.lists(st.integers(0, 5), min_size=1, unique=True), min_size=1, max_size=4))
def test_every_result_names_output_of_its_own_input(tmp_path, runs):
    names = ["x/a.png", "x/a.gif", "y/a.png", "y/a.gif", "y/a-2.png", "y/a.gif.png"]
    directory = Path(tempfile.mkdtemp(dir=tmp_path))
    paths = [save_rows(index + 1, directory / name) for index, name in enumerate(names)]
    completed = set()
    for indices in runs:
        for result in upscaler.upscale_files(
            [paths[index] for index in indices], directory / "out"
        ):
            assert result.status == ("skipped" if result.input_path in completed else "written")
            assert len(load_image(result.output_path)) == 2 * len(load_image(result.input_path))
            completed.add(result.input_path)
    assert len(os.listdir(directory / "out")) == len(completed)


@pytest.mark.usefixtures("extended_attributes")
def test_copied_input_is_recognized(tmp_path):
    upscaler.upscale_file(save_rows(1, tmp_path / "in/a.png"), tmp_path / "out")
    shutil.copytree(tmp_path / "in", tmp_path / "copy")
    assert upscaler.upscale_file(tmp_path / "copy/a.png", tmp_path / "out").status == "skipped"


@pytest.mark.usefixtures("extended_attributes")
def test_named_output_of_other_input_raises_error(tmp_path):
    output_path = tmp_path / "out.png"
    upscaler.upscale_file(save_rows(1, tmp_path / "a.png"), output_path)
    with pytest.raises(InputError, match="output of a different input"):
        upscaler.upscale_file(save_rows(2, tmp_path / "b.png"), output_path)
    upscaler.upscale_file(tmp_path / "b.png", output_path, overwrite=True)
    assert len(load_image(output_path)) == 4


def test_unrecorded_output_is_not_attributed_when_inputs_compete(tmp_path, monkeypatch):
    monkeypatch.setattr("mscsr_tf.inference.job_executor.write_record", lambda *_: None)

    def run_job(**options):
        return get_statuses(upscaler.upscale_files(tmp_path / "in", tmp_path / "out", **options))

    save_rows(1, tmp_path / "in/a.gif")
    run_job()
    assert run_job() == {"a.gif": "skipped"}
    save_rows(2, tmp_path / "in/a.png")
    assert run_job() == {"a.gif": "failed", "a.png": "failed"}
    run_job(overwrite=True)
    assert get_input_heights(tmp_path / "out") == {"a.gif.png": 1, "a.png": 2}
    assert run_job() == {"a.gif": "skipped", "a.png": "skipped"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_output_is_no_more_readable_than_input(tmp_path):
    input_path = save_rows(1, tmp_path / "a.png")
    input_path.chmod(0o400)
    output_path = upscaler.upscale_file(input_path, tmp_path / "out").output_path
    assert stat.S_IMODE(output_path.stat().st_mode) == 0o600


class SampleHandler(FileHandler):
    """Writes an upscaled sample for each `.sample` file."""

    input_suffixes = output_suffixes = (".sample",)
    default_model = "fast"

    def plan_output(self, path, options, get_output_size):
        return OutputPlan(".sample") if path.suffix == ".sample" else None

    def upscale_file(self, context):
        context.output_path.write_bytes(context.upscaler(load_photo_crop(8, 8)).tobytes())
        return ["chapters"]


@pytest.mark.parametrize(("model", "expected_model"), [(None, "fast"), ("photo", "photo")])
def test_handler_default_model_applies_unless_model_is_given(
    tmp_path, monkeypatch, model, expected_model
):
    monkeypatch.setattr(planning, "get_handlers", lambda: [SampleHandler(), *get_handlers()])
    save_image(load_photo_crop(8, 8), tmp_path / "in/a.png")
    (tmp_path / "in/b.sample").touch()
    image, sample = Upscaler(model).upscale_files(tmp_path / "in", tmp_path / "out")
    assert_array_equal(load_image(image.output_path), Upscaler("photo")(load_photo_crop(8, 8)))
    assert (
        sample.output_path.read_bytes() == Upscaler(expected_model)(load_photo_crop(8, 8)).tobytes()
    )
    assert sample.dropped_metadata == ("chapters",)
