"""`checkpoint.npz`: all that a run needs to resume, on either backend."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mscsr_tf.atomic import write_atomically
from mscsr_tf.errors import InputError
from mscsr_tf.specs.checkpoint_state import CHECKPOINT_SCHEMA, CheckpointState

CHECKPOINT_FILE = "checkpoint.npz"
_ARRAY_GROUPS = ("weights", "best", "optimizer", "discriminator")


@dataclass
class Checkpoint:
    """The state and the arrays of a run.

    Attributes:
        best: The weights that scored best in `state.log`.
        discriminator: Its weights, then its optimizer's variables.
    """

    state: CheckpointState
    weights: list[np.ndarray]
    best: list[np.ndarray] = field(default_factory=list)
    optimizer: list[np.ndarray] = field(default_factory=list)
    discriminator: list[np.ndarray] = field(default_factory=list)


def save_checkpoint(run_directory: Path, checkpoint: Checkpoint) -> None:
    arrays: dict[str, Any] = {
        f"{group}/{index}": array
        for group in _ARRAY_GROUPS
        for index, array in enumerate(getattr(checkpoint, group))
    }
    state = CHECKPOINT_SCHEMA.encode(checkpoint.state).decode()
    with write_atomically(run_directory / CHECKPOINT_FILE) as temporary_path:
        np.savez(temporary_path, state=state, **arrays)


def load_checkpoint(run_directory: Path) -> Checkpoint | None:
    path = run_directory / CHECKPOINT_FILE
    if not path.exists():
        return None
    try:
        with np.load(path) as archive:
            state = CHECKPOINT_SCHEMA.decode(str(archive["state"]))
            groups = {
                group: [archive[key] for key in archive if key.startswith(f"{group}/")]
                for group in _ARRAY_GROUPS
            }
        state.get_card()
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: not a usable checkpoint ({error}). Continue from the best model with "
            f"--from {run_directory} and a new --output."
        ) from error
    return Checkpoint(state, **groups)
