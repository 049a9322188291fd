"""Scores weights on the validation crops."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mscsr_tf.evaluation.evaluate import Pair
from mscsr_tf.evaluation.metrics import compute_psnr
from mscsr_tf.imaging.color import compute_studio_luma
from mscsr_tf.imaging.image import cast, get_max_value
from mscsr_tf.imaging.resize import resize_bicubic
from mscsr_tf.models.builder import build_network
from mscsr_tf.models.prediction import predict_images
from mscsr_tf.quantization.storage import wrap_quantized_model
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.training.backends import Backend


class Validator:
    """Holds a float32 copy of the network on one device.

    All images here are `[H,W,C]` floats in 0 to 255, rounded to the bit depth of their files.
    """

    def __init__(self, card: ModelCard, pairs: Sequence[Pair], backend: Backend) -> None:
        self.pairs = pairs
        self.network = build_network(card.architecture, dtype="float32")
        self.model = wrap_quantized_model(self.network, card)
        self._scale = card.architecture.scale
        self._predict = partial(
            predict_images,
            backend.compile_function(self.model, self.network.weights),
            [lr for lr, _ in pairs],
        )
        self.hr_images = [_to_levels(hr) for _, hr in pairs]
        self.bicubic_images = self._round_images(
            [resize_bicubic(_to_levels(lr), *hr.shape[:2]) for lr, hr in pairs]
        )

    def upscale_crops(self, weights: Sequence[np.ndarray]) -> list[np.ndarray]:
        """A NaN in the network's output stays NaN."""
        self.network.set_weights(weights)
        outputs = self._predict()
        return (
            self._round_images(outputs) if all(np.isfinite(x).all() for x in outputs) else outputs
        )

    def compute_psnr(self, sr_images: Sequence[np.ndarray], on_luma: bool = True) -> float:
        inside = (slice(self._scale, -self._scale),) * 2
        convert = compute_studio_luma if on_luma else np.asarray
        pairs = zip(sr_images, self.hr_images, strict=True)
        return float(
            np.mean([compute_psnr(convert(sr[inside]), convert(hr[inside])) for sr, hr in pairs])
        )

    def _round_images(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            _to_levels(cast(image * np.float32(get_max_value(hr.dtype) / 255), hr.dtype))
            for image, (_, hr) in zip(images, self.pairs, strict=True)
        ]


def _to_levels(pixels: np.ndarray) -> np.ndarray:
    return pixels * np.float32(255 / get_max_value(pixels.dtype))
