"""TFLite files whose output has a closed form."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from mscsr_tf.specs.tflite_metadata import METADATA_NAME, MODEL_INFO_SCHEMA, ModelInfo


def write_tflite(path, gains):
    """A float x2 file that repeats each pixel and multiplies channel `i` by `gains[i]`."""
    count = len(gains)
    info = ModelInfo(scale=2, margin=2, tile=64, precision="float32", channels=count)
    constants = [np.float32(np.tile(np.diag(gains), (4, 1))), np.zeros(4 * count, np.float32)]
    contents = [
        b"",
        *(constant.tobytes() for constant in constants),
        MODEL_INFO_SCHEMA.encode(info),
    ]

    def create_activation(channel_count, side=1):
        return schema.TensorT(
            [1, side, side, channel_count], shapeSignature=[1, -1, -1, channel_count]
        )

    tensors = [
        create_activation(count),
        schema.TensorT([4 * count, 1, 1, count], buffer=1),
        schema.TensorT([4 * count], buffer=2),
        create_activation(4 * count),
        create_activation(count, side=2),
    ]
    options = schema.BuiltinOptions
    operators = [
        schema.OperatorT(0, [0, 1, 2], [3], options.Conv2DOptions, schema.Conv2DOptionsT(0, 1, 1)),
        schema.OperatorT(1, [3], [4], options.DepthToSpaceOptions, schema.DepthToSpaceOptionsT(2)),
    ]
    codes = (schema.BuiltinOperator.CONV_2D, schema.BuiltinOperator.DEPTH_TO_SPACE)
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(code, builtinCode=code) for code in codes],
        subgraphs=[schema.SubGraphT(tensors, [0], [4], operators)],
        buffers=[schema.BufferT(np.frombuffer(content, np.uint8)) for content in contents],
        metadata=[schema.MetadataT(METADATA_NAME, 3)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path
