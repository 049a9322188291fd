"""`upscale_frames`."""

from fractions import Fraction
from itertools import count, islice

import av
import numpy as np
import pytest
from helpers import load_photo_crop
from PIL import Image

from mscsr_tf import InputError, Upscaler, upscale_frames


@pytest.mark.parametrize("threads", [1, 3])
def test_frames_match_upscaler_in_order(threads):
    upscaler = Upscaler("fast", 2, threads=threads)
    frames = [load_photo_crop(16, 24, left=10 * index) for index in range(12)]
    np.testing.assert_array_equal(
        list(upscale_frames(iter(frames), upscaler)), list(map(upscaler, frames))
    )


def test_endless_iterator_with_reused_buffer():
    buffer = np.zeros((8, 8), np.uint8)

    def generate_frames():
        for index in count():
            buffer[...] = index
            yield buffer

    frames = islice(upscale_frames(generate_frames(), Upscaler("bicubic", threads=2)), 10)
    assert [frame[0, 0] for frame in frames] == list(range(10))
    assert buffer[0, 0] <= 10 + 2 * 2


def test_pillow_images_and_width():
    (actual,) = upscale_frames(
        [Image.fromarray(load_photo_crop(10, 20))], Upscaler("bicubic"), width=50
    )
    assert actual.size == (50, 25)


@pytest.mark.parametrize("model", ["paper-shallow", "fast"])
@pytest.mark.parametrize(
    "pixel_format", ["yuv420p", "yuvj420p", "nv12", "yuv422p10le", "yuv444p12le", "gray", "bgra"]
)
def test_video_frame_keeps_format_and_timestamp(pixel_format, model):
    pixels = np.array(
        Image.fromarray(load_photo_crop(8, 8)).resize((32, 32), Image.Resampling.BICUBIC)
    )
    frame = av.VideoFrame.from_ndarray(pixels).reformat(format=pixel_format)
    frame.pts, frame.time_base = 7, Fraction(1, 25)
    (actual,) = upscale_frames([frame], Upscaler(model, 2))
    assert (actual.format.name, actual.width, actual.time) == (pixel_format, 64, 0.28)
    expected = frame.to_ndarray(width=64, height=64, format="rgb24")
    assert np.abs(actual.to_ndarray(format="rgb24") - expected.astype(int)).mean() < 4


def test_invalid_frame_raises_error():
    with pytest.raises(InputError, match="received str"):
        list(upscale_frames(["frame.png"], Upscaler("bicubic")))


def test_default_model_is_video():
    frame = load_photo_crop(24, 24)[..., 1]
    (actual,) = upscale_frames([frame])
    np.testing.assert_array_equal(actual, Upscaler("video", 2)(frame))


def test_palette_frame_becomes_rgba():
    palette = np.tile(np.uint8([255, 200, 100, 50]), (256, 1))
    frame = av.VideoFrame.from_ndarray((np.zeros((8, 8), np.uint8), palette), format="pal8")
    (actual,) = upscale_frames([frame], Upscaler("bicubic"))
    assert (actual.format.name, actual.colorspace) == ("rgba", 0)
    np.testing.assert_array_equal(actual.to_ndarray(), np.full((16, 16, 4), [200, 100, 50, 255]))
