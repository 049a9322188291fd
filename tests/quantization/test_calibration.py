import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import compute_absolute_difference, create_random_network, load_photo_crop
from training_helpers import LUMA, RGB, for_each_architecture

from mscsr_tf.models.prediction import to_input_batch
from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.equalization import equalize_channels
from mscsr_tf.quantization.fake_quantization import Int8Network


@for_each_architecture
def test_equalization_keeps_output_and_takes_square_root_of_peak_ratios(architecture):
    network = create_random_network(architecture)
    lr = to_input_batch([load_photo_crop(14, 15)[..., : architecture.channels]])
    first_layer = keras.Model(network.input, network.get_layer("layer_0").output)
    output, peaks = network(lr), np.abs(first_layer(lr)).max(axis=(0, 1, 2))
    equalize_channels(network, [lr])
    assert compute_absolute_difference(network(lr), output).max() < 1e-5
    expected = np.minimum(np.sqrt(peaks * peaks.max()), 4 * peaks)
    np.testing.assert_allclose(np.abs(first_layer(lr)).max(axis=(0, 1, 2)), expected, rtol=1e-3)


@pytest.mark.parametrize("architecture", [RGB, LUMA], ids=["rgb", "luma"])
def test_calibrated_network_stays_close_to_float_and_trains_every_weight(architecture):
    network = create_random_network(architecture)
    images = [
        load_photo_crop(*shape)[..., : architecture.channels] for shape in ((24, 25), (9, 30))
    ]
    lr = to_input_batch(images[:1])
    expected = network(lr)
    ranges = calibrate_ranges(network, images)
    for low, high in ranges.values():
        zero_point = -255 * low / (high - low)
        assert zero_point == pytest.approx(round(zero_point))
    with tf.GradientTape() as tape:
        actual = Int8Network(network, ranges)(lr)
        loss = tf.reduce_sum(actual**2)
    assert 0 < 255 * compute_absolute_difference(actual, expected).mean() < 0.5
    assert all(np.any(gradient) for gradient in tape.gradient(loss, network.trainable_variables))


def test_flat_calibration_image_gives_nonempty_ranges():
    ranges = calibrate_ranges(create_random_network(RGB), [np.zeros((8, 8, 3), np.uint8)])
    assert min(high - low for low, high in ranges.values()) > 5e-4
