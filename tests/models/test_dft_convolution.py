import numpy as np
import pytest
import tensorflow as tf
from helpers import compute_absolute_difference, create_noise, create_random_network
from scipy.signal import correlate

from mscsr_tf.models.dft_convolution import DftOps, _PatchDft
from mscsr_tf.models.layers import ConvWeights
from mscsr_tf.models.lowering import call_lowered
from mscsr_tf.specs.architecture import PRESETS


@pytest.fixture
def always_use_dft(monkeypatch):
    monkeypatch.setattr(_PatchDft, "is_faster_than_direct", lambda *_, **__: True)


@pytest.mark.parametrize("seed", range(12))
def test_matches_scipy_correlation_with_zero_padding(seed, always_use_dft):
    rng = np.random.default_rng(seed)
    batch_size, patch_size, channels, filters = rng.integers(1, (4, 14, 4, 4))
    size, max_size = np.sort(rng.choice([1, 3, 5, 9], 2))
    x, kernel, bias = (
        rng.normal(size=shape).astype(np.float32)
        for shape in (
            (batch_size, patch_size, patch_size, channels),
            (size, size, channels, filters),
            filters,
        )
    )
    padded = np.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
    maps = [correlate(padded, each[None], "valid") for each in np.moveaxis(kernel, -1, 0)]
    result = DftOps("float32").make_convolution(x, max_size)(ConvWeights(kernel, bias))
    assert compute_absolute_difference(result, np.concatenate(maps, axis=-1) + bias).max() < 1e-4


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.15)])
def test_gradients_match_direct_convolution(dtype, tolerance, always_use_dft):
    network = create_random_network(PRESETS["paper-deep"].with_overrides(scale=3, width=4))
    lr, hr = (tf.constant(create_noise(3, size, size, 1) / 255, tf.float32) for size in (6, 18))

    def compute_gradients(model):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(lr) - hr) ** 2)
        return tape.gradient(loss, network.trainable_variables)

    actual = compute_gradients(lambda lr: call_lowered(network, lr, DftOps(dtype)))
    for a, b in zip(actual, compute_gradients(network), strict=True):
        assert np.linalg.norm(a - b) < tolerance * np.linalg.norm(b)


@pytest.mark.parametrize(
    ("kernel_shape", "batch_size", "expected"),
    [
        ((7, 7, 64, 64), 16, True),
        ((7, 7, 64, 64), 1, False),
        ((3, 3, 64, 64), 16, False),
        ((7, 7, 64, 1), 16, False),
        ((13, 13, 1, 64), 16, False),
        ((15, 15, 1, 64), 16, True),
        ((7, 7, 512, 512), 16, False),
    ],
)
def test_dft_is_chosen_only_if_faster_and_within_memory_limit(kernel_shape, batch_size, expected):
    assert _PatchDft(36, 39, "float32").is_faster_than_direct(kernel_shape, batch_size) == expected
