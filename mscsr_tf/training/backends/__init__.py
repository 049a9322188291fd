"""The only training code that knows TensorFlow or JAX."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import numpy as np

from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.errors import InputError
from mscsr_tf.training.train_step import BlockLayout

if TYPE_CHECKING:
    from mscsr_tf.training.tasks import PixelTask


class StepResult(NamedTuple):
    """Equal on every worker, so that all of them take the same decisions."""

    loss_sum: float
    seconds: float
    interrupted: bool


class StepRunner(ABC):
    """A task's variables on the devices, with its compiled steps."""

    @abstractmethod
    def run_steps(
        self, first_step: int, multipliers: Sequence[float], seconds: float, interrupted: bool
    ) -> StepResult:
        """Run one step for each learning rate multiplier, all within one block.

        The workers exchange `seconds` and `interrupted`.
        """

    @abstractmethod
    def get_values(self, variables: Sequence[Any]) -> list[np.ndarray]:
        """The current values of some of the task's variables."""


class Backend(ABC):
    """The devices of this process, and how to compile for them.

    Attributes:
        is_chief: This worker writes the run's files.
    """

    device_description: str
    has_accelerator: bool
    has_fast_bfloat16: bool
    replica_count: int
    is_chief: bool = True

    def enter_scope(self) -> AbstractContextManager[Any]:
        """The scope in which to create a task's variables."""
        return nullcontext()

    def get_local_rows(self, batch_size: int) -> range:
        """The part of each batch that this worker samples."""
        return range(batch_size)

    def write_model_files(self, run_directory: Path) -> None:
        """Convert the best model to TFLite if this backend can. Otherwise its first use does."""
        return

    @abstractmethod
    def disable_tensor_float_32(self) -> None: ...

    @abstractmethod
    def compile_function(
        self, function: Callable[..., Any], variables: Sequence[Any]
    ) -> Callable[..., np.ndarray]:
        """A fast `function` from `[N,H,W,C]` arrays to one array. It reads `variables`."""

    @abstractmethod
    def create_step_runner(
        self, task: "PixelTask", loader: BlockLoader, layout: BlockLayout, first_step: int
    ) -> StepRunner: ...


def create_backend(thread_count: int | None = None) -> Backend:
    """The backend that Keras runs on, which `KERAS_BACKEND` selects."""
    name = keras.backend.backend()
    if name not in ("tensorflow", "jax"):
        raise InputError(f"Expected KERAS_BACKEND=tensorflow or jax, received {name!r}.")
    return import_module(f"{__name__}.{name}_backend").create_backend(thread_count)
