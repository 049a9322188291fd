"""One optimizer step, in `keras.ops`. A backend supplies the gradients, and compiles it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from keras import ops

from mscsr_tf.models.layers import Tensor

if TYPE_CHECKING:
    from mscsr_tf.training.tasks import PixelTask


@dataclass(frozen=True)
class BlockLayout:
    """How steps use the loader's blocks. One call to the backend runs up to one block's steps.

    Step `i` of a block takes batch `i % batch_count` in orientation `i // batch_count`.

    Attributes:
        reuse_count: The orientations of each batch: up to 8 flips and transpositions.
    """

    batch_size: int
    batch_count: int
    reuse_count: int

    @property
    def step_count(self) -> int:
        return self.batch_count * self.reuse_count


def select_batch(
    block: tuple[Tensor, Tensor, Tensor], index: Tensor, layout: BlockLayout
) -> tuple[Tensor, Tensor]:
    """`lr` and `hr` for step `index` of a block of `[batch_size, batch_count, ...]` arrays."""
    lr, hr, is_flippable = (ops.take(array, index % layout.batch_count, axis=1) for array in block)
    if layout.reuse_count == 1:
        return lr, hr
    orientation = index // layout.batch_count
    is_flippable = is_flippable[:, None, None, None]

    def orient_patches(patches: Tensor) -> Tensor:
        patches = ops.where(orientation % 2 == 1, ops.transpose(patches, (0, 2, 1, 3)), patches)
        for axis in (1, 2):
            flip = ops.logical_and(is_flippable, orientation // 2**axis % 2 == 1)
            patches = ops.where(flip, ops.flip(patches, axis), patches)
        return patches

    return orient_patches(lr), orient_patches(hr)


def set_learning_rates(task: "PixelTask", multiplier: Tensor) -> None:
    for objective in task.objectives:
        for optimizer, learning_rate in objective.learning_rates:
            optimizer.learning_rate = learning_rate * multiplier


def apply_gradients(task: "PixelTask", gradients: list[list[Tensor]]) -> None:
    for objective, objective_gradients in zip(task.objectives, gradients, strict=True):
        objective.optimizer.apply(objective_gradients, objective.variables)
