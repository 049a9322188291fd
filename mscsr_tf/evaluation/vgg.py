"""VGG16's convolutional features, in `keras.ops`, for perceptual metrics and losses."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from keras import ops
from safetensors import SafetensorError, safe_open

from mscsr_tf.errors import InputError

Tensor = Any
VggWeights = Sequence[tuple[Tensor, Tensor]]

WEIGHTS_VARIABLE = "MSCSR_VGG16"
_REPOSITORY = "timm/vgg16.tv_in1k"
# Each convolution's name, and its index in timm's `features` module.
_CONVOLUTIONS = {
    "1_1": 0, "1_2": 2,
    "2_1": 5, "2_2": 7,
    "3_1": 10, "3_2": 12, "3_3": 14,
    "4_1": 17, "4_2": 19, "4_3": 21,
    "5_1": 24, "5_2": 26, "5_3": 28,
}  # fmt: skip
LAYER_NAMES = tuple(kind + name for name in _CONVOLUTIONS for kind in ("conv", "relu"))
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def load_vgg16_weights() -> list[tuple[np.ndarray, np.ndarray]]:
    """The float32 HWIO kernel and the bias of each of the 13 convolutions.

    They come from the safetensors file that `MSCSR_VGG16` names, which has timm's keys and any
    channel counts, or else from Hugging Face's cache, which the first call fills.
    """
    path = os.environ.get(WEIGHTS_VARIABLE) or _download_weights()
    try:
        with safe_open(path, "numpy") as file:
            tensors = [
                [file.get_tensor(f"features.{index}.{kind}") for kind in ("weight", "bias")]
                for index in _CONVOLUTIONS.values()
            ]
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: cannot read VGG16 weights: {error}") from error

    weights, channel_count = [], 3
    for name, (kernel, bias) in zip(_CONVOLUTIONS, tensors, strict=True):
        if bias.ndim != 1 or kernel.shape != (len(bias), channel_count, 3, 3):
            raise InputError(
                f"{path}: conv{name} has kernel shape {kernel.shape} and bias shape {bias.shape}; "
                f"expected (C, {channel_count}, 3, 3) and (C,)."
            )
        kernel = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0), np.float32)
        weights.append((kernel, bias.astype(np.float32)))
        channel_count = len(bias)
    return weights


def _download_weights() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(_REPOSITORY, "model.safetensors")
    except OSError as error:
        raise InputError(
            f"cannot download {_REPOSITORY} from Hugging Face ({type(error).__name__}). "
            f"On an offline host, set {WEIGHTS_VARIABLE} to a copy of its model.safetensors."
        ) from error


def compute_features(
    weights: VggWeights,
    images: Tensor,
    layer_names: Sequence[str],
    pooling: Literal["max", "l2"] = "max",
    dtype: str = "float32",
) -> list[Tensor]:
    """The outputs of `layer_names`, in that order, for RGB `images` `[N,H,W,3]` in 0 to 1.

    "conv3_3" is before its ReLU and "relu3_3" after. The convolutions run in `dtype`, and the
    results are float32. Layers beyond the deepest requested one are not computed.
    """
    if unknown_names := sorted(set(layer_names) - set(LAYER_NAMES)):
        raise ValueError(f"layer_names has {unknown_names}; expected names from {LAYER_NAMES}.")
    if pooling not in ("max", "l2"):
        raise ValueError(f"pooling={pooling!r}; expected 'max' or 'l2'.")

    x = ops.cast((ops.cast(images, "float32") - _IMAGENET_MEAN) / _IMAGENET_STD, dtype)
    outputs: dict[str, Tensor] = {}
    for name, (kernel, bias) in zip(_CONVOLUTIONS, weights, strict=True):
        if outputs.keys() >= set(layer_names):
            break
        if name != "1_1" and name.endswith("_1"):
            x = ops.max_pool(x, 2, strides=2) if pooling == "max" else _pool_l2(x)
        x = ops.conv(x, ops.cast(kernel, dtype), padding="same")
        x = outputs[f"conv{name}"] = x + ops.cast(bias, dtype)
        x = outputs[f"relu{name}"] = ops.relu(x)
        # Release the other layers, which eager execution would otherwise keep in memory.
        outputs = {key: value for key, value in outputs.items() if key in layer_names}
    return [ops.cast(outputs[name], "float32") for name in layer_names]


def _pool_l2(x: Tensor) -> Tensor:
    """The root of the mean square under a zero-padded 3x3 Hann window, at stride 2."""
    # float16 would overflow in the squares and round the epsilon to zero.
    squares = ops.pad(ops.square(ops.cast(x, "float32")), [(0, 0), (1, 1), (1, 1), (0, 0)])
    rows = squares[:, :-2:2] + 2 * squares[:, 1:-1:2] + squares[:, 2::2]
    total = rows[:, :, :-2:2] + 2 * rows[:, :, 1:-1:2] + rows[:, :, 2::2]
    return ops.cast(ops.sqrt(total / 16 + 1e-12), x.dtype)
