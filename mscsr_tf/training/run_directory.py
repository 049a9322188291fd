"""Finds the run that a command stands for, and locks its directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from mscsr_tf.atomic import write_bytes_atomically
from mscsr_tf.errors import InputError
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.specs.training_config import (
    SETTINGS_FILE,
    SETTINGS_SCHEMA,
    RunSettings,
    TrainingConfig,
)
from mscsr_tf.training.config import Options, read_settings, resolve_config

_RUNS_DIRECTORY = Path("runs")


def find_run(
    options: Options, output_directory: Path | None, parse_command: Callable[[str], Options]
) -> tuple[Path, TrainingConfig]:
    """The directory and the configuration of the run that `options` ask for.

    A stored run with the same stated options keeps its configuration, whatever presets, defaults
    and pretrained models have become since.

    Args:
        parse_command: Gives the options of a card's command, since format 1 stores only that.
    """
    for run_directory in [output_directory] if output_directory else _list_default_runs():
        with suppress(InputError, OSError, IndexError):
            settings = read_settings(run_directory / SETTINGS_FILE)
            stored_options = settings.options
            if stored_options is None:
                stored_options = parse_command(read_card(run_directory).training[-1].command)
            if stored_options == options:
                return run_directory, settings.get_config()
    config = resolve_config(options)
    name = f"x{config.architecture.scale}-{config.compute_digest()}"
    return output_directory or _RUNS_DIRECTORY / name, config


def _list_default_runs() -> list[Path]:
    """Newest first: format 1 started a second run for one command when a preset changed."""
    paths = _RUNS_DIRECTORY.glob(f"x[234]-{'[0-9a-f]' * 6}/{SETTINGS_FILE}")
    return [path.parent for path in sorted(paths, key=lambda path: -path.stat().st_mtime)]


@contextmanager
def lock_run_directory(run_directory: Path, settings: RunSettings) -> Iterator[None]:
    """Hold `run_directory` for this process alone. It must be new, or hold this same run."""
    path = run_directory / SETTINGS_FILE
    if not path.exists() and (run_directory.is_file() or any(run_directory.glob("[!.]*"))):
        raise InputError(
            f"{run_directory} exists and is not a training run: choose another --output."
        )
    run_directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(run_directory / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{run_directory}: another process is training this run.") from None
    with lock:
        if not path.exists():
            write_bytes_atomically(path, SETTINGS_SCHEMA.encode(settings))
        elif differences := settings.list_differences(read_settings(path)):
            raise InputError(
                f"{run_directory} holds a run that differs in: {', '.join(differences)}. Choose "
                f"another --output, with --from {run_directory} to continue from its model."
            )
        for partial_path in run_directory.glob(".partial-*"):
            partial_path.unlink()
        yield
