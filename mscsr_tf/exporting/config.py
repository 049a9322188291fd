"""What to export, validated before TensorFlow is imported."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from mscsr_tf.errors import InputError
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import find_card, get_tflite_path

FORMATS = ("savedmodel", "tflite", "onnx", "model")
PRECISIONS = ("int8", "float16", "float32")
INPUT_KINDS = ("rgb", "luma")

_FORMATS_BY_SUFFIX = {"": "savedmodel", ".tflite": "tflite", ".onnx": "onnx"}


@dataclass(frozen=True)
class ExportConfig:
    """One export.

    Attributes:
        output_path: The file or model directory, or the base directory of a SavedModel's versions.
        size: A fixed input width and height, or None for any.
    """

    model_directory: Path
    card: ModelCard
    output_path: Path
    format: str
    precision: str
    size: tuple[int, int] | None
    input_kind: str


def create_export_config(
    model: str,
    scale: int | None,
    output_path: Path,
    format: str | None = None,
    precision: str | None = None,
    size: tuple[int, int] | None = None,
    input_kind: str = "rgb",
) -> ExportConfig:
    """`format` defaults to that of the suffix of `output_path`, and `precision` to the format's."""
    model_directory, card = find_card(model, scale)
    format = format or _infer_format(output_path)
    precision = precision or ("int8" if format == "tflite" else "float32")
    if format != "tflite" and precision != "float32":
        raise InputError(f"--precision {precision} is for TFLite: --format {format} is float32.")
    if format == "savedmodel" and size:
        raise InputError("--size is for TFLite and ONNX: a SavedModel takes any size.")
    if format == "model" and (size or input_kind != "rgb"):
        raise InputError("--size and --input do not apply to --format model.")
    if format in ("tflite", "onnx"):
        _validate_output_file(output_path, format, model_directory)
    return ExportConfig(model_directory, card, output_path, format, precision, size, input_kind)


def _infer_format(output_path: Path) -> str:
    format = _FORMATS_BY_SUFFIX.get(output_path.suffix.lower())
    if format is None and not output_path.is_dir():
        raise InputError(
            "Expected --output to end in .tflite or .onnx, or to be a SavedModel's directory, "
            f"received {output_path}. If it is a new directory, add --format savedmodel."
        )
    return format or "savedmodel"


def _validate_output_file(path: Path, format: str, model_directory: Path) -> None:
    if path.suffix.lower() != f".{format}" or path.is_dir():
        raise InputError(f"Expected an output file that ends in .{format}, received {path}.")
    if any(
        path.resolve() == get_tflite_path(model_directory, precision, input_kind).resolve()
        for precision, input_kind in product(PRECISIONS, INPUT_KINDS)
    ):
        raise InputError(f"{path} is reserved for the model's own file: choose another --output.")
