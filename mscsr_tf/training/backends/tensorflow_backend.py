"""Training on TensorFlow, under any `tf.distribute` strategy."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.data.tf_dataset import create_block_dataset
from mscsr_tf.errors import InputError
from mscsr_tf.exporting.model_files import write_model_files
from mscsr_tf.models.prediction import duplicate_single_image
from mscsr_tf.training.backends import Backend, StepResult, StepRunner
from mscsr_tf.training.tasks import PixelTask
from mscsr_tf.training.train_step import (
    BlockLayout,
    apply_gradients,
    select_batch,
    set_learning_rates,
)


def create_backend(thread_count: int | None) -> Backend:
    if thread_count:
        tf.config.threading.set_intra_op_parallelism_threads(thread_count)
        tf.config.threading.set_inter_op_parallelism_threads(thread_count)
    return TensorFlowBackend(choose_strategy())


def choose_strategy() -> tf.distribute.Strategy:
    """The machines in `TF_CONFIG` if it is set, or else every local GPU, or else the CPU."""
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def has_bfloat16_cpu() -> bool:
    """Whether oneDNN has bfloat16 instructions to use. Emulating them is 16 times slower."""
    cpu_info = Path("/proc/cpuinfo")
    flags = cpu_info.read_text().split() if cpu_info.exists() else []
    return "avx512_bf16" in flags and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"


class TensorFlowBackend(Backend):
    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy = strategy
        gpus = list(
            map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
        )
        names = ", ".join(gpu.get("device_name", "GPU") for gpu in gpus)
        self.device_description = f"{names or 'the CPU'} with TensorFlow"
        self.has_accelerator = bool(gpus)
        self.has_fast_bfloat16 = (
            all(gpu.get("compute_capability", (0,)) >= (8,) for gpu in gpus)
            if gpus
            else has_bfloat16_cpu()
        )
        self.replica_count = strategy.num_replicas_in_sync
        self.is_chief = bool(strategy.extended.should_checkpoint)

    def enter_scope(self) -> AbstractContextManager[Any]:
        return self._strategy.scope()

    def get_local_rows(self, batch_size: int) -> range:
        contexts = []

        def record_context(context: tf.distribute.InputContext) -> tf.data.Dataset:
            contexts.append(context)
            return tf.data.Dataset.range(1)

        self._strategy.distribute_datasets_from_function(record_context)
        shard_size = batch_size // contexts[0].num_input_pipelines
        first_row = contexts[0].input_pipeline_id * shard_size
        return range(first_row, first_row + shard_size)

    def write_model_files(self, run_directory: Path) -> None:
        write_model_files(run_directory)

    def disable_tensor_float_32(self) -> None:
        tf.config.experimental.enable_tensor_float_32_execution(False)

    def compile_function(
        self, function: Callable[..., Any], variables: Sequence[Any]
    ) -> Callable[..., np.ndarray]:
        @cache
        def trace_function(*channel_counts: int) -> Callable[..., tf.Tensor]:
            signature = [tf.TensorSpec([None, None, None, count]) for count in channel_counts]
            return tf.function(function, input_signature=signature, autograph=False)

        def call_function(*arrays: np.ndarray) -> np.ndarray:
            traced_function = trace_function(*(x.shape[-1] for x in arrays))
            return traced_function(*map(duplicate_single_image, arrays)).numpy()[: len(arrays[0])]

        return call_function

    def create_step_runner(
        self, task: PixelTask, loader: BlockLoader, layout: BlockLayout, first_step: int
    ) -> StepRunner:
        return _TensorFlowStepRunner(self._strategy, task, loader, layout, first_step)


class _TensorFlowStepRunner(StepRunner):
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        task: PixelTask,
        loader: BlockLoader,
        layout: BlockLayout,
        first_step: int,
    ) -> None:
        self._strategy, self._task, self._layout = strategy, task, layout
        self._is_on_cpu = not tf.config.list_physical_devices("GPU")

        def create_dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
            dataset = create_block_dataset(loader, first_step // layout.step_count)
            shard_size = context.get_per_replica_batch_size(layout.batch_size)
            return dataset.rebatch(shard_size, drop_remainder=True)

        self._blocks = iter(strategy.distribute_datasets_from_function(create_dataset))
        self._block, self._block_index = next(self._blocks), first_step // layout.step_count
        self._run_steps = tf.function(
            self._run_distributed_steps, autograph=False
        ).get_concrete_function(
            self._block, tf.TensorSpec([], tf.int32), tf.TensorSpec([None]), tf.TensorSpec([2])
        )
        self._validate_same_step(first_step)

    def run_steps(
        self, first_step: int, multipliers: Sequence[float], seconds: float, interrupted: bool
    ) -> StepResult:
        block_index, offset = divmod(first_step, self._layout.step_count)
        if block_index != self._block_index:
            self._block, self._block_index = next(self._blocks), block_index
        loss_sum, seconds, interruptions = self._run_steps(
            self._block,
            tf.constant(offset),
            tf.constant(multipliers, tf.float32),
            tf.constant([seconds, interrupted], tf.float32),
        ).numpy()
        return StepResult(float(loss_sum), float(seconds), bool(interruptions > 0))

    def get_values(self, variables: Sequence[Any]) -> list[np.ndarray]:
        return [variable.numpy() for variable in variables]

    def _validate_same_step(self, step: int) -> None:
        local_steps = self._strategy.run(
            tf.function(lambda: tf.constant([step], tf.int64), autograph=False)
        )
        steps = self._strategy.gather(local_steps, axis=0).numpy().tolist()
        if len(set(steps)) > 1:
            raise InputError(
                f"Workers restored different checkpoint steps: {steps}. "
                "--output must be on a filesystem that all workers share."
            )

    def _run_distributed_steps(
        self, block: Any, offset: tf.Tensor, multipliers: tf.Tensor, synchronized_values: tf.Tensor
    ) -> tf.Tensor:
        def run_step(index: tf.Tensor) -> tf.Tensor:
            set_learning_rates(self._task, multipliers[index])
            arguments = (block, offset + index, synchronized_values)
            results = self._strategy.run(self._run_replica_step, arguments)
            return self._strategy.reduce("MEAN", results, axis=None)

        if self._layout.step_count == 1:
            return run_step(0)
        # The loss is summed, and the synchronized values are the last step's.
        return tf.while_loop(
            lambda index, _: index < tf.size(multipliers),
            lambda index, result: (index + 1, run_step(index) + result * [1, 0, 0]),
            (0, tf.zeros(3)),
            parallel_iterations=1,
        )[1]

    def _run_replica_step(
        self, block: Any, index: tf.Tensor, synchronized_values: tf.Tensor
    ) -> tf.Tensor:
        objectives = self._task.objectives
        lr, hr = select_batch(block, index, self._layout)
        if self._is_on_cpu:
            # The losses are means over the batch, so a duplicate changes none of them.
            lr, hr = duplicate_single_image(lr), duplicate_single_image(hr)
        with tf.GradientTape(persistent=True) as tape:
            losses = self._task.compute_losses(lr, hr)
            # The optimizer sums the replicas' gradients.
            per_replica_losses = [loss / self._strategy.num_replicas_in_sync for loss in losses]
        gradients = [
            tape.gradient(loss, objective.variables)
            for loss, objective in zip(per_replica_losses, objectives, strict=True)
        ]
        apply_gradients(self._task, gradients)
        return tf.concat([[losses[0]], synchronized_values], axis=0)
