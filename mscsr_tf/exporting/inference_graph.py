"""The image-in, image-out graph that every export is made from.

For a luma network on RGB, the output is bicubic RGB plus the luma residual on each channel. That
equals upsampling chroma by bicubic, and needs no YCbCr: luma folds into the first kernels.
"""

import keras
import numpy as np
from keras import ops

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.resize import BICUBIC_RADIUS, compute_upsampling_kernel
from mscsr_tf.models.builder import get_architecture
from mscsr_tf.models.layers import ConvWeights, Tensor, convolve, mirror_pad
from mscsr_tf.models.lowering import Convolution, GraphOps, lower_network, run_stages
from mscsr_tf.models.naming import SKIP_LAYER
from mscsr_tf.quantization.fake_quantization import ClippedOps, FakeQuantizedOps
from mscsr_tf.specs.model_card import Ranges

INPUT_CHANNELS = {"rgb": 3, "luma": 1}
# In int8 steps. A kernel with a smaller sum is a difference filter, not an interpolator.
_MIN_INTERPOLATOR_SUM = 64


class _AnnotatedOps(FakeQuantizedOps):
    """Annotates every tensor's range for the converter, which rounds the inner kernels itself."""

    def quantize_kernel(self, kernel: Tensor) -> Tensor:
        return kernel


class InferenceGraph:
    """Maps float32 `[N,H,W,channels]` in 0 to 255 to the same, upscaled and clipped.

    Args:
        ranges: The ranges that the network was trained under, or that were calibrated for it.
        int8: Annotate the graph for conversion to int8.
        input_kind: "rgb", or "luma" for one channel in and out.
    """

    def __init__(
        self,
        network: keras.Model,
        ranges: Ranges | None,
        int8: bool = False,
        input_kind: str = "rgb",
    ) -> None:
        self._architecture = get_architecture(network)
        self.channels = INPUT_CHANNELS[input_kind]
        if self.channels < self._architecture.channels:
            raise InputError(
                "--input luma needs a luma model, such as video, but this one has channels=3."
            )
        self._stages = keras.tree.map_structure(
            lambda leaf: leaf if isinstance(leaf, str) else ops.convert_to_numpy(leaf),
            lower_network(network),
        )
        self._learned_skip = ops.convert_to_numpy(
            network.get_layer(SKIP_LAYER).get_learned_kernel()
        )
        # `[image channels, network channels]`
        self._input_matrix = np.eye(self.channels, dtype=np.float32)
        if self.channels > self._architecture.channels:
            self._input_matrix = LUMA_WEIGHTS.astype(np.float32)[:, None]
        self._int8 = int8
        self._ops = (_AnnotatedOps if int8 else ClippedOps)(ranges) if ranges else GraphOps()

    def __call__(self, image: Tensor) -> Tensor:
        scale, first_size = self._architecture.scale, self._stages[0].kernel_size
        upsamples_first = self._architecture.feature_scale > 1
        radius = max(BICUBIC_RADIUS, 0 if upsamples_first else first_size // 2)
        padded = mirror_pad(self._annotate_range(image), radius, self._annotate_range)
        convolve_image = self._make_image_convolution(padded, 2 * radius + 1, "valid")

        def upsample(kernel: np.ndarray) -> Tensor:
            bias = np.zeros(kernel.shape[-1], np.float32)
            return self._clip(convolve_image(ConvWeights(kernel, bias)))

        skip = upsample(
            compute_upsampling_kernel(scale, self.channels)
            + self._broadcast_outputs(self._input_matrix @ self._learned_skip)
        )
        if upsamples_first:
            luma = self._rearrange(upsample(self._input_matrix @ compute_upsampling_kernel(scale)))
            convolve_input = self._make_image_convolution(luma, first_size, "same")
            return self._add_residual(self._rearrange(skip), convolve_input, np.eye(1))
        return self._rearrange(self._add_residual(skip, convolve_image, self._input_matrix))

    def _add_residual(
        self, skip: Tensor, convolve_input: Convolution, input_matrix: np.ndarray
    ) -> Tensor:
        gain = input_matrix.astype(np.float32) / np.float32(255)
        *stages, last = self._stages
        # The last convolution gives 8-bit levels directly.
        last = last._replace(branches=[ConvWeights(*(255 * part for part in last.branches[0]))])
        residual = run_stages(
            [*stages, last],
            lambda weights: convolve_input(ConvWeights(gain @ weights.kernel, weights.bias)),
            self._ops,
            white_level=255,
        )
        if self.channels > self._architecture.channels:
            # A 1x1 convolution is the fastest way to copy each residual to three channels.
            copy = self._broadcast_outputs(np.eye(residual.shape[-1], dtype=np.float32))
            residual = self._annotate_range(ops.conv(residual, copy[None, None]), -128, 127)
        return self._clip(skip + residual)

    def _broadcast_outputs(self, kernel: np.ndarray) -> np.ndarray:
        """Repeat each output of a luma network's kernel for R, G and B."""
        return kernel.repeat(self.channels // self._architecture.channels, axis=-1)

    def _make_image_convolution(self, x: Tensor, size: int, padding: str) -> Convolution:
        """Applies kernels of up to `size` to an image of one or three channels."""
        if not self._int8:
            return lambda weights: convolve(
                x, _pad_weights(weights, size) if padding == "valid" else weights, padding
            )
        # XNNPACK pads every tap of an int8 kernel to 4 or 8 channels. Gathering each pixel's row of
        # neighbors into channels first, which is exact, turns `size²` thin taps into `size`.
        channels = size * x.shape[-1]
        gather = np.eye(channels, dtype=np.float32).reshape(1, size, x.shape[-1], channels)
        rows = self._annotate_range(ops.conv(x, gather, padding=padding))

        def convolve_rows(weights: ConvWeights) -> Tensor:
            kernel = round_keeping_sums(_pad_weights(weights, size).kernel)
            # A smaller kernel needs no taps for its rows of zeros.
            border = (size - len(weights.kernel)) // 2
            column = kernel.reshape(size, 1, channels, -1)[border : size - border]
            source = rows
            if border and padding == "valid":
                end = (rows.shape[1] or 0) - border
                source = self._annotate_range(rows[:, border:end])
            return convolve(source, ConvWeights(column, weights.bias), padding)

        return convolve_rows

    def _rearrange(self, phases: Tensor) -> Tensor:
        return self._annotate_range(ops.depth_to_space(phases, self._architecture.scale))

    def _annotate_range(self, x: Tensor, low: float = 0, high: float = 255) -> Tensor:
        """A tensor of whole 8-bit levels, which is in range already."""
        return self._ops.limit_range(x, low, high) if isinstance(self._ops, _AnnotatedOps) else x

    def _clip(self, x: Tensor) -> Tensor:
        # The int8 quantizer saturates for free, where a clip would fall outside XNNPACK.
        return self._annotate_range(x) if self._int8 else ops.clip(x, 0, 255)


def _pad_weights(weights: ConvWeights, size: int) -> ConvWeights:
    border = (size - len(weights.kernel)) // 2
    return ConvWeights(np.pad(weights.kernel, [(border, border)] * 2 + [(0, 0)] * 2), weights.bias)


def round_keeping_sums(kernel: np.ndarray) -> np.ndarray:
    """Round a kernel to int8 steps so that its response to a flat image is unchanged.

    Plain rounding gives each of bicubic's phases its own gain, which shows as a grid.
    """
    taps = kernel.reshape(-1, *kernel.shape[2:]).astype(np.float64)
    step = np.maximum(np.abs(taps).max(axis=(0, 1)), 1e-12) / 127
    exact = taps / step
    rounded = np.rint(exact)
    deficit = np.rint(exact.sum(axis=0)) - rounded.sum(axis=0)
    # Move the taps that were rounded furthest. The largest stay, since they set the step.
    rounding_error = np.where(np.abs(rounded) < 127, (exact - rounded) * np.sign(deficit), -np.inf)
    rank = np.argsort(np.argsort(-rounding_error, axis=0), axis=0)
    rounded += np.sign(deficit) * (rank < np.abs(deficit))
    total = rounded.sum(axis=(0, 1))
    np.divide(taps.sum(axis=(0, 1)), total, out=step, where=np.abs(total) >= _MIN_INTERPOLATOR_SUM)
    return (rounded * step).reshape(kernel.shape).astype(np.float32)
