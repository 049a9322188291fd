"""Damaged input, playlists, and a full disk."""

import http.server
import threading

import numpy as np
import pytest
from video_helpers import PATTERN, TONE, create_clip, probe_file, read_timestamps, requires_ffmpeg

from mscsr_tf import InputError

pytestmark = requires_ffmpeg

FUZZ_ITERATION_COUNT = 15


def list_outputs(tmp_path):
    return list(tmp_path.glob("output/*"))


def get_packet_range(path, seconds):
    packets = probe_file(path, "-select_streams", "v", "-show_packets")["packets"]
    packet = next(packet for packet in packets if float(packet["pts_time"]) == seconds)
    return int(packet["pos"]), int(packet["size"])


@pytest.mark.parametrize(
    "options", ["-c:v libx264", "-c:v libx265 -x265-params log-level=none", "-c:v mpeg4 -q:v 2"]
)
def test_damaged_frame_is_named_with_its_timestamp(upscale, tmp_path, options, caplog):
    source = create_clip(tmp_path / "clip.mp4", PATTERN, options, "-bf 0")
    position, size = get_packet_range(source, 0.6)
    content = bytearray(source.read_bytes())
    content[position + 8 : position + size] = bytes(size - 8)
    source.write_bytes(content)
    with pytest.raises(InputError, match=r"video stream 0 is damaged at 00:00:00\.600"):
        upscale(source)
    assert not list_outputs(tmp_path)
    assert len(read_timestamps(upscale(source, allow_damage=True))) >= 9
    assert caplog.text.count("damaged at 00:00:00.600") == 1


@pytest.mark.parametrize(
    ("name", "options"), [("clip.mp4", "-movflags faststart"), ("clip.mkv", ""), ("clip.avi", "")]
)
def test_truncated_file_is_named_with_its_timestamp(upscale, tmp_path, name, options):
    source = create_clip(tmp_path / name, PATTERN, "-bf 0", options)
    position, _ = get_packet_range(source, 0.6)
    source.write_bytes(source.read_bytes()[:position])
    with pytest.raises(InputError, match=r"is (truncated|damaged) at 00:00:00\.[56]00"):
        upscale(source)
    assert not list_outputs(tmp_path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("dvd.vob", "-c:v mpeg2video -q:v 1 -c:a ac3"),
        ("tv.ts", "-c:v mpeg2video"),
        ("tv.ts", "-c:v libx264 -x264-params open-gop=1 -c:a aac"),
        ("tv.ts", "-c:v libx265 -preset ultrafast"),
    ],
)
def test_recording_that_starts_and_ends_within_frames(upscale, tmp_path, name, options):
    source = create_clip(
        tmp_path / name, "-f lavfi -i testsrc2=96x64:25:2", TONE, options, "-g 10 -bf 2"
    )
    content, block_size = source.read_bytes(), 188 if name == "tv.ts" else 2048
    block_count = len(content) // block_size
    for end_block in range(block_count * 4 // 5, block_count * 4 // 5 + 3):
        source.write_bytes(content[block_count // 5 * block_size : end_block * block_size])
        assert len(read_timestamps(upscale(source))) >= 15


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "the file is empty"), (b"text " * 99, "not a video")]
)
def test_invalid_file_raises_error(upscale, tmp_path, content, message):
    (source := tmp_path / "clip.mp4").write_bytes(content)
    with pytest.raises(InputError, match=message):
        upscale(source)


def test_audio_file_raises_error(upscale, tmp_path):
    with pytest.raises(InputError, match="no video stream"):
        upscale(create_clip(tmp_path / "song.mp4", TONE))


def test_name_is_not_interpreted_as_protocol_or_pattern(upscale, tmp_path, monkeypatch):
    create_clip(tmp_path / "clip.mp4").rename(tmp_path / "concat:a%d|b.mp4")
    monkeypatch.chdir(tmp_path)
    assert len(read_timestamps(upscale("concat:a%d|b.mp4"))) == 10


def format_hls_playlist(location):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{location}\n#EXT-X-ENDLIST\n"


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", format_hls_playlist("other.ts")),
    ],
)
def test_playlist_does_not_read_other_files(upscale, tmp_path, monkeypatch, name, playlist):
    create_clip(tmp_path / "other.ts")
    (source := tmp_path / name).write_text(playlist)
    monkeypatch.chdir(tmp_path)
    assert len(read_timestamps(source)) == 10
    with pytest.raises(InputError, match="playlist"):
        upscale(source)


def test_playlist_does_not_fetch_urls(upscale, tmp_path):
    requested_paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        source = tmp_path / "list.m3u8"
        source.write_text(format_hls_playlist(f"http://127.0.0.1:{server.server_port}/other.ts"))
        with pytest.raises(InputError, match="playlist"):
            upscale(source)
        server.shutdown()
    assert not requested_paths


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_failed_write_leaves_no_file(upscale, tmp_path, suffix):
    resource = pytest.importorskip("resource")
    source = create_clip(tmp_path / "clip.mp4")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(InputError, match=r"can't write .*upscaled.* File too large"):
            upscale(source, suffix)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list_outputs(tmp_path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_fuzzed_file_succeeds_or_raises_input_error(upscale, tmp_path, suffix):
    source = create_clip(tmp_path / f"clip{suffix}", "-f lavfi -i testsrc2=32x32:25:0.2", TONE)
    original, rng = np.frombuffer(source.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(FUZZ_ITERATION_COUNT):
        content = original.copy()
        content[rng.integers(len(content), size=12)] = rng.integers(256, size=12)
        source.write_bytes(content.tobytes())
        try:
            upscale(source).unlink()
        except InputError as error:
            assert "\n" not in str(error)
            assert ".partial-" not in str(error)
        assert not list_outputs(tmp_path)


def test_codec_delay_beyond_32_bits_raises_input_error(upscale, tmp_path):
    source = create_clip(
        tmp_path / "clip.mkv", PATTERN, TONE, "-c:a aac -metadata:s:a title=12345678"
    )
    # A CodecDelay element of 2**32 samples, in nanoseconds, replaces the track's name.
    codec_delay = b"\x56\xaa\x88" + (2**32 * 10**9 // 48_000).to_bytes(8)
    source.write_bytes(source.read_bytes().replace(b"\x53\x6e\x8812345678", codec_delay))
    with pytest.raises(InputError, match=r"timestamp, .* out of range \(value too large"):
        upscale(source, ".mkv")
    assert not list_outputs(tmp_path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_damaged_packet_of_copied_audio_is_named(upscale, tmp_path, suffix, caplog):
    source = create_clip(tmp_path / "tv.ts", PATTERN, TONE, "-c:a aac -pes_payload_size 0")
    packet = probe_file(source, "-select_streams", "a", "-show_packets")["packets"][20]
    content = bytearray(source.read_bytes())
    # An ADTS header with a reserved sample rate.
    content[content.index(b"\xff\xf1", int(packet["pos"])) + 2] |= 0b111100
    source.write_bytes(content)
    with pytest.raises(InputError, match=r"audio stream 1 is damaged at 00:00:00\.4"):
        upscale(source, suffix)
    assert len(read_timestamps(upscale(source, suffix, allow_damage=True))) == 10
    assert caplog.text.count("audio stream 1 is damaged") == 1
