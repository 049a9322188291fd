"""What happens between steps: validation, checkpoints and progress."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from mscsr_tf.data.validation import VALIDATION_FILE, save_validation_pairs
from mscsr_tf.quantization.storage import save_model
from mscsr_tf.specs.checkpoint_state import LogRow
from mscsr_tf.specs.model_card import TrainingRecord, write_card
from mscsr_tf.specs.model_directory import KERAS_FILE
from mscsr_tf.training import report
from mscsr_tf.training.checkpoint import save_checkpoint
from mscsr_tf.training.trainer import Callback, StepEvent, Trainer
from mscsr_tf.training.validator import Validator

LAST_MODEL_FILE = "last.keras"
_SAVE_INTERVAL_SECONDS = 60
# Times the batches in a block, which are more on faster devices.
_VALIDATION_INTERVAL_STEPS = 2000


class ValidationCallback(Callback):
    """Adds rows to the log, and keeps the best weights."""

    def __init__(self, validator: Validator) -> None:
        self._validator = validator
        self._bicubic_psnr = validator.compute_psnr(validator.bicubic_images)

    def on_train_begin(self, trainer: Trainer) -> None:
        # The initial weights compete too, so fine-tuning never ends worse than it began.
        if not trainer.checkpoint.state.log:
            self._validate_weights(trainer)

    def on_steps_end(self, trainer: Trainer, event: StepEvent) -> None:
        # A --steps run never validates by the clock, so resuming can't change its best model.
        interval = _VALIDATION_INTERVAL_STEPS * trainer.layout.batch_count
        step = trainer.checkpoint.state.step
        if event.reached_milestone or step // interval > event.previous_step // interval:
            self._validate_weights(trainer)

    def _validate_weights(self, trainer: Trainer) -> None:
        state, validator = trainer.checkpoint.state, self._validator
        weights = trainer.fetch_values("weights")
        sr_images = validator.upscale_crops(weights)
        trainer.validate_finite(sr_images)
        is_rgb = trainer.config.architecture.channels == 3
        row = LogRow(
            step=state.step,
            minutes=state.seconds / 60,
            epochs=state.step / trainer.steps_per_epoch,
            loss=state.loss_sum / (state.step - state.log[-1].step) if state.log else None,
            psnr=validator.compute_psnr(sr_images),
            bicubic_psnr=self._bicubic_psnr,
            rgb_psnr=validator.compute_psnr(sr_images, on_luma=False) if is_rgb else None,
            **trainer.task.compute_extra_metrics(sr_images, validator.hr_images),
        )
        state.log.append(row)
        state.loss_sum = 0.0
        if trainer.task.select_best_row(state.log) is row:
            trainer.checkpoint.best = weights
        report.print_progress(row, trainer.get_progress())


class CheckpointCallback(Callback):
    """Writes the checkpoint, and the models, card and reports that mirror it."""

    def __init__(self, run_directory: Path, command: str, validator: Validator) -> None:
        self._run_directory = run_directory
        self._command = command
        self._validator = validator
        self._saved_seconds = 0.0

    def on_train_begin(self, trainer: Trainer) -> None:
        self._saved_seconds = trainer.checkpoint.state.seconds
        if not (self._run_directory / VALIDATION_FILE).exists():
            save_validation_pairs(self._run_directory, self._validator.pairs)
        if trainer.checkpoint.state.step == 0:
            self._save_checkpoint(trainer)

    def on_steps_end(self, trainer: Trainer, event: StepEvent) -> None:
        state = trainer.checkpoint.state
        is_due = state.seconds - self._saved_seconds >= _SAVE_INTERVAL_SECONDS
        if event.reached_milestone or event.interrupted or is_due:
            self._save_checkpoint(trainer)
        if event.interrupted:
            tqdm.write(f"Saved step {state.step}. The same command resumes the run.")

    def on_train_end(self, trainer: Trainer) -> None:
        self._write_models_and_log(trainer)
        report.draw_curve(self._run_directory, trainer.checkpoint.state.log)
        validator = self._validator
        sr_images = validator.upscale_crops(trainer.checkpoint.best)
        report.draw_samples(
            self._run_directory, validator.bicubic_images, sr_images, validator.hr_images
        )

    def _save_checkpoint(self, trainer: Trainer) -> None:
        for group in trainer.task.checkpoint_variables:
            setattr(trainer.checkpoint, group, trainer.fetch_values(group))
        save_checkpoint(self._run_directory, trainer.checkpoint)
        self._saved_seconds = trainer.checkpoint.state.seconds
        self._write_models_and_log(trainer)

    def _write_models_and_log(self, trainer: Trainer) -> None:
        checkpoint, state = trainer.checkpoint, trainer.checkpoint.state
        for weights, name in ((checkpoint.weights, LAST_MODEL_FILE), (checkpoint.best, KERAS_FILE)):
            self._validator.network.set_weights(weights)
            save_model(self._validator.model, self._run_directory / name)
        card = state.get_card()
        record = TrainingRecord(self._command, state.step, round(state.seconds / 60, 1))
        write_card(self._run_directory, replace(card, training=(*card.training, record)))
        report.write_log(self._run_directory, state.log)


class ProgressBarCallback(Callback):
    def __init__(self, bar: tqdm) -> None:
        self._bar = bar

    def on_steps_end(self, trainer: Trainer, event: StepEvent) -> None:
        self._bar.update(trainer.get_progress() - self._bar.n)
