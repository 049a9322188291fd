"""Turns a model from `model.fit` into a run directory."""

import os
from dataclasses import replace
from pathlib import Path

import keras

from mscsr_tf.data.degradations import get_degradation
from mscsr_tf.errors import InputError
from mscsr_tf.inference.model_resolution import can_convert_models, convert_model_directory
from mscsr_tf.models.builder import build_network, get_architecture
from mscsr_tf.quantization.fake_quantization import Int8Network
from mscsr_tf.quantization.storage import save_model, wrap_quantized_model
from mscsr_tf.specs.model_card import ModelCard, TrainingRecord, read_card, write_card
from mscsr_tf.specs.model_directory import KERAS_FILE

_COMMAND = "model.fit"


def save_run(
    model: keras.Model, directory: str | os.PathLike[str], degradation: str | None = None
) -> Path:
    """Save a model from `build_network` or `load_model` so that every command accepts it.

    Args:
        directory: New, empty, or one that `save_run` wrote, which is then replaced.
        degradation: What the model was fitted on, which `--from` and int8 calibration then use.
            By default that of the loaded model, or "bicubic".
    """
    run_directory = Path(directory)
    _validate_directory(run_directory)
    is_quantized = isinstance(model, Int8Network)
    fitted_network = model.network if is_quantized else model
    architecture = get_architecture(fitted_network)
    card = getattr(model, "loaded_card", ModelCard(architecture))
    optimizer = getattr(model, "optimizer", None)
    record = TrainingRecord(_COMMAND, int(optimizer.iterations) if optimizer else 0, 0.0)
    card = replace(
        card,
        degradation=degradation or card.degradation,
        int8_ranges=dict(model.graph_ops.ranges) if is_quantized else None,
        training=(*card.training, record),
        purpose="",
        scores={},
    )
    get_degradation(card.degradation)
    # A float32 copy, without the optimizer.
    network = build_network(architecture, dtype="float32")
    network.set_weights(fitted_network.get_weights())
    save_model(wrap_quantized_model(network, card), run_directory / KERAS_FILE)
    write_card(run_directory, card)
    if can_convert_models():
        convert_model_directory(run_directory)
    return run_directory


def _validate_directory(run_directory: Path) -> None:
    if run_directory.is_file() or any(run_directory.glob("[!.]*")):
        try:
            if read_card(run_directory).training[-1].command == _COMMAND:
                return
        except (InputError, IndexError):
            pass
        raise InputError(
            f"{run_directory} exists and was not written by save_run: choose another directory."
        )
