import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import compute_absolute_difference, create_noise
from scipy.signal import correlate

from mscsr_tf import CompetitiveBlock
from mscsr_tf.imaging import resize
from mscsr_tf.models.layers import Bicubic, DepthToSpace, NearIdentity, mirror_pad
from mscsr_tf.models.prediction import to_input_batch

X = np.random.default_rng(0).normal(size=(1, 9, 8, 2)).astype(np.float32)


def create_block_and_branch_outputs():
    block = CompetitiveBlock(4, (3, 5, 7))
    block.build(X.shape)
    rng = np.random.default_rng(1)
    block.set_weights(
        [rng.normal(0, 1 / len(weight), weight.shape) for weight in block.get_weights()]
    )
    weights, branch_outputs = block.get_weights(), []
    for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
        padded = np.pad(X[0], [(len(kernel) // 2,) * 2] * 2 + [(0, 0)])
        branch_outputs.append(
            np.dstack([correlate(padded, kernel[..., i], "valid") for i in range(4)]) + bias
        )
    return block, np.array(branch_outputs)


def test_block_equals_numpy_maxout():
    block, branch_outputs = create_block_and_branch_outputs()
    assert set(branch_outputs.argmax(axis=0).ravel()) == {0, 1, 2}
    np.testing.assert_allclose(block(X)[0], branch_outputs.max(axis=0), atol=1e-5)


@pytest.mark.parametrize("branch_index", range(3))
def test_gradient_reaches_only_the_maximal_branch(branch_index):
    block, branch_outputs = create_block_and_branch_outputs()
    y, x, channel = np.argwhere(branch_outputs.argmax(axis=0) == branch_index)[0]
    with tf.GradientTape() as tape:
        value = block(X)[0, y, x, channel]
    gradients = tape.gradient(value, [convolution.kernel for convolution in block.convolutions])
    reached = np.array([np.any(gradient, axis=(0, 1, 2)) for gradient in gradients])
    assert np.argwhere(reached).tolist() == [[branch_index, channel]]


def test_branches_get_different_initial_weights():
    block = CompetitiveBlock(4, (3, 5), kernel_initializer=keras.initializers.RandomNormal())
    block.build(X.shape)
    small, large = (convolution.kernel.numpy().ravel() for convolution in block.convolutions)
    assert not np.allclose(small, large[: len(small)])


def test_even_kernel_size_raises_error():
    with pytest.raises(ValueError, match=r"Expected odd kernel sizes, received \[3, 4\]"):
        CompetitiveBlock(4, (3, 4))


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (7, 3)])
def test_mirror_pad_equals_numpy(shape):
    x = create_noise(1, *shape, 1).astype(np.float32)
    pad_dynamic_shape = tf.function(
        lambda x: mirror_pad(x, 3), input_signature=[tf.TensorSpec([1, None, None, 1])]
    )
    expected = np.pad(x, [(0, 0), (3, 3), (3, 3), (0, 0)], "symmetric")
    assert np.array_equal(mirror_pad(x, 3), expected)
    assert np.array_equal(pad_dynamic_shape(x), expected)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("scale", "learned"), [(2, False), (3, True), (4, False)])
def test_new_bicubic_layer_equals_resize(scale, learned, channels):
    image = create_noise(5, 7, channels)
    expected = resize.resize_bicubic(image, 5 * scale, 7 * scale).clip(0, 255)
    actual = 255 * Bicubic(scale, learned)(to_input_batch([image]))[0].numpy()
    assert compute_absolute_difference(actual, expected).max() < 1e-3


def test_learned_skip_changes_detail_but_not_flat_colors():
    layer, lr = Bicubic(2, learned=True), to_input_batch([create_noise(5, 7, 3)])
    initial = layer(lr)
    layer.set_weights([np.random.default_rng(0).normal(0.1, 0.1, layer.kernel.shape)])
    assert compute_absolute_difference(layer(lr), initial).mean() > 0.01
    color = np.float32([0.1, 0.9, 0.4])
    assert np.abs(layer(np.tile(color, (1, 3, 4, 1))) - color).max() < 1e-5


def test_depth_to_space_reads_channels_as_row_column_color():
    x = create_noise(2, 4, 5, 3 * 3 * 3).astype(np.float32)
    expected = x.reshape(2, 4, 5, 3, 3, 3).transpose(0, 1, 3, 2, 4, 5).reshape(2, 12, 15, 3)
    np.testing.assert_array_equal(DepthToSpace(3)(x), expected)


@pytest.mark.parametrize("kernel_shape", [(3, 3), (1, 3), (3, 1)])
def test_near_identity_adds_input_before_relu_and_keeps_zeros(kernel_shape):
    kernel = np.random.default_rng(2).normal(size=(*kernel_shape, 2, 2))
    threshold = np.array([-2.0, 1.0])
    layer = NearIdentity(kernel_shape)
    layer.build(X.shape)
    layer.set_weights([kernel, threshold])
    padded = np.pad(X[0], [*[(size // 2, size // 2) for size in kernel_shape], (0, 0)])
    residual = np.dstack([correlate(padded, kernel[..., i], "valid") for i in range(2)])
    expected = np.maximum(X[0] + residual - 0.1 * np.abs(threshold), 0)
    np.testing.assert_allclose(layer(X)[0], expected, atol=1e-5)
    assert not np.any(layer(np.zeros_like(X)))
