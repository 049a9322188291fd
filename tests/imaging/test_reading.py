import io
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
from helpers import (
    compute_absolute_difference,
    create_noise,
    create_png_with_size,
    load_photo_crop,
    save_image,
)
from imaging.image_helpers import (
    create_exif,
    create_jpeg,
    create_png,
    encode_with_pillow,
    encode_with_tifffile,
    open_with_pillow,
    open_with_tifffile,
    run_program,
    scale_file,
)
from PIL import Image, ImageOps

from mscsr_tf import InputError
from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.metadata.avif import insert_metadata
from mscsr_tf.imaging.reading import (
    count_frames,
    read_image,
    read_luma,
    read_opaque_pixels,
    read_rgb,
    read_size,
    select_output_format,
)

ORIENTATION = 0x0112


@pytest.mark.parametrize("format_name", ["PNG", "JPEG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format_name, orientation):
    exif = create_exif({ORIENTATION: orientation})
    options = {} if format_name == "TIFF" else {"quality": 98}
    content = encode_with_pillow(format_name, exif=exif, **options)
    stored = Image.fromarray(load_photo_crop(24, 40))
    stored.info["exif"] = exif
    raster = read_image(content)
    assert (
        compute_absolute_difference(
            raster.pixels, np.asarray(ImageOps.exif_transpose(stored))
        ).mean()
        < 4
    )
    assert read_size(content) == raster.size
    assert read_size(scale_file(content)[0]) == (2 * raster.size[0], 2 * raster.size[1])


def test_content_selects_the_decoder(tmp_path):
    path = save_image(load_photo_crop(8, 8), tmp_path / "a.jpg", format="PNG")
    assert (read_image(path).pixels == load_photo_crop(8, 8)).all()


@pytest.mark.parametrize(
    ("has_alpha", "options", "format_name"),
    [
        (False, "-depth 16", "ppm"),
        (False, "-depth 10 -compress none -colorspace gray", "pgm"),
        (False, "-monochrome", "pbm"),
        (True, "-depth 16", "pam"),
        (True, "-depth 12", "jp2"),
        (False, "-colorspace gray", "j2k"),
        (True, "-compress rle", "tga"),
        (False, "-colors 16", "tga"),
        (True, "-define dds:compression=dxt5", "dds"),
        (True, "-define dds:compression=none", "dds"),
        (True, "", "bmp"),
        (False, "-define bmp:subtype=RGB565", "bmp"),
        (False, "-colors 16", "bmp2"),
        (True, "", "gif"),
        (False, "-colorspace gray -depth 4 -transparent black -define png:color-type=0", "png"),
        (False, "-interlace plane -colorspace cmyk", "jpg"),
        (False, "-monochrome -compress group4", "tif"),
        (False, "-depth 12", "tif"),
        (False, "-colors 16", "tif"),
        (False, "-colorspace ycbcr", "tif"),
        (False, "-compress jpeg -interlace plane", "tif"),
        (True, "-colorspace gray -depth 16", "tif"),
        (True, "-colorspace cmyk", "tif"),
        (True, "-define tiff:alpha=associated", "tif"),
        (False, "-resize 200x200", "ptif"),
    ],
)
def test_imagemagick_files_match_imagemagick(has_alpha, options, format_name):
    def decode_with_imagemagick(content, format_name):
        arguments = "-auto-orient -colorspace sRGB -background white -alpha remove -depth 8 ppm:-"
        output = run_program("convert", f"{format_name}:-[0]", *arguments.split(), stdin=content)
        return np.asarray(open_with_pillow(output).convert("RGB"))

    pixels = load_photo_crop(21, 30)
    if has_alpha:
        pixels = np.dstack([pixels, create_noise(21, 30)])
    source = encode_with_pillow("PNG", pixels)
    content = run_program("convert", "png:-", *options.split(), f"{format_name}:-", stdin=source)
    expected = decode_with_imagemagick(content, format_name)
    assert compute_absolute_difference(read_rgb(content), expected).max() <= 2
    output, _ = scale_file(content)
    suffix = select_output_format(content).suffixes[0]
    assert (
        compute_absolute_difference(
            decode_with_imagemagick(output, suffix[1:])[::2, ::2], expected
        ).mean()
        < 1.5
    )


def test_palette_transparency_becomes_alpha_and_gray_palette_becomes_gray(tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]), "P")
    image.putpalette([255, 0, 0, 0, 0, 255])
    image.save(tmp_path / "a.png", transparency=0)
    assert read_image(tmp_path / "a.png").pixels.tolist() == [[[255, 0, 0, 0], [0, 0, 255, 255]]]
    assert read_luma(tmp_path / "a.png").tolist() == [[255, 29]]
    assert read_image(encode_with_pillow("GIF", create_noise(6, 6))).mode == "L"


def test_bmp_alpha_without_a_mask_is_read_unless_unused():
    pixels = create_noise(5, 7, 4)
    assert (read_image(encode_with_pillow("BMP", pixels)).pixels == pixels).all()
    assert select_output_format(encode_with_pillow("BMP", pixels)).name == "PNG"
    pixels[..., 3] = 0
    assert read_image(encode_with_pillow("BMP", pixels)).mode == "RGB"


def test_dds_without_alpha_in_32_bits_is_read_and_cube_map_is_refused():
    pixels = create_noise(4, 8, 4)
    content = bytearray(encode_with_pillow("DDS", pixels))
    content[80] &= ~1
    assert (read_image(bytes(content)).pixels == pixels[..., :3]).all()
    content[113] |= 2
    with pytest.raises(InputError, match="cube map"):
        read_image(bytes(content))


@pytest.mark.parametrize(
    "encode",
    [imagecodecs.avif_encode, imagecodecs.jpegxl_encode, imagecodecs.jpeg2k_encode],
)
@pytest.mark.parametrize("bit_depth", [10, 12])
def test_high_bit_depth_is_scaled_to_16_bits(encode, bit_depth):
    samples = create_noise(16, 24, 3, dtype=np.uint16) >> (16 - bit_depth)
    raster = read_image(bytes(encode(samples, bitspersample=bit_depth)))
    assert raster.bit_depth == bit_depth
    assert (raster.pixels == np.round(samples / (2**bit_depth - 1) * 65535)).all()


def test_12_bit_jpeg_becomes_png():
    samples = load_photo_crop(16, 24).astype(np.uint16) * 16
    content = bytes(imagecodecs.jpeg8_encode(samples, 100, bitspersample=12, subsampling="444"))
    assert compute_absolute_difference(read_image(content).pixels / 16, samples).mean() < 4
    assert select_output_format(content).name == "PNG"


def test_avif_clean_aperture_crops_the_padding():
    pixels = create_noise(16, 24, 3)
    aperture = struct.pack(">I4s8i", 40, b"clap", 21, 1, 15, 1, -3, 2, -1, 2)
    parts = insert_metadata(imagecodecs.avif_encode(pixels), Metadata(heif_properties=(aperture,)))
    content = bytearray(b"".join(parts))
    # Decoders require the association to be marked as essential.
    start = content.index(b"ipma") + 14
    content[start + content[start]] |= 0x80
    assert read_size(bytes(content)) == (21, 15)
    assert (read_image(bytes(content)).pixels == pixels[:15, :21]).all()


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".tif", ".avif"])
def test_multiple_frames_are_counted_and_refused(tmp_path, suffix):
    frames = {"save_all": True, "append_images": [Image.new("RGB", (16, 16))]}
    path = save_image(create_noise(16, 16, 3), tmp_path / f"frames{suffix}", **frames)
    assert count_frames(path) == 2
    with pytest.raises(InputError, match=r"frames\..*2 frames"):
        read_image(path)


def test_mpo_is_one_image_and_its_other_views_are_reported():
    content = encode_with_pillow("MPO", save_all=True, append_images=[Image.new("L", (40, 24))])
    assert count_frames(content) == 1
    assert scale_file(content)[1] == ["additional MPO images"]


def test_heic_is_read_in_display_orientation_or_names_its_extra(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").register_heif_opener()
    path = save_image(
        load_photo_crop(64, 96), tmp_path / "a.HEIC", exif=create_exif({ORIENTATION: 6}), quality=95
    )
    assert (
        compute_absolute_difference(
            read_image(path).pixels, np.rot90(load_photo_crop(64, 96), -1)
        ).mean()
        < 4
    )
    assert read_size(path) == (64, 96)
    assert select_output_format(path).name == "JPEG"
    assert read_size(scale_file(path.read_bytes())[0]) == (128, 192)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"\[heic\]"):
        read_image(path)


@pytest.mark.parametrize(("mode", "gain"), [("RGBA", 1), ("RGB;16", 257)])
def test_heic_with_alpha_or_10_bits_becomes_png(mode, gain):
    pixels = np.dstack([load_photo_crop(64, 64), load_photo_crop(64, 64)[..., 0]])[
        ..., : 4 if gain == 1 else 3
    ]
    pixels = pixels.astype(np.uint8 if gain == 1 else np.uint16) * gain
    image = pytest.importorskip("pillow_heif").from_bytes(mode, (64, 64), pixels.tobytes())
    image.save(file := io.BytesIO(), quality=-1, chroma=444)
    assert select_output_format(file.getvalue()).name == "PNG"
    assert compute_absolute_difference(read_image(file.getvalue()).pixels, pixels).max() <= gain


def test_default_format_holds_the_output_size():
    content = encode_with_pillow("WEBP")
    assert select_output_format(content, lambda size: (16_383, 9)).name == "WEBP"
    assert select_output_format(content, lambda size: (16_384, 9)).name == "PNG"


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str
)
def test_jpeg_without_end_marker_is_read_and_truncated_jpeg_is_refused(options):
    content = encode_with_pillow("JPEG", load_photo_crop(64, 64), **options)
    assert (read_image(content[:-2]).pixels == np.asarray(open_with_pillow(content))).all()
    restart_offset = content.rfind(b"\xff\xd3")
    for length in (len(content) - 60, restart_offset if restart_offset > 0 else len(content) // 2):
        with pytest.raises(InputError, match="damaged"):
            read_image(content[:length])


def test_large_or_damaged_metadata_does_not_prevent_decoding():
    profile = bytes(3_000_000)
    png = create_png((b"iCCP", b"p\0\0" + zlib.compress(profile)), (b"zTXt", b"a\0\0invalid"))
    raster = read_image(png[:-12])
    assert (raster.pixels == load_photo_crop(24, 40)).all()
    assert raster.metadata.icc_profile == profile
    jpeg = create_jpeg((0xE1, b"Exif\0\0invalid"), (0xE2, b"MPF\0x"), (0xE2, b"ICC_PROFILE\0"))
    assert read_image(jpeg).size == (40, 24)


def test_metadata_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("mscsr_tf.imaging.metadata.limits.MAX_METADATA_BYTES", 2**20)
    with pytest.raises(InputError, match="1 MiB of metadata"):
        read_image(create_png((b"iCCP", b"p\0\0" + zlib.compress(bytes(2**21)))))


def test_oversized_image_is_refused_from_its_header():
    with pytest.raises(InputError, match="500 megapixels, received 30000x30000"):
        read_image(create_png_with_size(30_000, 30_000))


@pytest.mark.parametrize(("length", "cause"), [(0, "empty"), (2, "not a PNG"), (900, "damaged")])
def test_error_names_the_file_and_the_cause(tmp_path, length, cause):
    path = save_image(load_photo_crop(64, 64), tmp_path / "truncated.jpg")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=f"truncated.jpg.*{cause}"):
        read_image(path)


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
def test_opaque_pixels_keep_their_depth(channel_count):
    pixels = create_noise(5, 7, channel_count)
    content = bytes(imagecodecs.png_encode(pixels))
    deep_content = bytes(imagecodecs.png_encode(pixels.astype(np.uint16) * 257))
    white = Image.new("RGBA", (7, 5), "white")
    expected = Image.alpha_composite(white, open_with_pillow(content).convert("RGBA"))
    for channels, mode in ((1, "L"), (3, "RGB")):
        actual = read_opaque_pixels(content, channels)
        assert actual.dtype == np.uint8
        assert (actual == np.atleast_3d(np.asarray(expected.convert(mode)))).all()
        deep = read_opaque_pixels(deep_content, channels)
        assert deep.dtype == np.uint16
        assert compute_absolute_difference(deep / 257, actual).max() < 1.1


def test_lab_is_refused_by_name():
    with pytest.raises(InputError, match="received CIELAB"):
        read_image(encode_with_tifffile(create_noise(4, 4, 3), photometric="cielab"))


def test_8_bit_jpeg_and_png_need_only_pillow(tmp_path):
    (tmp_path / "a.png").write_bytes(create_png((b"gAMA", struct.pack(">I", 100_000))))
    (tmp_path / "a.jpg").write_bytes(create_jpeg())
    script = (
        "import pathlib, sys; sys.modules.update(imagecodecs=None, tifffile=None)\n"
        "import mscsr_tf.imaging.writing; from mscsr_tf.imaging.reading import read_rgb\n"
        "for name in sys.argv[1:]: print(read_rgb(pathlib.Path(name)).shape)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], text=True)
    assert output.splitlines() == ["(24, 40, 3)"] * 2


def test_canvas_around_a_still_gif_frame_is_transparent():
    content = run_program("convert", *["-size", "4x3", "xc:red", "-repage", "8x6+2+1", "gif:-"])
    expected = np.zeros((6, 8, 4))
    expected[1:4, 2:6] = 255, 0, 0, 255
    np.testing.assert_array_equal(read_image(content).pixels, expected)


def test_24_bit_tiff_keeps_its_brightness():
    content = run_program("convert", *["-size", "4x3", "xc:#4080c0", "-depth", "24", "tif:-"])
    actual = open_with_tifffile(scale_file(content)[0]).asarray()
    np.testing.assert_allclose(actual[0, 0] / (2**32 - 1) * 255, [0x40, 0x80, 0xC0], atol=0.01)


def test_additional_avif_image_is_named():
    content = encode_with_pillow("AVIF", create_noise(8, 8, 4))
    assert not read_image(content).metadata.omitted
    # Without its reference, the alpha plane is an independent image.
    content = content.replace(b"auxl", b"none")
    assert read_image(content).metadata.omitted == ("additional AVIF images",)
