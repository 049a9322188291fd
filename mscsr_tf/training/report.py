"""What a run shows: progress lines, the CSV log, TensorBoard events, the curve and sample crops."""

import csv
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tensorboardX import SummaryWriter
from tqdm import tqdm

from mscsr_tf.atomic import write_atomically
from mscsr_tf.evaluation.evaluate import to_uint8
from mscsr_tf.imaging.contact_sheet import create_contact_sheet
from mscsr_tf.specs.checkpoint_state import LogRow

logger = logging.getLogger(__name__)

_SAMPLE_ROW_COUNT = 4
_EVENT_TAGS = ("loss", "psnr", "bicubic_psnr", "rgb_psnr", "perceptual_distance")


def print_progress(row: LogRow, progress: float) -> None:
    parts = [f"validation PSNR {row.psnr:.2f} dB", f"bicubic {row.bicubic_psnr:.2f} dB"]
    if row.perceptual_distance is not None:
        parts.append(f"perceptual distance {row.perceptual_distance:.4f}")
    if 0 < progress < 1:
        parts.append(f"{tqdm.format_interval(60 * row.minutes * (1 / progress - 1))} left")
    tqdm.write(f"{progress:4.0%}  step {row.step}: {', '.join(parts)}")
    sys.stdout.flush()


@contextmanager
def _write_report(path: Path) -> Iterator[Path]:
    """Windows refuses to replace a file that a spreadsheet holds open, which must not end a run."""
    try:
        with write_atomically(path) as temporary_path:
            yield temporary_path
    except PermissionError:
        logger.warning("%s is in use and was not updated. The checkpoint holds the log.", path)


def write_log(run_directory: Path, log: Sequence[LogRow]) -> None:
    """Both logs are written whole, so that steps repeated after a crash don't appear twice."""
    with _write_report(run_directory / "log.csv") as path, path.open("w", newline="") as file:
        csv.writer(file).writerows([[field.name for field in fields(LogRow)], *map(astuple, log)])

    with tempfile.TemporaryDirectory() as temporary_directory:
        with SummaryWriter(temporary_directory) as writer:
            for row in log:
                for tag in _EVENT_TAGS:
                    if (value := getattr(row, tag)) is not None:
                        writer.add_scalar(tag, value, row.step, walltime=60 * row.minutes)
        (events_path,) = Path(temporary_directory).iterdir()
        with _write_report(run_directory / "events.out.tfevents.mscsr") as path:
            path.write_bytes(events_path.read_bytes())


def draw_curve(run_directory: Path, log: Sequence[LogRow]) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([row.minutes for row in log], [row.psnr for row in log], marker=".", label="network")
    axes.axhline(log[0].bicubic_psnr, color="gray", linestyle="--", label="bicubic")
    axes.set(xlabel="Minutes", ylabel="Validation PSNR (dB)")
    axes.legend()
    with _write_report(run_directory / "curve.png") as path:
        figure.savefig(path, dpi=120)


def draw_samples(run_directory: Path, *columns: Sequence[np.ndarray]) -> None:
    """`columns` are the bicubic, network and original crops, `[H,W,C]` in 0 to 255."""
    rows = list(zip(*columns, strict=True))
    images = [
        [to_uint8(crop).repeat(3 // crop.shape[2], axis=2) for crop in row]
        for row in rows[:: max(1, len(rows) // _SAMPLE_ROW_COUNT)][:_SAMPLE_ROW_COUNT]
    ]
    with _write_report(run_directory / "samples.png") as path:
        # The file holds the user's pixels.
        path.touch()
        path.chmod(0o600)
        create_contact_sheet(["bicubic", "network", "original"], images).save(path)
