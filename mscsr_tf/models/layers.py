"""The Keras layers. All work on `[N,H,W,C]` tensors and use only `keras.ops`."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from mscsr_tf.imaging import resize

Tensor = Any
Shape = tuple[int | None, ...]

serializable = keras.saving.register_keras_serializable(package="mscsr")


class ConvWeights(NamedTuple):
    """One convolution as it acts at inference."""

    kernel: Tensor
    bias: Tensor


def convolve(x: Tensor, weights: ConvWeights, padding: str = "same") -> Tensor:
    return ops.add(ops.conv(x, weights.kernel, padding=padding), weights.bias)


def mirror_pad(
    x: Tensor, radius: int, annotate_range: Callable[[Tensor], Tensor] = lambda x: x
) -> Tensor:
    """Mirror the edges as MATLAB does, for any size from 1x1, with ops that XNNPACK runs.

    Args:
        annotate_range: Applied to each concatenation, whose range the int8 converter must be told.
    """
    for ring, axis in product(range(radius), (1, 2)):
        # Where the size is known, count from the start: the GPU delegate wants no negative start.
        last = (x.shape[axis] or 0) - 1 - 2 * ring
        before, after = (
            x[(slice(None),) * axis + (slice(index, index + 1 or None),)]
            for index in (2 * ring, last)
        )
        x = annotate_range(ops.concatenate([before, x, after], axis=axis))
    return x


def _subtract_mean(kernel: Tensor) -> Tensor:
    return kernel - ops.mean(kernel, axis=(0, 1), keepdims=True)


def _clone_initializer(initializer: Any) -> Any:
    """A copy. One unseeded initializer would draw the same numbers for every kernel."""
    return keras.initializers.get(keras.initializers.serialize(keras.initializers.get(initializer)))


@keras.saving.register_keras_serializable(package="mscsr", name="BlindToBrightness")
class ZeroMeanGlorotUniform(keras.initializers.GlorotUniform):
    """Glorot's kernels minus their spatial means, so that features ignore brightness."""

    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        kernel = super().__call__(shape, dtype)
        # A single tap would be left at zero, where a ReLU has no gradient.
        return kernel if shape[0] == 1 else _subtract_mean(kernel)


# The class names of layers with weights are paths inside `model.keras`.
class _ZeroSumConv2D(keras.layers.Conv2D):
    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        return ops.conv(mirror_pad(inputs, self.kernel_size[0] // 2), _subtract_mean(kernel))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.filters)


@serializable
class CompetitiveBlock(keras.layers.Layer):
    """The multi-scale competitive module of Sensors 2018, 18(3), 789, doi:10.3390/s18030789.

    Equations 2 and 3: `y[i] = max over k of (W_k * x + B_k)[i]`, for each filter size k.
    Maps `[N,H,W,C]` to `[N,H,W,filters]`.

    Args:
        filters: Channels of each convolution, and of the output.
        kernel_sizes: The odd filter sizes that compete.
        batch_norm: Normalize each convolution before the maximum (section 5.3).
        zero_sum: Use kernels that sum to zero, no biases and mirrored edges, so that a flat input
            gives zeros. Otherwise the edges are padded with zeros, as in the paper.
    """

    def __init__(
        self,
        filters: int,
        kernel_sizes: Sequence[int],
        batch_norm: bool = False,
        zero_sum: bool = False,
        kernel_initializer: Any = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not kernel_sizes or any(size < 1 or size % 2 == 0 for size in kernel_sizes):
            raise ValueError(f"Expected odd kernel sizes, received {list(kernel_sizes)}.")
        self.filters = filters
        self.kernel_sizes = tuple(sorted(kernel_sizes))
        self.batch_norm = batch_norm
        self.zero_sum = zero_sum
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.convolutions = [
            (_ZeroSumConv2D if zero_sum else keras.layers.Conv2D)(
                filters,
                size,
                padding="same",
                use_bias=not zero_sum,
                kernel_initializer=_clone_initializer(self.kernel_initializer),
                dtype=self.dtype_policy,
                name=f"size_{size}",
            )
            for size in self.kernel_sizes
        ]
        # Keras shares the statistics between devices only on TensorFlow, and refuses elsewhere.
        synchronized = keras.backend.backend() == "tensorflow"
        self.norms = [
            keras.layers.BatchNormalization(
                momentum=0.9,
                synchronized=synchronized,
                dtype=self.dtype_policy,
                name=f"norm_{size}",
            )
            for size in self.kernel_sizes
            if batch_norm
        ]

    def build(self, input_shape: Shape) -> None:
        for convolution in self.convolutions:
            convolution.build(input_shape)
        for norm in self.norms:
            norm.build(self.compute_output_shape(input_shape))

    def compute_branch_outputs(self, x: Tensor, training: bool | None = None) -> Tensor:
        """`W_k * x + B_k` for each kernel size k: `[N,H,W,sizes,filters]`, smallest first."""
        maps = [convolution(x) for convolution in self.convolutions]
        if self.batch_norm:
            maps = [norm(z, training=training) for norm, z in zip(self.norms, maps, strict=True)]
        joined = ops.concatenate(maps, axis=-1)
        return ops.reshape(joined, (*ops.shape(joined)[:-1], len(maps), self.filters))

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        return ops.max(self.compute_branch_outputs(x, training), axis=-2)

    def get_folded_branches(self) -> list[ConvWeights]:
        """Each size as a plain convolution, smallest first, with batch norm folded in."""
        folded = []
        for index, convolution in enumerate(self.convolutions):
            kernel, bias = convolution.kernel, convolution.bias
            if self.zero_sum:
                kernel, bias = _subtract_mean(kernel), ops.zeros(self.filters)
            if self.batch_norm:
                norm = self.norms[index]
                gain = norm.gamma * ops.rsqrt(norm.moving_variance + norm.epsilon)
                kernel, bias = kernel * gain, (bias - norm.moving_mean) * gain + norm.beta
            folded.append(ConvWeights(kernel, bias))
        return folded

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.filters)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "filters": self.filters,
            "kernel_sizes": self.kernel_sizes,
            "batch_norm": self.batch_norm,
            "zero_sum": self.zero_sum,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
        }


@serializable
class NearIdentity(keras.layers.Layer):
    """`relu(x + W * x + B)`: one convolution with ReLU, learned as a change to the identity.

    B is never positive, so zeros stay zeros. After a zero-sum block, that keeps flat areas flat
    and makes the zero padding at the borders look like more of a flat area.
    """

    # Features are small differences of pixels in 0 to 1, so biases must move slowly.
    BIAS_UNIT = 0.1

    def __init__(
        self, kernel_size: int | Sequence[int] = 3, kernel_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_size = (kernel_size,) * 2 if isinstance(kernel_size, int) else (*kernel_size,)
        self.kernel_initializer = _clone_initializer(
            kernel_initializer or keras.initializers.VarianceScaling(0.1)
        )

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1]
        self.kernel = self.add_weight(
            name="kernel",
            shape=(*self.kernel_size, channels, channels),
            initializer=self.kernel_initializer,
        )
        # Not zero, where the absolute value has no gradient.
        self.threshold = self.add_weight(
            name="threshold", shape=(channels,), initializer=keras.initializers.Constant(1e-3)
        )

    def get_folded_weights(self) -> ConvWeights:
        identity = np.zeros(self.kernel.shape, np.float32)
        height, width = self.kernel_size
        identity[height // 2, width // 2] = np.eye(identity.shape[-1])
        kernel = self.kernel + ops.cast(identity, self.kernel.dtype)
        return ConvWeights(kernel, -self.BIAS_UNIT * ops.abs(self.threshold))

    def call(self, x: Tensor) -> Tensor:
        return ops.relu(convolve(x, self.get_folded_weights()))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "kernel_size": self.kernel_size,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
        }


@serializable
class Bicubic(keras.layers.Layer):
    """MATLAB's bicubic upsampling of `[N,H,W,C]` in 0 to 1, clipped to that range.

    Args:
        learned: Add a learned zero-sum kernel to bicubic's, which costs nothing at inference.
            It starts at zero.
    """

    def __init__(self, scale: int, learned: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.learned = learned

    def build(self, input_shape: Shape) -> None:
        self.channels = input_shape[-1] or 1
        if self.learned:
            shape = resize.compute_upsampling_kernel(self.scale, self.channels).shape
            self.kernel = self.add_weight(name="kernel", shape=shape, initializer="zeros")

    def get_learned_kernel(self) -> Tensor:
        """What is added to bicubic's kernel: `[5,5,C,scale²·C]`."""
        if self.learned:
            return _subtract_mean(self.kernel)
        return ops.zeros(resize.compute_upsampling_kernel(self.scale, self.channels).shape)

    def upsample(self, x: Tensor, kernel: Tensor) -> Tensor:
        phases = ops.conv(mirror_pad(x, resize.BICUBIC_RADIUS), ops.cast(kernel, x.dtype))
        return ops.depth_to_space(phases, self.scale)

    def call(self, x: Tensor) -> Tensor:
        kernel = resize.compute_upsampling_kernel(self.scale, self.channels)
        return ops.clip(self.upsample(x, ops.add(kernel, self.get_learned_kernel())), 0, 1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale, "learned": self.learned}


@serializable
class DepthToSpace(keras.layers.Layer):
    """Maps `[N,H,W,scale²·C]` to `[N,scale·H,scale·W,C]`."""

    def __init__(self, scale: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, x: Tensor) -> Tensor:
        return ops.depth_to_space(x, self.scale)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale}
