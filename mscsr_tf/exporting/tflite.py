"""TFLite files."""

import contextlib
import copy
import io
from pathlib import Path

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from mscsr_tf.atomic import write_atomically
from mscsr_tf.data.validation import load_calibration_pairs
from mscsr_tf.exporting.inference_graph import InferenceGraph
from mscsr_tf.exporting.parity import validate_parity
from mscsr_tf.inference.model_resolution import is_current_tflite
from mscsr_tf.inference.runtime import LiteRtRunner
from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.model_card import ModelCard, Ranges
from mscsr_tf.specs.model_directory import get_tflite_path, read_weights_checksum
from mscsr_tf.specs.tflite_metadata import METADATA_NAME, MODEL_INFO_SCHEMA, ModelInfo

Size = tuple[int, int]


def convert_network(
    network: keras.Model,
    precision: str,
    ranges: Ranges | None,
    size: Size | None = None,
    input_kind: str = "rgb",
) -> bytes:
    """The inference graph as a flatbuffer, for any input size or for one width and height."""
    graph = InferenceGraph(network, ranges, precision == "int8", input_kind)
    width, height = size or (None, None)
    function = tf.function(lambda image: {"upscaled": graph(image)}, autograph=False)
    signature = tf.TensorSpec([1, height, width, graph.channels], name="image")
    concrete_function = function.get_concrete_function(signature)
    module = tf.Module()
    module.function = function
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete_function], module)
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.inference_input_type = converter.inference_output_type = tf.uint8
    with contextlib.redirect_stdout(io.StringIO()):
        model = schema.ModelT.InitFromPackedBuf(converter.convert())
    # Files of a fixed size are for accelerators, some of which take no float tensor.
    if precision == "int8" and size is None:
        _route_conversions_through_float(model)
    return _pack_model(model)


def _pack_model(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def set_model_info(content: bytes, info: ModelInfo) -> bytes:
    """The flatbuffer `content`, with `info` as its `mscsr` metadata."""
    model = schema.ModelT.InitFromPackedBuf(content)
    buffer = schema.BufferT(np.frombuffer(MODEL_INFO_SCHEMA.encode(info), np.uint8))
    entries = {entry.name: entry for entry in model.metadata or []}
    if entry := entries.get(METADATA_NAME.encode()):
        if bytes(model.buffers[entry.buffer].data) == bytes(buffer.data):
            return content
        model.buffers[entry.buffer] = buffer
    else:
        model.metadata = [*entries.values(), schema.MetadataT(METADATA_NAME, len(model.buffers))]
        model.buffers.append(buffer)
    return _pack_model(model)


def _route_conversions_through_float(model: schema.ModelT) -> None:
    """Route the first and last ops, which turn uint8 into int8 and back, through float.

    XNNPACK refuses the direct conversion, but fuses DEQUANTIZE and QUANTIZE into a table lookup.
    """
    graph, dequantize = model.subgraphs[0], schema.BuiltinOperator.DEQUANTIZE
    model.operatorCodes.append(schema.OperatorCodeT(dequantize, version=2, builtinCode=dequantize))
    for index in (len(graph.operators) - 1, 0):
        quantize = graph.operators[index]
        float_tensor = copy.copy(graph.tensors[quantize.inputs[0]])
        float_tensor.name += b"_float"
        float_tensor.type, float_tensor.quantization = schema.TensorType.FLOAT32, None
        graph.tensors.append(float_tensor)
        source, quantize.inputs = quantize.inputs, [len(graph.tensors) - 1]
        graph.operators.insert(
            index, schema.OperatorT(len(model.operatorCodes) - 1, source, quantize.inputs)
        )


def export_tflite(
    model_directory: Path,
    card: ModelCard,
    path: Path,
    precision: str,
    size: Size | None = None,
    input_kind: str = "rgb",
) -> None:
    """Write the model to `path`, once the file has been run and agrees with Keras."""
    info = ModelInfo.from_card(card, precision, read_weights_checksum(model_directory))
    network = load_network(model_directory, card)
    ranges = card.int8_ranges
    if precision == "int8" and not ranges:
        pairs = load_calibration_pairs(model_directory, card)
        ranges = calibrate_ranges(network, [lr for lr, _ in pairs])
    stored_path = get_tflite_path(model_directory, precision, input_kind)
    if size is None and stored_path != path and is_current_tflite(stored_path):
        content = stored_path.read_bytes()
    else:
        content = convert_network(network, precision, ranges, size, input_kind)

    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(set_model_info(content, info))
        runner = LiteRtRunner(temporary_path)

        def run_file(image: np.ndarray) -> np.ndarray:
            return runner(image) if precision == "int8" else 255 * runner(image / np.float32(255))

        validate_parity(run_file, network, ranges, precision, size, input_kind)
