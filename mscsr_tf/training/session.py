"""Sets a run up: its data, checkpoint, task and callbacks."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from mscsr_tf.data.dataset import (
    ImageRecord,
    compute_fingerprint,
    list_records,
    split_train_validation,
)
from mscsr_tf.data.loader import BlockLoader, choose_worker_count
from mscsr_tf.data.sampler import PatchSampler, SamplingConfig
from mscsr_tf.data.validation import (
    VALIDATION_FILE,
    create_validation_pairs,
    load_validation_pairs,
)
from mscsr_tf.errors import InputError
from mscsr_tf.imaging.sample_images import list_sample_image_paths
from mscsr_tf.specs.checkpoint_state import LogRow
from mscsr_tf.specs.training_config import RunSettings, TrainingConfig
from mscsr_tf.training.backends import Backend
from mscsr_tf.training.callbacks import (
    CheckpointCallback,
    ProgressBarCallback,
    ValidationCallback,
)
from mscsr_tf.training.checkpoint import CHECKPOINT_FILE, Checkpoint, load_checkpoint
from mscsr_tf.training.config import Options
from mscsr_tf.training.recipes import RECIPES
from mscsr_tf.training.run_directory import lock_run_directory
from mscsr_tf.training.tasks import PixelTask
from mscsr_tf.training.train_step import BlockLayout
from mscsr_tf.training.trainer import Callback, Trainer
from mscsr_tf.training.validator import Validator
from mscsr_tf.training.warm_start import create_initial_checkpoint

# In low-resolution pixels. Images that are only scored need not hold a patch.
_MIN_VALIDATION_SIZE = 4
# In high-resolution pixels: what VGG's four poolings need, after the shifted crop.
_MIN_PERCEPTUAL_PATCH_SIZE = 32
_BATCHES_PER_BLOCK = 8


@dataclass(frozen=True)
class RunResult:
    first_row: LogRow
    best_row: LogRow


def run_training(
    config: TrainingConfig,
    run_directory: Path,
    backend: Backend,
    command: str = "",
    options: Options | None = None,
    worker_count: int | None = None,
) -> RunResult:
    """Start the run in `run_directory`, or resume it, and train to its end.

    Args:
        command: Recorded on the model's card.
        options: Stored with a new run, so that the same options find it again.
        worker_count: Loader processes. By default none on a CPU, whose cores the network needs.

    Raises:
        InputError: The configuration or data can't be used, or the loss diverged.
        KeyboardInterrupt: After saving a checkpoint, on Ctrl-C or SIGTERM.
    """
    architecture = config.architecture
    if architecture.batch_norm:
        # Such a network ends at a higher loss in TensorFloat-32, which recent GPUs use by default.
        backend.disable_tensor_float_32()
    layout, sampling = create_block_layout(config, backend), _create_sampling_config(config)
    train_records, validation_records = _split_records(config, sampling)
    sampler = PatchSampler(
        train_records,
        architecture.scale,
        architecture.channels,
        sampling,
        config.degradation,
        config.seed,
    )
    # Inside `tf.data`, data that can't be decoded at all would fail with a traceback.
    sampler.sample_batch(np.arange(1))
    create_pairs = cache(
        partial(create_validation_pairs, validation_records, architecture, config.degradation)
    )
    create_checkpoint = cache(lambda: create_initial_checkpoint(config, create_pairs()))
    if not (run_directory / CHECKPOINT_FILE).exists():
        # Before the directory is locked, so that a wrong --from leaves nothing behind.
        create_checkpoint()

    with ExitStack() as stack:
        if backend.is_chief:
            fingerprint = compute_fingerprint(train_records + validation_records)
            settings = RunSettings.from_config(config, fingerprint, options)
            stack.enter_context(lock_run_directory(run_directory, settings))
        # Downscaling a patch would wake NumPy's threads, which then spin on the network's cores.
        stack.enter_context(threadpool_limits(1, "blas"))
        checkpoint = load_checkpoint(run_directory) or create_checkpoint()
        state, card = checkpoint.state, checkpoint.state.get_card()
        if worker_count is None:
            worker_count = choose_worker_count(sampler) if backend.has_accelerator else 0
        rows = backend.get_local_rows(layout.batch_size)
        loader = BlockLoader(sampler, layout.batch_size, layout.batch_count, rows, worker_count)
        stack.enter_context(closing(loader)).prefetch_blocks(state.step // layout.step_count)

        # The scores to come must be comparable with those in the log.
        is_stored = state.log and (run_directory / VALIDATION_FILE).exists()
        pairs = load_validation_pairs(run_directory, card) if is_stored else create_pairs()
        _print_header(config, backend, len(train_records), len(validation_records), run_directory)
        if state.log:
            print(f"Resuming from step {state.step}.", flush=True)
        task = restore_task(config, checkpoint, backend)
        step_runner = backend.create_step_runner(task, loader, layout, state.step)
        trainer = Trainer(config, checkpoint, task, step_runner, layout, sampler.patches_per_epoch)
        validator = Validator(card, pairs, backend)
        callbacks: list[Callback] = [ValidationCallback(validator)]
        if backend.is_chief:
            callbacks.append(CheckpointCallback(run_directory, command, validator))
        bar = stack.enter_context(_create_progress_bar(trainer.get_progress()))
        trainer.train([*callbacks, ProgressBarCallback(bar)])
    return RunResult(state.log[0], task.select_best_row(state.log))


def create_block_layout(config: TrainingConfig, backend: Backend) -> BlockLayout:
    batch_size = config.batch_size or RECIPES[config.recipe].batch_size
    if batch_size % backend.replica_count:
        raise InputError(
            f"Expected a --batch-size that is a multiple of the {backend.replica_count} devices, "
            f"received {batch_size}."
        )
    # Without reuse, the size of a block changes no step. With it, it must not vary by device.
    is_blocked = backend.has_accelerator or config.patch_reuse > 1
    return BlockLayout(batch_size, _BATCHES_PER_BLOCK if is_blocked else 1, config.patch_reuse)


def restore_task(config: TrainingConfig, checkpoint: Checkpoint, backend: Backend) -> PixelTask:
    task_type = PixelTask
    if config.recipe == "perceptual":
        # Imported here because it needs the perceptual extra.
        from mscsr_tf.training.perceptual_task import PerceptualTask

        task_type = PerceptualTask
    with backend.enter_scope():
        task = task_type(config, checkpoint.state.get_card(), backend)
        for group, variables in task.checkpoint_variables.items():
            if values := getattr(checkpoint, group):
                for variable, value in zip(variables, values, strict=True):
                    variable.assign(value)
    return task


def _create_sampling_config(config: TrainingConfig) -> SamplingConfig:
    sampling = RECIPES[config.recipe].create_sampling_config(config.architecture)
    if config.patch:
        sampling = replace(sampling, patch_size=config.patch * config.architecture.scale)
    if config.recipe == "perceptual" and sampling.patch_size < _MIN_PERCEPTUAL_PATCH_SIZE:
        raise InputError(
            f"--recipe perceptual needs --patch times --scale of at least "
            f"{_MIN_PERCEPTUAL_PATCH_SIZE}, received {sampling.patch_size}."
        )
    return sampling


def _split_records(
    config: TrainingConfig, sampling: SamplingConfig
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    scale = config.architecture.scale
    directories = [Path(directory) for directory in config.data] or list_sample_image_paths()
    lr_directories = [Path(directory) for directory in config.captures]
    records = list_records(directories, sampling.patch_size, scale, lr_directories)
    if not config.validation:
        return split_train_validation(records)
    validation_records = list_records(
        [Path(config.validation)],
        _MIN_VALIDATION_SIZE * scale,
        scale,
        [Path(config.validation_captures)] if config.validation_captures else [],
    )
    validation_paths = {record.path.resolve() for record in validation_records}
    train_records = [record for record in records if record.path.resolve() not in validation_paths]
    if not train_records:
        raise InputError(
            "Every image of --data is also in --validation, so none is left to train on."
        )
    return train_records, validation_records


def _print_header(
    config: TrainingConfig,
    backend: Backend,
    train_count: int,
    validation_count: int,
    run_directory: Path,
) -> None:
    replicas = f", {backend.replica_count} replicas in all" * (backend.replica_count > 1)
    architecture = config.architecture
    print(
        f"Training x{architecture.scale} ({architecture}) on {backend.device_description}"
        f"{replicas}.\n{train_count} images, {validation_count} more for validation. "
        f"Run directory: {run_directory}",
        flush=True,
    )
    if config.mixed_precision and not backend.has_fast_bfloat16:
        print("This device has no fast bfloat16, so --mixed-precision computes in float32.")


def _create_progress_bar(progress: float) -> tqdm:
    bar_format = "{l_bar}{bar}| {remaining} left"
    return tqdm(
        total=1.0,
        initial=progress,
        bar_format=bar_format,
        smoothing=0.05,
        disable=None,
        leave=False,
    )
