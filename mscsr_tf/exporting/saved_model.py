"""SavedModels for TF Serving."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from mscsr_tf.atomic import create_temporary_path
from mscsr_tf.errors import InputError
from mscsr_tf.exporting.inference_graph import INPUT_CHANNELS
from mscsr_tf.exporting.notice import format_notice
from mscsr_tf.exporting.parity import validate_parity
from mscsr_tf.exporting.serving.signatures import create_signatures
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.inference.model_resolution import EXTRA_ASSETS, list_versions
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import get_tflite_path

NOTICE_FILE = "NOTICE.txt"
WARM_UP_FILE = "tf_serving_warmup_requests"


def export_saved_model(
    model_directory: Path, card: ModelCard, base_directory: Path, input_kind: str = "rgb"
) -> Path:
    """Write the next version under `base_directory`, and return that version's directory."""
    if base_directory.exists() and not base_directory.is_dir():
        raise InputError(
            f"{base_directory}: expected a directory for the SavedModel's versions, found a file."
        )
    network = load_network(model_directory, card)
    signatures = create_signatures(network, card, input_kind)
    module = tf.Module()
    for name, function in signatures.items():
        setattr(module, name, function)
    with create_temporary_path(base_directory / "version") as directory, _convert_file_errors():
        # Nothing trains an export, and tracing gradients would take most of the time.
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(directory), signatures, options)
        assets = directory / EXTRA_ASSETS
        # This lets `Upscaler` run the export without TensorFlow, and without running its graph.
        export_tflite(model_directory, card, get_tflite_path(assets, "float32"), "float32")
        (assets / NOTICE_FILE).write_text(format_notice(card), "utf-8")
        _write_warm_up_requests(assets / WARM_UP_FILE, INPUT_CHANNELS[input_kind])

        serving_default = tf.saved_model.load(str(directory)).signatures["serving_default"]

        def upscale(image: np.ndarray) -> np.ndarray:
            return serving_default(image=tf.constant(image[None]))["upscaled"][0].numpy()

        validate_parity(upscale, network, card.int8_ranges, "uint8", input_kind=input_kind)
        return _publish_version(directory, base_directory)


@contextmanager
def _convert_file_errors() -> Iterator[None]:
    """TensorFlow has exception types of its own for a full disk and for denied permission."""
    try:
        yield
    except (tf.errors.ResourceExhaustedError, tf.errors.PermissionDeniedError) as error:
        raise OSError(error.message) from error


def _write_warm_up_requests(path: Path, channels: int) -> None:
    image = tf.zeros([1, 64, 64, channels], tf.uint8)
    requests = [
        ("serving_default", "image", image),
        ("encoded", "image_bytes", tf.io.encode_png(image)),
    ]
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name, input_name, value in requests:
            record = PredictionLog()
            record.predict_log.request.model_spec.signature_name = signature_name
            record.predict_log.request.inputs[input_name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(record.SerializeToString())


def _publish_version(directory: Path, base_directory: Path) -> Path:
    """Rename to the next unused version. A rename never replaces a non-empty directory."""
    version = max(list_versions(base_directory), default=0) + 1
    while True:
        try:
            return directory.rename(base_directory / str(version))
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
            version += 1
