"""`mscsr upscale` on video, and its default model."""

import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import load_photo_crop, save_image
from PIL import Image
from video_helpers import (
    PATTERN,
    TONE,
    create_clip,
    decode_frames,
    probe_video_stream,
    requires_ffmpeg,
)

from mscsr_tf import Upscaler

pytestmark = requires_ffmpeg

COMMAND = [sys.executable, "-m", "mscsr_tf", "upscale", "--model", "bicubic"]


def test_directory_with_videos_animations_and_images(mscsr, tmp_path):
    save_image(load_photo_crop(8, 8), tmp_path / "input/still.png")
    for name in ("a.MOV", "b.avi", "c.vob", "d.webm", "e.gif"):
        create_clip(tmp_path / "input" / name, PATTERN, "-t 0.3 -r 25")
    arguments = "upscale", tmp_path / "input", "--model", "bicubic", "-o"
    status, _, errors = mscsr(*arguments, tmp_path / "output")
    assert (status, errors) == (0, [])
    names = sorted(path.name for path in (tmp_path / "output").iterdir())
    assert names == ["a.MOV", "b.mp4", "c.mkv", "d.webm", "e.gif", "still.png"]
    assert "Skipped 6" in mscsr(*arguments, tmp_path / "output")[1]

    assert mscsr(*arguments, tmp_path / "mkv", "--container", "mkv", "--codec", "vp9")[0] == 0
    codecs = [probe_video_stream(path)["codec_name"] for path in (tmp_path / "mkv").glob("*.mkv")]
    assert codecs == ["vp9"] * 4


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "av1", "prores", "ffv1"])
def test_each_codec_is_silent(tmp_path, codec):
    source, target = create_clip(tmp_path / "clip.mp4", PATTERN, "-t 0.3"), tmp_path / "clip.mkv"
    arguments = [source, "-o", target, "--codec", codec, "--width", "200"]
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    stream = probe_video_stream(target)
    assert (stream["codec_name"], stream["width"]) == (codec, 200)


def test_pipes(tmp_path):
    content = create_clip(tmp_path / "clip.mp4", PATTERN, TONE).read_bytes()
    (target := tmp_path / "piped").write_bytes(
        subprocess.check_output([*COMMAND, "-", "-o", "-"], input=content)
    )
    assert probe_video_stream(target)["width"] == 192


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudoterminal")
def test_progress_shows_frame_rate_and_interrupt_leaves_no_file(tmp_path):
    import termios

    source = create_clip(
        tmp_path / "clip.mp4", "-f lavfi -i color=s=320x240:d=120 -preset ultrafast"
    )
    primary, secondary = os.openpty()
    termios.tcsetwinsize(secondary, (24, 100))
    arguments = [source, "-o", tmp_path / "output/clip.mp4"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=secondary,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(secondary)
        text, deadline = b"", time.monotonic() + 60
        while not re.search(rb"<\d\d:\d\d, [\d.]+ frames/s", text):
            assert time.monotonic() < deadline
            text += os.read(primary, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    os.close(primary)
    assert not list(tmp_path.glob("output/*"))


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_default_model_beats_lanczos_on_compressed_footage(mscsr, tmp_path, scale):
    size = 192 // scale
    luma = Image.fromarray(load_photo_crop(192, 208)).convert("L")
    expected = np.array([np.asarray(luma)[:, shift : shift + 192] for shift in range(0, 16, 2)])
    source = create_clip(
        tmp_path / "pan.mp4",
        "-f rawvideo -pix_fmt gray -s 192x192 -i -",
        f"-vf scale={size}:{size} -pix_fmt yuvj420p -crf 23",
        stdin=expected.tobytes(),
    )
    target = tmp_path / "pan.mkv"
    status, _, errors = mscsr("upscale", source, "-o", target, "--scale", scale, "--codec", "ffv1")
    assert (status, errors) == (0, [])

    actual = decode_frames(target, (192, 192), "gray", "extractplanes=y")[..., 0]
    lr_planes = decode_frames(source, (size, size), "gray", "extractplanes=y")[..., 0]
    upscaler = Upscaler("video", scale)
    assert upscaler.channels == 1
    np.testing.assert_array_equal(actual, list(map(upscaler, lr_planes)))
    lanczos = [Image.fromarray(p).resize((192, 192), Image.Resampling.LANCZOS) for p in lr_planes]
    errors = [np.mean((np.array(frames, float) - expected) ** 2) for frames in (actual, lanczos)]
    assert errors[0] < errors[1]
