"""Cross-layer equalization: in int8, a layer's channels share one range."""

from collections.abc import Sequence
from functools import singledispatch

import keras
import numpy as np
from keras import ops

from mscsr_tf.models.builder import list_stage_layers
from mscsr_tf.models.layers import CompetitiveBlock, NearIdentity

# Limit the scale: a channel with small calibration activations can saturate on other inputs.
_MAX_CHANNEL_SCALE = 4


def equalize_channels(network: keras.Model, batches: Sequence[np.ndarray]) -> None:
    """Scale up the channels that have small activations on `batches`. The output stays the same.

    A positive scale commutes with a maximum or a ReLU, and the next kernel undoes it. That kernel
    is rounded too, so a channel's scale is the square root of its ratio to the largest.
    """
    *hidden_layers, last_layer = list_stage_layers(network)
    features = keras.Model(network.input, {layer.name: layer.output for layer in hidden_layers})
    peaks: dict[str, np.ndarray] = {}
    for batch in batches:
        for name, maps in features(batch).items():
            peak = ops.convert_to_numpy(ops.max(ops.abs(maps), axis=(0, 1, 2)))
            peaks[name] = np.maximum(peaks.get(name, 1e-9), peak)

    unit_scale = input_scales = np.ones(1, np.float32)
    for layer in hidden_layers:
        peak = peaks[layer.name]
        output_scales = np.minimum(np.sqrt(peak.max() / peak), _MAX_CHANNEL_SCALE)
        _rescale_layer(layer, input_scales, output_scales)
        input_scales = output_scales
    _rescale_layer(last_layer, input_scales, unit_scale)


@singledispatch
def _rescale_layer(
    layer: keras.layers.Conv2D, input_scales: np.ndarray, output_scales: np.ndarray
) -> None:
    """Divide the weights by `input_scales` and multiply them by `output_scales`, per channel."""
    layer.kernel.assign(layer.kernel * (output_scales / input_scales[:, None]))
    if layer.use_bias:
        layer.bias.assign(layer.bias * output_scales)


@_rescale_layer.register
def _rescale_near_identity(
    layer: NearIdentity, input_scales: np.ndarray, output_scales: np.ndarray
) -> None:
    ratios = output_scales / input_scales[:, None]
    layer.kernel.assign_add(layer.get_folded_weights().kernel * (ratios - 1))
    layer.threshold.assign(layer.threshold * output_scales)


@_rescale_layer.register
def _rescale_competitive_block(
    layer: CompetitiveBlock, input_scales: np.ndarray, output_scales: np.ndarray
) -> None:
    kernel_scales = np.ones_like(output_scales) if layer.norms else output_scales
    for convolution in layer.convolutions:
        _rescale_layer(convolution, input_scales, kernel_scales)
    for norm in layer.norms:
        norm.gamma.assign(norm.gamma * output_scales)
        norm.beta.assign(norm.beta * output_scales)
