"""LPIPS and DISTS on VGG16, differentiable on every Keras backend. Lower is more similar.

`channel_weights.npz` holds the learned constants that define both metrics; `NOTICE.txt` credits
their authors.
"""

from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Literal

import numpy as np
from keras import ops

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.vgg import Tensor, VggWeights, compute_features, load_vgg16_weights

# Four poolings leave one pixel of this size.
MIN_SIZE = 16
# 2048x2048, which holds any DIV2K image. The features take over 2 GB for each megapixel.
MAX_PIXELS = 2**22
_LAYER_NAMES = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
_CHANNEL_COUNTS = (64, 128, 256, 512, 512)
_SPATIAL_AXES = (1, 2)
_DISTS_EPSILON = 1e-6


@cache
def _load_channel_weights() -> dict[str, np.ndarray]:
    with (files(__package__) / "channel_weights.npz").open("rb") as file:
        return dict(np.load(file))


def _get_channel_weights(name: str, features: list[Tensor]) -> list[np.ndarray]:
    """The weights of each of `features`. A layer of another width divides its total evenly."""
    counts = (3, *_CHANNEL_COUNTS)[-len(features) :]
    layers = np.split(_load_channel_weights()[name], np.cumsum(counts)[:-1])
    widths = [feature.shape[-1] for feature in features]
    return [
        layer if len(layer) == width else np.full(width, layer.sum() / width, np.float32)
        for layer, width in zip(layers, widths, strict=True)
    ]


def _compute_pair_features(
    weights: VggWeights, a: Tensor, b: Tensor, pooling: Literal["max", "l2"], dtype: str
) -> tuple[list[Tensor], list[Tensor]]:
    compute = partial(
        compute_features, weights, layer_names=_LAYER_NAMES, pooling=pooling, dtype=dtype
    )
    if b.shape[0] != 1:
        return compute(a), compute(b)
    # TensorFlow's oneDNN convolves a batch of one with a reference kernel, 300 times slower.
    features = compute(ops.concatenate([ops.cast(a, "float32"), ops.cast(b, "float32")]))
    return [layer[:-1] for layer in features], [layer[-1:] for layer in features]


def _normalize_channels(features: Tensor) -> Tensor:
    # The epsilon is under the root, so the gradient is finite where all channels are zero.
    return features * ops.rsqrt(ops.sum(ops.square(features), axis=-1, keepdims=True) + 1e-10)


def compute_lpips(weights: VggWeights, a: Tensor, b: Tensor, dtype: str = "float32") -> Tensor:
    """LPIPS-VGG 0.1 (Zhang et al., 2018), float32 `[N]`, of RGB `[N,H,W,3]` in 0 to 1.

    `H` and `W` are at least 16. `b` may be a batch of one. The convolutions run in `dtype`.
    """
    features_a, features_b = _compute_pair_features(weights, a, b, "max", dtype)
    distance = 0.0
    for x, y, channel_weights in zip(
        features_a, features_b, _get_channel_weights("lpips", features_a), strict=True
    ):
        errors = ops.mean(
            ops.square(_normalize_channels(x) - _normalize_channels(y)), _SPATIAL_AXES
        )
        distance += ops.sum(errors * channel_weights, axis=-1)
    return distance


def compute_dists(weights: VggWeights, a: Tensor, b: Tensor, dtype: str = "float32") -> Tensor:
    """DISTS (Ding et al., 2020), float32 `[N]`, of RGB `[N,H,W,3]` in 0 to 1, without resizing.

    `b` may be a batch of one. The convolutions run in `dtype`.
    """
    features_a, features_b = _compute_pair_features(weights, a, b, "l2", dtype)
    features_a = [ops.cast(a, "float32"), *features_a]
    features_b = [ops.cast(b, "float32"), *features_b]
    alphas = _get_channel_weights("dists_alpha", features_a)
    betas = _get_channel_weights("dists_beta", features_a)
    distance = 0.0
    for x, y, alpha, beta in zip(features_a, features_b, alphas, betas, strict=True):
        # Each term is 1 minus the paper's similarity, rearranged to avoid cancellation.
        mean_x, mean_y = ops.mean(x, _SPATIAL_AXES), ops.mean(y, _SPATIAL_AXES)
        texture = ops.square(mean_x - mean_y) / (
            ops.square(mean_x) + ops.square(mean_y) + _DISTS_EPSILON
        )
        structure = ops.var(x - y, _SPATIAL_AXES) / (
            ops.var(x, _SPATIAL_AXES) + ops.var(y, _SPATIAL_AXES) + _DISTS_EPSILON
        )
        distance += ops.sum(texture * alpha + structure * beta, axis=-1)
    return distance / float(sum(layer.sum() for layer in alphas + betas))


class PerceptualScorer:
    """Computes the metrics in `names`, "lpips" or "dists", of two uint8 `[H,W,3]` images."""

    def __init__(self, names: Sequence[str]) -> None:
        functions = {"lpips": compute_lpips, "dists": compute_dists}
        self._functions = {name: functions[name] for name in names}
        self._weights = [
            (ops.convert_to_tensor(kernel), ops.convert_to_tensor(bias))
            for kernel, bias in load_vgg16_weights()
        ]

    def __call__(self, sr: np.ndarray, hr: np.ndarray) -> dict[str, float]:
        height, width = hr.shape[:2]
        if min(height, width) < MIN_SIZE or height * width > MAX_PIXELS:
            raise InputError(
                f"the scored area is {width}x{height}; LPIPS and DISTS need at least "
                f"{MIN_SIZE}x{MIN_SIZE} and at most {MAX_PIXELS:,} pixels."
            )
        a, b = (image[None] / np.float32(255) for image in (sr, hr))
        return {
            name: float(function(self._weights, a, b)[0])
            for name, function in self._functions.items()
        }
