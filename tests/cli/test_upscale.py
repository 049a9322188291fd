import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    create_noise,
    create_png_with_size,
    load_image,
    load_photo_crop,
    save_image,
)
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageCms

from mscsr_tf import Upscaler
from mscsr_tf.cli.upscale_report import format_summary
from mscsr_tf.inference.jobs import FileResult

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes")


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def create_command(*arguments):
    return [sys.executable, "-m", "mscsr_tf", "upscale", *map(str, arguments)]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_output_equals_api(mscsr):
    save_image(load_photo_crop(20, 30), Path("a.png"))
    assert mscsr("upscale", "a.png", "-o", "new/b.PNG")[0] == 0
    assert_array_equal(load_image("new/b.PNG"), Upscaler()(load_photo_crop(20, 30)))


def test_alpha_and_wrap_options_equal_api(mscsr):
    save_image(create_noise(8, 8, 4), Path("a.png"))
    mscsr("upscale", "a.png", "-o", "b.png", "--alpha", "separate", "--wrap")
    assert_array_equal(
        load_image("b.png"), Upscaler(alpha="separate", wrap=True)(create_noise(8, 8, 4))
    )


def test_directory_is_mirrored_and_failures_do_not_stop_it(mscsr):
    names = ["a b.JPG", "d.bmp", "e.webp", "f.avif", "g.tiff", "深/写真.png"]
    for name in (*names, "c.gif", ".hidden/h.png"):
        save_image(load_photo_crop(16, 16), Path("in", name))
    for name in ("._a b.JPG", "notes.txt", "bad.png"):
        Path("in", name).write_text("no image")
    Path("in/bomb.png").write_bytes(create_png_with_size(10**5, 10**5))
    status, output, errors = mscsr("upscale", "in", "-o", "out")
    assert list_files(Path("out")) == sorted([*names, "c.png"])
    assert {load_image(Path("out", name)).shape for name in list_files(Path("out"))} == {
        (32, 32, 3)
    }
    assert (status, len(errors)) == (1, 2)
    assert "bad.png: not a" in min(errors)
    assert "bomb.png: Expected" in max(errors)
    assert output == "Wrote 7 files to out. 2 failed.\nIgnored 3: 2 hidden, 1 .txt.\n"


def test_named_files_are_never_ignored(mscsr):
    for name in ("image.bin", ".hidden.png"):
        save_image(load_photo_crop(8, 8), Path(name), format="PNG")
    Path("notes.txt").write_text("no image")
    Path("out").mkdir()
    status, output, errors = mscsr("upscale", *os.listdir(), "-o", "out")
    assert list_files(Path("out")) == [".hidden.png", "image.png"]
    assert (status, len(errors)) == (1, 1)
    assert "notes.txt: not a" in errors[0]
    assert "Ignored 1: 1 output directory." in output


def test_existing_output_is_skipped_unless_overwrite(mscsr):
    save_image(load_photo_crop(8, 8), Path("a.png"))
    save_image(load_photo_crop(1, 1), Path("b.png"))
    status, output, _ = mscsr("upscale", "a.png", "-o", "b.png")
    assert (status, load_image("b.png").shape) == (0, (1, 1, 3))
    assert "Skipped 1 whose output exists; --overwrite" in output
    mscsr("upscale", "a.png", "-o", "b.png", "--overwrite")
    assert load_image("b.png").shape == (16, 16, 3)


@pytest.mark.parametrize("arguments", ["in/a.png -o in/a.png", "in -o link"])
def test_input_is_never_overwritten(mscsr, arguments):
    save_image(load_photo_crop(8, 8), Path("in/a.png"))
    Path("link").symlink_to("in")
    status, _, errors = mscsr("upscale", *arguments.split(), "--overwrite")
    assert status == 1
    assert "is an input" in errors[0]
    assert load_image("in/a.png").shape == (8, 8, 3)


def test_output_directory_inside_input_is_not_scanned(mscsr, tmp_path):
    save_image(load_photo_crop(8, 8), Path("a.png"))
    for _ in range(2):
        mscsr("upscale", ".", "-o", "out")
    assert list_files(tmp_path) == ["a.png", "out/a.png"]


def test_quality_and_width_options(mscsr):
    save_image(load_photo_crop(40, 60), Path("a.png"))
    mscsr("upscale", "a.png", "-o", "high.jpg", "--width", 90)
    mscsr("upscale", "a.png", "-o", "low.jpg", "--width", 90, "--quality", 20, "--format", "JPG")
    assert load_image("low.jpg").shape == (60, 90, 3)
    assert 2 * os.path.getsize("low.jpg") < os.path.getsize("high.jpg")


def test_strip_metadata_keeps_only_color_profile(mscsr):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Artist: "private-name", ExifTags.Base.Orientation: 6})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    metadata = {"exif": exif, "comment": "private-comment", "xmp": b"<a>private-xmp</a>"}
    save_image(load_photo_crop(6, 8), Path("a.jpg"), icc_profile=profile, **metadata)
    mscsr("upscale", "a.jpg", "-o", "kept.jpg")
    mscsr("upscale", "a.jpg", "-o", "stripped.jpg", "--strip-metadata")
    assert Path("kept.jpg").read_bytes().count(b"private") == 3
    assert b"private" not in Path("stripped.jpg").read_bytes()
    with Image.open("stripped.jpg") as image:
        assert (image.size, image.info["icc_profile"]) == ((12, 16), profile)


def test_summary_names_dropped_metadata():
    results = [
        FileResult(Path("a"), Path("out/a"), "written", None, ("EXIF", "XMP")),
        FileResult(Path("b"), Path("out/b"), "written", None, ("EXIF",)),
    ]
    assert format_summary(results, "out").endswith("can't hold: EXIF (2 files), XMP (1 file).")


def test_json_reports_every_file(mscsr):
    for name in ("in/a.png", "in/b.png", "out/b.png"):
        save_image(load_photo_crop(4, 4), Path(name))
    for name in ("in/c.png", "in/d.txt"):
        Path(name).touch()
    status, output, _ = mscsr("upscale", "in", "-o", "out", "--json")
    entries = json.loads(output)
    assert status == 1
    assert [entry["status"] for entry in entries] == ["written", "skipped", "failed", "ignored"]
    assert entries[0] == {
        "input": str(Path("in/a.png")),
        "output": str(Path("out/a.png")),
        "status": "written",
        "message": None,
        "dropped_metadata": [],
    }
    assert "empty" in entries[2]["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.png -o out.png", "No such file"),
        ("empty -o out", "no images"),
        ("a.png -o out.jpg", "can't hold transparency: use --format png"),
        ("a.png -o out.xyz", "expected an output that ends in"),
        ("a.png -o out.png --format webp", "disagree"),
        ("a.png a.png -o out.png", "expected a directory"),
        ("a.png a.png -o -", "exactly one input"),
        ("empty -o -", "exactly one input"),
        ("a.png -o out.png --scale 0.5", "scale above 1"),
        ("a.png -o out.png --scale 2 --width 9", "not both"),
        ("a.png -o out.png --quality 0", "1 to 100"),
        ("a.png -o out.png --model a.png", "not a TFLite model"),
        ("a.png -o out.png --model empty", "training run's directory"),
        ("a.png -o out.png --model fats", "expected a pretrained model"),
        ("a.png", "required"),
    ],
)
def test_invalid_arguments_print_one_error_line(mscsr, tmp_path, arguments, message):
    save_image(create_noise(4, 4, 4), Path("a.png"))
    Path("empty").mkdir()
    status, _, errors = mscsr("upscale", *arguments.split())
    assert status != 0
    assert len(errors) == 1
    assert message in errors[0]
    assert list_files(tmp_path) == ["a.png"]


@pytest.mark.parametrize(
    ("options", "expected_format"), [([], "BMP"), (["--format", "png"], "PNG")]
)
def test_dash_reads_stdin_and_writes_stdout(options, expected_format):
    content = io.BytesIO()
    Image.fromarray(load_photo_crop(6, 8)).save(content, "BMP")
    command = create_command("-", "-o", "-", *options)
    result = subprocess.run(command, input=content.getvalue(), capture_output=True)
    assert (result.returncode, result.stderr, os.listdir()) == (0, b"", [])
    with Image.open(io.BytesIO(result.stdout)) as image:
        assert image.format == expected_format
        assert_array_equal(image, Upscaler()(load_photo_crop(6, 8)))


def test_empty_stdin_prints_one_error_line():
    result = subprocess.run(create_command("-", "-o", "-"), input=b"", capture_output=True)
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr.splitlines() == [b"mscsr: stdin: the file is empty."]


@posix_only
def test_redirected_stdin_restricts_output_mode():
    save_image(load_photo_crop(4, 4), Path("a.png")).chmod(0o600)
    with open("a.png", "rb") as file:
        subprocess.run(create_command("-", "-o", "b.png"), stdin=file, check=True, umask=0o022)
    assert os.stat("b.png").st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "expected_status"), [("-o -", 0), ("-o out --json", 0), ("missing.png -o out", 1)]
)
def test_closed_pipe_does_not_change_exit_status(arguments, expected_status):
    save_image(create_noise(64, 64, 3), Path("a.png"))
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        result = subprocess.run(
            create_command("a.png", *arguments.split()), stdout=pipe, stderr=pipe
        )
    assert result.returncode == expected_status
    assert Path("out/a.png").exists() == ("out" in arguments)


@posix_only
def test_single_image_shows_progress_on_terminal(mscsr, monkeypatch):
    import termios

    save_image(create_noise(300, 300), Path("a.png"))
    monkeypatch.setattr("mscsr_tf.cli.upscale_report._PROGRESS_DELAY_SECONDS", 0)
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        mscsr("upscale", "a.png", "-o", "b.png", "--model", "bicubic")
        with open(controller, "rb", buffering=0) as screen:
            text = screen.read(4096)
    assert b"0%|" in text


@posix_only
def test_write_error_leaves_no_partial_file(tmp_path):
    save_image(create_noise(200, 200, 3), Path("a.png"))
    command = [
        "sh",
        "-c",
        'ulimit -f 64 && exec "$@"',
        "sh",
        *create_command("a.png", "-o", "b.png"),
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "can't write b.png" in line
    assert list_files(tmp_path) == ["a.png"]


@posix_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_only_complete_files(signal_number):
    path = save_image(create_noise(300, 300, 3), Path("in/0.png"))
    for index in range(1, 300):
        os.link(path, path.with_stem(str(index)))
    with subprocess.Popen(
        create_command("in", "-o", "out"),
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while process.poll() is None and not any(Path("out").glob("[0-9]*")):
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert process.communicate()[1] == ""
    assert process.returncode == 128 + signal_number
    assert not any(Path("out").glob(".*"))
    assert {load_image(path).shape for path in Path("out").iterdir()} == {(600, 600, 3)}
