import io
import struct

import numpy as np
import pytest
import tifffile
from helpers import create_noise, load_photo_crop
from imaging.image_helpers import (
    encode_raster,
    encode_with_tifffile,
    open_with_tifffile,
    scale_file,
    scale_raster,
)

from mscsr_tf import InputError, Upscaler
from mscsr_tf.imaging.reading import count_frames, iter_tiff_pages, read_image
from mscsr_tf.imaging.writing import write_tiff_pages


def encode_pages(*pages):
    """Each page is an array and its options."""
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for array, options in pages:
            writer.write(array, metadata=None, **options)
    return file.getvalue()


def repeat_pixels(array):
    return array.repeat(2, 0).repeat(2, 1)


def create_geotiff(raster_type, *tags):
    keys = (1, 1, 0, 2, 1025, 0, 1, raster_type, 3072, 0, 1, 32632)
    extratags = [(34735, "H", len(keys), keys), (42113, "s", 0, "0")]
    extratags += [(code, "d", len(values), values) for code, values in tags]
    return encode_with_tifffile(load_photo_crop(8, 12), extratags=extratags)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"planarconfig": "separate"},
        {"tile": (16, 16)},
    ],
    ids=str,
)
def test_16_bit_layouts_are_exact_and_oriented(options):
    pixels = create_noise(20, 30, 3, dtype=np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    content = encode_with_tifffile(
        stored, photometric="rgb", extratags=[(274, "H", 1, 6)], **options
    )
    output = open_with_tifffile(scale_file(content)[0])
    assert (output.asarray() == repeat_pixels(np.rot90(pixels, -1))).all()
    assert output.series[0].kind == "shaped"


def test_min_is_white_is_inverted():
    pixels = create_noise(4, 4, dtype=np.uint16)
    raster = read_image(encode_with_tifffile(pixels, photometric="miniswhite"))
    assert (raster.pixels[..., 0] == 65535 - pixels).all()


@pytest.mark.parametrize(
    ("photometric", "extra_types"),
    [("rgb", (0,)), ("rgb", (2, 0)), ("minisblack", (0,) * 12), ("separated", (0, 0))],
)
def test_extra_bands_are_kept(photometric, extra_types):
    channel_count = {"minisblack": 1, "rgb": 3, "separated": 4}[photometric] + len(extra_types)
    pixels = create_noise(6, 9, channel_count, dtype=np.uint16)
    content = encode_with_tifffile(pixels, photometric=photometric, extrasamples=extra_types)
    page = open_with_tifffile(scale_file(content)[0]).pages[0]
    assert page.extrasamples == extra_types
    assert (page.asarray() == repeat_pixels(pixels)).all()
    with pytest.raises(InputError, match=r"extra bands.*--format tiff"):
        scale_file(content, "png")


def test_premultiplied_planar_alpha_becomes_straight():
    planes = np.uint8([100, 50, 0, 128])[:, None, None] * np.ones((4, 2, 2), np.uint8)
    content = encode_with_tifffile(
        planes, photometric="rgb", planarconfig="separate", extrasamples=[1]
    )
    assert read_image(content).pixels[0, 0].tolist() == [199, 100, 0, 128]


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_signed_and_float_samples_keep_their_type_and_values(dtype):
    samples = (create_noise(6, 9).astype(int) - (0 if dtype == "u4" else 128)).astype(dtype)
    output = open_with_tifffile(scale_file(encode_with_tifffile(samples))[0]).asarray()
    assert output.dtype == dtype
    np.testing.assert_allclose(output, repeat_pixels(samples), atol=1e-4)


@pytest.mark.parametrize("nodata", [-9999, np.nan])
def test_nodata_does_not_blend_with_elevations(nodata):
    ramp = np.linspace(500, 530, 16, dtype=np.float32)
    samples = np.broadcast_to(ramp[:, None, None], (16, 16, 2)).copy()
    samples[:, :6] = nodata
    options = {"planarconfig": "contig", "extratags": [(42113, "s", 0, str(nodata))]}
    raster = read_image(encode_with_tifffile(samples, **options))
    raster = Upscaler("bicubic").upscale_raster(raster, (32, 32))
    output = open_with_tifffile(encode_raster(raster, "tiff")[0]).asarray()
    np.testing.assert_equal(output[:, :12], nodata)
    assert np.ptp(output[:, 12:], axis=(1, 2)).max() < 1


def upscale_geotiff(samples, nodata, size, **options):
    """The first page of the output."""
    content = encode_with_tifffile(samples, extratags=[(42113, "s", 0, str(nodata))], **options)
    raster = Upscaler("bicubic").upscale_raster(read_image(content), size)
    return open_with_tifffile(encode_raster(raster, "tiff")[0]).pages[0]


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 0), ("u1", 255), ("u2", 0), ("u2", 65535)])
@pytest.mark.parametrize("band_count", [3, 5])
def test_unsigned_nodata_does_not_blend_with_valid_pixels(dtype, nodata, band_count):
    samples = np.full((12, 12, band_count), 100, dtype)
    samples[:4] = samples[:, 10:] = nodata
    page = upscale_geotiff(samples, nodata, (30, 30), photometric="rgb", planarconfig="contig")
    expected = np.full((30, 30, band_count), 100, dtype)
    expected[:10] = expected[:, 25:] = nodata
    np.testing.assert_array_equal(page.asarray(), expected, strict=True)
    assert page.nodata == nodata


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 255), ("u2", 65535)])
def test_nodata_in_one_band_stays_in_that_band(dtype, nodata):
    samples = np.full((8, 8, 2), 100, dtype)
    samples[2:4, 3:6, 1] = nodata
    page = upscale_geotiff(samples, nodata, (16, 16), planarconfig="contig")
    np.testing.assert_array_equal(page.asarray(), repeat_pixels(samples))


@pytest.mark.parametrize(
    ("dtype", "nodata", "levels"),
    [("u1", 0, [1, 200]), ("u1", 255, [50, 254]), ("u2", 0, [1, 900]), ("i2", 0, [-1, 1])],
)
def test_valid_samples_never_become_nodata(dtype, nodata, levels):
    samples = np.random.default_rng(0).choice(levels, (12, 12)).astype(dtype)
    assert nodata not in upscale_geotiff(samples, nodata, (24, 24)).asarray()


@pytest.mark.parametrize("options", [{"bitspersample": 12}, {"photometric": "miniswhite"}])
def test_nodata_tag_follows_converted_samples(options):
    samples = np.full((8, 8), 1000, np.uint16)
    samples[:3] = 4095
    page = upscale_geotiff(samples, 4095, (16, 16), **options)
    np.testing.assert_array_equal(page.asarray() == page.nodata, repeat_pixels(samples == 4095))


def test_nodata_palette_index_becomes_alpha():
    samples = np.full((8, 8), 7, np.uint8)
    samples[:3] = 9
    page = upscale_geotiff(samples, 9, (16, 16), colormap=create_noise(3, 256).astype("u2") * 257)
    np.testing.assert_array_equal(page.asarray()[..., 3] < 128, repeat_pixels(samples == 9))
    assert 42113 not in page.tags


@pytest.mark.parametrize(
    "pages",
    [
        [(load_photo_crop(32, 48), {}), (load_photo_crop(5, 6), {"subfiletype": 1})],
        [(load_photo_crop(5, 6), {"subfiletype": 1}), (load_photo_crop(32, 48), {})],
        [(load_photo_crop(5, 6), {"subfiletype": 1, "subifds": 1}), (load_photo_crop(32, 48), {})],
        [(load_photo_crop(32, 48), {"subifds": 1}), (load_photo_crop(16, 24), {"subfiletype": 1})],
        [(load_photo_crop(32, 48)[::step, ::step], {}) for step in (1, 2, 4)],
    ],
)
def test_full_resolution_image_is_selected(pages):
    assert (read_image(encode_pages(*pages)).pixels == load_photo_crop(32, 48)).all()


def test_unrelated_page_of_half_the_size_is_a_page():
    assert (
        count_frames(encode_pages((load_photo_crop(32, 48), {}), (create_noise(16, 24, 3), {})))
        == 2
    )


def test_stack_in_one_directory_is_refused():
    with pytest.raises(InputError, match="stack"):
        read_image(encode_with_tifffile(create_noise(5, 32, 32), truncate=True))


def test_mask_is_written_as_a_mask():
    mask = create_noise(8, 12) > 100
    content = encode_pages(
        (load_photo_crop(8, 12), {}), (mask, {"subfiletype": 4, "photometric": "mask"})
    )
    image, output_mask = open_with_tifffile(scale_file(content)[0]).pages
    assert (image.asarray() == repeat_pixels(load_photo_crop(8, 12))).all()
    assert output_mask.is_mask
    assert (output_mask.asarray() == repeat_pixels(mask)).all()


def test_pages_keep_their_own_size_and_tags():
    arrays = [load_photo_crop(8, 9), create_noise(7, 5, dtype=np.uint16)]
    content = encode_pages(*((a, {"description": f"page {i}"}) for i, a in enumerate(arrays)))
    write_tiff_pages(map(scale_raster, iter_tiff_pages(content)), file := io.BytesIO())
    pages = open_with_tifffile(file.getvalue()).pages
    assert [page.description for page in pages] == ["page 0", "page 1"]
    for page, array in zip(pages, arrays, strict=True):
        assert (page.asarray() == repeat_pixels(array)).all()


def test_geotiff_keeps_its_extent():
    content = create_geotiff(1, (33550, (10, 20, 0)), (33922, (3, 4, 0, 500_000, 4e6, 0)))
    tags = open_with_tifffile(scale_file(content)[0]).pages[0].tags
    assert tags[33550].value == (5, 10, 0)
    assert tags[33922].value == (6, 8, 0, 500_000, 4e6, 0)
    assert tags[34735].value == open_with_tifffile(content).pages[0].tags[34735].value
    assert tags[42113].value == "0"
    assert "GeoTIFF tags" in scale_file(content, "png")[1]


@pytest.mark.parametrize(("raster_type", "corner"), [(1, 0), (2, -0.5)])
def test_geotiff_transformation_keeps_the_corners(raster_type, corner):
    matrix = np.array([[8, 1, 0, 100], [2, -8, 0, 900], [0, 0, 0, 0], [0, 0, 0, 1.0]])
    content = create_geotiff(raster_type, (34264, matrix.ravel().tolist()))
    scaled = np.reshape(
        open_with_tifffile(scale_file(content)[0]).pages[0].tags[34264].value, (4, 4)
    )
    for x, y in ((0, 0), (12, 8)):
        expected = matrix @ [x + corner, y + corner, 0, 1]
        np.testing.assert_allclose(scaled @ [2 * x + corner, 2 * y + corner, 0, 1], expected)


def test_ome_sizes_are_updated_and_other_text_is_unchanged():
    metadata = {"Name": "Zelle é", "PhysicalSizeX": 0.5, "PhysicalSizeY": 3.0, "PhysicalSizeZ": 2.0}
    content = encode_with_tifffile(create_noise(8, 12), ome=True, metadata=metadata)
    expected = open_with_tifffile(content).ome_metadata
    for old, new in (('X="12', 'X="24'), ('Y="8', 'Y="16'), ('X="0.5', 'X="0.25'), ("3.0", "1.5")):
        expected = expected.replace(old + '"', new + '"')
    output = open_with_tifffile(scale_file(content)[0])
    assert output.ome_metadata == expected
    assert output.series[0].shape == (16, 24)
    assert "OME-XML" in scale_file(content, "png")[1]


@pytest.mark.parametrize("byte_order", "<>")
def test_imagej_calibration_labels_and_color_table_are_kept(byte_order):
    colormap = np.uint16([0, 256, 0])[:, None] * np.arange(256, dtype=np.uint16)
    metadata = {"unit": "um", "xorigin": 3, "Labels": ["nucleus"], "ROI": struct.pack("64x")}
    options = {"imagej": True, "resolution": (2, 2), "colormap": colormap, "byteorder": byte_order}
    content, omitted = scale_file(
        encode_with_tifffile(create_noise(8, 12), metadata=metadata, **options)
    )
    output = open_with_tifffile(content)
    assert output.pages[0].resolution == (4, 4)
    assert (output.pages[0].colormap == colormap).all()
    assert (output.asarray() == repeat_pixels(create_noise(8, 12))).all()
    actual = output.imagej_metadata
    assert (actual["unit"], actual["xorigin"], actual["Labels"]) == ("um", 6, ["nucleus"])
    assert "ROI" not in actual
    assert omitted == ["ImageJ selections and overlays"]


def test_private_tags_and_array_description_are_kept():
    options = {"metadata": {"dose": 3}, "extratags": [(65000, "d", 2, (1.5, 2.5))]}
    output = open_with_tifffile(scale_file(encode_with_tifffile(create_noise(8, 12), **options))[0])
    assert output.shaped_metadata == ({"shape": [16, 24], "dose": 3},)
    assert output.pages[0].tags[65000].value == (1.5, 2.5)
