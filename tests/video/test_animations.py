"""Animated GIF, PNG, WebP and AVIF, and multi-page TIFF."""

import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
from helpers import load_photo_crop
from PIL import GifImagePlugin, Image, ImageCms, ImageSequence
from video_helpers import (
    compute_mean_error,
    create_clip,
    decode_frames,
    probe_file,
    requires_ffmpeg,
)

from mscsr_tf import InputError, Upscaler
from mscsr_tf.video.animations.avif import read_play_count
from mscsr_tf.video.animations.palette import Palette
from mscsr_tf.video.animations.reading import read_animation

SUFFIXES = [".gif", ".png", ".webp", ".avif"]
DURATIONS = [40, 120, 30, 500]


def create_sprite_frames(is_transparent=True):
    """A square that moves 8 pixels per frame."""
    frames = np.full((4, 24, 40, 4), (250, 250, 250, 0 if is_transparent else 255), np.uint8)
    for index, frame in enumerate(frames):
        frame[8:16, 8 * index : 8 * index + 8] = 200, 30, 30, 255
    return frames


def save_animation(frames, path, **options):
    first, *others = map(Image.fromarray, frames)
    defaults = {"duration": DURATIONS, "loop": 0, "lossless": True, "quality": 100}
    if path.suffix == ".gif":
        defaults["disposal"] = 2
    first.save(path, save_all=True, append_images=others, **defaults | options)
    return path


def load_animation(path):
    """RGBA frames and their durations, as Pillow reads them."""
    with Image.open(path) as image:
        pairs = [
            (np.array(frame.convert("RGBA")), frame.info["duration"])
            for frame in ImageSequence.Iterator(image)
        ]
    return np.array([pair[0] for pair in pairs]), [pair[1] for pair in pairs]


def premultiply_alpha(frames):
    return np.concatenate([frames[..., :3] * (frames[..., 3:] / 255), frames[..., 3:]], axis=-1)


@pytest.mark.parametrize("is_transparent", [False, True])
@pytest.mark.parametrize("output_suffix", SUFFIXES)
@pytest.mark.parametrize("input_suffix", SUFFIXES)
def test_frames_durations_and_transparency_are_kept(
    upscale, tmp_path, input_suffix, output_suffix, is_transparent
):
    frames = create_sprite_frames(is_transparent)
    source = save_animation(frames, tmp_path / f"sprite{input_suffix}")
    actual, durations = load_animation(upscale(source, output_suffix))
    assert durations == DURATIONS
    expected = np.array([Upscaler("bicubic")(frame) for frame in frames])
    assert compute_mean_error(premultiply_alpha(actual), premultiply_alpha(expected)) < 2
    # The square leaves no trail.
    np.testing.assert_allclose(
        premultiply_alpha(actual)[3, 24, 8],
        [250, 250, 250, 255] if not is_transparent else 0,
        atol=5,
    )


@requires_ffmpeg
@pytest.mark.parametrize("suffix", [".gif", ".png", ".avif"])
def test_ffprobe_reads_the_durations(upscale, tmp_path, suffix):
    target = upscale(save_animation(create_sprite_frames(False), tmp_path / "sprite.png"), suffix)
    packets = probe_file(target, "-show_packets")["packets"]
    last_stream = max(packet["stream_index"] for packet in packets)
    durations = [float(p["duration_time"]) for p in packets if p["stream_index"] == last_stream]
    np.testing.assert_allclose(durations, np.divide(DURATIONS, 1000), atol=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_identical_frames_keep_their_own_durations(upscale, tmp_path, suffix):
    frames = create_sprite_frames(False)[[0, 0, 0, 0]]
    source = save_animation(frames, tmp_path / "static.avif")
    assert load_animation(upscale(source, suffix))[1] == DURATIONS


@pytest.mark.parametrize(("play_count", "gif_loop"), [(0, 0), (1, None), (3, 2)])
def test_play_count_survives_every_format(tmp_path, play_count, gif_loop):
    path = save_animation(create_sprite_frames()[:, 6:10, :26], tmp_path / "0.png", loop=play_count)
    upscaler = Upscaler("bicubic", 1.1)
    for index, suffix in enumerate([".gif", ".avif", ".webp", ".png"], 1):
        path = upscaler.upscale_file(path, tmp_path / f"{index}{suffix}").output_path
        if suffix != ".avif":
            with Image.open(path) as image:
                assert image.info.get("loop") == (gif_loop if suffix == ".gif" else play_count)


def test_avif_play_count_matches_libavif_layout(upscale, tmp_path):
    source = save_animation(create_sprite_frames(), tmp_path / "sprite.png", loop=3)
    content = upscale(source, ".avif").read_bytes()
    (track_duration,) = struct.unpack_from(">Q", content, content.index(b"tkhd") + 32)
    assert track_duration == 3 * sum(DURATIONS)
    assert read_play_count(content) == 3


def test_gif_rounding_keeps_total_duration(upscale, tmp_path):
    frames = np.tile(create_sprite_frames(False), (3, 1, 1, 1))
    source = save_animation(frames, tmp_path / "sprite.webp", duration=33)
    assert sum(load_animation(upscale(source, ".gif"))[1]) == 400


def create_random_gif(rng):
    """Partial frames with local palettes, any disposal, and transparency in some frames alone."""
    parts = [b"GIF89a", struct.pack("<2H3B", 16, 12, 0, 0, 0)]
    for index in range(6):
        left, top = rng.integers(6, size=2) * (index > 0)
        width, height = (16, 12) if index == 0 else rng.integers(1, 7, size=2)
        patch = Image.fromarray(rng.integers(4, size=(height, width), dtype=np.uint8))
        patch.putpalette(rng.bytes(12))
        options = {"disposal": int(rng.integers(1, 4)), "duration": 50, "include_color_table": True}
        if index:
            options |= {"transparency": 3, "interlace": 0}
        else:
            options["disposal"] = 1
        parts += GifImagePlugin.getdata(patch, (int(left), int(top)), **options)
    return b"".join([*parts, b";"])


@requires_ffmpeg
@pytest.mark.parametrize("seed", range(5))
def test_gif_disposal_matches_ffmpeg(tmp_path, seed):
    (path := tmp_path / "random.gif").write_bytes(create_random_gif(np.random.default_rng(seed)))
    actual = np.array([frame.raster.pixels for frame in read_animation(path.read_bytes()).frames])
    expected = decode_frames(path, (16, 12), "rgba")
    np.testing.assert_array_equal(premultiply_alpha(actual), premultiply_alpha(expected))


@requires_ffmpeg
@pytest.mark.parametrize("disposal", range(3))
@pytest.mark.parametrize("default_image", [False, True])
def test_apng_blending_matches_ffmpeg(tmp_path, disposal, default_image):
    frames = np.random.default_rng(0).integers(256, size=(4, 12, 16, 4), dtype=np.uint8)
    options = {"disposal": disposal, "blend": 1, "default_image": default_image, "duration": 50}
    path = save_animation(frames, tmp_path / "random.png", **options)
    actual = np.array([frame.raster.pixels for frame in read_animation(path.read_bytes()).frames])
    expected = decode_frames(path, (16, 12), "rgba")[-len(actual) :]
    assert len(actual) == 4 - default_image
    np.testing.assert_allclose(premultiply_alpha(actual), premultiply_alpha(expected), atol=4)


@requires_ffmpeg
@pytest.mark.parametrize("pixel_format", ["rgb48be", "pal8", "gray", "ya8", "monob"])
def test_apng_pixel_formats(upscale, tmp_path, pixel_format):
    source = create_clip(
        tmp_path / "clip.png",
        "-f lavfi -i testsrc2=32x32:10:0.3",
        f"-f apng -pix_fmt {pixel_format}",
    )
    target = upscale(source, ".png")
    actual = decode_frames(target, (64, 64))
    expected = np.array([Upscaler("bicubic")(frame) for frame in decode_frames(source, (32, 32))])
    assert compute_mean_error(actual, expected) < 1
    assert imagecodecs.png_decode(target.read_bytes()).itemsize == 1 + (pixel_format == "rgb48be")


def test_gif_palette_does_not_flicker(upscale, tmp_path):
    frames = np.array([load_photo_crop(48, 64)] * 4)
    for index, frame in enumerate(frames):
        frame[:, :16] = load_photo_crop(48, 16, top=90 * index, left=100 * index)
    actual, _ = load_animation(upscale(save_animation(frames, tmp_path / "photo.png"), ".gif"))
    assert (actual[:, :, 40:] == actual[0, :, 40:]).all()
    assert len(np.unique(actual.reshape(-1, 4), axis=0)) <= 256
    expected = np.array([Upscaler("bicubic")(frame) for frame in frames])
    assert compute_mean_error(actual[..., :3], expected) < 3


def test_palette_keeps_flat_color_and_finds_nearest_entry():
    rng = np.random.default_rng(0)
    samples = rng.integers(256, size=(5000, 3), dtype=np.uint8)
    samples[:100] = 255
    palette = Palette(samples)
    actual = palette.colors[palette.find_indices(samples[None])[0]].astype(int)
    distances = ((samples[:, None].astype(int) - palette.colors) ** 2).sum(axis=2)
    np.testing.assert_array_equal(((actual - samples) ** 2).sum(axis=1), distances.min(axis=1))
    assert (actual[:100] == 255).all()


def test_still_gif_is_written_as_gif(upscale, tmp_path):
    Image.fromarray(create_sprite_frames()[1]).save(source := tmp_path / "still.gif")
    with Image.open(upscale(source, ".gif")) as image:
        assert (image.format, image.size, image.n_frames) == ("GIF", (80, 48), 1)
        pixels = np.asarray(image.convert("RGBA"))
    np.testing.assert_allclose(pixels[24, 24], [200, 30, 30, 255], atol=2)
    assert pixels[0, 0, 3] == 0


@pytest.mark.parametrize("suffix", [".png", ".webp", ".avif"])
def test_profile_and_exif_are_kept(upscale, tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif = Image.Exif()
    exif.update({0x013B: "Artist", 0x0112: 6})
    source = save_animation(
        create_sprite_frames(), tmp_path / f"sprite{suffix}", icc_profile=profile, exif=exif
    )
    with Image.open(upscale(source, suffix)) as image:
        assert (image.size, image.n_frames) == ((48, 80), 4)
        assert image.info["icc_profile"] == profile
        assert dict(image.getexif()).get(0x013B) == "Artist"
        assert image.getexif().get(0x0112, 1) == 1
    with Image.open(upscale(source, suffix, strip_metadata=True)) as image:
        assert 0x013B not in image.getexif()


def test_lossless_webp_stays_lossless(upscale, tmp_path):
    frames = np.array([load_photo_crop(16, 16, left=100 + index) for index in range(4)])
    actual, _ = load_animation(upscale(save_animation(frames, tmp_path / "photo.webp"), ".webp"))
    np.testing.assert_array_equal(actual[..., :3], [Upscaler("bicubic")(f) for f in frames])


def test_tiff_keeps_all_pages(upscale, tmp_path):
    pages = [
        Image.fromarray(load_photo_crop(20, 30)),
        Image.fromarray(load_photo_crop(40, 16)).convert("L"),
    ]
    pages.append(pages[1].convert("1"))
    pages[0].save(
        source := tmp_path / "scan.tif", save_all=True, append_images=pages[1:], dpi=(150, 150)
    )
    with Image.open(upscale(source, ".tif")) as image:
        actual = [(page.size, page.info["dpi"]) for page in ImageSequence.Iterator(image)]
        image.seek(1)
        np.testing.assert_array_equal(image, Upscaler("bicubic")(pages[1]))
    assert actual == [((60, 40), (300, 300)), ((32, 80), (300, 300)), ((32, 80), (300, 300))]
    with pytest.raises(InputError, match="PNG can't hold 3 pages: use --format tiff"):
        upscale(source, ".png")


def test_still_format_refuses_animation(upscale, tmp_path):
    with pytest.raises(
        InputError, match="JPEG can't hold an animation of 4 frames: use --format gif"
    ):
        upscale(save_animation(create_sprite_frames(), tmp_path / "sprite.gif"), ".jpg")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_truncated_animation_raises_error(upscale, tmp_path, suffix):
    frames = np.random.default_rng(0).integers(256, size=(4, 24, 24, 3), dtype=np.uint8)
    source = save_animation(frames, tmp_path / f"noise{suffix}")
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"damaged|can be read"):
        upscale(source, suffix)
    assert not list(tmp_path.glob("output/*"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fuzzed_animation_is_read_or_raises_input_error(tmp_path, suffix):
    original = save_animation(create_sprite_frames(), tmp_path / f"sprite{suffix}").read_bytes()
    rng = np.random.default_rng(0)
    for _ in range(150):
        content = np.frombuffer(original, np.uint8).copy()
        # The canvas size, in the first bytes, is validated before this reader runs.
        content[rng.integers(33, len(content), size=2)] = rng.integers(256, size=2)
        try:
            shapes = {
                frame.raster.pixels.shape for frame in read_animation(content.tobytes()).frames
            }
        except InputError:
            continue
        assert len(shapes) <= 1


def test_animation_needs_no_pyav(tmp_path):
    source = save_animation(create_sprite_frames(), tmp_path / "sprite.gif")
    (video := tmp_path / "clip.mp4").write_bytes(b"content")
    program = (
        "import sys; sys.modules['av'] = None; from mscsr_tf.cli import main; sys.exit(main())"
    )
    arguments = ["upscale", source, video, "-o", tmp_path / "output", "--model", "bicubic"]
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert 'pip install ".[video]"' in result.stderr
    assert load_animation(tmp_path / "output/sprite.gif")[1] == DURATIONS
