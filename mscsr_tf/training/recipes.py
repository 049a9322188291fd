"""Recipes: the optimizer, learning rates, loss and patches that go together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras

from mscsr_tf.data.sampler import SamplingConfig
from mscsr_tf.models.naming import LAST_LAYER
from mscsr_tf.specs.architecture import Architecture
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.optimizers import Soap

_WARM_UP_STEPS = 100
_DECAY_FRACTION = 0.8


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        fine_tuning_rate: Replaces `learning_rate` for a warm start.
        last_layer_multiplier: The last layer's learning rate, divided by the other layers'.
        schedule: The learning rate multiplier, from the step and the run's progress in 0 to 1.
    """

    create_optimizer: Callable[..., keras.optimizers.Optimizer]
    loss: str
    learning_rate: float
    fine_tuning_rate: float
    last_layer_multiplier: float
    batch_size: int
    create_sampling_config: Callable[[Architecture], SamplingConfig]
    schedule: Callable[[int, float], float]
    create_kernel_initializer: Callable[[], Any] = lambda: None

    def get_learning_rates(self, config: TrainingConfig) -> tuple[float, float]:
        """The last layer's, then the other layers'."""
        rate = config.learning_rate
        if rate is None:
            rate = self.fine_tuning_rate if config.start else self.learning_rate
        last_rate = config.last_layer_rate
        return rate * self.last_layer_multiplier if last_rate is None else last_rate, rate

    def create_per_layer_optimizer(
        self, last_layer_rate: float, learning_rate: float
    ) -> keras.optimizers.Optimizer:
        """Its `optimizers` are the last layer's, then the other layers'."""
        last = {f"(.*/)?{LAST_LAYER}/.*": self.create_optimizer(learning_rate=last_layer_rate)}
        return keras.optimizers.MultiOptimizer(
            keras.optimizers.OptimizerMap(self.create_optimizer(learning_rate=learning_rate), last)
        )


def _warm_up_and_decay(step: int, progress: float) -> float:
    return min((step + 1) / _WARM_UP_STEPS, 1.0, (1 - progress) / _DECAY_FRACTION)


def _create_default_sampling(architecture: Architecture) -> SamplingConfig:
    # The paper's form convolves every high-resolution pixel, so its patches are smaller.
    return SamplingConfig(32 * architecture.scale if architecture.feature_scale == 1 else 36)


def _create_paper_sampling(architecture: Architecture) -> SamplingConfig:
    patch_size = 33 if architecture.scale == 3 else 32
    return SamplingConfig(
        patch_size, stride=10, max_positions=300_000, rescale=False, candidate_count=1
    )


_DEFAULT_RECIPE = Recipe(
    create_optimizer=partial(Soap, weight_decay=0.02, offset_share=0.03),
    loss="patch_rms",
    learning_rate=4e-3,
    fine_tuning_rate=1e-3,
    last_layer_multiplier=1.0,
    batch_size=16,
    create_sampling_config=_create_default_sampling,
    schedule=_warm_up_and_decay,
)
RECIPES = {
    "default": _DEFAULT_RECIPE,
    # Sections 3.2.2 and 4.1.
    "paper": Recipe(
        create_optimizer=partial(keras.optimizers.SGD, momentum=0.9),
        loss="squared_error",
        learning_rate=1e-2,
        fine_tuning_rate=1e-2,
        last_layer_multiplier=0.1,
        batch_size=32,
        create_sampling_config=_create_paper_sampling,
        schedule=lambda step, progress: 1.0,
        create_kernel_initializer=lambda: keras.initializers.RandomNormal(stddev=0.01),
    ),
    "perceptual": replace(_DEFAULT_RECIPE, learning_rate=2e-3, fine_tuning_rate=3e-4, batch_size=4),
}
