import io

import numpy as np
import pytest
from helpers import compute_absolute_difference, create_noise, load_image, load_photo_crop
from PIL import Image
from scipy.ndimage import gaussian_filter

from mscsr_tf.data import degradations, synthetic
from mscsr_tf.data.compression import compress_image
from mscsr_tf.data.degradations import DEGRADATIONS, create_evaluation_pair
from mscsr_tf.data.downscalers import DOWNSCALERS, blur_image, downscale_image


@pytest.mark.parametrize("channels", [1, 3])
def test_downscalers_and_blur_equal_their_definitions(channels):
    hr = load_photo_crop(48, 48)[..., :channels]
    block_means = hr.reshape(16, 3, 16, 3, channels).mean(axis=(1, 3))
    assert compute_absolute_difference(downscale_image(hr, 3, "area"), block_means).max() <= 0.5
    np.testing.assert_array_equal(downscale_image(hr, 3, "nearest"), hr[1::3, 1::3])
    np.testing.assert_array_equal(downscale_image(hr, 3, "top left"), hr[::3, ::3])
    expected = gaussian_filter(hr.astype(float), 0.8, axes=(0, 1))
    assert compute_absolute_difference(blur_image(hr, 0.8), expected).max() < 0.1


@pytest.mark.parametrize("downscaler", DOWNSCALERS)
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_downscalers_keep_flat_colors(downscaler, scale):
    hr = np.full((12, 24, 3), (0, 97, 255), np.uint8)
    assert (downscale_image(hr, scale, downscaler) == (0, 97, 255)).all()


@pytest.mark.parametrize("name", ["mixed", "web"])
@pytest.mark.parametrize(
    ("channels", "white"), [(1, np.uint8(1)), (3, np.uint8(1)), (3, np.uint16(257))]
)
def test_random_degradation_varies_and_stays_close_to_bicubic(name, channels, white):
    hr, rng = load_photo_crop(48, 48)[..., :channels] * white, np.random.default_rng(0)
    patches = [create_evaluation_pair(hr, 3, name, rng)[0] for _ in range(60)]
    assert len({lr.tobytes() for lr in patches}) > (20 if hr.dtype == np.uint8 else 5)
    for lr in patches:
        assert lr.dtype == hr.dtype
        assert compute_absolute_difference(lr, downscale_image(hr, 3)).mean() < 20 * int(white)


def test_mixed_uses_every_codec_and_marks_shifted_patches(monkeypatch):
    codecs, hr, rng = set(), load_photo_crop(16, 16), np.random.default_rng(0)

    def record_codec(pixels, codec, quality, rng, subsampling="420"):
        codecs.add((codec, subsampling))
        return pixels

    monkeypatch.setattr(degradations, "compress_image", record_codec)
    samples = [DEGRADATIONS["mixed"].degrade_patches([hr], 2, rng)[0] for _ in range(300)]
    assert codecs == {("JPEG", "420"), ("JPEG", "444"), ("WEBP", "420")}
    shifted = [sample for sample in samples if np.array_equal(sample.lr, hr[::2, ::2])]
    assert not all(sample.is_flippable for sample in shifted)


def test_jpeg_blocks_start_at_every_offset_without_shifting_the_patch():
    ramp = np.tile(np.arange(0, 240, 6, np.uint8)[:, None], (16, 1, 1))
    rng = np.random.default_rng(0)
    # At this quality each block decodes flat, so the steps mark the grid.
    rows = np.array([compress_image(ramp, "JPEG", 1, rng)[8, :, 0] for _ in range(80)], float)
    assert {np.abs(np.diff(row[8:-8])).argmax() % 8 for row in rows} == set(range(8))
    for lr in (create_noise(16, 24, 1), create_noise(16, 24, 3)):
        assert (
            compute_absolute_difference(compress_image(lr, "JPEG", 100, rng, "444"), lr).max() <= 4
        )


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize(
    ("codec", "subsampling"), [("JPEG", "420"), ("JPEG", "444"), ("WEBP", "420")]
)
def test_compression_matches_pillow(codec, subsampling, mode, monkeypatch):
    monkeypatch.setattr("mscsr_tf.data.compression._BLOCK_SIZE", 1)
    image, file = Image.fromarray(load_photo_crop(32, 40)).convert(mode), io.BytesIO()
    image.save(file, codec, quality=40, subsampling=":".join(subsampling))
    lr, expected = np.atleast_3d(image, Image.open(file).convert(mode))
    actual = compress_image(lr, codec, 40, np.random.default_rng(0), subsampling)
    assert (
        compute_absolute_difference(actual, expected).mean()
        < 0.1 * compute_absolute_difference(lr, expected).mean()
    )


def test_synthetic_images_are_in_color_and_depend_on_seed(mscsr, tmp_path):
    assert mscsr("synthesize", tmp_path, "--count", 1, "--seed", 5)[0] == 0
    images = {kind: load_image(tmp_path / kind / f"{kind}-5-000.png") for kind in synthetic.KINDS}
    for kind, image in images.items():
        np.testing.assert_array_equal(image, synthetic.draw_image(kind, 5, 0))
        assert (
            compute_absolute_difference(image, np.asarray(synthetic.draw_image(kind, 6, 0))).mean()
            > 5
        )
    assert sum(np.ptp(image, axis=2).max() > 20 for image in images.values()) >= 3
