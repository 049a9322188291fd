"""Audio, subtitles, chapters, tags, cover art and data streams."""

import struct

import av
import numpy as np
import pytest
from PIL import Image
from video_helpers import (
    PATTERN,
    TONE,
    create_clip,
    probe_file,
    read_packets,
    requires_ffmpeg,
    run_ffmpeg,
)

from mscsr_tf import InputError

pytestmark = requires_ffmpeg

SUBTITLES = (
    "1\n00:00:00,200 --> 00:00:00,500\nGrüße\n\n2\n00:00:00,700 --> 00:00:00,900\n二行目\n\n"
)
CHAPTERS = """;FFMETADATA1
title=Ünïcode
comment=A comment
[CHAPTER]
TIMEBASE=1/1000
START=0
END=400
title=One
[CHAPTER]
TIMEBASE=1/1000
START=400
END=1000
title=Two
"""


def list_codecs(path):
    return [stream.get("codec_name") for stream in probe_file(path)["streams"]]


def get_tags(section):
    return {key.lower(): value for key, value in section.get("tags", {}).items()}


def create_movie(directory, suffix):
    """Two audio tracks, subtitles, chapters and tags."""
    (subtitles := directory / "text.srt").write_text(SUBTITLES, "utf-8")
    (chapters := directory / "chapters.txt").write_text(CHAPTERS, "utf-8")
    return create_clip(
        directory / f"movie{suffix}",
        *(PATTERN, TONE, "-i", subtitles, "-i", chapters),
        "-map 0 -map 1 -map 1 -map 2 -map_metadata 3 -c:a:0 aac -c:a:1 ac3",
        "-metadata:s:a:0 language=deu -metadata:s:a:1 language=jpn -metadata:s:s language=fra",
        "-disposition:a:0 0 -disposition:a:1 default",
        "-c:s mov_text" if suffix == ".mp4" else "-c:s srt",
    )


@pytest.mark.parametrize("output_suffix", [".mp4", ".mov", ".mkv", ".webm"])
@pytest.mark.parametrize("input_suffix", [".mp4", ".mkv"])
def test_movie_keeps_streams_chapters_and_tags(upscale, tmp_path, input_suffix, output_suffix):
    source = create_movie(tmp_path, input_suffix)
    target = upscale(source, output_suffix)
    actual, expected = probe_file(target), probe_file(source)

    streams = [stream for stream in actual["streams"] if stream["codec_type"] != "data"]
    assert [stream["codec_type"] for stream in streams] == ["video", "audio", "audio", "subtitle"]
    languages = [get_tags(stream)["language"] for stream in streams[1:]]
    assert languages[1] == "jpn"
    assert languages[0] in ("deu", "ger")
    assert [stream["disposition"]["default"] for stream in streams[1:3]] == [0, 1]
    assert get_tags(actual["format"]).items() >= {("title", "Ünïcode"), ("comment", "A comment")}
    chapters = [
        [(float(c["start_time"]), c["tags"]["title"]) for c in probed["chapters"]]
        for probed in (actual, expected)
    ]
    assert chapters[0] == chapters[1]
    subtitles = [run_ffmpeg("-copyts -i", path, "-map 0:s -f srt -") for path in (target, source)]
    assert subtitles[0] == subtitles[1]
    if output_suffix == ".webm":
        assert list_codecs(target) == ["vp9", "opus", "opus", "webvtt"]
    else:
        for stream in ("a:0", "a:1"):
            hashes = [[p[1] for p in read_packets(path, stream)] for path in (target, source)]
            assert hashes[0] == hashes[1]


@pytest.mark.parametrize(
    ("name", "options", "suffix", "expected_codec"),
    [
        ("clip.mp4", "-c:a aac", ".mp4", "aac"),
        ("clip.mp4", "-c:a aac", ".mkv", "aac"),
        ("clip.mp4", "-c:a aac -ar 44100", ".webm", "opus"),
        ("clip.mov", "-c:a pcm_s24le", ".mov", "pcm_s24le"),
        ("clip.mov", "-c:a pcm_s24le", ".mp4", "aac"),
        ("clip.mkv", "-c:a ac3 -ac 6", ".webm", "opus"),
        ("clip.webm", "-c:a libopus", ".webm", "opus"),
        ("clip.webm", "-c:a libopus", ".mp4", "opus"),
        ("clip.webm", "-c:a libvorbis", ".mp4", "aac"),
        ("clip.avi", "-c:a pcm_u8 -ar 11025", ".mp4", "aac"),
        ("clip.avi", "-c:a libmp3lame", ".mp4", "mp3"),
        ("clip.wmv", "", ".mp4", "aac"),
        ("clip.ts", "-c:a aac", ".mp4", "aac"),
        ("clip.ts", "-c:a aac", ".mkv", "aac"),
        ("clip.vob", "-c:a pcm_dvd", ".mkv", "flac"),
        ("clip.vob", "-c:a ac3", ".mkv", "ac3"),
    ],
)
def test_audio_stays_synchronized(upscale, tmp_path, name, options, suffix, expected_codec):
    beep = "-f lavfi -i aevalsrc='sin(3000*t)*gte(t,0.5)/2':d=1:s=48000"
    source = create_clip(tmp_path / name, "-f lavfi -i testsrc2=96x64:25:1", beep, options)
    target = upscale(source, suffix)
    assert list_codecs(target)[1] == expected_codec

    def measure_onset(path):
        """Seconds from the first video frame to the beep, with this FFmpeg's decoders."""
        with av.open(path) as container:
            start_time = next(container.decode(video=0)).time
        with av.open(path) as container:
            resampler = av.AudioResampler("flt", "mono")
            for decoded in container.decode(audio=0):
                for frame in resampler.resample(decoded):
                    if len(loud := np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.1)):
                        return frame.time + loud[0] / frame.sample_rate - start_time

    assert measure_onset(target) == pytest.approx(measure_onset(source), abs=0.003)


def test_conversion_is_reported(upscale, tmp_path, caplog):
    upscale(create_clip(tmp_path / "clip.mov", PATTERN, TONE, "-c:a pcm_s16le"))
    assert "MP4 can't hold audio stream 1 (pcm_s16le), which is converted to aac" in caplog.text


def test_trimmed_mp4_keeps_its_edit_list(upscale, tmp_path):
    original = create_clip(tmp_path / "original.mp4", PATTERN, TONE)
    source = create_clip(tmp_path / "trimmed.mp4", "-ss 0.4 -i", original, "-c copy")
    target = upscale(source)
    assert len(read_packets(target, "v")) == 6
    assert read_packets(target, "a") == read_packets(source, "a")


def test_phone_tags_are_kept_or_stripped(upscale, tmp_path):
    tags = {
        "com.apple.quicktime.location.iso6709": "+48.8577+002.2950/",
        "com.apple.quicktime.make": "Apple",
        "creation_time": "2024-05-06T07:08:09.000000Z",
    }
    options = " ".join(f"-metadata {key}={value}" for key, value in tags.items())
    source = create_clip(tmp_path / "phone.mov", PATTERN, options, "-movflags use_metadata_tags")
    for suffix in (".mov", ".mp4", ".mkv"):
        assert get_tags(probe_file(upscale(source, suffix))["format"]).items() >= tags.items()
    stripped = upscale(source, strip_metadata=True)
    assert not get_tags(probe_file(stripped)["format"]).keys() & tags.keys()


@pytest.mark.parametrize("suffix", [".mov", ".mp4", ".mkv"])
def test_timecode_is_kept(upscale, tmp_path, suffix):
    source = create_clip(tmp_path / "camera.mov", PATTERN, "-r 25 -timecode 01:02:03:04")
    target = upscale(source, suffix)
    assert get_tags(probe_file(target)["streams"][0])["timecode"] == "01:02:03:04"
    assert not upscale.dropped_metadata


@pytest.mark.parametrize("output_suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("input_suffix", [".mp4", ".mkv"])
def test_cover_art_is_copied(upscale, tmp_path, input_suffix, output_suffix):
    Image.new("RGB", (300, 300), "red").save(cover := tmp_path / "cover.jpg")
    options = {
        ".mp4": ("-i", cover, "-map 0 -map 1 -c:v:1 copy -disposition:v:1 attached_pic"),
        ".mkv": ("-attach", cover, "-metadata:s:t mimetype=image/jpeg"),
    }
    source = create_clip(tmp_path / f"clip{input_suffix}", PATTERN, *options[input_suffix])
    target = upscale(source, output_suffix)
    video, art = probe_file(target)["streams"]
    assert (video["width"], art["disposition"]["attached_pic"]) == (192, 1)
    assert run_ffmpeg("-i", target, "-map 0:1 -c copy -f image2pipe -") == cover.read_bytes()
    with pytest.raises(InputError, match=r"WebM can't hold cover art stream 1 .* \.mp4 output"):
        upscale(source, ".webm")


def test_fonts_and_styles_are_kept_in_mkv(upscale, tmp_path):
    (subtitles := tmp_path / "text.srt").write_text(SUBTITLES, "utf-8")
    (font := tmp_path / "font.ttf").write_bytes(b"glyphs")
    source = create_clip(
        tmp_path / "anime.mkv",
        *(PATTERN, "-i", subtitles, "-c:s ass -attach", font, "-metadata:s:t mimetype=font/ttf"),
    )
    actual, expected = (
        probe_file(path, "-show_streams", "-show_data_hash", "md5")["streams"][1:]
        for path in (upscale(source, ".mkv"), source)
    )
    assert [s["extradata_hash"] for s in actual] == [s["extradata_hash"] for s in expected]
    assert list_codecs(upscale(source, ".mp4")) == ["h264", "mov_text"]


def create_pgs_subtitles(path):
    """One 8x2 bitmap, shown from 0.2 s to 0.6 s."""

    def pack_segment(seconds, kind, data):
        return struct.pack(">2sIIBH", b"PG", int(seconds * 90_000), 0, kind, len(data)) + data

    screen = struct.pack(">HHB", 96, 64, 0x10)
    lines = (b"\1" * 8 + b"\0\0") * 2
    bitmap = b"\0\0\0\xc0" + (len(lines) + 4).to_bytes(3) + struct.pack(">HH", 8, 2) + lines
    segments = [
        (0.2, 0x16, screen + struct.pack(">HBBBBHBBHH", 0, 0x80, 0, 0, 1, 0, 0, 0, 10, 50)),
        (0.2, 0x14, bytes([0, 0, 1, 235, 128, 128, 255])),
        (0.2, 0x15, bitmap),
        (0.2, 0x80, b""),
        (0.6, 0x16, screen + struct.pack(">HBBBB", 1, 0, 0, 0, 0)),
        (0.6, 0x80, b""),
    ]
    path.write_bytes(b"".join(pack_segment(*segment) for segment in segments))
    return path


@pytest.mark.parametrize(("name", "codec"), [("bluray.mkv", "copy"), ("dvd.vob", "dvdsub")])
def test_bitmap_subtitles_are_copied_or_refused(upscale, tmp_path, name, codec):
    subtitles = create_pgs_subtitles(tmp_path / "text.sup")
    source = create_clip(tmp_path / name, PATTERN, "-i", subtitles, f"-r 25 -c:s {codec}")
    with pytest.raises(InputError, match=r"MP4 can't hold subtitle stream \d .* \.mkv output"):
        upscale(source)
    assert not list((tmp_path / "output").iterdir())
    target = upscale(source, ".mkv")
    actual, expected = ([p[1] for p in read_packets(path, "s")] for path in (target, source))
    assert actual == expected != []
    if codec == "dvdsub":
        with av.open(target) as container:
            assert b"size: 96x64" in container.streams.subtitles[0].cctx.extradata


def test_late_dvd_subtitles_are_found(upscale, tmp_path):
    subtitles = create_pgs_subtitles(tmp_path / "text.sup")
    source = create_clip(
        tmp_path / "dvd.vob",
        "-f lavfi -i color=s=16x16:r=1:d=100 -f lavfi -i anullsrc=d=100 -itsoffset 90 -i",
        subtitles,
        "-c:a ac3 -b:a 32k -c:s dvdsub -strict -1",
    )
    target = upscale(source, ".mkv")
    assert len(read_packets(target, "v")) == 100
    assert read_packets(target, "s")[0][0] == pytest.approx(90, abs=1)


def create_data_clip(path, tag, handler_name):
    """A MOV file with a timed metadata track, made by renaming the type of a subtitle track."""
    (subtitles := path.with_suffix(".srt")).write_text(SUBTITLES, "utf-8")
    create_clip(
        path, PATTERN, "-i", subtitles, "-c:s mov_text -metadata:s:s handler_name=XXXXXXXXX"
    )
    content = path.read_bytes().replace(b"tx3g", tag).replace(b"sbtl", b"meta")
    path.write_bytes(content.replace(b"XXXXXXXXX", handler_name))
    return path


def test_gopro_telemetry_is_copied(upscale, tmp_path):
    source = create_data_clip(tmp_path / "gopro.mp4", b"gpmd", b"GoPro MET")
    target = upscale(source)
    assert probe_file(target)["streams"][1]["codec_tag_string"] == "gpmd"
    assert read_packets(target, "d") == read_packets(source, "d")


def test_unwritable_data_stream_is_reported(upscale, tmp_path):
    target = upscale(create_data_clip(tmp_path / "iphone.mp4", b"mebx", b"CoreMedia"))
    assert list_codecs(target) == ["h264"]
    assert upscale.dropped_metadata == ("data stream 1 (unknown codec)",)


@pytest.mark.parametrize("suffix", [".mp4", ".mov"])
def test_overlapping_cues_keep_their_times_in_timed_text(upscale, tmp_path, suffix):
    def format_cues(*cues):
        return "".join(
            f"{number}\n00:00:00,{start} --> 00:00:00,{end}\n{text}\n\n"
            for number, (start, end, text) in enumerate(cues, 1)
        )

    subtitles = tmp_path / "text.srt"
    subtitles.write_text(
        format_cues((100, 600, "Sign"), (200, 400, "Zoë"), (700, 800, "<i>End</i>")), "utf-8"
    )
    source = create_clip(tmp_path / "clip.mkv", PATTERN, "-i", subtitles)
    actual = run_ffmpeg("-i", upscale(source, suffix), "-f srt -").decode().replace("\r", "")
    assert actual == format_cues(
        (100, 200, "Sign"), (200, 400, "Sign\nZoë"), (400, 600, "Sign"), (700, 800, "<i>End</i>")
    )
