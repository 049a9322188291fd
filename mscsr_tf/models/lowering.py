"""The network as convolutions, additions and ReLUs alone, which int8 runtimes fuse.

Competition is lowered exactly: `max(a, b) = a + relu(b - a)`, where `b - a` is one convolution
with the padded kernels subtracted. For three sizes it is `a + relu((b - a) + relu(c - b))`.
"""

from collections.abc import Callable
from functools import partial, singledispatch
from itertools import pairwise
from typing import Literal, NamedTuple

import keras
from keras import ops

from mscsr_tf.models.builder import get_architecture, list_stage_layers
from mscsr_tf.models.layers import (
    CompetitiveBlock,
    ConvWeights,
    NearIdentity,
    Tensor,
    convolve,
    mirror_pad,
)
from mscsr_tf.models.naming import SKIP_LAYER

# Applies weights to a tensor that the callable holds.
Convolution = Callable[[ConvWeights], Tensor]


class GraphOps:
    """The operations of the lowered graph, in plain floats. Subclasses clip or round tensors."""

    def quantize_activation(self, name: str, x: Tensor) -> Tensor:
        """A tensor that has the range `name`."""
        return x

    def apply_relu(self, name: str, x: Tensor) -> Tensor:
        """The ReLU of `x`, which has the range `name`."""
        return self.quantize_activation(name, ops.relu(x))

    def quantize_difference(self, name: str, x: Tensor) -> Tensor:
        """A non-negative tensor that is about to be added to one of the range `name`."""
        return x

    def quantize_residual(self, x: Tensor, white_level: float) -> Tensor:
        """What the network adds to its skip connection, in which white is `white_level`."""
        return x

    def quantize_kernel(self, kernel: Tensor) -> Tensor:
        return kernel

    def make_convolution(self, x: Tensor, size: int) -> Convolution:
        """Applies kernels of up to `size` to `x`, which is padded with zeros."""
        return lambda weights: convolve(
            x, ConvWeights(self.quantize_kernel(weights.kernel), weights.bias)
        )

    def make_input_convolution(self, luma: Tensor, size: int) -> Convolution:
        """The same for the upsampled image, whose kernels keep full precision."""
        return partial(convolve, luma)


class Stage(NamedTuple):
    """One layer.

    Attributes:
        name: The name of its int8 range.
        branches: For "maximum", the smallest kernel and then each size minus the size before it.
    """

    name: str
    kind: Literal["maximum", "relu", "linear"]
    branches: list[ConvWeights]

    @property
    def kernel_size(self) -> int:
        """The longer side of its largest kernel."""
        return int(max(self.branches[-1].kernel.shape[:2]))


def pad_kernel(kernel: Tensor, size: int) -> Tensor:
    border = (size - kernel.shape[0]) // 2
    return ops.pad(kernel, [(border, border), (border, border), (0, 0), (0, 0)])


@singledispatch
def _lower_layer(layer: keras.layers.Conv2D) -> Stage:
    bias = layer.bias if layer.use_bias else ops.zeros(layer.filters)
    return Stage(layer.name, layer.activation.__name__, [ConvWeights(layer.kernel, bias)])


@_lower_layer.register
def _lower_near_identity(layer: NearIdentity) -> Stage:
    return Stage(layer.name, "relu", [layer.get_folded_weights()])


@_lower_layer.register
def _lower_competitive_block(layer: CompetitiveBlock) -> Stage:
    branches = layer.get_folded_branches()
    differences = [
        ConvWeights(b.kernel - pad_kernel(a.kernel, b.kernel.shape[0]), b.bias - a.bias)
        for a, b in pairwise(branches)
    ]
    return Stage(layer.name, "maximum", [branches[0], *differences])


def lower_network(network: keras.Model) -> list[Stage]:
    """The stages of a network from `build_network`. Gradients flow from them to its weights."""
    return [_lower_layer(layer) for layer in list_stage_layers(network)]


def run_stages(
    stages: list[Stage], convolve_input: Convolution, graph_ops: GraphOps, white_level: float = 1
) -> Tensor:
    """The output of the network's last convolution.

    Args:
        convolve_input: Applies a branch of the first stage to the network's input.
        white_level: The value of white in the last stage's output.
    """
    convolution = convolve_input
    for (name, kind, branches), next_stage in pairwise(stages):
        if kind == "maximum":
            maximum = _compute_maximum(branches, convolution, name, graph_ops)
            x = graph_ops.quantize_activation(name, maximum)
        else:
            x = graph_ops.apply_relu(name, convolution(branches[0]))
        convolution = graph_ops.make_convolution(x, next_stage.kernel_size)
    return graph_ops.quantize_residual(convolution(stages[-1].branches[0]), white_level)


def _compute_maximum(
    branches: list[ConvWeights], convolution: Convolution, name: str, graph_ops: GraphOps
) -> Tensor:
    first, *differences = branches
    if not differences:
        return convolution(first)
    difference = ops.relu(_compute_maximum(differences, convolution, f"{name}/lead", graph_ops))
    base = graph_ops.quantize_activation(name, convolution(first))
    return base + graph_ops.quantize_difference(name, difference)


def call_lowered(network: keras.Model, lr: Tensor, graph_ops: GraphOps) -> Tensor:
    """`network(lr)`, computed in the lowered form."""
    architecture = get_architecture(network)
    upsampled, stages = network.get_layer(SKIP_LAYER)(lr), lower_network(network)
    if architecture.form == "paper":
        convolve_luma = graph_ops.make_input_convolution(upsampled, stages[0].kernel_size)
        return upsampled + run_stages(stages, convolve_luma, graph_ops)

    def convolve_input(weights: ConvWeights) -> Tensor:
        return convolve(mirror_pad(lr, weights.kernel.shape[0] // 2), weights, "valid")

    residual = run_stages(stages, convolve_input, graph_ops)
    return upsampled + ops.depth_to_space(residual, architecture.scale)
