import keras
import numpy as np
import pytest
from helpers import create_vgg16_tensors, load_photo_crop
from keras import ops
from safetensors.numpy import save_file
from scipy import ndimage

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.perceptual import compute_dists, compute_lpips
from mscsr_tf.evaluation.vgg import compute_features, load_vgg16_weights

METRICS = [compute_lpips, compute_dists]


@pytest.fixture
def weights(small_vgg16):
    return load_vgg16_weights()


@pytest.fixture
def images():
    return (load_photo_crop(33, 36)[None] / 255).astype(np.float32)


def convolve(image, kernel, bias):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1)
    )
    return np.einsum("hwiyx,yxio->hwo", windows, kernel) + bias


def compute_gradient(function, x):
    if keras.backend.backend() == "jax":
        import jax

        return np.asarray(jax.jit(jax.grad(function))(x))
    import tensorflow as tf

    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = function(x)
    return tape.gradient(value, x).numpy()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_weights_of_any_float_dtype_load_as_float32_hwio(small_vgg16, dtype):
    tensors = create_vgg16_tensors(5, np.dtype(dtype))
    save_file(tensors, small_vgg16)
    weights = load_vgg16_weights()
    assert len(weights) == 13
    assert {array.dtype.name for layer in weights for array in layer} == {"float32"}
    assert weights[0][0][0, 1, 2, 4] == np.float32(tensors["features.0.weight"][4, 2, 0, 1])


def test_invalid_weight_files_raise_input_error(small_vgg16):
    tensors = create_vgg16_tensors()
    save_file({**tensors, "features.5.bias": np.zeros(3, np.float32)}, small_vgg16)
    with pytest.raises(InputError, match="conv2_1 has kernel shape"):
        load_vgg16_weights()
    del tensors["features.28.bias"]
    save_file(tensors, small_vgg16)
    with pytest.raises(InputError, match=r"features\.28\.bias"):
        load_vgg16_weights()
    small_vgg16.write_bytes(b"not safetensors")
    with pytest.raises(InputError, match="cannot read VGG16 weights"):
        load_vgg16_weights()


@pytest.mark.parametrize("pooling", ["max", "l2"])
def test_features_match_numpy(weights, images, pooling):
    x = (images[0] - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    relu1_2 = convolve(convolve(x, *weights[0]).clip(0), *weights[1]).clip(0)
    if pooling == "max":
        pooled = relu1_2[:32].reshape(16, 2, 18, 2, -1).max(axis=(1, 3))
    else:
        window = np.outer([1, 2, 1], [1, 2, 1])[..., None] / 16
        pooled = np.sqrt(ndimage.correlate(relu1_2**2, window, mode="constant")[::2, ::2])
    # Deeper layers have no weights here, so computing one would raise.
    actual = compute_features(
        weights[:3] + [(None, None)] * 10, images, ["conv2_1", "relu1_2"], pooling
    )
    np.testing.assert_allclose(actual[0][0], convolve(pooled, *weights[2]), atol=1e-4)
    np.testing.assert_allclose(actual[1][0], relu1_2, atol=1e-4)


def test_unknown_layer_name_raises_error(weights, images):
    with pytest.raises(ValueError, match="conv1_3"):
        compute_features(weights, images, ["conv1_3"])


@pytest.mark.parametrize("metric", METRICS)
def test_metric_is_zero_for_equal_images_and_grows_with_blur(weights, images, metric):
    blurred = np.concatenate([ndimage.gaussian_filter(images, (0, s, s, 0)) for s in (0, 0.6, 2)])
    originals = np.repeat(images, 3, axis=0)
    distances = np.asarray(metric(weights, blurred, originals))
    assert distances[0] == 0
    assert (np.diff(distances) > 0).all()
    np.testing.assert_allclose(metric(weights, blurred, images), distances, atol=1e-6)
    np.testing.assert_allclose(metric(weights, originals, blurred), distances, rtol=1e-5)
    np.testing.assert_allclose(metric(weights, blurred, originals, "bfloat16"), distances, rtol=0.2)


@pytest.mark.parametrize("metric", METRICS)
def test_gradient_is_finite_on_flat_images(weights, metric):
    # The negative bias makes every channel of relu5_3 zero.
    weights[-1] = weights[-1][0], weights[-1][1] - 100
    weights = [tuple(map(ops.convert_to_tensor, layer)) for layer in weights]
    flat = np.ones((3, 16, 16, 3), np.float32) * np.float32([0, 0.5, 1])[:, None, None, None]
    gradient = compute_gradient(lambda x: ops.sum(metric(weights, x, flat[::-1])), flat)
    assert np.isfinite(gradient).all()
    assert gradient[0].any()
