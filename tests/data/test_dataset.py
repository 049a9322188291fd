import numpy as np
import pytest
from helpers import load_photo_crop, save_image
from training_helpers import LUMA, RGB

from mscsr_tf import InputError
from mscsr_tf.data.dataset import list_records, split_train_validation
from mscsr_tf.data.image_cache import ImageCache
from mscsr_tf.data.provenance import describe_data_directory
from mscsr_tf.data.validation import create_validation_pairs


def test_split_keeps_whole_images_apart(training_images):
    train, validation = split_train_validation(
        list_records([training_images, training_images], 8, 2)
    )
    assert (len(train), len(validation), len({*train, *validation})) == (5, 1, 6)
    with pytest.raises(InputError, match="--validation"):
        split_train_validation(validation)


def test_image_cache_evicts_least_recently_used(training_images):
    first, *others = list_records([training_images], 8, 2)
    cache = ImageCache(channels=3, scale=2, max_pixels=2 * 72 * 80)
    cached = cache.get_pixels(first)
    cache.get_pixels(others[0])
    assert cache.get_pixels(first) is cached
    assert all(map(cache.get_pixels, others))
    assert cache.get_pixels(first) is not cached


@pytest.mark.parametrize("architecture", [LUMA, RGB.with_overrides(scale=2)], ids=["luma", "rgb"])
def test_each_validation_quarter_gets_its_own_random_degradation(tmp_path, architecture):
    quarter = load_photo_crop(40, 48)[..., : architecture.channels]
    path = save_image(np.tile(quarter, (2, 2, 1)).squeeze(), tmp_path / "a.png")
    records = list_records([path], 8, 2)
    assert len(create_validation_pairs(records, architecture, "bicubic")) == 1
    pairs = create_validation_pairs(records, architecture, "mixed")
    np.testing.assert_array_equal([hr for _, hr in pairs], [quarter] * 4)
    assert len({lr.tobytes() for lr, _ in pairs}) > 1


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_sources_file_licenses_are_counted(tmp_path, encoding, delimiter):
    content = "License ,file\r\nCC0,a\r\nCC BY 4.0,b\r\n,\r\nCC0,c\r\n,d\r\n"
    (tmp_path / "sources.csv").write_text(content.replace(",", delimiter), encoding, newline="")
    assert describe_data_directory(tmp_path) == (
        f"{tmp_path.name}: 4 images, credited in sources.csv. "
        "CC0 (2); CC BY 4.0 (1); no license stated (1)."
    )


@pytest.mark.parametrize("content", ["", "file,license\n", "file,url\na,b\n"])
def test_sources_file_without_licenses_is_ignored(tmp_path, content):
    (tmp_path / "sources.csv").write_text(content)
    assert describe_data_directory(tmp_path) is None
