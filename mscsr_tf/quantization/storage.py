"""Saves and loads the Keras model of a model directory, float or quantization-aware."""

import os
import zipfile
from pathlib import Path

import keras

from mscsr_tf.atomic import write_atomically
from mscsr_tf.errors import InputError
from mscsr_tf.models.builder import build_network
from mscsr_tf.quantization.fake_quantization import Int8Network
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import KERAS_FILE, find_card


def wrap_quantized_model(network: keras.Model, card: ModelCard) -> keras.Model:
    """`network` in the arithmetic that the card says it was trained in. The weights are shared."""
    return Int8Network(network, card.int8_ranges) if card.int8_ranges else network


def save_model(model: keras.Model, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        model.save(temporary_path)


def load_network(model_directory: Path, card: ModelCard) -> keras.Model:
    """The float network of a model directory.

    It is built from the card and only the weights are read, so nothing in the file is ever run.
    """
    network = build_network(card.architecture, dtype="float32")
    path = model_directory / KERAS_FILE
    try:
        wrap_quantized_model(network, card).load_weights(path)
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: missing, damaged, or not the model that its card describes."
        ) from error
    return network


def load_model(model: str | os.PathLike[str], scale: int | None = None) -> keras.Model:
    """The Keras model of a pretrained name at `scale`, or of a run. See `build_network`."""
    model_directory, card = find_card(model, scale)
    keras_model = wrap_quantized_model(load_network(model_directory, card), card)
    # For `save_run`, which carries the provenance of a fine-tuned model along.
    keras_model.loaded_card = card
    return keras_model
