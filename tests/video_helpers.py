"""Clips are written and read by the ffmpeg and ffprobe programs, independently of PyAV."""

import json
import shutil
import subprocess

import numpy as np
import pytest

requires_ffmpeg = pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg and ffprobe")

PATTERN = "-f lavfi -i testsrc2=s=96x64:r=10:d=1"
TONE = "-f lavfi -i sine=d=1:r=48000"


def run_ffmpeg(*arguments, stdin=None):
    """A string argument is split at spaces; any other is passed whole."""
    words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
    result = subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *words], capture_output=True, input=stdin
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def create_clip(path, *arguments, stdin=None):
    run_ffmpeg(*(arguments or [PATTERN]), path, stdin=stdin)
    return path


def probe_file(path, *options):
    sections = options or ("-show_streams", "-show_format", "-show_chapters")
    command = ["ffprobe", "-v", "error", "-of", "json", *sections, str(path)]
    return json.loads(subprocess.check_output(command))


def probe_video_stream(path):
    return probe_file(path, "-select_streams", "V:0", "-show_streams")["streams"][0]


def probe_frames(path):
    return probe_file(path, "-select_streams", "V:0", "-show_frames")["frames"]


def read_timestamps(path):
    return [float(frame["best_effort_timestamp_time"]) for frame in probe_frames(path)]


def read_packets(path, stream):
    """The timestamp and the hash of each packet."""
    options = "-select_streams", stream, "-show_packets", "-show_data_hash", "md5"
    return [(float(p["pts_time"]), p["data_hash"]) for p in probe_file(path, *options)["packets"]]


def decode_frames(path, size, pixel_format="rgb24", filters="null", decoder=""):
    """`[T,H,W,C]`, as a player shows it: rotated, and converted according to the color tags."""
    content = run_ffmpeg(
        decoder,
        "-i",
        path,
        f"-map 0:V:0 -vsync passthrough -vf {filters} -sws_flags accurate_rnd+full_chroma_int",
        f"-pix_fmt {pixel_format} -f rawvideo -",
    )
    channel_count = {"rgb24": 3, "rgba": 4}.get(pixel_format, 1)
    dtype = np.uint16 if pixel_format.endswith("le") else np.uint8
    return np.frombuffer(content, dtype).reshape(-1, size[1], size[0], channel_count)


def compute_mean_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(float) - expected).mean()
