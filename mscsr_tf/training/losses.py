"""Pixel losses. Each gives one value per patch of `[N,H,W,C]` luma or RGB in 0 to 1."""

from collections.abc import Callable

import numpy as np
from keras import ops

from mscsr_tf.imaging.color import RGB_TO_YCBCR
from mscsr_tf.models.layers import Tensor, serializable

Loss = Callable[[Tensor, Tensor], Tensor]

# Equation 5 sums over the patch without stating the pixel range. docs/paper.md explains this one.
PAPER_LOSS_SCALE = 1 / 8
_CHROMA_WEIGHT = 0.5
_PATCH_AXES = (1, 2, 3)


def clip_straight_through(sr: Tensor) -> Tensor:
    """Clip to 0 to 1, with the identity's gradient: overshoot costs nothing at black and white."""
    return sr + ops.stop_gradient(ops.clip(sr, 0, 1) - sr)


def _compute_squared_errors(errors: Tensor) -> Tensor:
    """Per pixel. For RGB it is luma's plus a fraction of chroma's, so gray costs what luma does."""
    if errors.shape[-1] == 1:
        return ops.square(errors)
    weighted = np.sqrt([[1.0], [_CHROMA_WEIGHT], [_CHROMA_WEIGHT]]) * RGB_TO_YCBCR
    rows = weighted.astype(np.float32)
    # Not a matrix product, which GPUs run poorly with three columns.
    return sum(ops.square(ops.sum(errors * row, -1, keepdims=True)) for row in rows)


@serializable
def patch_rms(hr: Tensor, sr: Tensor) -> Tensor:
    """Each patch's RMS error, whose mean is closer to a mean of PSNRs than squared error is."""
    errors = _compute_squared_errors(clip_straight_through(sr) - hr)
    return ops.sqrt(ops.mean(errors, axis=_PATCH_AXES) + 1e-6)


@serializable
def squared_distance(hr: Tensor, sr: Tensor) -> Tensor:
    """Equation 5: the squared error summed over each patch."""
    return PAPER_LOSS_SCALE * ops.sum(_compute_squared_errors(sr - hr), axis=_PATCH_AXES)


def compute_l1_loss(hr: Tensor, sr: Tensor) -> Tensor:
    return ops.mean(ops.abs(clip_straight_through(sr) - hr), axis=_PATCH_AXES)


def compute_charbonnier_loss(hr: Tensor, sr: Tensor) -> Tensor:
    """`sqrt(error² + 1e-6)`, averaged: L1 with a smooth minimum."""
    return ops.mean(ops.sqrt(ops.square(clip_straight_through(sr) - hr) + 1e-6), axis=_PATCH_AXES)


LOSSES: dict[str, Loss] = {
    "patch_rms": patch_rms,
    "squared_error": squared_distance,
    "l1": compute_l1_loss,
    "charbonnier": compute_charbonnier_loss,
}
