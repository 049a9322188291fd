"""The files of a model directory, and where the pretrained models are."""

import os
import zipfile
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import PRESETS, SCALES
from mscsr_tf.specs.model_card import CARD_FILE, ModelCard, read_card

KERAS_FILE = "model.keras"
DEFAULT_MODEL = "photo"
DEFAULT_VIDEO_MODEL = "video"

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The wheel holds the pretrained models inside the package, a checkout beside it.
PRETRAINED_DIRECTORY = _PACKAGE_DIRECTORY / "saved_models"
if not PRETRAINED_DIRECTORY.is_dir():
    PRETRAINED_DIRECTORY = _PACKAGE_DIRECTORY.parent / "saved_models"


def get_tflite_path(model_directory: Path, precision: str, input_kind: str = "rgb") -> Path:
    """`input_kind` is "rgb", or "luma" for a file with one channel in and out."""
    suffix = "" if input_kind == "rgb" else f"-{input_kind}"
    return model_directory / f"{precision}{suffix}.tflite"


def read_weights_checksum(model_directory: Path) -> int | None:
    """The CRC-32 of the weights inside `model.keras`, or None if that is missing or damaged."""
    try:
        with zipfile.ZipFile(model_directory / KERAS_FILE) as archive:
            return archive.getinfo("model.weights.h5").CRC
    except (OSError, KeyError, zipfile.BadZipFile):
        return None


def get_pretrained_directory(name: str, scale: int) -> Path:
    return PRETRAINED_DIRECTORY / f"{name}_x{scale}"


def list_pretrained_names() -> list[str]:
    return [
        name for name in PRESETS if (get_pretrained_directory(name, SCALES[0]) / CARD_FILE).exists()
    ]


def find_model(model: str | os.PathLike[str], scale: float | None) -> Path:
    """The directory of a pretrained model at `scale`, or the path that `model` names."""
    if model in list_pretrained_names():
        if scale not in SCALES:
            received = "none: add --scale" if scale is None else f"{scale:g}"
            raise InputError(f"Expected a scale of 2, 3 or 4 for {model}, received {received}.")
        return get_pretrained_directory(str(model), int(scale or 0))
    if not Path(model).exists():
        raise InputError(
            f"{model}: expected a pretrained model ({', '.join(list_pretrained_names())}), "
            "a training run's directory or an exported file."
        )
    return Path(model)


def find_card(model: str | os.PathLike[str], scale: int | None) -> tuple[Path, ModelCard]:
    """The directory and card of a pretrained name at `scale`, or of a run of that scale."""
    model_directory = find_model(model, scale)
    card = read_card(model_directory)
    validate_scale(model_directory, card.architecture.scale, scale)
    return model_directory, card


def validate_scale(model: str | Path, model_scale: int, requested_scale: float | None) -> None:
    if requested_scale is not None and requested_scale != model_scale:
        raise InputError(
            f"{model} upscales by {model_scale}, but the requested scale is {requested_scale:g}."
        )
