"""The discriminator of perceptual training."""

from collections.abc import Sequence

import keras

_WIDTH = 64


def build_discriminator(input_channels: Sequence[int], dtype: str) -> keras.Model:
    """One small patch discriminator for each input map `[N,H,W,C]`, each giving float32 logits.

    The inputs are an image's pixels and frozen VGG features of it. On those features a few layers
    learn in hundreds of steps what a deep discriminator learns from pixels in thousands.
    """
    inputs = [keras.Input((None, None, channels)) for channels in input_channels]
    outputs = []
    for x in inputs:
        for kernel_size, strides, filters in ((3, 1, _WIDTH), (4, 2, 2 * _WIDTH)):
            x = keras.layers.Conv2D(
                filters, kernel_size, strides, activation="leaky_relu", dtype=dtype
            )(x)
        outputs.append(keras.layers.Conv2D(1, 1, dtype="float32")(x))
    return keras.Model(inputs, outputs, name="discriminator")
