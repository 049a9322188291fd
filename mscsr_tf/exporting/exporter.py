"""Writes an export in the format that its configuration names."""

from pathlib import Path

from mscsr_tf.exporting.config import ExportConfig
from mscsr_tf.exporting.model_files import export_model_directory
from mscsr_tf.exporting.report import ExportReport, measure_export
from mscsr_tf.exporting.saved_model import export_saved_model
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.inference.runtime import LiteRtRunner


def export_model(config: ExportConfig) -> tuple[Path, ExportReport | None]:
    """The path that was written and, unless it is a directory, its measurements."""
    model_directory, card, path = config.model_directory, config.card, config.output_path
    if config.format == "model":
        export_model_directory(model_directory, card, path)
        return path, None
    if config.format == "savedmodel":
        return export_saved_model(model_directory, card, path, config.input_kind), None
    if config.format == "tflite":
        export_tflite(model_directory, card, path, config.precision, config.size, config.input_kind)
        return path, measure_export(config, LiteRtRunner(path))
    # Imported here because it needs the onnx extra.
    from mscsr_tf.exporting.onnx import export_onnx, load_onnx

    export_onnx(model_directory, card, path, config.size, config.input_kind)
    return path, measure_export(config, load_onnx(path))
