"""Training on JAX, data-parallel over all local devices."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.imaging.image import get_max_value
from mscsr_tf.training.backends import Backend, StepResult, StepRunner
from mscsr_tf.training.tasks import PixelTask
from mscsr_tf.training.train_step import (
    BlockLayout,
    apply_gradients,
    select_batch,
    set_learning_rates,
)

logger = logging.getLogger(__name__)

Values = list[jax.Array]


def create_backend(thread_count: int | None) -> Backend:
    if thread_count:
        logger.warning("--threads has no effect on JAX, which uses every available core.")
    return JaxBackend()


def _call_stateless(
    function: Callable[[], Any], variables: Sequence[Any], values: Values
) -> tuple[Any, Values]:
    """`function()` with `variables` holding `values`, and the values that it leaves in them."""
    with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
        result = function()
    return result, [scope.get_current_value(variable) for variable in variables]


class JaxBackend(Backend):
    def __init__(self) -> None:
        self._devices = jax.local_devices()
        device = self._devices[0]
        self.has_accelerator = device.platform != "cpu"
        self.device_description = (
            f"{device.device_kind if self.has_accelerator else 'the CPU'} with JAX"
        )
        # NVIDIA has bfloat16 from compute capability 8. Other accelerators state none, or a name.
        capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
        self.has_fast_bfloat16 = self.has_accelerator and not (
            capability.isdecimal() and int(capability) < 8
        )
        self.replica_count = len(self._devices)

    def disable_tensor_float_32(self) -> None:
        jax.config.update("jax_default_matmul_precision", "highest")

    def compile_function(
        self, function: Callable[..., Any], variables: Sequence[Any]
    ) -> Callable[..., np.ndarray]:
        @jax.jit
        def compute(values: Values, *arrays: jax.Array) -> jax.Array:
            return _call_stateless(partial(function, *arrays), variables, values)[0]

        return lambda *arrays: np.asarray(compute([v.value for v in variables], *arrays))

    def create_step_runner(
        self, task: PixelTask, loader: BlockLoader, layout: BlockLayout, first_step: int
    ) -> StepRunner:
        return _JaxStepRunner(Mesh(self._devices, "batch"), task, loader, layout, first_step)


class _JaxStepRunner(StepRunner):
    def __init__(
        self, mesh: Mesh, task: PixelTask, loader: BlockLoader, layout: BlockLayout, first_step: int
    ) -> None:
        self._task, self._loader, self._layout = task, loader, layout
        self._batch_sharding = NamedSharding(mesh, PartitionSpec("batch"))
        self._variables = [*keras.tree.flatten(task.checkpoint_variables), *task.constant_variables]
        self._indices = {id(variable): index for index, variable in enumerate(self._variables)}
        # Copies, since each call donates its buffers.
        self._values: Values = jax.device_put(
            [variable.numpy() for variable in self._variables], NamedSharding(mesh, PartitionSpec())
        )
        self._blocks: dict[int, Any] = {}
        # XLA's CPU convolutions are 30 times slower inside a loop.
        self._uses_loop = mesh.devices.flat[0].platform != "cpu"
        self._run_steps = jax.jit(self._compute_steps, donate_argnums=0)
        # Compile now, before a run's minutes start to count.
        block_index, offset = divmod(first_step, layout.step_count)
        self._run_steps.lower(
            self._values, self._get_block(block_index), offset, *self._pad_multipliers([])
        ).compile()

    def run_steps(
        self, first_step: int, multipliers: Sequence[float], seconds: float, interrupted: bool
    ) -> StepResult:
        block_index, offset = divmod(first_step, self._layout.step_count)
        block, losses = self._get_block(block_index), []
        call_length = self._layout.step_count if self._uses_loop else 1
        for start in range(0, len(multipliers), call_length):
            padded = self._pad_multipliers(multipliers[start : start + call_length])
            self._values, loss = self._run_steps(self._values, block, offset + start, *padded)
            losses.append(loss)
        # The next block is transferred while the devices compute.
        self._blocks = {block_index: block, block_index + 1: self._get_block(block_index + 1)}
        return StepResult(sum(map(float, losses)), seconds, interrupted)

    def get_values(self, variables: Sequence[Any]) -> list[np.ndarray]:
        values = jax.device_get([self._values[self._indices[id(v)]] for v in variables])
        return [np.array(value) for value in values]

    def _get_block(self, block_index: int) -> Any:
        if block_index not in self._blocks:
            block = tuple(self._loader.get_block(block_index))
            self._blocks[block_index] = jax.device_put(block, self._batch_sharding)
        return self._blocks[block_index]

    def _pad_multipliers(self, multipliers: Sequence[float]) -> tuple[np.ndarray, int]:
        """One shape for any count, so that one compilation serves."""
        padded = np.zeros(self._layout.step_count, np.float32)
        padded[: len(multipliers)] = multipliers
        return padded, len(multipliers)

    def _compute_steps(
        self, values: Values, block: Any, offset: int, multipliers: jax.Array, step_count: int
    ) -> tuple[Values, jax.Array]:
        def compute_step(index: int, carry: tuple[Values, Any]) -> tuple[Values, jax.Array]:
            values, loss_sum = carry
            lr, hr = (
                patches / np.float32(get_max_value(patches.dtype))
                for patches in select_batch(block, offset + index, self._layout)
            )
            values, loss = self._compute_update(values, lr, hr, multipliers[index])
            return values, loss_sum + loss

        if self._uses_loop:
            return jax.lax.fori_loop(0, step_count, compute_step, (values, np.float32(0)))
        return compute_step(0, (values, np.float32(0)))

    def _compute_update(
        self, values: Values, lr: jax.Array, hr: jax.Array, multiplier: jax.Array
    ) -> tuple[Values, jax.Array]:
        def compute_loss(objective_index: int, trained: dict[int, jax.Array]) -> Any:
            merged = [trained.get(index, value) for index, value in enumerate(values)]
            losses, new_values = _call_stateless(
                partial(self._task.compute_losses, lr, hr), self._variables, merged
            )
            return losses[objective_index], (losses[0], new_values)

        # XLA merges the objectives' identical forward passes.
        gradients = []
        for objective_index, objective in enumerate(self._task.objectives):
            indices = [self._indices[id(variable)] for variable in objective.variables]
            gradient, (loss, new_values) = jax.grad(
                partial(compute_loss, objective_index), has_aux=True
            )({index: values[index] for index in indices})
            gradients.append([gradient[index] for index in indices])

        def update_variables() -> None:
            set_learning_rates(self._task, multiplier)
            apply_gradients(self._task, gradients)

        return _call_stateless(update_variables, self._variables, new_values)[1], loss
