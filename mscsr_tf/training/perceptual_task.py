"""Perceptual training: losses on VGG16's features, and an optional discriminator."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.perceptual import compute_dists, compute_lpips
from mscsr_tf.evaluation.vgg import compute_features, load_vgg16_weights
from mscsr_tf.models.discriminator import build_discriminator
from mscsr_tf.models.layers import Tensor
from mscsr_tf.models.prediction import group_into_batches
from mscsr_tf.specs.checkpoint_state import LogRow
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.backends import Backend
from mscsr_tf.training.losses import clip_straight_through
from mscsr_tf.training.tasks import Objective, PixelTask

# VGG pools four times.
_MIN_IMAGE_SIZE = 16
_MAX_SHIFT = 8
_VGG_LAYER_WEIGHTS = {"conv1_2": 0.1, "conv2_2": 0.1, "conv3_3": 1.0, "conv4_3": 1.0}
# Each layer that the discriminator reads, with its index among VGG's convolutions.
_DISCRIMINATOR_LAYERS = {"relu2_2": 3, "relu3_3": 6}
# These bring pixels and VGG's features to about unit size.
_PIXEL_GAIN, _FEATURE_GAIN = 4.0, 0.2
_DISCRIMINATOR_RATE = 2e-4


class PerceptualTask(PixelTask):
    """Adds `config.loss_weights`' terms to the pixel loss, and selects by LPIPS and DISTS."""

    def __init__(self, config: TrainingConfig, card: ModelCard, backend: Backend) -> None:
        super().__init__(config, card, backend)
        self._loss_weights = config.loss_weights or {}
        self._vgg = [
            tuple(keras.Variable(array, trainable=False) for array in layer)
            for layer in load_vgg16_weights()
        ]
        self.constant_variables = keras.tree.flatten(self._vgg)
        self._measure_distances = backend.compile_function(
            self._compute_distances, self.constant_variables
        )
        self._discriminator = None
        if self._loss_weights["adversarial"]:
            keras.utils.set_random_seed(config.seed)
            channels = [self._vgg[index][1].shape[0] for index in _DISCRIMINATOR_LAYERS.values()]
            self._discriminator = build_discriminator([3, *channels], self.dtype_policy.name)
            variables = self._discriminator.trainable_variables
            optimizer = keras.optimizers.Adam(_DISCRIMINATOR_RATE, beta_1=0.5, beta_2=0.99)
            optimizer.build(variables)
            rates = [(optimizer, _DISCRIMINATOR_RATE)]
            self.objectives.append(Objective(optimizer, variables, rates))
            self.checkpoint_variables["discriminator"] = [*variables, *optimizer.variables]

    def compute_losses(self, lr: Tensor, hr: Tensor) -> list[Tensor]:
        sr = self.call_network(lr)
        loss = ops.mean(self.pixel_loss(hr, sr))
        sr, hr = (self._shift_crop(_to_rgb(x)) for x in (clip_straight_through(sr), hr))
        dtype = self.dtype_policy.compute_dtype
        for name, compute_distance in (("lpips", compute_lpips), ("dists", compute_dists)):
            if weight := self._loss_weights[name]:
                loss += weight * ops.mean(compute_distance(self._vgg, sr, hr, dtype))
        if weight := self._loss_weights["vgg"]:
            sr_features, hr_features = (
                compute_features(self._vgg, x, list(_VGG_LAYER_WEIGHTS), dtype=dtype)
                for x in (sr, hr)
            )
            for gain, a, b in zip(
                _VGG_LAYER_WEIGHTS.values(), sr_features, hr_features, strict=True
            ):
                loss += weight * gain * ops.mean(ops.abs(a - b))
        if not self._discriminator:
            return [loss]
        fake_logits, real_logits = self._discriminate(sr), self._discriminate(hr)
        # Relativistic: each location is compared with the same location of the true image, so
        # that detail is rewarded only where that image has it.
        margins = [fake - real for fake, real in zip(fake_logits, real_logits, strict=True)]
        generator_loss, discriminator_loss = (
            sum(ops.mean(ops.softplus(sign * margin)) for margin in margins) / len(margins)
            for sign in (-1, 1)
        )
        return [loss + self._loss_weights["adversarial"] * generator_loss, discriminator_loss]

    def _shift_crop(self, images: Tensor) -> Tensor:
        """A crop whose offset cycles with the step.

        With a fixed offset, the network would lock a grid pattern to the grid of VGG's pooling.
        """
        step = ops.cast(self.objectives[0].optimizer.iterations, "int32")
        top, left = step % _MAX_SHIFT, (step + step // _MAX_SHIFT) % _MAX_SHIFT
        count, height, width, channels = images.shape
        shape = (count, height - _MAX_SHIFT, width - _MAX_SHIFT, channels)
        zero = ops.zeros_like(step)
        return ops.reshape(ops.slice(images, (zero, top, left, zero), shape), shape)

    def _discriminate(self, images: Tensor) -> list[Tensor]:
        assert self._discriminator
        features = compute_features(
            self._vgg, images, list(_DISCRIMINATOR_LAYERS), dtype=self.dtype_policy.compute_dtype
        )
        inputs = [_PIXEL_GAIN * (images - 0.5), *(_FEATURE_GAIN * x for x in features)]
        return self._discriminator(inputs)

    def _compute_distances(self, sr: Tensor, hr: Tensor) -> Tensor:
        sr, hr = _to_rgb(sr), _to_rgb(hr)
        dtype = self.dtype_policy.compute_dtype
        return (
            compute_lpips(self._vgg, sr, hr, dtype) + compute_dists(self._vgg, sr, hr, dtype)
        ) / 2

    def compute_extra_metrics(
        self, sr_images: Sequence[np.ndarray], hr_images: Sequence[np.ndarray]
    ) -> dict[str, float]:
        distances = [
            self._measure_distances(
                *(
                    np.array([images[i] for i in indices], np.float32) / 255
                    for images in (sr_images, hr_images)
                )
            )
            for indices in group_into_batches(hr_images)
            if min(hr_images[indices[0]].shape[:2]) >= _MIN_IMAGE_SIZE
        ]
        if not distances:
            raise InputError(
                f"--recipe perceptual needs validation images of at least {_MIN_IMAGE_SIZE} pixels "
                "a side."
            )
        return {"perceptual_distance": float(np.concatenate(distances).mean())}

    def select_best_row(self, log: Sequence[LogRow]) -> LogRow:
        return min(log, key=lambda row: row.perceptual_distance or 0.0)


def _to_rgb(images: Tensor) -> Tensor:
    return images if images.shape[-1] == 3 else ops.repeat(images, 3, axis=-1)
