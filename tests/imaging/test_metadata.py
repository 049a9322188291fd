import struct
import zlib
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from helpers import load_photo_crop
from imaging.image_helpers import (
    SRGB_PROFILE,
    create_exif,
    create_jpeg,
    create_png,
    encode_raster,
    encode_with_pillow,
    open_with_pillow,
    pack_jpeg_segment,
    pack_png_chunk,
    read_with_exiftool,
    run_program,
    scale_file,
)
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from mscsr_tf.imaging.metadata import Metadata
from mscsr_tf.imaging.reading import read_image

EXIF_FORMAT_KEYS = ["jpeg", "png", "webp", "avif", "tiff", "jxl"]
XMP = (
    b'<x xmlns:tiff="t" xmlns:exif="e" xmlns:xmp="x" xmlns:dc="d" xmlns:hdrgm="h"'
    b' tiff:Orientation="6" hdrgm:Version="1.0"><exif:PixelXDimension>40</exif:PixelXDimension>'
    b"<xmp:Thumbnails><i>OLD</i></xmp:Thumbnails><dc:title>Harbor</dc:title></x>"
)


@pytest.mark.parametrize("format_key", ["jpeg", "png", "webp", "avif", "tiff"])
def test_metadata_follows_rotation_and_scaling(format_key):
    exif = create_exif(
        {
            Tag.Orientation: 6,
            Tag.Make: "Maker",
            Tag.XResolution: 100.0,
            Tag.YResolution: 50.0,
            IFD.Exif: {Tag.ExifImageWidth: 40, Tag.ExifImageHeight: 24},
            IFD.GPSInfo: {1: "N"},
        }
    )
    source = encode_with_pillow("JPEG", exif=exif, icc_profile=SRGB_PROFILE, xmp=XMP, dpi=(100, 50))
    content, omitted = scale_file(source, format_key)
    image = open_with_pillow(content)
    tags = image.getexif()
    assert omitted == []
    assert image.size == (48, 80)
    assert tags.get(Tag.Orientation, 1) == 1
    assert (tags[Tag.Make], tags[Tag.XResolution], tags[Tag.YResolution]) == ("Maker", 100, 200)
    assert tags.get_ifd(IFD.GPSInfo) == {1: "N"}
    assert tags.get_ifd(IFD.Exif) == {Tag.ExifImageWidth: 48, Tag.ExifImageHeight: 80}
    assert image.info["icc_profile"] == SRGB_PROFILE
    if format_key in ("jpeg", "png", "tiff"):
        assert [round(value) for value in image.info["dpi"]] == [100, 200]
    root = ElementTree.fromstring(image.info["xmp"])
    assert root.attrib == {"{t}Orientation": "1"}
    assert [child.text for child in root] == ["48", "Harbor"]

    image = open_with_pillow(scale_file(content, "jpeg")[0])
    assert image.getexif().get_ifd(IFD.Exif)[Tag.ExifImageWidth] == 96
    assert Tag.StripOffsets not in image.getexif()
    assert b"Harbor" in image.info["xmp"]


def test_exiftool_reads_its_tags_from_every_format(tmp_path):
    unchanged = {"Artist": "Zoë 港", "Title": "Café", "GPSLatitude": 47.5}
    scaled = {
        "FullPanoWidthPixels": 80,
        "CroppedAreaImageHeightPixels": 24,
        "CroppedAreaTopPixels": 7,
        "FocalPlaneXResolution": 1250.5,
    }
    assignments = [f"-{name}={value}" for name, value in (unchanged | scaled).items()]
    source = run_program("exiftool", *assignments, "-", stdin=create_jpeg())
    for key in EXIF_FORMAT_KEYS:
        (tmp_path / f"a.{key}").write_bytes(scale_file(source, key)[0])
    expected = unchanged | {name: 2 * value for name, value in scaled.items()}
    for tags in read_with_exiftool(*tmp_path.iterdir()):
        assert {name: tags.get(name) for name in expected} == expected, tags["FileName"]
        assert "Warning" not in tags


@pytest.mark.parametrize("format_key", EXIF_FORMAT_KEYS)
def test_maker_note_stays_at_its_offset(format_key):
    note = b"\xfe\xedMAKER NOTE"
    main = struct.pack(">HHHIII", 1, IFD.Exif, 4, 1, 26, 0)
    child = struct.pack(">HHHIII", 1, Tag.MakerNote, 7, len(note), 600, 0)
    block = (b"MM\0*\0\0\0\x08" + main + child).ljust(600, b"\0") + note
    content, _ = scale_file(create_jpeg((0xE1, b"Exif\0\0" + block)), format_key)
    assert content.index(note) - content.index(b"MM\0*") == 600


def test_exif_thumbnail_is_removed():
    thumbnail = b"\xff\xd8STALE THUMBNAIL\xff\xd9"
    main = struct.pack("<HHHI4sI", 1, Tag.Make, 2, 4, b"Abc\0", 26)
    second = struct.pack("<HHHIIHHIII", 2, 0x201, 4, 1, 56, 0x202, 4, 1, len(thumbnail), 0)
    source = create_jpeg((0xE1, b"Exif\0\0II*\0\x08\0\0\0" + main + second + thumbnail))
    assert open_with_pillow(source).getexif().get_ifd(IFD.IFD1)
    content, _ = scale_file(source)
    assert open_with_pillow(content).getexif() == {Tag.Make: "Abc"}
    assert b"STALE" not in content


def test_exif_size_grows_past_16_bits_and_shared_value_is_scaled_once():
    records = struct.pack("<HHII", Tag.ImageWidth, 3, 1, 40_000)
    records += b"".join(struct.pack("<HHII", tag, 5, 1, 50) for tag in (282, 283))
    block = b"II*\0\x08\0\0\0\x03\0" + records + struct.pack("<III", 0, 72, 1)
    scaled = Metadata(exif=block).with_size((40_000, 1), (80_000, 3)).exif
    tags = open_with_pillow(create_jpeg((0xE1, b"Exif\0\0" + scaled))).getexif()
    assert dict(tags) == {Tag.ImageWidth: 80_000, Tag.XResolution: 144, Tag.YResolution: 216}


def test_xmp_with_other_prefix_and_face_regions_is_updated():
    template = (
        b"<x xmlns:p='http://ns.google.com/photos/1.0/panorama/' p:FullPanoWidthPixels = '%s'>"
        b'<a stArea:x="%s" stArea:y="%s" stArea:w="%s" stArea:h="%s"/></x>'
    )
    metadata = Metadata(orientation=6, xmp=template % (b"50", b"0.25", b"0.1", b"0.3", b"0.05"))
    actual = metadata.reset_orientation().with_size((5, 5), (10, 10)).xmp
    assert actual == template % (b"100", b"0.9", b"0.25", b"0.05", b"0.3")


def test_png_chunks_are_copied_byte_for_byte():
    chunks = [
        (b"tEXt", b"workflow\0" + b"{}" * 800_000),
        (b"tEXt", b"workflow\0caf\xe9"),
        (b"zTXt", b"notes\0\0" + zlib.compress(b"text" * 500, 1)),
        (b"iTXt", "Title\0\0\0ja\0題\0港".encode()),
        (b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b"<x/>", 0)),
        (b"tIME", bytes([7, 230, 1, 2, 3, 4, 5])),
        (b"prVt", b"private"),
        (b"pHYs", struct.pack(">IIB", 32, 27, 0)),
    ]
    content, omitted = scale_file(create_png(*chunks, (b"prVT", b"depends on the pixels")))
    for chunk in chunks:
        assert content.count(pack_png_chunk(*chunk)) == 1
    assert omitted == ["PNG chunk prVT"]
    assert open_with_pillow(content).size == (80, 48)


def test_png_sizes_are_updated():
    source = create_png(
        (b"pHYs", struct.pack(">IIB", 2835, 1000, 1)),
        (b"sCAL", b"\x011e-3\x000.5"),
        (b"oFFs", struct.pack(">iiB", -3, 5, 0)),
    )
    content, _ = scale_file(source)
    assert pack_png_chunk(b"pHYs", struct.pack(">IIB", 5670, 2000, 1)) in content
    assert pack_png_chunk(b"sCAL", b"\x010.0005\x000.25") in content
    assert pack_png_chunk(b"oFFs", struct.pack(">iiB", -6, 10, 0)) in content


def test_png_raw_exif_profile_stays_in_its_chunk():
    block = create_exif({Tag.Orientation: 6, Tag.Make: "Maker"})
    text = b"\nexif\n%8d\n%s\n" % (len(block), block.hex().encode())
    content, _ = scale_file(
        create_png((b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(text)))
    )
    image = open_with_pillow(content)
    assert image.size == (48, 80)
    assert dict(image.getexif()) == {Tag.Orientation: 1, Tag.Make: "Maker"}
    assert b"eXIf" not in content


@pytest.mark.parametrize("format_key", ["jpeg", "tiff", "avif"])
def test_pixel_aspect_ratio_is_kept(format_key):
    source = create_png((b"pHYs", struct.pack(">IIB", 32, 27, 0)))
    resolution = read_image(scale_file(source, format_key)[0]).metadata.resolution
    assert resolution.x / resolution.y == pytest.approx(32 / 27)
    assert scale_file(source, "webp")[1] == ["pixel aspect ratio"]


def test_jpeg_segments_are_copied_or_reported():
    resources = b"8BIM\x04\x04\0\0\0\0\0\x0c\x1c\x02\x78\x00\x07Caption8BIM\x07\xd0\0\0\0\0\0\x02ab"
    segments = [
        (0xED, b"Photoshop 3.0\0" + resources),
        (0xE1, b"http://ns.adobe.com/xmp/extension/\0depth"),
        (0xE5, b"vendor"),
        (0xFE, b"first \xff"),
        (0xFE, b"second"),
    ]
    source = create_jpeg(*segments)
    content, omitted = scale_file(source + b"\0\0\0\x18ftypmp42")
    for segment in segments:
        assert pack_jpeg_segment(*segment) in content
    assert omitted == ["motion-photo video"]
    assert resources in scale_file(source, "tiff")[0]
    expected = ["IPTC", "comments", "Photoshop resources", "extended XMP", "JPEG segment APP5"]
    assert scale_file(source, "webp")[1] == expected


def test_blocks_too_large_for_jpeg_are_reported():
    source = create_png(
        (b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + b" " * 70_000), (b"tEXt", b"a\0b")
    )
    assert scale_file(source, "jpeg")[1] == ["PNG text 'a'", "XMP over 64 KB"]


@pytest.mark.parametrize("format_key", EXIF_FORMAT_KEYS)
def test_strip_keeps_only_the_color_profile(format_key):
    options = {"exif": create_exif({Tag.Artist: "SECRET"}), "xmp": b"SECRET", "comment": "SECRET"}
    raster = read_image(
        encode_with_pillow("JPEG", load_photo_crop(8, 8), icc_profile=SRGB_PROFILE, **options)
    )
    content, _ = encode_raster(replace(raster, metadata=raster.metadata.strip()), format_key)
    assert b"SECRET" not in content
    assert read_image(content).metadata.resolve_icc_profile() == (
        None if format_key == "jxl" else SRGB_PROFILE
    )
