"""The training loop."""

import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.backends import StepRunner
from mscsr_tf.training.checkpoint import Checkpoint
from mscsr_tf.training.recipes import RECIPES
from mscsr_tf.training.tasks import PixelTask
from mscsr_tf.training.train_step import BlockLayout

# A run validates and saves at each of these fractions of its length.
_MILESTONE_COUNT = 10


@dataclass(frozen=True)
class StepEvent:
    """What one call to the backend did.

    Attributes:
        previous_step: The step count before it.
        reached_milestone: It completed another tenth of the run.
    """

    previous_step: int
    reached_milestone: bool
    interrupted: bool


class Callback:
    def on_train_begin(self, trainer: "Trainer") -> None:
        """Before the first step of a new or resumed run."""

    def on_steps_end(self, trainer: "Trainer", event: StepEvent) -> None:
        """After each call to the backend."""

    def on_train_end(self, trainer: "Trainer") -> None:
        """Only when the run is complete."""


class Trainer:
    """Advances a checkpoint to the end of its run."""

    def __init__(
        self,
        config: TrainingConfig,
        checkpoint: Checkpoint,
        task: PixelTask,
        step_runner: StepRunner,
        layout: BlockLayout,
        patches_per_epoch: int,
    ) -> None:
        self.config = config
        self.checkpoint = checkpoint
        self.task = task
        self.layout = layout
        self.steps_per_epoch = patches_per_epoch / layout.batch_size
        self._step_runner = step_runner
        self._total_steps = config.steps or math.ceil((config.epochs or 0) * self.steps_per_epoch)

    def get_progress(self, extra_steps: int = 0) -> float:
        """From 0 to 1, now or after `extra_steps`."""
        if self.config.minutes:
            return min(self.checkpoint.state.seconds / (60 * self.config.minutes), 1.0)
        return (self.checkpoint.state.step + extra_steps) / self._total_steps

    def fetch_values(self, group: str) -> list[np.ndarray]:
        """The current arrays of one of the checkpoint's groups."""
        values = self._step_runner.get_values(self.task.checkpoint_variables[group])
        self.validate_finite(values)
        return values

    def validate_finite(self, values: Sequence[float | np.ndarray]) -> None:
        if not all(np.isfinite(value).all() for value in values):
            last_layer_rate, rate = RECIPES[self.config.recipe].get_learning_rates(self.config)
            raise InputError(
                f"The loss turned NaN near step {self.checkpoint.state.step + 1}; the last good "
                "checkpoint is kept. Train into a new --output with "
                f"--learning-rate {rate / 4:g} --last-layer-rate {last_layer_rate / 4:g}."
            )

    def train(self, callbacks: Sequence[Callback]) -> None:
        """Raises `KeyboardInterrupt` on Ctrl-C or SIGTERM, once the callbacks have seen it."""
        state = self.checkpoint.state
        for callback in callbacks:
            callback.on_train_begin(self)
        start_time = time.monotonic() - state.seconds
        with _defer_interrupts() as interrupt:
            while self.get_progress() < 1:
                previous_step, milestone = state.step, self._get_milestone()
                multipliers = self._schedule_steps()
                result = self._step_runner.run_steps(
                    state.step, multipliers, time.monotonic() - start_time, interrupt.is_set()
                )
                self.validate_finite([result.loss_sum])
                state.step += len(multipliers)
                state.seconds = result.seconds
                state.loss_sum += result.loss_sum
                event = StepEvent(
                    previous_step, self._get_milestone() > milestone, result.interrupted
                )
                for callback in callbacks:
                    callback.on_steps_end(self, event)
                if result.interrupted:
                    raise KeyboardInterrupt
        for callback in callbacks:
            callback.on_train_end(self)

    def _get_milestone(self, extra_steps: int = 0) -> int:
        return int(_MILESTONE_COUNT * self.get_progress(extra_steps))

    def _schedule_steps(self) -> list[float]:
        """The learning rate multipliers up to the end of the block, or to the next milestone."""
        step, schedule = self.checkpoint.state.step, RECIPES[self.config.recipe].schedule
        return [
            schedule(step + index, self.get_progress(index))
            for index in range(self.layout.step_count - step % self.layout.step_count)
            if self._get_milestone(index) == self._get_milestone()
        ]


@contextmanager
def _defer_interrupts() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that the current steps finish and are saved."""
    event = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {number: signal.signal(number, lambda *_: event.set()) for number in numbers}
    try:
        yield event
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
