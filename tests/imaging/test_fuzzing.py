"""A mutated file is either refused with `InputError`, or can be written and read again."""

import functools
import random
import struct
import zlib
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from helpers import create_noise, load_photo_crop
from hypothesis import given, settings
from hypothesis import strategies as st
from imaging.image_helpers import (
    create_exif,
    create_jpeg,
    create_png,
    encode_raster,
    encode_with_pillow,
    encode_with_tifffile,
    scale_raster,
)
from PIL.ExifTags import IFD

from mscsr_tf import InputError
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.metadata import Metadata, ifd
from mscsr_tf.imaging.reading import read_image

MUTATION_COUNT = 100
EXIF = create_exif(
    {274: 6, 282: 72.0, 283: 96.0, IFD.Exif: {0xA002: 8, 0x9214: (1, 2), 0x927C: b"maker note"}}
)
XMP = b'<x tiff:XResolution="72/1" GPano:FullPanoWidthPixels="8"><stArea:x>0.5</stArea:x></x>'


@functools.cache
def create_seed_files():
    pixels = load_photo_crop(8, 8)
    raster = read_image(encode_with_pillow("PNG", pixels, exif=EXIF))
    raw_profile = b"Raw profile type APP1\0\nexif\n 1\n" + EXIF.hex().encode()
    geotiff_tags = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0,) * 6), (42113, "s", 0, "0")]
    imagej_metadata = {"unit": "um", "Labels": ["a"], "ROI": bytes(8)}
    resources = b"Photoshop 3.0\0008BIM\x03\xed\0\0\0\0\0\x10" + bytes(16)
    return {
        "png": create_png(
            (b"eXIf", EXIF[6:]),
            (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP)),
            (b"tEXt", raw_profile),
            (b"gAMA", struct.pack(">I", 70_000)),
            (b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)),
            (b"pHYs", struct.pack(">IIB", 3, 2, 0)),
            (b"sCAL", b"\x011.5\x002e3"),
            (b"bKGD", bytes(6)),
            pixels=pixels[:1, :1],
        ),
        "jpeg": create_jpeg(
            (0xE1, EXIF), (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP), (0xED, resources)
        ),
        "geotiff": encode_with_tifffile(
            create_noise(4, 4).astype(np.int16), extratags=geotiff_tags
        ),
        "imagej": encode_with_tifffile(create_noise(4, 4), imagej=True, metadata=imagej_metadata),
        "ome": encode_with_tifffile(create_noise(4, 4), ome=True, bigtiff=True),
        "tiff": encode_raster(raster, "tiff")[0],
        "webp": encode_with_pillow("WEBP", pixels, exif=EXIF, xmp=XMP),
        "avif": encode_with_pillow("AVIF", pixels, exif=EXIF, xmp=XMP),
        "jxl": encode_raster(raster, "jxl")[0],
        "jp2": bytes(imagecodecs.jpeg2k_encode(create_noise(4, 4, 4))),
        "gif": encode_with_pillow("GIF", pixels, comment="text"),
        "bmp": encode_with_pillow("BMP", create_noise(4, 4, 4)),
        "dds": encode_with_pillow("DDS", create_noise(4, 4, 4)),
        "tga": encode_with_pillow("TGA", pixels[:2, :2]),
        "pam": b"P7\nWIDTH 1\nHEIGHT 2\nDEPTH 1\nMAXVAL 9\nTUPLTYPE GRAYSCALE\nENDHDR\n\1\2",
        "pgm": b"P2 #a\n2 1 999 1 2",
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", create_seed_files())
def test_mutated_file_is_refused_or_round_trips(name, monkeypatch):
    monkeypatch.setattr("mscsr_tf.imaging.image.MAX_INPUT_PIXELS", 10**4)
    generator, read_count = random.Random(name), 0
    for _ in range(MUTATION_COUNT):
        content = bytearray(create_seed_files()[name])
        for _ in range(generator.randint(1, 3)):
            value = generator.choice([0, 1, 2, 5, 12, 0x39, 0x7F, 0xFF, generator.randrange(256)])
            content[generator.randrange(min(len(content), 900))] = value
        try:
            raster = read_image(bytes(content))
        except InputError:
            continue
        read_count += 1
        raster = scale_raster(replace(raster, pixels=raster.pixels[:8, :8]))
        for format_key in ("tiff", generator.choice(list(FORMATS))):
            try:
                output, _ = encode_raster(raster, format_key)
            except InputError:
                continue
            assert read_image(output).size == raster.size
    assert read_count > 0


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            b'<xmp:Thumbnails> </xmp:Thumbnails> hdrgm:A=" " <tiff:ImageWidth> < \xff 1 /0 . 9e99 '
            b'tiff:XResolution=" <stArea:x> <stArea:y> <mwg-rs:AppliedToDimensions />'.split()
        )
    ),
    st.sampled_from([b"", b" "]),
)
def test_updating_any_xmp_keeps_the_preceding_text(parts, separator):
    metadata = Metadata(orientation=6, xmp=b"<title>kept</title>" + separator.join(parts))
    actual = metadata.reset_orientation().with_size((1, 1), (2, 2)).xmp
    assert actual.startswith(b"<title>kept</title>")


@settings(max_examples=200)
@given(
    st.dictionaries(
        st.sampled_from([256, 270, 274, 282, 283, 296, 33550, 33922, 34264, 34735, 50844]),
        st.builds(
            ifd.Entry,
            st.sampled_from([1, 2, 3, 4, 5, 7, 8, 10, 11, 12, 16]),
            st.lists(st.binary(min_size=8, max_size=8), max_size=6).map(b"".join),
        ),
    )
)
@pytest.mark.filterwarnings("ignore")
def test_tags_of_any_type_and_count_can_be_updated(tags):
    block = ifd.serialize_header("<") + ifd.serialize_directory(tags, 8, "<")
    metadata = Metadata(exif=block, tiff_tags=tags).with_exif_fallbacks()
    scaled = metadata.reset_orientation().with_size((2, 2), (3, 5))
    assert scaled.tiff_tags.keys() == tags.keys()
    assert scaled.exif[:10] == block[:10]
