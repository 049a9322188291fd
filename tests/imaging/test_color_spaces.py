import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from imaging.image_helpers import (
    compute_srgb_pixels,
    create_exif,
    create_png,
    encode_with_pillow,
    pack_png_chunk,
    run_program,
    scale_file,
)
from PIL.ExifTags import IFD

from mscsr_tf import InputError
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.profiles import convert_to_srgb
from mscsr_tf.imaging.reading import read_image, read_rgb

COLOR = (200, 100, 50)
PIXELS = np.full((64, 64, 3), COLOR, np.uint8)
# COLOR in sRGB, by the transfer function and the matrices of CSS Color 4.
FROM_LINEAR, FROM_DISPLAY_P3, FROM_ADOBE_RGB = (229, 168, 122), (215, 93, 31), (227, 100, 42)

ADOBE_RGB_PROFILE = imagecodecs.cms_profile("adobergb")
CICP = b"cICP", bytes([12, 13, 0, 1])
ICCP = b"iCCP", b"Adobe RGB\0\0" + zlib.compress(ADOBE_RGB_PROFILE)
SRGB = b"sRGB", b"\0"
GAMA = b"gAMA", struct.pack(">I", 100_000)


def assert_appearance(content, expected):
    """By our reader, and by Pillow with the profile that a JPEG output has."""
    assert np.abs(convert_to_srgb(read_image(content)).pixels[9, 9] - np.array(expected)).max() <= 3
    jpeg, _ = scale_file(content, "jpeg")
    assert compute_srgb_pixels(jpeg)[9, 9].tolist() == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        ([GAMA, SRGB, ICCP, CICP], FROM_DISPLAY_P3),
        ([GAMA, SRGB, ICCP], FROM_ADOBE_RGB),
        ([GAMA, SRGB], COLOR),
        ([GAMA], FROM_LINEAR),
        ([ICCP, (b"cICP", bytes([1, 13, 0, 1]))], COLOR),
        ([ICCP, (b"cICP", bytes([200, 200, 0, 1]))], FROM_ADOBE_RGB),
        ([(b"cICP", bytes([1, 13, 0, 0]))], (214, 98, 40)),
        ([(b"gAMA", struct.pack(">I", 45_455))], COLOR),
    ],
)
def test_png_color_chunks_follow_their_precedence(chunks, expected):
    source = create_png(*chunks, pixels=PIXELS)
    assert_appearance(source, expected)
    content, _ = scale_file(source)
    for chunk in chunks:
        assert pack_png_chunk(*chunk) in content


@pytest.mark.parametrize("format_key", FORMATS)
@pytest.mark.parametrize(
    "source",
    [create_png(GAMA, pixels=PIXELS), imagecodecs.avif_encode(PIXELS, primaries=1, transfer=8)],
    ids=["png", "avif"],
)
def test_linear_pixels_look_the_same_in_every_format(source, format_key):
    assert_appearance(scale_file(source, format_key)[0], FROM_LINEAR)


@pytest.mark.parametrize("format_key", ["png", "jpeg", "webp", "tiff", "avif", "jxl", "gif"])
def test_linear_gray_looks_the_same(format_key):
    source = create_png(GAMA, pixels=PIXELS[..., 1])
    assert_appearance(scale_file(source, format_key)[0], [FROM_LINEAR[1]] * 3)


def test_heic_code_points_become_a_profile():
    pytest.importorskip("pillow_heif").register_heif_opener()
    source = encode_with_pillow("HEIF", PIXELS, color_primaries=12, transfer_characteristics=13)
    assert_appearance(source, FROM_DISPLAY_P3)


def test_camera_adobe_rgb_without_a_profile_is_recognized():
    exif = create_exif({IFD.Exif: {IFD.Interop: {1: "R03"}}})
    assert_appearance(encode_with_pillow("JPEG", PIXELS, exif=exif), FROM_ADOBE_RGB)


@pytest.mark.parametrize("format_name", ["bmp", "gif"])
def test_bmp_and_gif_profiles_are_kept(format_name):
    png = create_png(ICCP, pixels=PIXELS)
    content, omitted = scale_file(run_program("convert", "png:-", f"{format_name}:-", stdin=png))
    assert run_program("convert", "-", "icc:-", stdin=content) == ADOBE_RGB_PROFILE
    assert "color profile (converted to sRGB)" not in omitted
    assert_appearance(content, FROM_ADOBE_RGB)


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_keeps_its_code_points_or_is_refused(transfer):
    samples = PIXELS.astype(np.uint16) * 4
    source = imagecodecs.avif_encode(samples, bitspersample=10, primaries=9, transfer=transfer)
    info = imagecodecs.avif_info(scale_file(source)[0])
    assert (info["primaries"], info["transfer"], info["bitspersample"]) == (9, transfer, 10)
    assert pack_png_chunk(b"cICP", bytes([9, transfer, 0, 1])) in scale_file(source, "png")[0]
    assert imagecodecs.jpegxl_info(scale_file(source, "jxl")[0])["transfer"] == transfer
    with pytest.raises(InputError, match=r"JPEG can't hold HDR.*--format png"):
        scale_file(source, "jpeg")
    with pytest.raises(InputError, match="HDR"):
        read_rgb(source)
