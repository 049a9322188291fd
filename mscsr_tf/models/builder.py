"""From an architecture to its Keras model, and back."""

from typing import Any

import keras

from mscsr_tf.errors import InputError
from mscsr_tf.models.compact import build_compact_network
from mscsr_tf.models.naming import SKIP_LAYER
from mscsr_tf.models.paper import build_paper_network
from mscsr_tf.specs.architecture import Architecture, find_architecture

_BUILDERS = {"compact": build_compact_network, "paper": build_paper_network}


def build_network(
    architecture: Architecture | str,
    scale: int | None = None,
    kernel_initializer: Any = None,
    channels: int | None = None,
    dtype: str | None = None,
) -> keras.Model:
    """A network from `[N,H,W,channels]` in 0 to 1 to `[N,scale·H,scale·W,channels]`.

    The output is a linear upsampling plus a learned residual, and is not clipped.

    Args:
        architecture: An `Architecture`, a preset's name or the paper's notation.
        scale: Replaces the architecture's scale, which is 2 for a name or a notation.
        kernel_initializer: For every kernel. By default the network starts close to bicubic.
        channels: Replaces the architecture's: 1 for luma, 3 for RGB.
        dtype: The dtype policy of the inner layers. By default, Keras's global one.
    """
    if isinstance(architecture, str):
        architecture = find_architecture(architecture)
    architecture = architecture.with_overrides(scale=scale, channels=channels)
    dtype = dtype or keras.config.dtype_policy().name
    return _BUILDERS[architecture.form](architecture, kernel_initializer, dtype)


def list_stage_layers(network: keras.Model) -> list[keras.layers.Layer]:
    """The layers that compute the residual, first to last."""
    return [layer for layer in network.layers if layer.weights and layer.name != SKIP_LAYER]


def get_architecture(network: keras.Model) -> Architecture:
    """The inverse of `build_network`. It reads layer configurations, which `.keras` files keep."""
    if network.name not in _BUILDERS:
        raise InputError(
            f"Expected a model from build_network or load_model, received {network.name!r}."
        )
    skip = network.get_layer(SKIP_LAYER)
    configs = [layer.get_config() for layer in list_stage_layers(network)]
    layers = tuple(
        tuple(config.get("kernel_sizes") or [max(config["kernel_size"])]) for config in configs
    )
    is_square = all(len(set(config.get("kernel_size", ()))) < 2 for config in configs)
    return Architecture(
        form=network.name,
        layers=layers,
        width=configs[0]["filters"] // (1 if len(layers[0]) > 1 else 3),
        scale=skip.scale,
        batch_norm=any(config.get("batch_norm") for config in configs),
        channels=skip.channels,
        learned_skip=skip.learned,
        hidden_kernels="square" if is_square else "alternating",
    )
