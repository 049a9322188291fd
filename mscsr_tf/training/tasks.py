"""A task owns the networks, the losses and the metric that selects the best checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from mscsr_tf.models.builder import build_network
from mscsr_tf.models.dft_convolution import DftOps
from mscsr_tf.models.layers import Tensor
from mscsr_tf.models.lowering import call_lowered
from mscsr_tf.quantization.storage import wrap_quantized_model
from mscsr_tf.specs.checkpoint_state import LogRow
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.backends import Backend
from mscsr_tf.training.losses import LOSSES
from mscsr_tf.training.recipes import RECIPES


@dataclass(frozen=True)
class Objective:
    """The variables that one loss trains, with their optimizer.

    Attributes:
        learning_rates: Each inner optimizer with its rate, which the schedule multiplies.
    """

    optimizer: keras.optimizers.Optimizer
    variables: list[Any]
    learning_rates: list[tuple[keras.optimizers.Optimizer, float]]


class PixelTask:
    """Minimizes a pixel loss, and selects by PSNR. Build it inside the backend's scope.

    Attributes:
        checkpoint_variables: By the name of their group in the checkpoint.
        constant_variables: What the losses read, but training neither changes nor stores.
    """

    def __init__(self, config: TrainingConfig, card: ModelCard, backend: Backend) -> None:
        recipe = RECIPES[config.recipe]
        self.pixel_loss = LOSSES[config.loss or recipe.loss]
        # bfloat16 has float32's range, so it needs no loss scaling.
        use_bfloat16 = config.mixed_precision and backend.has_fast_bfloat16
        self.dtype_policy = keras.DTypePolicy("mixed_bfloat16" if use_bfloat16 else "float32")
        # Int8's steps are finer than bfloat16's.
        network_policy = keras.DTypePolicy("float32") if card.int8_ranges else self.dtype_policy
        self.network = build_network(card.architecture, dtype=network_policy.name)
        self.call_network: Callable[[Tensor], Tensor] = partial(
            wrap_quantized_model(self.network, card), training=True
        )
        # The lowered form can't learn batch norm's statistics, and cuDNN has transforms of its own.
        is_plain = not (card.architecture.batch_norm or card.int8_ranges or backend.has_accelerator)
        if card.architecture.feature_scale > 1 and is_plain:
            graph_ops = DftOps(network_policy.compute_dtype)
            self.call_network = partial(call_lowered, self.network, graph_ops=graph_ops)

        rates = recipe.get_learning_rates(config)
        optimizer = recipe.create_per_layer_optimizer(*rates)
        optimizer.build(self.network.trainable_variables)
        learning_rates = list(zip(optimizer.optimizers, rates, strict=True))
        self.objectives = [Objective(optimizer, self.network.trainable_variables, learning_rates)]
        self.checkpoint_variables = {
            "weights": self.network.weights,
            "optimizer": optimizer.variables,
        }
        self.constant_variables: list[Any] = []

    def compute_losses(self, lr: Tensor, hr: Tensor) -> list[Tensor]:
        """One scalar for each objective, from a batch in 0 to 1. The first is logged."""
        return [ops.mean(self.pixel_loss(hr, self.call_network(lr)))]

    def compute_extra_metrics(
        self, sr_images: Sequence[np.ndarray], hr_images: Sequence[np.ndarray]
    ) -> dict[str, float]:
        """Fields of `LogRow` beyond PSNR, from `[H,W,C]` images in 0 to 255."""
        return {}

    def select_best_row(self, log: Sequence[LogRow]) -> LogRow:
        return max(log, key=lambda row: row.psnr)
