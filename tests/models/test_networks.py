import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    compute_absolute_difference,
    create_noise,
    create_random_network,
    load_photo_crop,
)
from training_helpers import RGB, for_each_architecture

from mscsr_tf import InputError, build_network
from mscsr_tf.models.builder import get_architecture
from mscsr_tf.models.lowering import GraphOps, call_lowered
from mscsr_tf.models.prediction import predict_images, to_input_batch
from mscsr_tf.specs.architecture import PRESETS, find_architecture


@pytest.mark.parametrize("name", [*PRESETS, "9-5-5"])
def test_built_network_matches_its_architecture(name):
    network, architecture = build_network(name), find_architecture(name)
    kernels = [weight for weight in network.get_weights() if weight.ndim == 4]
    assert sum(kernel.size for kernel in kernels) == architecture.weight_count
    assert get_architecture(network) == architecture


@for_each_architecture
def test_get_architecture_inverts_build_network_after_reload(architecture, tmp_path):
    build_network(architecture).save(tmp_path / "a.keras")
    assert get_architecture(keras.saving.load_model(tmp_path / "a.keras")) == architecture


def test_get_architecture_rejects_other_models():
    with pytest.raises(InputError, match="build_network"):
        get_architecture(keras.Sequential([keras.layers.Conv2D(1, 1)]))


def test_scale_and_channels_override_architecture():
    network = build_network(RGB, scale=4, channels=1)
    assert network(np.zeros((1, 2, 3, 1))).shape == (1, 8, 12, 1)


@for_each_architecture
def test_lowered_graph_equals_layers(architecture):
    network = create_random_network(architecture)
    lr = to_input_batch([load_photo_crop(14, 15)[..., : architecture.channels]])
    assert compute_absolute_difference(network(lr), network.get_layer("bicubic")(lr)).mean() > 1e-4
    assert (
        compute_absolute_difference(call_lowered(network, lr, GraphOps()), network(lr)).max() < 1e-5
    )


@for_each_architecture
def test_margin_covers_receptive_field(architecture):
    network, margin, scale = (
        create_random_network(architecture),
        architecture.margin,
        architecture.scale,
    )
    size = 2 * margin + 5
    lr = tf.constant(to_input_batch(create_noise(4, size, size, architecture.channels)) / 2 + 0.25)
    with tf.GradientTape() as tape:
        tape.watch(lr)
        center = slice(size // 2 * scale, (size // 2 + 1) * scale)
        value = tf.reduce_sum(network(lr)[:, center, center])
    positions = np.argwhere(np.any(tape.gradient(value, lr), axis=(0, 3)))
    radius = np.abs(positions - size // 2).max()
    # The paper's form rounds its margin up to whole input pixels.
    assert margin - (architecture.form == "paper") <= radius <= margin


def test_predict_images_keeps_order_across_shapes_and_bit_depths():
    images = [create_noise(4, 5, 3), create_noise(6, 2, 3), create_noise(4, 5, 3, seed=1)]
    outputs = predict_images(lambda lr: lr, [*images, images[0] * np.uint16(257)])
    for actual, expected in zip(outputs, [*images, images[0]], strict=True):
        assert compute_absolute_difference(actual, expected).max() < 1e-3
