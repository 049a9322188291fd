"""Times each export format and both serving signatures, beside the Keras model."""

import argparse
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from measuring import format_milliseconds, load_sample_image, measure_median_latency, print_table
from peers import load_tflite
from PIL import Image

from mscsr_tf.exporting.onnx import export_onnx, load_onnx
from mscsr_tf.exporting.saved_model import export_saved_model
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.inference.runtime import get_core_count
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.model_directory import find_card

ITERATION_COUNTS_BY_SIZE = {(64, 64): 15, (640, 360): 7, (1920, 1080): 3}

# Converts a uint8 RGB frame to the format's input, and returns the call to time.
PrepareCall = Callable[[np.ndarray], Callable[[], object]]


def encode_jpeg(frame: np.ndarray) -> tf.Tensor:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=90)
    return tf.constant([file.getvalue()])


def create_benchmark_cases(model: str, scale: int, directory: Path) -> dict[str, PrepareCall]:
    model_directory, card = find_card(model, scale)
    channels = card.architecture.channels
    network = tf.function(
        load_network(model_directory, card),
        input_signature=[tf.TensorSpec([None, None, None, channels])],
    )
    signatures = tf.saved_model.load(
        export_saved_model(model_directory, card, directory)
    ).signatures
    export_onnx(model_directory, card, directory / "a.onnx")
    run_onnx = load_onnx(directory / "a.onnx")

    def create_tflite_case(precision: str) -> PrepareCall:
        export_tflite(model_directory, card, directory / "a.tflite", precision)
        run_tflite = load_tflite((directory / "a.tflite").read_bytes(), get_core_count())
        dtype = np.uint8 if precision == "int8" else np.float32
        return lambda frame: partial(run_tflite, frame.astype(dtype))

    return {
        "Keras": lambda frame: partial(
            network, tf.constant(frame[None, ..., :channels] / 255, tf.float32)
        ),
        "`serving_default`": lambda frame: partial(
            signatures["serving_default"], image=tf.constant(frame[None])
        ),
        "`encoded`": lambda frame: partial(signatures["encoded"], image_bytes=encode_jpeg(frame)),
        "ONNX": lambda frame: partial(run_onnx, frame),
        **{
            f"TFLite {precision}": create_tflite_case(precision)
            for precision in ("float32", "float16", "int8")
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="photo")
    parser.add_argument("--scale", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        cases = create_benchmark_cases(options.model, options.scale, Path(directory))
        rows = []
        for (width, height), iteration_count in ITERATION_COUNTS_BY_SIZE.items():
            frame = load_sample_image(width, height)
            calls = {name: prepare_call(frame) for name, prepare_call in cases.items()}
            latencies = measure_median_latency(calls, iteration_count)
            rows.append([f"{width}x{height}", *map(format_milliseconds, latencies.values())])
        print_table(["Input", *cases], rows)


if __name__ == "__main__":
    main()
