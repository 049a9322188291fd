"""Chooses the int8 range of each activation."""

from collections import defaultdict
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from mscsr_tf.models.layers import Tensor
from mscsr_tf.models.lowering import GraphOps, call_lowered
from mscsr_tf.models.prediction import duplicate_single_image, group_into_batches, to_input_batch
from mscsr_tf.quantization.equalization import equalize_channels
from mscsr_tf.quantization.fake_quantization import FakeQuantizedOps
from mscsr_tf.specs.model_card import Ranges

_CLIP_FRACTIONS = (1e-6, 1e-5, 1e-4)
# Of each batch's values, at each end. One batch may hold all the outliers of fifty.
_TAIL_FRACTION = 50 * max(_CLIP_FRACTIONS)
# XNNPACK refuses the step size of an empty range.
_MIN_RANGE = 1e-3


class _RangeObserver(GraphOps):
    """Keeps the tails of each activation's distribution."""

    def __init__(self) -> None:
        self.tails: dict[str, list[np.ndarray]] = defaultdict(list)
        self.value_counts: dict[str, int] = defaultdict(int)

    def quantize_activation(self, name: str, x: Tensor) -> Tensor:
        values = np.sort(ops.convert_to_numpy(x), axis=None)
        tail_length = int(values.size * _TAIL_FRACTION) + 1
        self.tails[name].append(np.concatenate([values[:tail_length], values[-tail_length:]]))
        self.value_counts[name] += values.size
        return x

    def compute_ranges(self, clip_fraction: float) -> Ranges:
        ranges = {}
        for name, tails in self.tails.items():
            values = np.sort(np.concatenate(tails))
            clip_count = int(self.value_counts[name] * clip_fraction)
            low, high = float(values[clip_count]), float(values[-1 - clip_count])
            ranges[name] = _align_zero_point(min(low, 0), max(high, _MIN_RANGE))
        return ranges


def _align_zero_point(low: float, high: float) -> tuple[float, float]:
    """Shift the range so that zero is a whole step, as the converter needs."""
    step = (high - low) / 255
    zero_point = round(-low / step)
    return -zero_point * step, (255 - zero_point) * step


def calibrate_ranges(network: keras.Model, images: Sequence[np.ndarray]) -> Ranges:
    """The ranges that keep int8 closest to float on low-resolution `[H,W,C]` images.

    They are for `network` as this leaves it: with the same output, but with equalized channels.
    """
    batches = [
        duplicate_single_image(to_input_batch([images[index] for index in indices]))
        for indices in group_into_batches(images)
    ]
    equalize_channels(network, batches)
    observer = _RangeObserver()
    targets = [call_lowered(network, lr, observer) for lr in batches]

    def compute_error(ranges: Ranges) -> float:
        outputs = (call_lowered(network, lr, FakeQuantizedOps(ranges)) for lr in batches)
        return sum(
            float(ops.sum(ops.sqrt(ops.mean(ops.square(output - target), axis=(1, 2, 3)))))
            for output, target in zip(outputs, targets, strict=True)
        )

    return min(map(observer.compute_ranges, _CLIP_FRACTIONS), key=compute_error)
