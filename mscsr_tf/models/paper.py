"""The paper's form: convolutions on bicubic-upsampled luma."""

from typing import Any

import keras

from mscsr_tf.models.layers import Bicubic, CompetitiveBlock, ZeroMeanGlorotUniform
from mscsr_tf.models.naming import LAST_LAYER, SKIP_LAYER, get_layer_name
from mscsr_tf.specs.architecture import Architecture


def build_paper_network(
    architecture: Architecture, kernel_initializer: Any, dtype: str
) -> keras.Model:
    lr = keras.Input((None, None, 1), name="lr")
    x = upsampled = Bicubic(architecture.scale, dtype="float32", name=SKIP_LAYER)(lr)
    for index, sizes in enumerate(architecture.layers[:-1]):
        filters = architecture.layer_channels[index]
        default_initializer = "glorot_uniform" if index else ZeroMeanGlorotUniform()
        options: dict[str, Any] = {
            "kernel_initializer": kernel_initializer or default_initializer,
            "dtype": dtype,
            "name": get_layer_name(index),
        }
        if len(sizes) > 1:
            x = CompetitiveBlock(filters, sizes, architecture.batch_norm, **options)(x)
        else:
            x = keras.layers.Conv2D(
                filters, sizes[0], padding="same", activation="relu", **options
            )(x)
    residual = keras.layers.Conv2D(
        1,
        architecture.layers[-1][0],
        padding="same",
        kernel_initializer=kernel_initializer or keras.initializers.VarianceScaling(1e-3),
        dtype=dtype,
        name=LAST_LAYER,
    )(x)
    sr = keras.layers.Add(dtype="float32", name="sr")([upsampled, residual])
    return keras.Model(lr, sr, name=architecture.form)
