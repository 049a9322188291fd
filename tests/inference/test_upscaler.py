import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from helpers import ROOT, compute_absolute_difference, create_noise, load_photo_crop, save_image
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from mscsr_tf import InputError, Upscaler
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.resize import resize_bicubic
from mscsr_tf.inference.back_projection import back_project
from mscsr_tf.inference.sizing import select_scale_sequence
from mscsr_tf.specs.model_directory import get_pretrained_directory

get_upscaler = cache(Upscaler)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 6, 1), (7, 1, 3), (5, 6, 4)])
def test_output_keeps_layout_and_dtype(dtype, shape):
    dtype = np.dtype(dtype)
    level = 0.5 if dtype.kind == "f" else 100
    upscaled = get_upscaler("fast", 3)(np.full(shape, level, dtype))
    assert upscaled.shape == (3 * shape[0], 3 * shape[1], *shape[2:])
    assert upscaled.dtype == dtype.newbyteorder("=")
    assert upscaled.flags.writeable
    assert_allclose(upscaled, level, atol=1e-4)


def test_result_is_independent_of_dtype_and_memory_layout():
    rgb, upscaler = load_photo_crop(30, 40), get_upscaler("fast", 2)
    expected = upscaler(rgb)
    assert_array_equal(upscaler(np.asfortranarray(rgb)), expected)
    assert_array_equal(upscaler(rgb[::-1].copy()[::-1]), expected)
    assert_array_equal(upscaler(Image.fromarray(rgb)), expected)
    assert_array_equal(upscaler(rgb[..., 1]), upscaler(rgb[..., [1, 1, 1]])[..., 2])
    assert compute_absolute_difference(upscaler(rgb / 255) * 255, expected).mean() < 1
    assert compute_absolute_difference(upscaler(rgb * np.uint16(257)) / 257, expected).mean() < 1


def test_uint16_keeps_steps_below_one_8_bit_level():
    ramp = np.tile(30_000 + 4 * np.arange(64, dtype=np.uint16), (8, 1))
    assert (
        compute_absolute_difference(
            get_upscaler("fast", 2)(ramp), resize_bicubic(ramp, 16, 128)
        ).max()
        < 4
    )


@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_batch_equals_separate_calls(channel_count):
    batch, upscaler = create_noise(3, 6, 8, channel_count), get_upscaler("fast", 2)
    assert_array_equal(upscaler(batch, width=20), [upscaler(image, width=20) for image in batch])


@pytest.mark.parametrize(
    ("image", "received"),
    [
        (np.zeros((4, 4), int), "int64"),
        (np.zeros((4, 4), bool), "bool"),
        (np.zeros((3, 8, 8), np.uint8), r"\[3, 8, 8\]"),
        (np.zeros((1, 3, 8, 8), np.uint8), r"\[1, 3, 8, 8\]"),
        (np.zeros((0, 4, 4, 3), np.uint8), r"\[0, 4, 4, 3\]"),
        (np.zeros((0, 4), np.uint8), "4x0"),
        (np.full((4, 4), 255.0), "255"),
        (np.full((4, 4), np.nan), "nan"),
        ("a.png", "str"),
    ],
)
def test_invalid_image_raises_error(image, received):
    with pytest.raises(InputError, match=f"Expected.*received.*{received}"):
        get_upscaler("fast", 2)(image)


@pytest.mark.parametrize(
    ("mode", "expected_mode"),
    [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGB"), ("CMYK", "CMYK"), ("I;16", "I;16")],
)
def test_pillow_modes(mode, expected_mode):
    image = Image.fromarray(load_photo_crop(6, 8))
    image = (image.convert("L") if mode == "I;16" else image).convert(mode)
    upscaled = get_upscaler("fast", 2)(image)
    assert (upscaled.mode, upscaled.size) == (expected_mode, (16, 12))


def test_pillow_image_is_oriented_and_keeps_profile(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = save_image(load_photo_crop(6, 8), tmp_path / "a.jpg", exif=exif, icc_profile=b"profile")
    with Image.open(path) as image:
        upscaled = get_upscaler("fast", 2)(image)
        assert image.getexif()[ExifTags.Base.Orientation] == 6
    assert upscaled.size == (12, 16)
    assert upscaled.info["icc_profile"] == b"profile"
    assert upscaled.getexif().get(ExifTags.Base.Orientation, 1) == 1


@given(
    st.integers(1, 170),
    st.integers(1, 170),
    st.sampled_from([2, 3, 4]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([1, 3, 4]),
    st.sampled_from([np.uint8, np.uint16]),
)
def test_tile_size_does_not_change_pixels(height, width, scale, ibp, channel_count, dtype):
    image = create_noise(height, width, channel_count, dtype=dtype)
    expected = get_upscaler("fast", scale, ibp, tile=1000)(image)
    assert_array_equal(get_upscaler("fast", scale, ibp, tile=1)(image), expected)


@settings(max_examples=15)
@given(
    st.integers(20, 24),
    st.sampled_from([2, 2.5, 3, 6]),
    st.sampled_from([0, 2]),
    st.sampled_from([1, 3, 4]),
)
def test_wrap_equals_center_of_upscaled_tiling(half_size, scale, ibp, channel_count):
    texture = create_noise(2 * half_size, 44, channel_count)
    texture[:20, :20, 3:] = 0
    actual = get_upscaler("fast", scale, ibp, wrap=True)(texture)
    height, width, _ = actual.shape
    tiling = get_upscaler("fast", scale, ibp)(np.tile(texture, (3, 3, 1)))
    assert_array_equal(actual, tiling[height : 2 * height, width : 2 * width])


def test_wrap_accepts_texture_smaller_than_receptive_field():
    texture, upscaler = create_noise(2, 3, 3), get_upscaler("fast", 2, wrap=True)
    assert_array_equal(np.tile(upscaler(texture), (4, 4, 1)), upscaler(np.tile(texture, (4, 4, 1))))


def test_extra_bands_are_upscaled_independently():
    pixels, upscaler = create_noise(6, 8, 6, dtype=np.uint16), get_upscaler("fast", 2)
    actual = upscaler.upscale_raster(Raster(pixels, "RGBA"), (16, 12)).pixels
    groups = np.split(pixels, [4, 5], axis=2)
    assert_array_equal(actual, np.dstack([upscaler(group) for group in groups]))


def test_progress_increases_over_channels_and_scales():
    fractions = []
    raster = Raster(create_noise(90, 90, 5), "RGB")
    Upscaler("bicubic", 6, tile=20).upscale_raster(raster, (540, 540), fractions.append)
    assert fractions[0] == 0
    assert 0.95 < fractions[-1] < 1
    assert 0 < np.diff(fractions).min() <= np.diff(fractions).max() < 0.05


def test_back_projection_equals_reference_loop():
    lr = load_photo_crop(20, 24).astype(np.float32) / 512 + 0.25
    sr = expected = lr.repeat(3, 0).repeat(3, 1)
    for _ in range(5):
        expected = expected + resize_bicubic(lr - resize_bicubic(expected, 20, 24), 60, 72)
    assert compute_absolute_difference(back_project(lr, sr, 5), expected).max() < 1e-5


@pytest.mark.parametrize(
    ("scale", "expected"),
    [(1.5, (2,)), (3, (3,)), (5, (2, 3)), (8, (2, 4)), (9, (3, 3)), (17, (2, 3, 3))],
)
def test_any_scale_selects_shortest_sequence(scale, expected):
    size = (round(10 * scale), round(6 * scale))
    assert select_scale_sequence((10, 6), size, (2, 3, 4)) == expected
    assert get_upscaler("fast", scale)(load_photo_crop(6, 10)).shape == (*size[::-1], 3)


def test_width_and_height_keep_aspect_ratio():
    upscaler = get_upscaler("fast", 2)
    assert upscaler(load_photo_crop(20, 30), width=75).shape == (50, 75, 3)
    assert upscaler(load_photo_crop(20, 30), width=900, height=30).shape == (30, 45, 3)
    with pytest.raises(InputError, match="above the input's"):
        upscaler(load_photo_crop(20, 30), width=30)


@pytest.mark.parametrize(
    "arguments",
    [
        {"scale": 1},
        {"scale": float("nan")},
        {"scale": "2"},
        {"ibp": -1},
        {"threads": 0},
        {"alpha": "straight"},
        {"device": "cuda"},
    ],
)
def test_invalid_argument_raises_error(arguments):
    with pytest.raises(InputError, match=r"Expected.*received"):
        Upscaler("fast", **arguments)


def test_output_over_size_limit_raises_error():
    with pytest.raises(InputError, match="2,000 megapixels"):
        Upscaler("fast", 1e200)(load_photo_crop(2, 2))


def test_tflite_file_has_fixed_scale_and_precision():
    path = get_pretrained_directory("fast", 3) / "int8.tflite"
    assert Upscaler(path)(load_photo_crop(4, 4)).shape == (12, 12, 3)
    with pytest.raises(InputError, match="upscales by 3"):
        Upscaler(path, scale=2)
    with pytest.raises(InputError, match="upscales by 3"):
        Upscaler(path)(load_photo_crop(4, 4), width=13)
    with pytest.raises(InputError, match="float model"):
        Upscaler(path)(create_noise(4, 4, dtype=np.uint16))


def test_threads_share_one_upscaler():
    upscaler = Upscaler("fast")
    images = [create_noise(10 + index, 40 - index, 3, seed=index) for index in range(24)]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(upscaler, images))
    for actual, image in zip(outputs, images, strict=True):
        assert_array_equal(actual, upscaler(image))


def test_used_upscaler_runs_in_process_pool():
    upscaler, image = Upscaler("fast", 3, ibp=1, alpha="separate", wrap=True), create_noise(8, 9, 4)
    expected = upscaler(image)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(pool.submit(upscaler, image).result(), expected)


def test_pickled_model_path_survives_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(get_pretrained_directory("fast", 3))
    pickled = pickle.dumps(Upscaler("int8.tflite"))
    monkeypatch.chdir(tmp_path)
    assert pickle.loads(pickled)(create_noise(2, 2)).shape == (6, 6)


def test_upscaling_imports_no_training_package():
    code = (
        "import sys, numpy, mscsr_tf; mscsr_tf.Upscaler()(numpy.zeros((2, 2), 'u1'));"
        "assert not {'tensorflow', 'keras', 'skimage'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
