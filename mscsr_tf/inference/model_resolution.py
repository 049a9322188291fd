"""Which TFLite file a model directory stands for."""

import logging
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.specs.model_card import CARD_FILE, read_card
from mscsr_tf.specs.model_directory import (
    KERAS_FILE,
    PRETRAINED_DIRECTORY,
    get_tflite_path,
    read_weights_checksum,
)
from mscsr_tf.specs.tflite_metadata import read_model_info

logger = logging.getLogger(__name__)

# TensorFlow ignores what it doesn't know in this directory of a SavedModel.
EXTRA_ASSETS = "assets.extra"
# Copying a directory writes its files in any order, and FAT rounds times to two seconds.
_COPY_TOLERANCE_SECONDS = 2


def list_versions(base_directory: Path) -> list[int]:
    """The version numbers under a SavedModel's base directory, in order."""
    return sorted(int(path.name) for path in base_directory.glob("[0-9]*") if path.name.isdecimal())


def is_current_tflite(path: Path) -> bool:
    """Whether `path` exists, and was converted from the `model.keras` beside it, if any."""
    keras_path = path.with_name(KERAS_FILE)
    if not path.exists() or not keras_path.exists() or path.is_relative_to(PRETRAINED_DIRECTORY):
        return path.exists()
    try:
        checksum = read_model_info(path.read_bytes()).weights_checksum
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    if checksum is not None:
        return checksum == read_weights_checksum(path.parent)
    # Format 1 has no checksum.
    return path.stat().st_mtime + _COPY_TOLERANCE_SECONDS >= keras_path.stat().st_mtime


def can_convert_models() -> bool:
    return all(map(find_spec, ("tensorflow", "ai_edge_litert")))


def convert_model_directory(model_directory: Path) -> None:
    """Write a directory's TFLite files in a child process: this one's Keras may run on JAX."""
    # -P keeps the working directory, which may be the model's, off the import path.
    import_path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    result = subprocess.run(
        [sys.executable, "-P", "-m", "mscsr_tf.exporting.model_files", model_directory],
        env=os.environ
        | {"KERAS_BACKEND": "tensorflow", "PYTHONPATH": os.pathsep.join(import_path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise InputError(f"{model_directory}: converting {KERAS_FILE} to TFLite failed. {cause}")


def find_tflite(model: Path, high_bit_depth: bool, input_kind: str = "rgb") -> Path:
    """The file to run for a model directory, an exported file or a SavedModel.

    A model directory whose file is missing or outdated gets a new one.

    Args:
        high_bit_depth: The pixels have more than 8 bits, and need the float file.
        input_kind: "luma" prefers the file with one channel in and out, if there is one.
    """
    if not model.is_dir():
        if _is_model_directory_file(model) and not is_current_tflite(model):
            _refresh_files(model.parent)
        return model
    if not (model / CARD_FILE).exists():
        for version in (model, *(model / str(number) for number in list_versions(model)[-1:])):
            if (path := get_tflite_path(version / EXTRA_ASSETS, "float32")).exists():
                return path
    # The largest pretrained models have float16 in place of float32, to keep the wheel small.
    card = read_card(model)
    paths = [
        get_tflite_path(model, precision, kind)
        for precision in (("float32", "float16") if high_bit_depth else (card.precision,))
        for kind in dict.fromkeys([input_kind, "rgb"])
    ]
    if current_path := next(filter(is_current_tflite, paths), None):
        return current_path
    _refresh_files(model)
    # A run that is still training may have replaced its weights during the conversion.
    converted_path = get_tflite_path(model, "float32" if high_bit_depth else card.precision)
    return next(filter(is_current_tflite, paths), converted_path)


def _is_model_directory_file(path: Path) -> bool:
    """Whether `path` is one that a model directory keeps up to date, and not a user's export."""
    if not path.exists() or not path.with_name(CARD_FILE).exists():
        return False
    precisions = {"float32", read_card(path.parent).precision}
    return any(path == get_tflite_path(path.parent, precision) for precision in precisions)


def _refresh_files(model_directory: Path) -> None:
    cause = f"{model_directory}: its TFLite files are missing, or older than {KERAS_FILE}."
    if not can_convert_models():
        raise InputError(
            f"{cause} They are written on first use where the train extra is installed."
        )
    logger.warning("%s Converting.", cause)
    convert_model_directory(model_directory)
