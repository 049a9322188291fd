"""The TFLite files of a model directory, and copies of a model to share.

`python -m mscsr_tf.exporting.model_files DIRECTORY` converts in a process of its own.
"""

import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from mscsr_tf.atomic import create_temporary_path
from mscsr_tf.errors import InputError, format_error
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.quantization.storage import load_network, save_model, wrap_quantized_model
from mscsr_tf.specs.model_card import ModelCard, read_card, write_card
from mscsr_tf.specs.model_directory import KERAS_FILE, get_tflite_path


def write_model_files(model_directory: Path, float_precision: str = "float32") -> None:
    """Give a model directory the files that `Upscaler` runs."""
    card = read_card(model_directory)
    # Video needs one channel in and out. Other luma models gain too little from more files.
    is_for_video = card.architecture.channels == 1 and card.degradation == "video"
    for input_kind in ("rgb", "luma") if is_for_video else ("rgb",):
        for precision in (float_precision, "int8") if card.int8_ranges else (float_precision,):
            path = get_tflite_path(model_directory, precision, input_kind)
            export_tflite(model_directory, card, path, precision, input_kind=input_kind)


def export_model_directory(
    model_directory: Path, card: ModelCard, output_directory: Path, float_precision: str = "float32"
) -> None:
    """Write a model that every command accepts, with no training pixels and no absolute paths."""
    if output_directory.exists():
        raise InputError(f"{output_directory} exists: choose a new directory for the model.")
    model = wrap_quantized_model(load_network(model_directory, card), card)
    training = [replace(run, command=_remove_absolute_paths(run.command)) for run in card.training]
    with create_temporary_path(output_directory) as temporary_directory:
        temporary_directory.mkdir()
        save_model(model, temporary_directory / KERAS_FILE)
        write_card(temporary_directory, replace(card, training=tuple(training)))
        write_model_files(temporary_directory, float_precision)
        shutil.move(temporary_directory, output_directory)


def _remove_absolute_paths(command: str) -> str:
    def shorten_argument(argument: str) -> str:
        # A value can be attached to its option, as in `--data=/photos` and `-o/runs/a`.
        value = re.sub(r"^(--[^=]*=|-o=?)", "", argument)
        paths = (PurePosixPath(value), PureWindowsPath(value))
        name = next((path.name for path in paths if path.is_absolute()), value)
        return argument.removesuffix(value) + name

    return shlex.join(map(shorten_argument, shlex.split(command)))


if __name__ == "__main__":
    try:
        write_model_files(Path(sys.argv[1]))
    except (InputError, OSError) as error:
        sys.exit(format_error(error))
