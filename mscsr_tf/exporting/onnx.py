"""ONNX files, with the layout that other super-resolution tools expect."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

from mscsr_tf import __version__
from mscsr_tf.atomic import write_atomically
from mscsr_tf.exporting.inference_graph import InferenceGraph
from mscsr_tf.exporting.notice import format_notice
from mscsr_tf.exporting.onnx_graph import translate_graph
from mscsr_tf.exporting.parity import validate_parity
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import read_weights_checksum
from mscsr_tf.specs.tflite_metadata import METADATA_NAME, MODEL_INFO_SCHEMA, ModelInfo

# It has every op that the graph needs, and older runtimes support it too.
OPSET_VERSION = 13


def export_onnx(
    model_directory: Path,
    card: ModelCard,
    path: Path,
    size: tuple[int, int] | None = None,
    input_kind: str = "rgb",
) -> None:
    """Write a model of float32 NCHW in 0 to 1, once ONNX Runtime has given Keras's pixels.

    Args:
        size: A fixed input width and height. By default, the file takes any batch and any size.
    """
    network = load_network(model_directory, card)
    graph = InferenceGraph(network, card.int8_ranges, input_kind=input_kind)
    model = _convert_graph(graph, card.architecture.scale, size)
    info = ModelInfo.from_card(card, "float32", read_weights_checksum(model_directory))
    model.producer_name, model.producer_version = "mscsr", __version__
    model.doc_string = format_notice(card)
    metadata = MODEL_INFO_SCHEMA.encode(replace(info, value_range=(0, 1))).decode()
    onnx.helper.set_model_props(model, {"model_license": card.license, METADATA_NAME: metadata})
    onnx.checker.check_model(model, full_check=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(model.SerializeToString())
        upscale = load_onnx(temporary_path)
        validate_parity(upscale, network, card.int8_ranges, "float32", size, input_kind)


def load_onnx(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Runs an exported file on ONNX Runtime, from `[H,W,C]` in 0 to 255 to floats of the same."""
    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])

    def upscale(image: np.ndarray) -> np.ndarray:
        (sr,) = session.run(None, {"image": image.transpose(2, 0, 1)[None] / np.float32(255)})
        return 255 * sr[0].transpose(1, 2, 0)

    return upscale


def _convert_graph(
    graph: InferenceGraph, scale: int, size: tuple[int, int] | None
) -> onnx.ModelProto:
    input_shape: list[int | str] = ["batch", graph.channels, "height", "width"]
    output_shape: list[int | str] = ["batch", graph.channels, "upscaled_height", "upscaled_width"]
    if size:
        width, height = size
        input_shape = [1, graph.channels, height, width]
        output_shape = [1, graph.channels, scale * height, scale * width]
    with tf.Graph().as_default():
        image = tf.compat.v1.placeholder(tf.float32, [None, None, None, graph.channels], "image")
        upscaled = graph(image * 255) * (1 / 255)
    onnx_graph = translate_graph(
        upscaled,
        onnx.helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, input_shape),
        onnx.helper.make_tensor_value_info("upscaled", onnx.TensorProto.FLOAT, output_shape),
    )
    opsets = [onnx.helper.make_opsetid("", OPSET_VERSION)]
    return onnx.helper.make_model_gen_version(onnx_graph, opset_imports=opsets)
