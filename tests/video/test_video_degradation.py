import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from mscsr_tf.data import video_degradation
from mscsr_tf.data.video_degradation import compress_clip


def create_pan(frame_count, height, width):
    noise = np.random.default_rng(0).normal(size=(height, width + frame_count))
    image = (128 + 400 * gaussian_filter(noise, 2)).clip(0, 255).astype(np.uint8)
    return np.stack([image[:, index : index + width] for index in range(frame_count)])


@pytest.fixture(params=["h264", "hevc", "vp9"])
def single_codec(request, monkeypatch):
    monkeypatch.setattr(video_degradation, "_CODEC_PROBABILITIES", {request.param: 1.0})


@pytest.mark.parametrize("shape", [(1, 16, 16), (8, 17, 131), (3, 97, 16), (5, 66, 70)])
def test_compression_is_lossy_deterministic_and_silent(single_codec, shape, capfd):
    frames = create_pan(*shape)
    actual = compress_clip(frames, np.random.default_rng(2))
    assert (actual.shape, actual.dtype) == (shape, np.uint8)
    assert 0 < np.abs(actual - frames.astype(float)).mean() < 6
    np.testing.assert_array_equal(actual, compress_clip(frames, np.random.default_rng(2)))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("level", [0, 16, 255])
def test_pixel_range_is_not_converted(single_codec, level):
    frames = np.full((2, 32, 32), level, np.uint8)
    np.testing.assert_allclose(compress_clip(frames, np.random.default_rng(2)), level, atol=2)
