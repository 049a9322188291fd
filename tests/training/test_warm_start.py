import numpy as np
import pytest
from helpers import compute_absolute_difference, create_random_network, load_photo_crop
from training_helpers import ALTERNATING, LUMA, RGB, assert_equal_arrays, read_log

from mscsr_tf import Upscaler, build_network, load_model
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.models.prediction import to_input_batch
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.training.warm_start import transfer_weights

# Away from black and white, where the skip connection clips.
LR = 0.25 + to_input_batch([load_photo_crop(20, 20)]) / 2


def create_networks(architecture, **overrides):
    source, target = (
        create_random_network(architecture),
        build_network(architecture.with_overrides(**overrides)),
    )
    if architecture.learned_skip:
        skip = source.get_layer("bicubic")
        skip.set_weights([skip.get_weights()[0] / 10])
    transfer_weights(source, target)
    return source, target


@pytest.mark.parametrize("architecture", [RGB, LUMA, ALTERNATING], ids=str)
def test_expanded_network_starts_with_same_output(architecture):
    overrides = {"width": architecture.width + 3, "depth": architecture.depth + 2}
    source, target = create_networks(architecture, learned_skip=True, **overrides)
    lr = LR[..., : architecture.channels]
    assert target.count_params() > source.count_params()
    assert 255 * compute_absolute_difference(target(lr), source(lr)).max() < 0.05


def test_rgb_network_from_luma_computes_same_luma():
    source, target = create_networks(RGB.with_overrides(channels=1), channels=3)
    expected = source(LR @ LUMA_WEIGHTS[:, None])
    assert compute_absolute_difference(target(LR) @ LUMA_WEIGHTS[:, None], expected).max() < 1e-5
    assert np.ptp(target(LR[..., [1, 1, 1]]), axis=-1).max() < 1e-5


def test_luma_network_from_rgb_computes_same_luma_of_gray():
    source, target = create_networks(RGB, channels=1)
    expected = source(LR[..., [1, 1, 1]]) @ LUMA_WEIGHTS[:, None]
    assert compute_absolute_difference(target(LR[..., 1:2]), expected).max() < 1e-5


def test_warm_start_crosses_scale_and_channels_and_trains_for_int8(
    mscsr, training_images, tiny_run, tmp_path
):
    options = ["--from", tiny_run, "--scale", 4, "--channels", 1, "--int8", "--epochs", 2]
    assert (
        mscsr("train", *options, "--patch", 12, "--data", training_images, "-o", tmp_path)[0] == 0
    )
    first_row, card = read_log(tmp_path)[0], read_card(tmp_path)
    assert float(first_row["psnr"]) > float(first_row["bicubic_psnr"])
    assert (card.architecture.scale, card.architecture.channels) == (4, 1)
    assert (card.precision, len(card.training)) == ("int8", 2)
    np.testing.assert_array_equal(
        Upscaler(tmp_path)(load_photo_crop(9, 9)),
        Upscaler(tmp_path / "int8.tflite")(load_photo_crop(9, 9)),
    )


@pytest.mark.usefixtures("skip_conversion")
def test_fine_tuning_never_ends_worse_than_its_start(mscsr, training_images, tmp_path):
    options = ["--from", "fast", "--learning-rate", 10, "--steps", 2, "--patch", 8]
    assert mscsr("train", *options, "--data", training_images, "-o", tmp_path)[0] == 0
    first_row, *other_rows = read_log(tmp_path)
    assert max(float(row["psnr"]) for row in other_rows) < float(first_row["psnr"])
    assert_equal_arrays(load_model(tmp_path).get_weights(), load_model("fast", 2).get_weights())
    assert read_card(tmp_path).precision == "int8"
