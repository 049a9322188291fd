"""Timing, geometry and color of the upscaled video stream."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from tflite_helpers import write_tflite
from video_helpers import (
    PATTERN,
    TONE,
    compute_mean_error,
    create_clip,
    decode_frames,
    probe_file,
    probe_frames,
    probe_video_stream,
    read_packets,
    read_timestamps,
    requires_ffmpeg,
)

from mscsr_tf import InputError

pytestmark = requires_ffmpeg

SUFFIXES = [".mp4", ".mov", ".mkv", ".webm"]
SMOOTH = f"{PATTERN},gblur=3"
COLOR_KEYS = ("color_space", "color_range", "color_primaries", "color_transfer")


def assert_same_appearance(target, source, size, tolerance=4, **options):
    """Compare at `size`, the displayed size of `source`."""
    actual = decode_frames(target, size, filters="scale={}:{}:flags=area".format(*size), **options)
    assert compute_mean_error(actual, decode_frames(source, size, **options)) < tolerance


def set_display_matrix(path, a, b, c, d):
    """Write the track matrix of an MP4 file, as a phone does."""
    content = bytearray(path.read_bytes())
    matrix = [value << 16 for value in (a, b, 0, c, d, 0, 0, 0)] + [1 << 30]
    struct.pack_into(">9i", content, content.rindex(b"tkhd") + 44, *matrix)
    path.write_bytes(content)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_default_codec_and_variable_timestamps(upscale, tmp_path, suffix):
    source = create_clip(
        tmp_path / "phone.mp4",
        PATTERN,
        TONE,
        "-vf settb=1/90000,setpts=N*N*900+N*2970 -vsync passthrough -enc_time_base 1/90000",
    )
    target = upscale(source, suffix)
    stream = probe_video_stream(target)
    assert stream["codec_name"] == ("vp9" if suffix == ".webm" else "h264")
    assert (stream["width"], stream["height"], stream["pix_fmt"]) == (192, 128, "yuv420p")
    expected = read_timestamps(source)
    assert len(set(np.diff(expected).round(3))) == 9
    np.testing.assert_allclose(read_timestamps(target), expected, atol=0.001)
    assert_same_appearance(target, source, (96, 64), tolerance=8)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_duration_is_kept(upscale, tmp_path, suffix):
    target = upscale(create_clip(tmp_path / "clip.mp4"), suffix)
    assert float(probe_file(target)["format"]["duration"]) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("xvid.avi", "-c:v mpeg4 -bf 2 -q:v 2"),
        ("bottom-up.avi", "-c:v rawvideo -pix_fmt bgr24"),
        ("camera.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p"),
        ("capture.avi", "-c:v rawvideo -pix_fmt yuyv422"),
        ("palette.mov", "-c:v png -vf split[a][b];[a]palettegen[p];[b][p]paletteuse=none"),
        ("opaque-screen.mov", "-c:v qtrle -pix_fmt argb"),
        ("screen.mkv", "-c:v libx264rgb -crf 0"),
        ("gray.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("dv-chroma.mkv", "-c:v ffv1 -pix_fmt yuv411p -chroma_sample_location center"),
        ("broadcast.ts", "-c:v libx264 -output_ts_offset 5000"),
        ("elementary.h264", ""),
        ("old.wmv", "-q:v 2"),
        ("old.flv", "-q:v 2"),
        ("browser.webm", "-c:v libvpx -live 1"),
        ("modern.mkv", "-c:v libaom-av1 -cpu-used 8"),
    ],
)
def test_other_inputs(upscale, tmp_path, name, options):
    source = create_clip(tmp_path / name, SMOOTH, options)
    target = upscale(source)
    timestamps = read_timestamps(target)
    np.testing.assert_allclose(np.diff(timestamps), [0.1] * 9, atol=0.001)
    assert timestamps[0] <= 0.1
    assert probe_video_stream(target)["pix_fmt"] in ("yuv420p", "yuvj420p")
    assert_same_appearance(target, source, (96, 64))


def test_clock_reset_in_concatenated_recordings(upscale, tmp_path):
    part = create_clip(tmp_path / "part.ts", PATTERN, TONE, "-c:v libx264 -c:a ac3")
    source = tmp_path / "joined.ts"
    source.write_bytes(part.read_bytes() * 2)
    target = upscale(source, ".mkv")
    np.testing.assert_allclose(np.diff(read_timestamps(target)), [0.1] * 19, atol=0.25)
    assert read_packets(target, "a:0")[-1][0] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    "matrix",
    [
        (0, 1, -1, 0),
        (0, -1, 1, 0),
        (-1, 0, 0, -1),
        (-1, 0, 0, 1),
        (1, 0, 0, -1),
        (0, 1, 1, 0),
        (0, -1, -1, 0),
    ],
)
def test_display_matrix_is_applied_to_pixels(upscale, tmp_path, matrix):
    source = create_clip(tmp_path / "phone.mp4", SMOOTH)
    set_display_matrix(source, *matrix)
    size = (96, 64) if matrix[0] else (64, 96)
    target = upscale(source)
    stream = probe_video_stream(target)
    assert (stream["width"], stream["height"]) == (2 * size[0], 2 * size[1])
    assert "side_data_list" not in stream
    assert_same_appearance(target, source, size)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_sample_aspect_ratio_is_kept(upscale, tmp_path, suffix):
    source = create_clip(tmp_path / "anamorphic.mp4", PATTERN, "-vf setsar=32/27")

    def measure_aspect_ratio():
        ratio = probe_video_stream(upscale(source, suffix))["display_aspect_ratio"]
        return float(Fraction(ratio.replace(":", "/")))

    # WebM stores the display width as an integer.
    assert measure_aspect_ratio() == pytest.approx(16 / 9, rel=0.005)
    set_display_matrix(source, 0, 1, -1, 0)
    assert measure_aspect_ratio() == pytest.approx(9 / 16, rel=0.005)


@pytest.mark.parametrize(
    ("scale", "suffix", "expected"),
    [
        (2, ".mp4", (66, 42)),
        (3, ".mp4", (100, 64)),
        (3, ".webm", (99, 63)),
        (1.5, ".mp4", (50, 32)),
    ],
)
def test_odd_sizes(upscale, tmp_path, scale, suffix, expected):
    source = create_clip(tmp_path / "odd.mkv", SMOOTH, "-vf scale=33:21 -c:v ffv1 -pix_fmt yuv420p")
    stream = probe_video_stream(upscale(source, suffix, scale=scale))
    assert (stream["width"], stream["height"], stream["pix_fmt"]) == (*expected, "yuv420p")


def test_resolution_change_is_letterboxed(upscale, tmp_path):
    parts = [
        create_clip(
            tmp_path / f"{size}.ts", f"-f lavfi -i color=white:{size}:10:d=0.3 -c:v libx264"
        )
        for size in ("96x64", "288x192", "64x64", "48x32")
    ]
    source = tmp_path / "call.ts"
    source.write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = decode_frames(upscale(source), (192, 128))
    white_fractions = (frames > 128).mean(axis=(1, 2, 3))
    np.testing.assert_allclose(white_fractions, np.repeat([1, 1, 2 / 3, 1], 3), atol=0.02)


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_interlaced_dvd_is_deinterlaced(upscale, tmp_path, field_order):
    source = create_clip(
        tmp_path / "dvd.vob",
        "-f lavfi -i color=black:96x64:50:d=0.4,geq=lum='if(lt(X,8+4*N),220,20)':cb=128:cr=128",
        f"-vf interlace={field_order}:lowpass=0",
        f"-flags +ildct+ilme -top {int(field_order == 'tff')}",
        "-c:v mpeg2video -q:v 2 -bf 2",
    )

    def measure_combing(path):
        frames = decode_frames(path, (192, 128), "gray").astype(float)
        return np.abs(np.diff(frames, axis=1)).mean()

    assert measure_combing(upscale(source, deinterlace="never")) > 3
    target = upscale(source)
    assert measure_combing(target) < 0.5
    assert probe_video_stream(target)["field_order"] == "progressive"
    np.testing.assert_allclose(read_timestamps(target), np.arange(10) / 25, atol=0.001)


@pytest.mark.parametrize("model", ["bicubic", "fast"])
@pytest.mark.parametrize(
    "tags",
    [
        ("bt709", "tv", "bt709", "bt709"),
        ("bt709", "pc", "smpte432", "iec61966-2-1"),
        ("smpte170m", "tv", "smpte170m", "smpte170m"),
        ("bt2020nc", "tv", "bt2020", "arib-std-b67"),
    ],
)
def test_color_tags_are_kept(upscale, tmp_path, tags, model):
    options = "-colorspace {} -color_range {} -color_primaries {} -color_trc {}".format(*tags)
    matrix = tags[0].removesuffix("nc")
    conversion = f"-vf format=rgb24,scale=out_color_matrix={matrix}:out_range={tags[1]}"
    source = create_clip(tmp_path / "tagged.mp4", SMOOTH, conversion, "-pix_fmt yuv420p", options)
    target = upscale(source, model=model)
    assert tuple(probe_video_stream(target)[key] for key in COLOR_KEYS) == tags
    assert_same_appearance(target, source, (96, 64))


@pytest.mark.parametrize(
    ("size", "expected"), [("640x360", "smpte170m"), ("720x576", "bt470bg"), ("1280x64", "bt709")]
)
def test_untagged_input_gets_matrix_implied_by_its_size(upscale, tmp_path, size, expected):
    source = create_clip(tmp_path / "untagged.mp4", f"-f lavfi -i color=red:{size}:d=0.04")
    assert "color_space" not in probe_video_stream(source)
    assert probe_video_stream(upscale(source))["color_space"] == expected


def test_luma_plane_goes_straight_through_network(upscale, tmp_path, luma_upscaler):
    source = create_clip(tmp_path / "clip.mp4", PATTERN, "-frames:v 3")
    target = upscale(source, ".mkv", model="paper-shallow", codec="ffv1")
    lr_planes = decode_frames(source, (96, 64), "gray", "extractplanes=y")
    actual = decode_frames(target, (192, 128), "gray", "extractplanes=y")
    np.testing.assert_array_equal(actual, [luma_upscaler(plane) for plane in lr_planes])


@pytest.mark.parametrize("matrix", [(1, 0, 0, 1), (0, 1, -1, 0)])
def test_chroma_stays_aligned_with_luma(upscale, tmp_path, matrix):
    # Left-sited chroma sample i lies on luma column 2i, so this ramp has a closed form.
    ramp = "color=s=48x48:d=0.04,geq=lum=128:cb=20+8*X:cr=128"
    source = create_clip(tmp_path / "ramp.mp4", f"-f lavfi -i {ramp} -crf 0")
    set_display_matrix(source, *matrix)
    target = upscale(source, ".mkv", codec="ffv1", scale=4)
    actual = decode_frames(target, (96, 96), "gray", "extractplanes=u")[0, ..., 0]
    # After the rotation the ramp is vertical, where chroma is sited between two luma rows.
    actual, site = (actual[48], 0.5) if matrix[0] else (actual[:, 48], 1)
    expected = 20 + 4 * ((2 * np.arange(96) + site) / 4 - 0.5)
    assert abs((actual - expected)[16:-16].mean()) < 0.6


@pytest.mark.parametrize(
    ("suffix", "codec", "expected"),
    [(".mp4", None, "hevc"), (".webm", None, "av1"), (".mkv", "h264", "h264")],
)
def test_hdr10_keeps_depth_and_mastering_metadata(upscale, tmp_path, suffix, codec, expected):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    source = create_clip(
        tmp_path / "hdr.mp4",
        PATTERN,
        "-frames:v 3 -c:v libx265 -pix_fmt yuv420p10le",
        "-colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084",
        f"-x265-params log-level=none:master-display={display}:max-cll=1000,400",
    )
    target = upscale(source, suffix, codec=codec)
    stream = probe_video_stream(target)
    assert (stream["codec_name"], stream["pix_fmt"]) == (expected, "yuv420p10le")
    assert [stream[key] for key in COLOR_KEYS] == ["bt2020nc", "tv", "bt2020", "smpte2084"]
    assert stream["codec_tag_string"] != "hev1"
    with av.open(target) as container:
        side_data = next(container.decode(video=0)).side_data
        terms = struct.unpack_from("20i", bytes(side_data["MASTERING_DISPLAY_METADATA"]))
        assert struct.unpack("2I", bytes(side_data["CONTENT_LIGHT_LEVEL"])) == (1000, 400)
    expected_values = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000]
    np.testing.assert_allclose(np.divide(terms[::2], terms[1::2]), expected_values, atol=1e-4)


@pytest.mark.parametrize("model", ["paper-shallow", "fast"])
def test_10_bit_gradient_keeps_its_levels(upscale, tmp_path, model):
    ramp = "color=s=128x32:d=0.04,format=yuv420p10le,geq=lum=400+X:cb=512:cr=512"
    source = create_clip(tmp_path / "ramp.mkv", f"-f lavfi -i {ramp} -c:v ffv1")
    target = upscale(source, ".mkv", model=model, codec="ffv1")
    row = decode_frames(target, (256, 64), "gray10le", "extractplanes=y")[0, 32, :, 0]
    assert len(set(row)) >= 120
    np.testing.assert_allclose(row[16:-16], 400 + np.arange(16, 240) / 2 - 0.25, atol=1.5)


@pytest.mark.parametrize(
    ("name", "options", "suffix"),
    [
        ("sticker.webm", "-c:v libvpx-vp9 -pix_fmt yuva420p", ".webm"),
        ("title.mov", "-c:v prores_ks -pix_fmt yuva444p10le", ".mov"),
        ("title.mov", "-c:v prores_ks -pix_fmt yuva444p10le", ".mkv"),
        ("screen.mov", "-c:v qtrle", ".mov"),
    ],
)
def test_transparency_is_kept(upscale, tmp_path, name, options, suffix):
    # The first frames are opaque.
    alpha = "255*(lt(N,2)+lt(X,16)*gte(N,2))"
    graph = f"color=s=32x32:r=10:d=0.4,format=rgba,geq=r=200:g=40:b=90:a='{alpha}'"
    source = create_clip(tmp_path / name, f"-f lavfi -i {graph}", options)
    decoder = "-c:v libvpx-vp9" if suffix == ".webm" else ""
    frames = decode_frames(upscale(source, suffix), (64, 64), "rgba", decoder=decoder)
    np.testing.assert_allclose(frames[3, 32, 8], [200, 40, 90, 255], atol=5)
    np.testing.assert_allclose(frames[:, 32, 56, 3], [255, 255, 0, 0], atol=3)
    with pytest.raises(InputError, match=r"MP4 can't hold transparency: use a \.mkv output"):
        upscale(source, ".mp4")


def test_encoder_chooses_its_own_keyframes(upscale, tmp_path):
    target = upscale(create_clip(tmp_path / "intra.avi", PATTERN, "-c:v mjpeg"))
    assert sum(frame["key_frame"] for frame in probe_frames(target)) == 1


def test_default_encoding_keeps_detail(upscale, tmp_path):
    source = create_clip(tmp_path / "clip.mp4")
    actual, expected = (
        decode_frames(upscale(source, ".mkv", codec=codec), (192, 128), "gray", "extractplanes=y")
        for codec in (None, "ffv1")
    )
    assert 10 * np.log10(255**2 / np.mean((actual - expected.astype(float)) ** 2)) > 38


def test_higher_crf_gives_smaller_file(upscale, tmp_path):
    source = create_clip(tmp_path / "clip.mp4")
    assert upscale(source, crf=40).stat().st_size < upscale(source).stat().st_size / 2


@pytest.mark.parametrize(
    ("suffix", "options", "message"),
    [
        (".webm", {"codec": "h264"}, r"WebM can't hold h264: use a \.mp4 output"),
        (".mp4", {"codec": "divx"}, "Expected a --codec among"),
        (".mp4", {"crf": 52}, "from 0 to 51 for h264, received 52"),
        (".mkv", {"codec": "ffv1", "crf": 3}, "no --crf for ffv1"),
        (".avi", {}, "expected an output that ends in .mp4"),
    ],
)
def test_invalid_options_raise_error(upscale, tmp_path, suffix, options, message):
    with pytest.raises(InputError, match=message):
        upscale(create_clip(tmp_path / "clip.mp4"), suffix, **options)


@pytest.mark.parametrize("codec", ["h264", "prores"])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_full_range_keeps_its_levels(upscale, tmp_path, codec, is_rotated):
    source = create_clip(tmp_path / "android.mp4", SMOOTH, "-frames:v 2 -pix_fmt yuvj420p")
    if is_rotated:
        set_display_matrix(source, -1, 0, 0, -1)
    target = upscale(source, ".mov", codec=codec)
    assert probe_video_stream(target)["color_range"] == ("pc" if codec == "h264" else "tv")
    assert_same_appearance(target, source, (96, 64))


def test_rotated_hlg_keeps_its_levels(upscale, tmp_path):
    source = create_clip(
        tmp_path / "iphone.mov",
        "-f lavfi -i color=s=96x64:d=0.08,format=yuv420p10le,geq=lum=701:cb=403:cr=650",
        "-crf 0 -colorspace bt2020nc -color_primaries bt2020 -color_trc arib-std-b67",
    )
    set_display_matrix(source, 0, 1, -1, 0)
    target = upscale(source, ".mkv", codec="ffv1")
    assert probe_video_stream(target)["color_transfer"] == "arib-std-b67"
    for plane, size, level in (("y", (128, 192), 701), ("u", (64, 96), 403), ("v", (64, 96), 650)):
        assert (decode_frames(target, size, "gray10le", f"extractplanes={plane}") == level).all()


@pytest.mark.parametrize("compatibility_id", [0, 4])
def test_dolby_vision_needs_compatible_base_layer(upscale, tmp_path, compatibility_id):
    source = create_clip(tmp_path / "dolby.mp4", PATTERN, "-frames:v 2 -b:v 100k")
    # The bit rate box is replaced by a configuration box of the same size.
    content = bytearray(source.read_bytes())
    start = content.rindex(b"btrt")
    content[start : start + 16] = b"dvvC" + bytes([1, 0, 16, 5, compatibility_id << 4]) + bytes(7)
    source.write_bytes(content)
    if compatibility_id:
        assert len(read_timestamps(upscale(source))) == 2
    else:
        with pytest.raises(InputError, match="Dolby Vision video has no HDR10, HLG or SDR"):
            upscale(source)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_closed_captions_are_kept(upscale, tmp_path, codec):
    source = create_clip(tmp_path / "tv.m2v", PATTERN, "-r 25 -frames:v 1")
    captions = b"\xfc\x94\x20\xfc\xc8\xe9"
    user_data = b"\0\0\1\xb2GA94\x03\x42\xff" + captions + b"\xff"
    first_slice = b"\0\0\1\x01"
    source.write_bytes(source.read_bytes().replace(first_slice, user_data + first_slice, 1))
    assert captions in upscale(source, codec=codec).read_bytes()


@pytest.mark.parametrize(
    ("matrix", "color_range", "pixel_format"),
    [("smpte170m", "tv", "yuv420p"), ("bt709", "pc", "yuv444p"), ("bt709", "tv", "yuv422p10le")],
)
def test_rgb_network_receives_rgb_of_the_tagged_matrix(
    upscale, tmp_path, matrix, color_range, pixel_format
):
    gains = [1.0, 0.5, 0.25]
    source = create_clip(
        tmp_path / "clip.mkv",
        "-f lavfi -i color=0xC8A0F0:32x16:10:0.2,format=rgb24",
        f"-vf scale=out_color_matrix={matrix}:out_range={color_range} -pix_fmt {pixel_format}",
        f"-colorspace {matrix} -color_range {color_range} -c:v ffv1",
    )
    target = upscale(source, ".mkv", write_tflite(tmp_path / "rgb.tflite", gains), codec="ffv1")
    expected = decode_frames(source, (32, 16))[0, 0, 0] * gains
    assert np.abs(decode_frames(target, (64, 32)) - expected).max() <= 2
    assert probe_video_stream(target)["pix_fmt"] == pixel_format


def test_one_channel_network_changes_only_the_luma_plane(upscale, tmp_path):
    source = create_clip(tmp_path / "clip.mkv", PATTERN, "-frames:v 2 -c:v ffv1")

    def read_planes(model):
        with av.open(upscale(source, ".mkv", model, codec="ffv1")) as container:
            return np.vsplit(next(container.decode(video=0)).to_ndarray(), [128])

    actual_luma, actual_chroma = read_planes(write_tflite(tmp_path / "luma.tflite", [0.5]))
    with av.open(source) as container:
        luma = next(container.decode(video=0)).to_ndarray()[:64]
    np.testing.assert_allclose(actual_luma, luma.repeat(2, 0).repeat(2, 1) / 2, atol=0.5)
    np.testing.assert_array_equal(actual_chroma, read_planes("bicubic")[1])
