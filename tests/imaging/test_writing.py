import io

import imagecodecs
import numpy as np
import pytest
from helpers import compute_absolute_difference, create_noise, load_photo_crop
from hypothesis import given, settings
from hypothesis import strategies as st
from imaging.image_helpers import (
    SRGB_PROFILE,
    encode_raster,
    encode_with_pillow,
    open_with_pillow,
    scale_file,
)
from PIL import Image

from mscsr_tf import InputError
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.image import Raster, expand_to_full_range
from mscsr_tf.imaging.metadata import Encoding, Metadata, exif, ifd
from mscsr_tf.imaging.metadata.geometry import Resolution
from mscsr_tf.imaging.reading import read_header, read_image, select_output_format
from mscsr_tf.imaging.writing import write_image

ARTIST = 315
LOSSLESS_FORMAT_NAMES = {"PNG", "TIFF", "WEBP", "JPEG XL", "AVIF", "BMP", "TGA", "Netpbm"}


class UnseekableFile(io.RawIOBase):
    def __init__(self):
        self.content = b""

    def writable(self):
        return True

    def write(self, data):
        self.content += bytes(data)
        return len(data)


@st.composite
def generate_cases(draw):
    """A format, and a raster that it holds."""
    format = draw(st.sampled_from(list(FORMATS.values())))
    modes = ["L", "RGB"] + ["CMYK"] * format.holds_cmyk
    mode = draw(st.sampled_from(modes)) + "A" * (format.holds_alpha and draw(st.booleans()))
    bit_depth = draw(st.sampled_from([d for d in (8, 10, 12, 16) if d <= format.max_bit_depth]))
    channel_count = len(mode) + format.holds_data * draw(st.integers(0, 2))
    shape = draw(st.integers(1, 20)), draw(st.integers(1, 20)), channel_count
    samples = create_noise(*shape, dtype=np.uint16, seed=draw(st.integers(0, 99))) >> (
        16 - bit_depth
    )
    if mode.endswith("A"):
        samples[0, 0, len(mode) - 1] = 0
    text = st.text(st.characters(min_codepoint=32, codec="utf-8"), min_size=1).map(str.encode)
    artist = draw(st.none() | text)
    metadata = Metadata(
        encoding=Encoding(bit_depth=bit_depth, is_lossless=True),
        icc_profile=draw(st.sampled_from([None, SRGB_PROFILE])) if "RGB" in mode else None,
        resolution=draw(st.sampled_from([None, Resolution(254, 127, "inch")])),
        exif=artist and exif.serialize_exif({ARTIST: ifd.Entry(ifd.ASCII, artist + b"\0")}, ">"),
        xmp=draw(st.none() | text),
        iptc=draw(st.none() | st.binary(min_size=1)),
        comments=tuple(draw(st.lists(text, max_size=1))),
    )
    return format, Raster(expand_to_full_range(samples, bit_depth), mode, metadata)


@settings(max_examples=300)
@given(generate_cases())
def test_round_trip_keeps_or_reports_everything(case):
    format, raster = case
    omitted = write_image(
        raster, file := UnseekableFile(), format, 100 if format.name == "AVIF" else None
    )
    actual, header = read_image(file.content), read_header(file.content)
    assert actual.size == header.size == raster.size
    assert actual.has_alpha == raster.has_alpha
    assert actual.pixels.dtype == raster.pixels.dtype
    assert select_output_format(file.content).holds(header)
    if format.name in LOSSLESS_FORMAT_NAMES:
        # WebP stores gray as RGB.
        assert (actual.color == raster.color).all()
        assert (actual.alpha == raster.alpha).all()
        assert (actual.extra_bands == raster.extra_bands).all()
    expected, metadata = raster.metadata, actual.metadata
    for name, field in (("EXIF", "exif"), ("XMP", "xmp"), ("IPTC", "iptc")):
        assert getattr(metadata, field) == (None if name in omitted else getattr(expected, field))
    for comment in expected.comments:
        assert "comments" in omitted or comment in file.content
    if expected.resolution and "resolution" not in omitted:
        assert metadata.resolution.convert("inch") == pytest.approx((254, 127))
    if expected.icc_profile and "color profile" not in " ".join(omitted):
        assert metadata.icc_profile == expected.icc_profile


@pytest.mark.parametrize("subsampling", ["444", "422", "440", "420", "411"])
def test_jpeg_keeps_its_chroma_subsampling(subsampling):
    source = bytes(imagecodecs.jpeg8_encode(load_photo_crop(32, 32), subsampling=subsampling))
    assert open_with_pillow(scale_file(source)[0]).layer == open_with_pillow(source).layer


def test_chroma_is_subsampled_only_if_the_source_was():
    assert open_with_pillow(scale_file(encode_with_pillow("PNG"), "jpeg")[0]).layer[0][1:3] == (
        1,
        1,
    )
    for name in ("YUV444", "YUV422", "YUV420"):
        source = imagecodecs.avif_encode(load_photo_crop(32, 32), 80, pixelformat=name)
        assert imagecodecs.avif_info(scale_file(source)[0])["pixelformat"].name == name
    source = encode_with_pillow("JPEG", subsampling="4:4:4")
    assert scale_file(source, "webp")[1] == ["chroma finer than 4:2:0"]


@pytest.mark.parametrize("format_key", ["jpeg", "webp", "avif", "jxl", "gif"])
def test_lossy_formats_are_close_to_the_pixels(format_key):
    content, _ = encode_raster(Raster(load_photo_crop(48, 64), "RGB"), format_key)
    assert (
        compute_absolute_difference(read_image(content).pixels, load_photo_crop(48, 64)).mean() < 3
    )


@pytest.mark.parametrize("format_key", ["webp", "avif", "jxl"])
def test_lossy_formats_keep_colors_under_transparent_pixels(format_key):
    pixels = np.dstack([load_photo_crop(48, 64), np.zeros((48, 64), np.uint8)])
    pixels[:4, :, 3] = 255
    content, _ = encode_raster(Raster(pixels, "RGBA"), format_key)
    assert compute_absolute_difference(read_image(content).pixels, pixels).mean() < 3


def test_lossless_source_stays_lossless_unless_quality_is_given():
    pixels = create_noise(8, 8, 3)
    expected = pixels.repeat(2, 0).repeat(2, 1)
    for source in (
        encode_with_pillow("WEBP", pixels, lossless=True),
        bytes(imagecodecs.jpegxl_encode(pixels)),
    ):
        assert (read_image(scale_file(source)[0]).pixels == expected).all()
        assert (read_image(scale_file(source, quality=50)[0]).pixels != expected).any()


def test_cmyk_jpeg_keeps_its_inks():
    Image.new("CMYK", (16, 16), (200, 0, 90, 30)).save(file := io.BytesIO(), "JPEG", quality=100)
    image = open_with_pillow(scale_file(file.getvalue())[0])
    assert image.mode == "CMYK"
    assert (
        compute_absolute_difference(np.asarray(image), np.full((32, 32, 4), (200, 0, 90, 30))).max()
        <= 2
    )


def test_reduced_depth_colors_and_alpha_are_reported():
    raster = Raster(
        create_noise(32, 32, 3, dtype=np.uint16), "RGB", Metadata(encoding=Encoding(bit_depth=10))
    )
    assert encode_raster(raster, "jpeg")[1] == ["10-bit depth"]
    raster = Raster(create_noise(32, 32, 4), "RGBA")
    content, omitted = encode_raster(raster, "gif")
    assert omitted == ["colors beyond 256", "partial transparency"]
    assert ((read_image(content).alpha == 0) == (raster.alpha < 128)).all()


@pytest.mark.parametrize(
    ("raster", "size", "format_key", "message"),
    [
        (Raster(create_noise(2, 2, 4), "RGBA"), (4, 4), "jpeg", "transparency: use --format png"),
        (Raster(create_noise(2, 2, 4), "CMYK"), (4, 4), "png", "CMYK: use --format tiff"),
        (Raster(create_noise(2, 2, 3, dtype=np.uint16), "RGB"), (4, 4), "webp", "16 bits.*png"),
        (Raster(np.zeros((2, 2, 1), np.float32), "L"), (4, 4), "png", "float samples.*tiff"),
        (Raster(create_noise(2, 2, 3), "RGB"), (16_384, 4), "webp", "16383.*png"),
    ],
)
def test_unsupported_feature_names_a_format_that_holds_it(raster, size, format_key, message):
    with pytest.raises(InputError, match=message):
        FORMATS[format_key].validate_capacity(raster, size)


def test_opaque_alpha_fits_in_a_jpeg(tmp_path):
    raster = Raster(np.full((8, 8, 4), 255, np.uint8), "RGBA")
    write_image(raster, tmp_path / "a.jpg", FORMATS["jpeg"])
    assert (read_image(tmp_path / "a.jpg").pixels == 255).all()


def test_tiff_of_several_strips_is_exact(monkeypatch):
    monkeypatch.setattr("mscsr_tf.imaging.codecs.tiff_encoder._STRIP_BYTES", 100)
    raster = Raster(create_noise(13, 9, 4, dtype=np.uint16), "RGBA")
    assert (imagecodecs.tiff_decode(encode_raster(raster, "tiff")[0]) == raster.pixels).all()
