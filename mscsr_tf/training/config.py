"""From the options that a user states to a complete training configuration."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import msgspec

from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import PRESETS, Architecture, find_architecture
from mscsr_tf.specs.model_card import ModelCard, read_card
from mscsr_tf.specs.model_directory import find_model
from mscsr_tf.specs.schema import SchemaError
from mscsr_tf.specs.training_config import (
    DEFAULT_LOSS_WEIGHTS,
    SETTINGS_SCHEMA,
    RunSettings,
    TrainingConfig,
)

# JSON values, by the names of `TrainingConfig`'s fields, `_ARCHITECTURE_OPTIONS` and "model".
Options = dict[str, Any]

DEFAULT_PRESET = "fast"
DEFAULT_MINUTES = 3.0
_LENGTH_OPTIONS = {"minutes", "steps", "epochs"}
_ARCHITECTURE_OPTIONS = (
    "scale",
    "width",
    "depth",
    "batch_norm",
    "channels",
    "learned_skip",
    "hidden_kernels",
)


def read_settings(path: Path) -> RunSettings:
    try:
        return SETTINGS_SCHEMA.decode(path.read_bytes())
    except SchemaError as error:
        raise InputError(f"{path}: not the settings of a training run ({error}).") from error


def read_settings_options(path: Path) -> Options:
    """The options that repeat the run of a `settings.json`."""
    values = json.loads(json.dumps(asdict(read_settings(path).get_config())))
    return {name: value for name, value in values.items() if value is not None}


def merge_options(defaults: Options, overrides: Options) -> Options:
    """A length in `overrides` replaces a length of any kind, and a recipe its loss weights."""
    replaced = set(_LENGTH_OPTIONS) if _LENGTH_OPTIONS & overrides.keys() else set()
    if overrides.get("recipe", "perceptual") != "perceptual":
        replaced.add("loss_weights")
    return {name: defaults[name] for name in defaults if name not in replaced} | overrides


def resolve_config(options: Options) -> TrainingConfig:
    """Fill in what `options` leave out, from the warm start's card or from the defaults."""
    stored = options.get("architecture")
    architecture = msgspec.convert(stored, Architecture) if stored else None
    start_card = ModelCard(PRESETS[DEFAULT_PRESET])
    if "start" in options:
        scale = options.get("scale", architecture.scale if architecture else 2)
        start_card = read_card(find_model(options["start"], scale))
    architecture = architecture or start_card.architecture
    if "model" in options:
        architecture = find_architecture(options["model"]).with_overrides(scale=architecture.scale)
    inherited = {
        "degradation": start_card.degradation,
        "int8": bool(start_card.int8_ranges),
        # A pixel loss would undo what a perceptual model has learned.
        "recipe": "perceptual" if start_card.recipe == "perceptual" else "default",
        "minutes": DEFAULT_MINUTES,
    }
    names = {spec.name for spec in fields(TrainingConfig)}
    values = merge_options(inherited, {name: options[name] for name in names & options.keys()})
    values["architecture"] = architecture.with_overrides(
        **{name: options.get(name) for name in _ARCHITECTURE_OPTIONS}
    )
    for name in ("data", "captures"):
        values[name] = tuple(values.get(name, ()))
    if values["recipe"] == "perceptual":
        values["loss_weights"] = DEFAULT_LOSS_WEIGHTS | values.get("loss_weights", {})
    return TrainingConfig(**values)
