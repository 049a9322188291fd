import re

import numpy as np
import pytest
from helpers import compute_absolute_difference, create_noise, load_photo_crop, save_image

from mscsr_tf import InputError
from mscsr_tf.data.dataset import ImageRecord, list_records
from mscsr_tf.data.downscalers import downscale_image
from mscsr_tf.data.sampler import PatchSampler, SamplingConfig
from mscsr_tf.imaging.resize import resize_bicubic


def create_sampler(path, config, channels=1, lr_directories=(), **options):
    records = list_records([path], config.patch_size, 2, lr_directories)
    return PatchSampler(records, 2, channels, config, **options)


def test_all_eight_flips_and_rotations_appear(tmp_path):
    image = create_noise(8, 8)
    sampler = create_sampler(save_image(image, tmp_path / "a.png"), SamplingConfig(8))
    actual = {patch.tobytes() for patch in sampler.sample_batch(np.arange(100)).hr}
    assert actual == {np.rot90(x, turns).tobytes() for x in (image, image.T) for turns in range(4)}


def test_stride_and_max_positions_fix_the_set_of_patches(tmp_path):
    image = np.add.outer(np.arange(48) // 10 * 5, np.arange(48) // 10).astype(np.uint8)
    config = SamplingConfig(8, stride=10, max_positions=7, rescale=False)
    sampler = create_sampler(save_image(image, tmp_path / "a.png"), config)
    hr = sampler.sample_batch(np.arange(200)).hr
    assert (hr == hr[:, :1, :1]).all()
    assert len(np.unique(hr)) == sampler.patches_per_epoch == 7


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("candidate_count", [1, 3])
def test_candidates_favor_detail_and_still_reach_flat_areas(tmp_path, candidate_count, channels):
    image = np.hstack([create_noise(40, 400), np.zeros((40, 400), np.uint8)])
    config = SamplingConfig(8, rescale=False, candidate_count=candidate_count)
    sampler = create_sampler(save_image(image, tmp_path / "a.png"), config, channels)
    is_flat = sampler.sample_batch(np.arange(800)).hr.max(axis=(1, 2, 3)) == 0
    assert is_flat.mean() == pytest.approx(0.5**candidate_count, abs=0.05)


@pytest.mark.parametrize(
    ("degradation", "channels"), [("mixed", 1), ("mixed", 3), ("web", 3), ("video", 1)]
)
def test_patch_depends_only_on_seed_and_index(training_images, degradation, channels):
    def sample_lr(indices, seed=0):
        options = {"degradation": degradation, "seed": seed}
        sampler = create_sampler(training_images, SamplingConfig(24), channels, **options)
        return sampler.sample_batch(np.array(indices)).lr

    expected = sample_lr(range(30, 36))
    assert expected.shape == (6, 12, 12, channels)
    np.testing.assert_array_equal(sample_lr([35, 31]), expected[[5, 1]])
    assert not np.array_equal(sample_lr(range(24, 30)), expected)
    assert not np.array_equal(sample_lr(range(30, 36), seed=1), expected)


def test_rgb_patches_keep_their_color_or_are_gray_or_shuffled(tmp_path):
    path = save_image(np.full((20, 20, 3), (200, 100, 10), np.uint8), tmp_path / "a.png")
    batch = create_sampler(path, SamplingConfig(8), 3).sample_batch(np.arange(1500))
    np.testing.assert_array_equal(batch.lr, batch.hr[:, ::2, ::2])
    colors = batch.hr[:, 0, 0]
    is_gray = (colors == round(0.299 * 200 + 0.587 * 100 + 0.114 * 10)).all(axis=1)
    assert is_gray.mean() == pytest.approx(0.06, abs=0.02)
    assert (np.sort(colors[~is_gray]) == (10, 100, 200)).all()
    # One permutation in six is the identity.
    assert (colors == (200, 100, 10)).all(axis=1).mean() == pytest.approx(0.84 + 0.1 / 6, abs=0.03)


def test_hard_pixel_graphics_get_nearest_neighbor_targets(tmp_path):
    path = save_image(255 * (create_noise(40, 40) // 128), tmp_path / "a.png")
    sampler = create_sampler(path, SamplingConfig(16, rescale=False), 3, degradation="mixed")
    lr, hr, _ = sampler.sample_batch(np.arange(10))
    np.testing.assert_array_equal(lr.repeat(2, 1).repeat(2, 2), hr)


@pytest.mark.parametrize("channels", [1, 3])
def test_16_bit_images_keep_their_depth(tmp_path, channels):
    path = save_image(create_noise(40, 40, dtype=np.uint16) // 64, tmp_path / "a.tif")
    lr, hr, _ = create_sampler(path, SamplingConfig(16), channels).sample_batch(np.arange(20))
    assert (lr.dtype, hr.dtype) == (np.uint16, np.uint16)
    assert len(np.unique(hr)) > 500
    for actual, patch in zip(lr, hr, strict=True):
        assert compute_absolute_difference(actual, resize_bicubic(patch, 8, 8)).max() < 0.51


def test_batch_of_mixed_bit_depths_has_one_white_level(tmp_path):
    save_image(np.full((20, 20), 100, np.uint8), tmp_path / "a.png")
    save_image(np.full((20, 20), 1000, np.uint16), tmp_path / "b.png")
    batch = create_sampler(tmp_path, SamplingConfig(8)).sample_batch(np.arange(20))
    assert set(np.unique(batch.lr)) == set(np.unique(batch.hr)) == {100 * 257, 1000}


def test_window_visits_every_image_and_decodes_each_once_a_pass(tmp_path, monkeypatch):
    for level in range(40):
        save_image(np.full((100, 100), level, np.uint8), tmp_path / f"{level}.png")
    decoded_records, read_pixels = [], ImageRecord.read_pixels

    def record_read(record, *arguments):
        decoded_records.append(record)
        return read_pixels(record, *arguments)

    monkeypatch.setattr(ImageRecord, "read_pixels", record_read)
    monkeypatch.setattr("mscsr_tf.data.sampler._NEW_PIXELS_PER_PATCH", 500)
    sampler = create_sampler(tmp_path, SamplingConfig(8), window_pixels=50_000)
    assert len(np.unique(sampler.sample_batch(np.arange(800)).hr)) == 40
    assert len(decoded_records) < 50


def test_invalid_and_small_files_are_named_and_skipped(tmp_path, caplog):
    save_image(load_photo_crop(40, 40), tmp_path / "valid.png")
    save_image(load_photo_crop(4, 40), tmp_path / "small.png")
    (tmp_path / "text.png").write_text("not an image")
    truncated_path = save_image(load_photo_crop(99, 99), tmp_path / "truncated.png")
    truncated_path.write_bytes(truncated_path.read_bytes()[:200])
    assert len(create_sampler(tmp_path, SamplingConfig(16)).sample_batch(np.arange(20)).lr) == 20
    assert sorted(re.findall(r"Skipped .*?(\w+)\.png", caplog.text)) == [
        "small",
        "text",
        "truncated",
    ]


@pytest.mark.parametrize("channels", [1, 3])
def test_paired_patches_stay_aligned_and_wrong_size_is_named(tmp_path, caplog, channels):
    image = create_noise(20, 24, 3)
    for name, lr in (("a", image), ("cropped", image[1:])):
        save_image(image.repeat(2, 0).repeat(2, 1), tmp_path / f"hr/{name}.png")
        save_image(lr, tmp_path / f"lr/{name}x2.bmp")
    sampler = create_sampler(tmp_path / "hr", SamplingConfig(16), channels, [tmp_path / "lr"])
    lr, hr, _ = sampler.sample_batch(np.arange(20))
    np.testing.assert_array_equal(lr.repeat(2, 1).repeat(2, 2), hr)
    assert re.search(r"cropped.png.*24x20.*24x19", caplog.text)


def test_misaligned_pair_is_named_and_never_sampled(tmp_path, caplog):
    for name, shift in (("aligned", 0), ("shifted", 1)):
        save_image(load_photo_crop(128, 128), tmp_path / f"hr/{name}.png")
        save_image(
            downscale_image(load_photo_crop(128, 128, left=120 + shift), 2),
            tmp_path / f"lr/{name}.png",
        )
    arguments = (tmp_path / "hr", SamplingConfig(16), 3, [tmp_path / "lr"])
    batch = create_sampler(*arguments).sample_batch(np.arange(30))
    assert re.findall(r"(\w+)\.png: .* is shifted by", caplog.text) == ["shifted"]
    for lr, hr in zip(batch.lr, batch.hr, strict=True):
        assert compute_absolute_difference(lr, downscale_image(hr, 2))[2:-2, 2:-2].max() <= 1

    (tmp_path / "hr/aligned.png").unlink()
    with pytest.raises(InputError, match=r"None of the training images.*shifted by"):
        create_sampler(*arguments).sample_batch(np.arange(1))
