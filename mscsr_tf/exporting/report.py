"""Measures an exported file: its latency, and the PSNR that its precision costs."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mscsr_tf.data.validation import load_calibration_pairs
from mscsr_tf.evaluation.evaluate import compute_mean_psnr, to_uint8
from mscsr_tf.exporting.config import ExportConfig
from mscsr_tf.exporting.inference_graph import INPUT_CHANNELS
from mscsr_tf.exporting.parity import compute_reference_output
from mscsr_tf.quantization.storage import load_network

# In dB.
_MAX_ACCEPTABLE_PSNR_DROP = 0.1
# The first two runs allocate.
_TIMED_RUN_COUNT = 4
# The scorer crops one input pixel from each border.
_MIN_SCORED_SIZE = 3


@dataclass(frozen=True)
class ExportReport:
    """What an exported file costs.

    Attributes:
        latency: The shortest time in seconds that a frame of `frame_size` took on this CPU.
        psnr_drop: In dB, against Keras in float32. None if the file is float32 or too small.
        needs_int8_training: Calibration lost PSNR that quantization-aware training would recover.
    """

    byte_count: int
    frame_size: tuple[int, int]
    latency: float
    psnr_drop: float | None
    needs_int8_training: bool


def measure_export(
    config: ExportConfig, upscale: Callable[[np.ndarray], np.ndarray]
) -> ExportReport:
    """`upscale` runs the exported file on uint8 `[H,W,C]`."""
    is_pre_upsampling = config.card.architecture.feature_scale > 1
    width, height = config.size or ((64, 64) if is_pre_upsampling else (640, 360))
    frame = np.zeros((height, width, INPUT_CHANNELS[config.input_kind]), np.uint8)
    latency = min(timeit.repeat(lambda: upscale(frame), number=1, repeat=_TIMED_RUN_COUNT))
    psnr_drop = None
    if config.precision != "float32" and min(width, height) >= _MIN_SCORED_SIZE:
        psnr_drop = _compute_psnr_drop(config, upscale, width, height)
    is_calibrated = config.precision == "int8" and not config.card.int8_ranges
    return ExportReport(
        byte_count=config.output_path.stat().st_size,
        frame_size=(width, height),
        latency=latency,
        psnr_drop=psnr_drop,
        needs_int8_training=is_calibrated and (psnr_drop or 0) > _MAX_ACCEPTABLE_PSNR_DROP,
    )


def _compute_psnr_drop(
    config: ExportConfig, upscale: Callable[[np.ndarray], np.ndarray], width: int, height: int
) -> float:
    card, scale = config.card, config.card.architecture.scale
    network = load_network(config.model_directory, card)
    # Cropped, since a fixed size may be too small to tile with.
    pairs = [
        (lr[:height, :width], hr[: height * scale, : width * scale])
        for lr, hr in load_calibration_pairs(config.model_directory, card)
    ]

    def upscale_in_float(lr: np.ndarray) -> np.ndarray:
        return to_uint8(compute_reference_output(network, card.int8_ranges, lr))

    return compute_mean_psnr(upscale_in_float, pairs) - compute_mean_psnr(upscale, pairs)
