"""The compact form: convolutions at the input's resolution, then depth-to-space."""

from typing import Any

import keras

from mscsr_tf.models.layers import Bicubic, CompetitiveBlock, DepthToSpace, NearIdentity
from mscsr_tf.models.naming import LAST_LAYER, SKIP_LAYER, get_layer_name
from mscsr_tf.specs.architecture import Architecture


def build_compact_network(
    architecture: Architecture, kernel_initializer: Any, dtype: str
) -> keras.Model:
    lr = keras.Input((None, None, architecture.channels), name="lr")
    # Layers that read the image stay in float32: bfloat16 has only the image's own 8 bits.
    skip = Bicubic(architecture.scale, architecture.learned_skip, dtype="float32", name=SKIP_LAYER)
    x = CompetitiveBlock(
        architecture.layer_channels[0],
        architecture.layers[0],
        architecture.batch_norm,
        zero_sum=True,
        kernel_initializer=kernel_initializer or "glorot_uniform",
        dtype="float32",
        name=get_layer_name(0),
    )(lr)
    for index, shapes in enumerate(architecture.kernel_shapes[1:-1], start=1):
        x = NearIdentity(shapes[0], kernel_initializer, dtype=dtype, name=get_layer_name(index))(x)
    x = keras.layers.Conv2D(
        architecture.layer_channels[-1],
        architecture.layers[-1][0],
        padding="same",
        use_bias=False,
        kernel_initializer=kernel_initializer or keras.initializers.VarianceScaling(1e-3),
        dtype=dtype,
        name=LAST_LAYER,
    )(x)
    residual = DepthToSpace(architecture.scale, dtype=dtype, name="depth_to_space")(x)
    sr = keras.layers.Add(dtype="float32", name="sr")([skip(lr), residual])
    return keras.Model(lr, sr, name=architecture.form)
