"""A TFLite file loaded on a device. LiteRT is imported lazily, since training hosts may lack it."""

import math
import threading
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from mscsr_tf.errors import InputError

_MAX_GPU_PROGRAMS = 4
# All sessions share one LiteRT environment, and with it one GPU queue.
_GPU_LOCK = threading.Lock()
_NO_GPU_MESSAGE = (
    "LiteRT found no GPU that can run the model. It needs a Vulkan, Metal or Direct3D 12 driver; "
    "otherwise use --device cpu."
)


class CpuSession:
    """Runs on XNNPACK.

    Attributes:
        input_shape: `[1,H,W,C]`, where H and W are -1 if the file takes any size.
    """

    def __init__(self, content: bytes, thread_count: int) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=content, num_threads=thread_count)
        (input_details,) = self._interpreter.get_input_details()
        (output_details,) = self._interpreter.get_output_details()
        self._input_index, self._output_index = input_details["index"], output_details["index"]
        self.input_shape: list[int] = input_details["shape_signature"].tolist()
        self.input_dtype = np.dtype(input_details["dtype"])
        self._allocated_shape: tuple[int, ...] | None = None

    def run(self, lr: np.ndarray) -> np.ndarray:
        """The output `[sH,sW,C]` for the input `[H,W,C]`."""
        interpreter = self._interpreter
        if lr.shape != self._allocated_shape:
            self._allocated_shape = None
            interpreter.resize_tensor_input(self._input_index, (1, *lr.shape))
            interpreter.allocate_tensors()
            self._allocated_shape = lr.shape
        interpreter.tensor(self._input_index)()[0] = lr
        interpreter.invoke()
        return interpreter.get_tensor(self._output_index)[0]


class GpuSession:
    """Runs on LiteRT's GPU accelerator, in float32. It has the interface of `CpuSession`.

    The accelerator takes only static shapes, so each input shape is compiled separately.
    """

    def __init__(self, content: bytes) -> None:
        # Loading on the CPU validates the file.
        cpu_session = CpuSession(content, 1)
        self.input_shape, self.input_dtype = cpu_session.input_shape, cpu_session.input_dtype
        self._get_program = lru_cache(_MAX_GPU_PROGRAMS)(partial(_GpuProgram, content))

    def run(self, lr: np.ndarray) -> np.ndarray:
        with _GPU_LOCK:
            return self._get_program(lr.shape).run(lr)


class _GpuProgram:
    def __init__(self, content: bytes, input_shape: tuple[int, ...]) -> None:
        from ai_edge_litert.compiled_model import (
            CompiledModel,
            GpuOptions,
            HardwareAccelerator,
            Options,
        )

        # The compiled model does not copy its buffer.
        self._content, self._output_shape = _set_static_shapes(content, input_shape)
        # The CPU takes any operator that the GPU lacks. Without an adapter, LiteRT still raises.
        accelerators = HardwareAccelerator.GPU | HardwareAccelerator.CPU
        options = Options(accelerators, gpu_options=GpuOptions(enforce_f32=True))
        try:
            self._model = CompiledModel.from_buffer(
                self._content, environment=_get_environment(), options=options
            )
        except RuntimeError as error:
            raise InputError(_NO_GPU_MESSAGE) from error
        if not any(
            accelerator["hardware_type"] & HardwareAccelerator.GPU
            and accelerator["delegated_node_count"]
            for accelerator in self._model.get_delegation_metrics()["accelerators"]
        ):
            raise InputError(_NO_GPU_MESSAGE)
        self._inputs = self._model.create_input_buffers(0)
        self._outputs = self._model.create_output_buffers(0)

    def run(self, lr: np.ndarray) -> np.ndarray:
        self._inputs[0].write(lr)
        self._model.run_by_index(0, self._inputs, self._outputs)
        return (
            self._outputs[0]
            .read(math.prod(self._output_shape), lr.dtype)
            .reshape(self._output_shape)
        )


@cache
def _get_environment() -> Any:
    from ai_edge_litert.environment import Environment, EnvironmentOptions, LogSeverity

    return Environment.create(options=EnvironmentOptions(min_logger_severity=LogSeverity.ERROR))


def _set_static_shapes(content: bytes, input_shape: tuple[int, ...]) -> tuple[bytes, list[int]]:
    """The file with every tensor's shape fixed for the input `[H,W,C]`, and the output shape."""
    import flatbuffers
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
    from ai_edge_litert.schema_py_generated import ModelT

    # Without XNNPACK, which would leave the shapes of its internal tensors unset.
    resolver_type = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=resolver_type)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], (1, *input_shape))
    interpreter.allocate_tensors()
    model = ModelT.InitFromPackedBuf(content)
    tensors = model.subgraphs[0].tensors
    for details in interpreter.get_tensor_details():
        # Higher indices are the kernels' temporary tensors.
        if details["index"] < len(tensors):
            tensor = tensors[details["index"]]
            tensor.shape, tensor.shapeSignature = details["shape"], None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output()), interpreter.get_output_details()[0]["shape"][1:].tolist()
