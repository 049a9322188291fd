"""The `encoded` signature, against `Upscaler`, Pillow and zlib."""

import contextlib
import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf
from helpers import compute_absolute_difference, create_noise, create_png_with_size, load_photo_crop
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from mscsr_tf import Upscaler
from mscsr_tf.exporting.serving.image_headers import MAX_BLOCK_COUNT
from mscsr_tf.exporting.serving.png_chunks import create_icc_chunk

RGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PNG_HEADER_BYTES, PNG_END_BYTES = 33, 12


@pytest.fixture(scope="module")
def upscaler(version_directory):
    return Upscaler(version_directory)


@pytest.fixture
def upscale_file(predict):
    return lambda content: predict("encoded", image_bytes=[content])["png_bytes"][0]


def encode_image(image, format, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **options
    )
    return file.getvalue()


def open_image(content):
    return Image.open(io.BytesIO(content))


def create_exif(orientation, byte_order=">"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({ExifTags.Base.Make: "Camera", ExifTags.Base.Orientation: orientation})
    return exif.tobytes()


def create_chunk(chunk_type, data):
    return (
        struct.pack(">I", len(data)) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)
    )


def create_cutout(height, width):
    """RGBA with opaque, fading and transparent parts, and noise under the last."""
    pixels = np.dstack([load_photo_crop(height, width), np.full((height, width), 255, np.uint8)])
    pixels[:, : width // 2, 3] = np.linspace(-300, 255, width // 2).clip(0)
    pixels[: height // 4] = create_noise(height // 4, width, 4) * [1, 1, 1, 0]
    return pixels


def assert_images_match(png, expected):
    actual = open_image(png)
    assert actual.mode == expected.mode
    assert compute_absolute_difference(np.asarray(actual), np.asarray(expected)).max() <= 1


def test_batch_takes_mixed_sizes_and_formats(predict, upscaler):
    gray = Image.fromarray(load_photo_crop(11, 6)).convert("L")
    files = [
        encode_image(load_photo_crop(9, 14), "PNG"),
        encode_image(load_photo_crop(33, 20), "JPEG"),
        encode_image(load_photo_crop(33, 20), "JPEG", progressive=True),
        encode_image(create_noise(1, 1), "PNG"),
        encode_image(create_noise(1, 1, 4), "PNG"),
        encode_image(gray, "JPEG"),
        encode_image(gray.convert("1"), "PNG"),
        encode_image(gray.convert("RGB"), "PNG"),
    ]
    for content, png in zip(files, predict("encoded", image_bytes=files)["png_bytes"], strict=True):
        assert_images_match(png, upscaler(open_image(content)))


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("format", "byte_order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_exif_orientation_is_applied(upscale_file, upscaler, orientation, format, byte_order):
    content = encode_image(
        load_photo_crop(9, 14), format, exif=create_exif(orientation, byte_order)
    )
    assert_images_match(upscale_file(content), upscaler(open_image(content)))


def test_orientation_is_found_wherever_writers_put_it(upscale_file):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    png_info = PngImagePlugin.PngInfo()
    png_info.add_itxt("XML:com.adobe.xmp", xmp.decode())
    png = encode_image(load_photo_crop(9, 14), "PNG")
    jpeg = encode_image(load_photo_crop(9, 14), "JPEG", exif=create_exif(6))
    long_exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x0112, 4, 1, 6, 0)
    for content in [
        encode_image(load_photo_crop(9, 14), "JPEG", xmp=xmp),
        encode_image(load_photo_crop(9, 14), "JPEG", exif=long_exif),
        encode_image(load_photo_crop(9, 14), "PNG", pnginfo=png_info),
        jpeg.replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1),
        png[:-PNG_END_BYTES] + create_chunk(b"eXIf", create_exif(6)[6:]) + png[-PNG_END_BYTES:],
    ]:
        assert open_image(upscale_file(content)).size == (18, 28)
    upright = encode_image(load_photo_crop(9, 14), "JPEG", exif=create_exif(1), xmp=xmp)
    assert open_image(upscale_file(upright)).size == (28, 18)


@pytest.mark.parametrize("kind", ["RGBA", "LA", "palette", "color key", "opaque", "several bands"])
def test_transparency_matches_upscaler(upscale_file, upscaler, kind):
    cutout = Image.fromarray(create_cutout(40, 60))
    image, options = {
        "RGBA": (cutout, {}),
        "LA": (cutout.convert("LA"), {}),
        "palette": (cutout.quantize(64), {}),
        "color key": (cutout.convert("RGB"), {"transparency": cutout.getpixel((30, 20))[:3]}),
        "opaque": (cutout.convert("RGB").convert("RGBA"), {}),
        "several bands": (np.tile(create_cutout(150, 200), (2, 7, 1)), {}),
    }[kind]
    content = encode_image(image, "PNG", **options)
    assert_images_match(upscale_file(content), upscaler(open_image(content)))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bit_png_keeps_its_depth(upscale_file, upscaler, channels):
    pixels = create_cutout(20, 30)[..., :channels] * np.uint16(251)
    actual = np.atleast_3d(imagecodecs.png_decode(upscale_file(imagecodecs.png_encode(pixels))))
    assert actual.dtype == np.uint16
    assert compute_absolute_difference(actual, upscaler(pixels)).max() <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("padding", [0, 150_000])
def test_icc_profile_is_kept(upscale_file, format, padding):
    profile = RGB_PROFILE + create_noise(padding).tobytes()
    png = upscale_file(encode_image(load_photo_crop(9, 14), format, icc_profile=profile))
    assert open_image(png).info["icc_profile"] == profile
    open_image(png).verify()


def test_png_color_chunks_are_kept_and_other_metadata_is_dropped(upscale_file):
    color_chunks = (
        create_chunk(b"cICP", bytes([12, 13, 0, 1]))
        + create_chunk(b"sRGB", b"\0")
        + create_chunk(b"gAMA", (45_455).to_bytes(4))
        + create_chunk(
            b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
        )
    )
    png = encode_image(load_photo_crop(9, 14), "PNG", exif=create_exif(1))
    actual = upscale_file(png[:PNG_HEADER_BYTES] + color_chunks + png[PNG_HEADER_BYTES:])
    assert actual[PNG_HEADER_BYTES:].startswith(color_chunks)
    assert not open_image(actual).getexif()


def test_cmyk_jpeg_becomes_rgb_without_its_profile(upscale_file, upscaler):
    profile = RGB_PROFILE[:16] + b"CMYK" + RGB_PROFILE[20:]
    cmyk = Image.fromarray(load_photo_crop(9, 14)).convert("CMYK")
    content = encode_image(cmyk, "JPEG", icc_profile=profile)
    png = upscale_file(content)
    assert "icc_profile" not in open_image(png).info
    assert_images_match(png, upscaler(open_image(content).convert("RGB")))


@pytest.mark.parametrize("byte_count", [1, 2, 9, 65_535, 65_536, 131_070])
def test_icc_chunk_has_checksums_of_zlib(byte_count):
    profile = create_noise(byte_count).tobytes()
    chunk = tf.autograph.experimental.do_not_convert(create_icc_chunk)(tf.constant(profile)).numpy()
    assert chunk == create_chunk(b"iCCP", chunk[8:-4])
    assert zlib.decompress(chunk[:-4].partition(b"ICC profile\0\0")[2]) == profile


@given(exif=st.binary(max_size=60), prefix=st.sampled_from([b"", b"II*\0\x08\0\0\0", b"MM\0*"]))
def test_damaged_exif_does_not_fail_request(upscale_file, exif, prefix):
    content = encode_image(load_photo_crop(8, 8), "JPEG", exif=b"Exif\0\0" + prefix + exif)
    assert open_image(upscale_file(content)).size == (16, 16)


@settings(max_examples=100)
@given(format=st.sampled_from(["JPEG", "PNG"]), data=st.data())
def test_fuzzed_file_gives_valid_png_or_invalid_argument(upscale_file, format, data):
    content = bytearray(encode_image(load_photo_crop(8, 8), format, exif=create_exif(6)))
    # Later bytes of a JPEG hold its size, which could become millions of pixels.
    offset = data.draw(st.integers(0, 160))
    content[offset : offset + 2] = data.draw(st.binary(min_size=2, max_size=2))
    content = content[: data.draw(st.none() | st.integers(0, len(content)))]
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        open_image(upscale_file(bytes(content))).verify()


def create_jpeg_claiming(side):
    content = encode_image(load_photo_crop(8, 8), "JPEG")
    offset = content.index(b"\xff\xc0") + 5
    return content[:offset] + 2 * side.to_bytes(2) + content[offset + 4 :]


def create_png_with_chunks(chunk_count):
    png = encode_image(load_photo_crop(4, 4), "PNG")
    chunks = create_chunk(b"tEXt", b"a\0b") * chunk_count
    return png[:PNG_HEADER_BYTES] + chunks + png[PNG_HEADER_BYTES:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (create_png_with_size(6000, 5000), "25 megapixels"),
        (create_png_with_size(2**32 - 1, 2**32 - 1), "25 megapixels"),
        (create_png_with_size(20_000, 1), "16384 a side"),
        (create_jpeg_claiming(6000), "25 megapixels"),
        (create_png_with_chunks(MAX_BLOCK_COUNT), "chunks or segments"),
        (
            encode_image(load_photo_crop(4, 4), "PNG", append_images=[Image.new("RGB", (4, 4))]),
            "still image",
        ),
        (encode_image(load_photo_crop(4, 4), "GIF"), "PNG or JPEG"),
        (b"", "PNG or JPEG"),
    ],
    ids=range(8),
)
def test_invalid_header_fails_whole_batch(predict, content, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        predict("encoded", image_bytes=[encode_image(load_photo_crop(4, 4), "PNG"), content])
