"""The weights and the card that a new run starts from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from mscsr_tf.data.provenance import describe_data_directory
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.evaluate import Pair
from mscsr_tf.imaging.color import LUMA_WEIGHTS
from mscsr_tf.imaging.resize import resize_bicubic
from mscsr_tf.models.builder import build_network, get_architecture
from mscsr_tf.models.naming import LAST_LAYER, SKIP_LAYER, get_layer_name
from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.architecture import Architecture
from mscsr_tf.specs.checkpoint_state import CheckpointState
from mscsr_tf.specs.model_card import CARD_SCHEMA, ModelCard, read_card
from mscsr_tf.specs.model_directory import find_model
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.checkpoint import Checkpoint
from mscsr_tf.training.recipes import RECIPES

logger = logging.getLogger(__name__)

# Not zero, where a ReLU has no gradient.
_NEW_LAYER_GAIN = 1e-3


def create_initial_checkpoint(
    config: TrainingConfig, validation_pairs: Sequence[Pair]
) -> Checkpoint:
    architecture = config.architecture
    keras.utils.set_random_seed(config.seed)
    initializer = RECIPES[config.recipe].create_kernel_initializer()
    network = build_network(architecture, kernel_initializer=initializer, dtype="float32")
    start_card, ranges = ModelCard(architecture), None
    if config.start:
        start_directory = find_model(config.start, architecture.scale)
        start_card = read_card(start_directory)
        _validate_warm_start(start_directory, start_card.architecture, architecture)
        transfer_weights(load_network(start_directory, start_card), network)
    if config.int8 and any(lr.dtype != np.uint8 for lr, _ in validation_pairs):
        logger.warning("Training in float: 16-bit images are upscaled by the float file.")
    elif config.int8:
        if start_card.architecture.with_overrides(scale=architecture.scale) == architecture:
            ranges = start_card.int8_ranges
        ranges = ranges or calibrate_ranges(network, [lr for lr, _ in validation_pairs])
    descriptions = filter(None, (describe_data_directory(Path(path)) for path in config.data))
    card = ModelCard(
        architecture,
        config.degradation,
        ranges,
        start_card.training,
        data=tuple(dict.fromkeys([*start_card.data, *descriptions])),
        recipe=config.recipe,
        license=start_card.license or config.license,
    )
    return Checkpoint(CheckpointState(CARD_SCHEMA.encode(card).decode()), network.get_weights())


def _validate_warm_start(start_directory: Path, start: Architecture, target: Architecture) -> None:
    reachable = start.with_overrides(scale=target.scale)
    if start.feature_scale == target.feature_scale == 1:
        reachable = replace(
            reachable,
            channels=target.channels,
            learned_skip=start.learned_skip or target.learned_skip,
        )
        if not start.batch_norm:
            # A new layer is the identity only after a ReLU, which a network of depth 0 lacks.
            depth = max(start.depth, target.depth) if start.depth else None
            reachable = reachable.with_overrides(depth, width=max(start.width, target.width))
    if reachable != target:
        raise InputError(
            "--from needs the same network, or a wider or deeper compact one, but "
            f"{start_directory.name} is ({start}) and this run is ({target})."
        )


def transfer_weights(source: keras.Model, target: keras.Model) -> None:
    """Make `target` compute what `source` does. New channels and layers begin with no effect."""
    old, new = get_architecture(source), get_architecture(target)
    weights = {layer.name: layer.get_weights() for layer in source.layers if layer.weights}
    if old.feature_scale == 1:
        input_matrix = _get_color_matrix(new.channels, old.channels)
        for name in {get_layer_name(0), SKIP_LAYER} & weights.keys():
            weights[name] = [input_matrix @ w if w.ndim == 4 else w for w in weights[name]]
        for name in {LAST_LAYER, SKIP_LAYER} & weights.keys():
            weights[name] = [_convert_phases(weights[name][0], old, new)]
    for layer in target.layers:
        initial = layer.get_weights()
        if layer.name in weights:
            layer.set_weights(list(map(_expand_weights, weights[layer.name], initial)))
        else:
            layer.set_weights([_NEW_LAYER_GAIN * array for array in initial])


def _get_color_matrix(from_channels: int, to_channels: int) -> np.ndarray:
    """`[from, to]`: RGB to luma, luma to gray RGB, or the identity."""
    if from_channels == to_channels:
        return np.eye(to_channels, dtype=np.float32)
    return (LUMA_WEIGHTS[:, None] if to_channels == 1 else np.ones((1, 3))).astype(np.float32)


def _expand_weights(old: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """`old` for its own outputs, which ignore new inputs, and `initial` for the new outputs."""
    initial[..., : old.shape[-1]] = 0
    initial[tuple(map(slice, old.shape))] = old
    return initial


def _convert_phases(kernel: np.ndarray, old: Architecture, new: Architecture) -> np.ndarray:
    """A kernel's outputs are the positions inside a pixel, by color: interpolate between them."""
    phases = kernel.reshape(-1, old.scale, old.scale, old.channels)
    phases = np.moveaxis(phases @ _get_color_matrix(old.channels, new.channels), 0, 2)
    if old.scale != new.scale:
        phases = resize_bicubic(phases, new.scale, new.scale)
    return np.moveaxis(phases, 2, 0).reshape(*kernel.shape[:3], -1)
