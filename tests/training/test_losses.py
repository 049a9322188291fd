import numpy as np
import pytest
import tensorflow as tf

from mscsr_tf import patch_rms
from mscsr_tf.specs.training_config import LOSS_NAMES
from mscsr_tf.training.losses import LOSSES


def test_patch_rms_ignores_overshoot_of_white():
    hr = np.float32([0.5, 1.0]).reshape(2, 1, 1, 1)
    np.testing.assert_allclose(patch_rms(hr, tf.constant(hr + 0.25)), [0.25, 0], atol=1.1e-3)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", LOSS_NAMES)
def test_loss_of_gray_errors_equals_closed_form(name, channels):
    errors = np.float32([0.3, -0.4, 0, 0]).reshape(1, 2, 2, 1).repeat(channels, axis=3)
    expected = {
        "patch_rms": np.sqrt(0.25 / 4 + 1e-6),
        "squared_error": 0.25 / 8,
        "l1": 0.7 / 4,
        "charbonnier": (0.7 + 2e-3) / 4,
    }
    actual = LOSSES[name](tf.fill(errors.shape, 0.5), tf.constant(0.5 + errors))
    np.testing.assert_allclose(actual, [expected[name]], rtol=1e-4)


def test_patch_rms_weights_chroma_by_half():
    hr = tf.fill((1, 2, 2, 3), 0.5)
    # JFIF's Y, Cb and Cr of pure red.
    expected = 0.4 * np.sqrt(0.299**2 + (0.168736**2 + 0.5**2) / 2)
    np.testing.assert_allclose(patch_rms(hr, hr + np.float32([0.4, 0, 0])), [expected], rtol=1e-3)
