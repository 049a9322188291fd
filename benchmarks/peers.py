"""Runs other projects' models from their files, on whole uint8 RGB frames."""

from collections.abc import Callable
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

UpscaleFunction = Callable[[np.ndarray], np.ndarray]


def load_tflite(content: bytes, threads: int) -> UpscaleFunction:
    """A TFLite file with uint8 NHWC input and output, without tiling."""
    interpreter = Interpreter(model_content=content, num_threads=threads)
    input_index = interpreter.get_input_details()[0]["index"]
    output_index = interpreter.get_output_details()[0]["index"]
    allocated_shape = None

    def upscale(rgb: np.ndarray) -> np.ndarray:
        nonlocal allocated_shape
        if rgb.shape != allocated_shape:
            interpreter.resize_tensor_input(input_index, (1, *rgb.shape))
            interpreter.allocate_tensors()
            allocated_shape = rgb.shape
        interpreter.set_tensor(input_index, rgb[None])
        interpreter.invoke()
        return interpreter.get_tensor(output_index)[0]

    return upscale


def remove_output_clip(content: bytes) -> bytes:
    """ABPN truncated after depth-to-space, which is the part that XNNPACK runs."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    codes = [model.operatorCodes[op.opcodeIndex].deprecatedBuiltinCode for op in graph.operators]
    graph.operators = graph.operators[: codes.index(schema.BuiltinOperator.DEPTH_TO_SPACE) + 1]
    graph.outputs, model.signatureDefs = graph.operators[-1].outputs, None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _wrap_channels_first(network: Callable[[np.ndarray], np.ndarray]) -> UpscaleFunction:
    """Adapt a network on float32 `[3,H,W]` in 0 to 1."""

    def upscale(rgb: np.ndarray) -> np.ndarray:
        output = network(np.ascontiguousarray(rgb.transpose(2, 0, 1)) / np.float32(255))
        return np.dstack(list((output * 255 + 0.5).clip(0, 255).astype(np.uint8)))

    return upscale


def load_onnx(path: Path, threads: int) -> UpscaleFunction:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin during the next interleaved case.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    return _wrap_channels_first(lambda x: session.run(None, {input_name: x[None]})[0][0])


def load_ncnn(path: Path, threads: int) -> UpscaleFunction:
    """`path` is the .param file, beside its .bin file."""
    import ncnn

    network = ncnn.Net()
    network.opt.use_vulkan_compute = False
    network.opt.num_threads = threads
    if network.load_param(str(path)) or network.load_model(str(path.with_suffix(".bin"))):
        raise SystemExit(f"{path}: ncnn cannot load this model.")

    def run_network(x: np.ndarray) -> np.ndarray:
        with network.create_extractor() as extractor:
            extractor.input(network.input_names()[0], ncnn.Mat(x))
            return np.array(extractor.extract(network.output_names()[0])[1])

    return _wrap_channels_first(run_network)


def load_fsrcnn(path: Path, scale: int, threads: int) -> UpscaleFunction:
    """OpenCV's `dnn_superres`, which takes BGR."""
    import cv2

    cv2.setNumThreads(threads)
    network = cv2.dnn_superres.DnnSuperResImpl_create()
    network.readModel(str(path))
    network.setModel("fsrcnn", scale)
    return network.upsample
