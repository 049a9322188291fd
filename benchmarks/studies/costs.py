"""What the networks cost beside SRCNN."""

import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import tensorflow as tf
from measuring import (
    MSCSR,
    format_milliseconds,
    load_sample_image,
    measure_median_latency,
    measure_time_and_memory,
    run_command,
)
from PIL import Image
from training_runs import format_arguments

from mscsr_tf import Upscaler
from mscsr_tf.data.dataset import list_records
from mscsr_tf.data.loader import BlockLoader
from mscsr_tf.data.sampler import PatchSampler
from mscsr_tf.evaluation.evaluate import compute_mean_score, score_file, to_uint8
from mscsr_tf.exporting.parity import compute_reference_output
from mscsr_tf.imaging.color import luma
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.architecture import find_architecture
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.specs.model_directory import find_card
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.checkpoint import load_checkpoint
from mscsr_tf.training.recipes import RECIPES
from mscsr_tf.training.session import create_block_layout, restore_task
from studies.study import PAPER_MODELS, SHALLOW, Study

TABLE_1 = {"9-5-5": 324_352, "13-7-5": 636_160, "{5,9,13}-5-5": 123_600, SHALLOW: 219_904}
MODELS = ("9-5-5", *PAPER_MODELS)
SCALE = 4
LR = load_sample_image(256 // SCALE, 256 // SCALE)
EPOCH_STEPS = 300_000 / 32

Cases = dict[str, Callable[[], object]]


def measure_costs(study: Study) -> None:
    """Tables 1 to 3: weights, time and memory, and the exports beside Keras."""
    study.write_table(
        ["Network", "Weights", "Paper's"],
        (
            [f"`{model}`", f"{find_architecture(model).weight_count:,}", f"{published:,}"]
            for model, published in TABLE_1.items()
        ),
    )
    rows, steps, predictions = {}, {}, {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for model in MODELS:
            directory = Path(temporary_directory, model)
            for name, gibibytes in _measure_peak_memory(study, model, directory).items():
                rows.setdefault(f"{name}: peak MiB", []).append(f"{1024 * gibibytes:,.0f}")
            steps |= {
                (variant, model): call
                for variant, call in _create_step_cases(study, directory).items()
            }
            predictions |= {
                (variant, model): call
                for variant, call in _create_prediction_cases(study, directory).items()
            }
    for (variant, _), seconds in measure_median_latency(steps, 7).items():
        minutes = seconds * EPOCH_STEPS / 60
        rows.setdefault(f"An epoch in {variant}: minutes", []).append(f"{minutes:.0f}")
    series = {}
    for (variant, model), seconds in measure_median_latency(predictions, 15).items():
        rows.setdefault(f"256x256 output, {variant}: ms", []).append(format_milliseconds(seconds))
        series.setdefault(variant, {})[model] = 1000 * seconds
    rows["Set5 PSNR lost by int8: dB"] = [
        f"{_compute_int8_psnr_drop(study, model):.2f}" if model in PAPER_MODELS else ""
        for model in MODELS
    ]
    study.write_table(
        ["", *(f"`{model}`" for model in MODELS)], ([name, *row] for name, row in rows.items())
    )
    study.plot_series(series, "Milliseconds for a 256x256 output")


def _measure_peak_memory(study: Study, model: str, directory: Path) -> dict[str, float]:
    """Leaves a barely trained run in `directory`. Time and memory don't depend on the weights."""
    threads = ["--threads", study.training_runs.threads]
    options = format_arguments({"model": model, "scale": SCALE, "recipe": "paper", "steps": 1})
    _, training = measure_time_and_memory(
        MSCSR,
        "train",
        *study.training_runs.prepare_data_arguments(),
        *options,
        *threads,
        "-o",
        directory,
    )
    Image.fromarray(LR).save(directory / "in.png")
    _, upscaling = measure_time_and_memory(
        MSCSR,
        "upscale",
        directory / "in.png",
        "-o",
        directory / "out.png",
        "--model",
        directory,
        *threads,
    )
    return {"`mscsr train`": training, "`mscsr upscale` to 256x256 in float32": upscaling}


def _create_step_cases(study: Study, directory: Path) -> Cases:
    architecture, backend = read_card(directory).architecture, study.backend
    sampling = RECIPES["paper"].create_sampling_config(architecture)
    records = list_records(study.training_runs.data, sampling.patch_size, SCALE)
    sampler = PatchSampler(records, SCALE, architecture.channels, sampling, "bicubic", 0)

    def create_case(mixed_precision: bool) -> Callable[[], object]:
        config = TrainingConfig(
            architecture, recipe="paper", steps=1, mixed_precision=mixed_precision
        )
        layout = create_block_layout(config, backend)
        rows = backend.get_local_rows(layout.batch_size)
        loader = BlockLoader(sampler, layout.batch_size, layout.batch_count, rows, 0)
        task = restore_task(config, load_checkpoint(directory), backend)
        runner, steps = backend.create_step_runner(task, loader, layout, 0), count()
        return lambda: runner.run_steps(next(steps), [0.0], 0.0, False)

    dtypes = ["float32", "bfloat16"] if backend.has_fast_bfloat16 else ["float32"]
    return {dtype: create_case(dtype == "bfloat16") for dtype in dtypes}


def _create_prediction_cases(study: Study, directory: Path) -> Cases:
    threads, int8 = study.training_runs.threads, directory / "calibrated.tflite"
    run_command(MSCSR, "export", directory, "--format", "tflite", "-o", int8)
    batch = tf.constant(luma(LR)[None, ..., None] / 255, tf.float32)
    return {
        "Keras": partial(tf.function(load_network(directory, read_card(directory))), batch),
        "LiteRT float32": partial(Upscaler(directory, threads=threads), LR),
        "LiteRT int8": partial(Upscaler(int8, threads=threads), LR),
    }


def _compute_int8_psnr_drop(study: Study, model: str) -> float:
    directory, card = find_card(model, SCALE)
    network = load_network(directory, card)

    def upscale_in_keras(lr: np.ndarray) -> np.ndarray:
        return to_uint8(compute_reference_output(network, card.int8_ranges, lr))

    paths = find_images(study.test_directory / "set5")
    float_score = compute_mean_score(score_file(upscale_in_keras, path, SCALE) for path in paths)
    return float_score.psnr - study.compute_mean_score(model, SCALE, "Set5").psnr
