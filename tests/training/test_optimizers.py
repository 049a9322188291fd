import keras
import numpy as np
import pytest
import tensorflow as tf

from mscsr_tf import Soap, build_network
from mscsr_tf.specs.architecture import PRESETS
from mscsr_tf.training.recipes import RECIPES

ARCHITECTURE = PRESETS["paper-shallow"].with_overrides(width=2)


def compute_weight_updates(recipe, learning_rate, last_layer_rate, step_count=1):
    network = build_network(ARCHITECTURE)
    optimizer = RECIPES[recipe].create_per_layer_optimizer(last_layer_rate, learning_rate)
    before = network.get_weights()
    for _ in range(step_count):
        optimizer.apply([tf.ones(weight.shape) for weight in before], network.trainable_variables)
    return {
        weight.path: old - weight.numpy()
        for weight, old in zip(network.weights, before, strict=True)
    }


def test_paper_recipe_applies_equation_6_with_per_layer_rates():
    for path, update in compute_weight_updates("paper", 1e-2, 1e-3, step_count=2).items():
        rate = 1e-3 if "reconstruction" in path else 1e-2
        np.testing.assert_allclose(update, rate + (0.9 * rate + rate), rtol=1e-4)


def test_default_recipe_uses_per_layer_rates():
    for path, update in compute_weight_updates("default", 1e-2, 1e-4).items():
        if path.endswith("bias"):
            rate = 1e-4 if "reconstruction" in path else 1e-2
            np.testing.assert_allclose(update, 0.03 * rate, rtol=1e-3)
    for path, update in compute_weight_updates("default", 1e-2, 0.0).items():
        assert update.any() != ("reconstruction" in path)


def test_paper_recipe_matches_published_settings():
    recipe = RECIPES["paper"]
    assert (recipe.learning_rate, recipe.last_layer_multiplier, recipe.batch_size) == (
        1e-2,
        0.1,
        32,
    )
    samplings = [
        recipe.create_sampling_config(ARCHITECTURE.with_overrides(scale=scale))
        for scale in (2, 3, 4)
    ]
    assert [(each.patch_size, each.stride, each.max_positions) for each in samplings] == [
        (size, 10, 300_000) for size in (32, 33, 32)
    ]
    weights = build_network(
        "{5,9,13}-7-5", kernel_initializer=recipe.create_kernel_initializer()
    ).get_weights()
    assert [weight.std() for weight in weights] == pytest.approx([0.01, 0] * 5, rel=0.1)


def test_first_soap_step_is_polar_factor_of_gradient():
    gradient = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)
    variable = keras.Variable(np.zeros((4, 4), np.float32))
    Soap(learning_rate=1.0, epsilon=1e-3).apply([tf.constant(gradient)], [variable])
    left, _, right = np.linalg.svd(gradient)
    np.testing.assert_allclose(variable.numpy(), -left @ right, atol=0.05)


def test_soap_is_adam_on_vectors():
    actual, expected = (keras.Variable(np.ones(3, np.float32)) for _ in range(2))
    soap, adam = Soap(0.1), keras.optimizers.Adam(0.1, 0.95, 0.98, 1e-10)
    for gradient in np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32):
        soap.apply([tf.constant(gradient)], [actual])
        adam.apply([tf.constant(gradient)], [expected])
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-4)


@pytest.mark.parametrize(("channels", "sum_multiplier"), [(1, 0.25), (2, 1.0)])
def test_offset_share_scales_only_the_sum_of_a_luma_kernel(channels, sum_multiplier):
    gradient = np.random.default_rng(0).normal(1, size=(3, 3, channels, 4)).astype(np.float32)
    full, scaled = (keras.Variable(np.zeros_like(gradient)) for _ in range(2))
    for variable, multiplier in ((full, 1.0), (scaled, 0.25)):
        Soap(1.0, offset_share=multiplier).apply([tf.constant(gradient)], [variable])
    mean = full.numpy().mean(axis=(0, 1))
    assert np.abs(mean).min() > 1e-3
    np.testing.assert_allclose(scaled, full.numpy() - mean + sum_multiplier * mean, atol=1e-6)


def test_initial_paper_features_ignore_brightness():
    first_layer = build_network(ARCHITECTURE).get_layer("layer_0")
    features = first_layer(np.full((2, 15, 15, 1), 0.7, np.float32))
    assert np.abs(features[:, 6:-6, 6:-6]).max() < 1e-5 < np.abs(features).max()
    assert build_network("1-3").get_layer("layer_0").get_weights()[0].all()
