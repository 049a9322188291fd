"""How a high-resolution patch becomes the low-resolution one that the network sees."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mscsr_tf.data.compression import compress_image
from mscsr_tf.data.downscalers import blur_image, downscale_image, round_pixels
from mscsr_tf.data.video_clips import MOSAIC_PATCH_COUNT, degrade_as_video
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.evaluate import Pair

Rng = np.random.Generator


class Sample(NamedTuple):
    """A pair of `[H,W,C]` patches, both uint8 or both uint16.

    Attributes:
        is_flippable: Flipping both patches gives a pair that the degradation could have made.
    """

    lr: np.ndarray
    hr: np.ndarray
    is_flippable: bool = True


class Degradation(NamedTuple):
    """One way to make training pairs.

    Attributes:
        degrade_patches: Takes up to `group_size` patches of one shape, the scale and a generator.
        keeps_hard_pixels: Training also teaches that graphics without antialiasing stay so.
    """

    degrade_patches: Callable[[Sequence[np.ndarray], int, Rng], list[Sample]]
    group_size: int = 1
    keeps_hard_pixels: bool = False


class _DownscalerUse(NamedTuple):
    """`sampling_weights` are for even scales and for odd ones."""

    sampling_weights: tuple[int, int]
    compression_probability: float


@dataclass(frozen=True)
class _RandomPipeline:
    """A downscaler, then blur or sharpening, noise and compression, each with its probability.

    Attributes:
        max_blur_sigma: In low-resolution pixels.
        max_noise_sigma: In 8-bit levels.
    """

    downscalers: dict[str, _DownscalerUse]
    blur_probability: float
    max_blur_sigma: float
    sharpening_probability: float
    noise_probability: float
    max_noise_sigma: float
    recompression_probability: float

    @cached_property
    def _cumulative_weights(self) -> list[list[int]]:
        columns = zip(*(use.sampling_weights for use in self.downscalers.values()), strict=True)
        return [list(accumulate(column)) for column in columns]

    def __call__(self, patches: Sequence[np.ndarray], scale: int, rng: Rng) -> list[Sample]:
        (hr,) = patches
        weights = self._cumulative_weights[scale % 2]
        downscaler = list(self.downscalers)[bisect(weights, rng.random() * weights[-1])]
        lr = self._filter_patch(downscale_image(hr, scale, downscaler), rng)
        # The codecs are 8-bit, and 8-bit noise would hide a deeper file's detail.
        if lr.dtype == np.uint8:
            if rng.random() < self.noise_probability:
                noise = rng.normal(size=(*lr.shape[:2], rng.choice([1, lr.shape[2]])))
                lr = round_pixels(lr + rng.uniform(1, self.max_noise_sigma) * noise, lr.dtype)
            if rng.random() < self.downscalers[downscaler].compression_probability:
                lr = _compress_randomly(lr, rng)
                if rng.random() < self.recompression_probability:
                    lr = compress_image(lr, "JPEG", round(rng.uniform(65, 95)), rng)
        return [Sample(lr, hr, is_flippable=downscaler != "top left")]

    def _filter_patch(self, lr: np.ndarray, rng: Rng) -> np.ndarray:
        draw = rng.random()
        if draw < self.blur_probability:
            return round_pixels(blur_image(lr, rng.uniform(0.3, self.max_blur_sigma)), lr.dtype)
        if draw < self.blur_probability + self.sharpening_probability:
            detail = lr - blur_image(lr, rng.uniform(0.6, 1.5))
            return round_pixels(lr + rng.uniform(0.3, 1.0) * detail, lr.dtype)
        return lr


def _compress_randomly(lr: np.ndarray, rng: Rng) -> np.ndarray:
    if rng.random() < 0.1:
        return compress_image(lr, "WEBP", round(rng.uniform(45, 92)), rng)
    subsampling = "444" if rng.random() < 0.2 else "420"
    return compress_image(lr, "JPEG", round(rng.triangular(15, 70, 98)), rng, subsampling)


# Programs that publish images filter and then compress. Scripts and games often do neither.
# At odd scales every aliased downscaler picks single pixels. At even ones only the last two do,
# so they need larger weights for a network to recognize them.
_MIXED = _RandomPipeline(
    {
        "bicubic": _DownscalerUse((33, 30), 0.60),
        "area": _DownscalerUse((27, 33), 0.33),
        "lanczos": _DownscalerUse((6, 4), 0.55),
        "bilinear": _DownscalerUse((3, 2), 0.55),
        "aliased cubic": _DownscalerUse((14, 19), 0.20),
        "aliased linear": _DownscalerUse((4, 4), 0.20),
        "nearest": _DownscalerUse((5, 3), 0.20),
        "top left": _DownscalerUse((8, 5), 0.20),
    },
    blur_probability=0.02,
    max_blur_sigma=0.6,
    sharpening_probability=0.02,
    noise_probability=0.03,
    max_noise_sigma=5,
    recompression_probability=0.08,
)
_WEB = _RandomPipeline(
    {
        "bicubic": _DownscalerUse((48, 48), 0.75),
        "area": _DownscalerUse((20, 20), 0.70),
        "lanczos": _DownscalerUse((14, 14), 0.75),
        "bilinear": _DownscalerUse((12, 12), 0.75),
        "aliased cubic": _DownscalerUse((6, 6), 0.50),
    },
    blur_probability=0.25,
    max_blur_sigma=1.0,
    sharpening_probability=0.08,
    noise_probability=0.12,
    max_noise_sigma=7,
    recompression_probability=0.15,
)


def _degrade_bicubic(patches: Sequence[np.ndarray], scale: int, rng: Rng) -> list[Sample]:
    return [Sample(downscale_image(hr, scale), hr) for hr in patches]


def _degrade_video(patches: Sequence[np.ndarray], scale: int, rng: Rng) -> list[Sample]:
    return [
        Sample(*pair) for pair in zip(degrade_as_video(patches, scale, rng), patches, strict=True)
    ]


DEGRADATIONS = {
    "bicubic": Degradation(_degrade_bicubic),
    "mixed": Degradation(_MIXED, keeps_hard_pixels=True),
    "web": Degradation(_WEB, keeps_hard_pixels=True),
    "video": Degradation(_degrade_video, MOSAIC_PATCH_COUNT),
}


def get_degradation(name: str) -> Degradation:
    if name not in DEGRADATIONS:
        raise InputError(f"Expected a degradation in {list(DEGRADATIONS)}, received {name!r}.")
    return DEGRADATIONS[name]


def create_evaluation_pair(image: np.ndarray, scale: int, degradation: str, rng: Rng) -> Pair:
    """`lr` and `hr` of an integer `[H,W,C]` image, cropped to a multiple of `scale`."""
    hr = image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]
    (sample,) = get_degradation(degradation).degrade_patches([hr], scale, rng)
    return sample.lr, sample.hr
