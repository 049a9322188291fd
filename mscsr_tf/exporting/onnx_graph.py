"""Translates the inference graph from TensorFlow's NHWC ops to ONNX's NCHW ops.

tf2onnx would leave Reshape nodes in one-channel graphs, and Min and Max where runtimes can fuse
only a Clip into the convolution before it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf

# The ONNX axis of each TensorFlow axis.
_NCHW_AXES = (0, 2, 3, 1)
_INT64_MAX = np.iinfo(np.int64).max


class _Translator:
    """Each ONNX value has the name of the TensorFlow tensor that it stands for."""

    def __init__(self) -> None:
        self.initializers: list[onnx.TensorProto] = []

    def translate_op(self, op: tf.Operation) -> onnx.NodeProto:
        x, *arguments = op.inputs
        match op.type, x.op.type:
            case "Conv2D", _:
                return self._create_convolution(op, op)
            case (("AddV2" | "BiasAdd"), "Conv2D") if _is_constant(arguments[0]):
                return self._create_convolution(op, x.op, _get_value(arguments[0]).ravel())
            case "Minimum", "Relu":
                return self._create_node(op, "Clip", [x.op.inputs[0], np.float32(0), *arguments])
            case "Maximum", "Minimum":
                source, high = x.op.inputs
                return self._create_node(op, "Clip", [source, *arguments, high])
            case "AddV2", _:
                return self._create_node(op, "Add", op.inputs)
            case (("Mul" | "Relu"), _):
                return self._create_node(op, op.type, op.inputs)
            case "DepthToSpace", _:
                return self._create_node(op, op.type, [x], blocksize=op.get_attr("block_size"))
            case "ConcatV2", _:
                axis = _NCHW_AXES[_get_value(arguments[-1])]
                return self._create_node(op, "Concat", op.inputs[:-1], axis=axis)
            case "StridedSlice", _:
                return self._create_slice(op)
        raise NotImplementedError(f"No ONNX translation for {op.type} after {x.op.type}.")

    def _create_convolution(
        self, op: tf.Operation, convolution: tf.Operation, *bias: np.ndarray
    ) -> onnx.NodeProto:
        x, kernel = convolution.inputs
        shape = list(kernel.shape[:2])
        is_padded = convolution.get_attr("padding") == b"SAME"
        pads = [size // 2 * is_padded for size in shape] * 2
        inputs = [x, _get_value(kernel).transpose(3, 2, 0, 1), *bias]
        return self._create_node(op, "Conv", inputs, kernel_shape=shape, pads=pads)

    def _create_slice(self, op: tf.Operation) -> onnx.NodeProto:
        """For `x[..., start:stop]` along one axis."""
        starts, stops = (_get_value(bound) for bound in op.inputs[1:3])
        axis = len(starts) - 1
        stop = _INT64_MAX if op.get_attr("end_mask") >> axis & 1 else stops[axis]
        bounds = np.array([[starts[axis]], [stop], [_NCHW_AXES[axis]]], np.int64)
        return self._create_node(op, "Slice", [op.inputs[0], *bounds])

    def _create_node(
        self, op: tf.Operation, op_type: str, inputs: Sequence[Any], **attributes: Any
    ) -> onnx.NodeProto:
        """`inputs` are tensors or NumPy values."""
        names = []
        for index, value in enumerate(inputs):
            if tf.is_tensor(value) and not _is_constant(value):
                names.append(value.op.name)
            else:
                names.append(f"{op.name}_input_{index}")
                self.initializers.append(onnx.numpy_helper.from_array(_get_value(value), names[-1]))
        return onnx.helper.make_node(op_type, names, [op.name], op.name, **attributes)


def _is_constant(tensor: tf.Tensor) -> bool:
    return tf.get_static_value(tensor) is not None


def _get_value(constant: Any) -> np.ndarray:
    return np.asarray(tf.get_static_value(constant))


def translate_graph(
    result: tf.Tensor, input_info: onnx.ValueInfoProto, output_info: onnx.ValueInfoProto
) -> onnx.GraphProto:
    """The ONNX graph that computes `result` from the placeholder that `input_info` names."""
    translator, nodes, required_names = _Translator(), [], {result.op.name}
    # Backward, so that the ops that were fused into a later one are left out.
    for op in reversed(result.graph.get_operations()):
        if op.name in required_names and op.name != input_info.name:
            nodes.append(translator.translate_op(op))
            required_names.update(nodes[-1].input)
    nodes[0].output[0] = output_info.name
    return onnx.helper.make_graph(
        nodes[::-1], "mscsr", [input_info], [output_info], translator.initializers
    )
