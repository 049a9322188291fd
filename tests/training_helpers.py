"""Small architectures, and ways to run and inspect training."""

import csv
import itertools
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT

from mscsr_tf.specs.architecture import Architecture, find_architecture

FIXTURES = ROOT / "tests/fixtures"
RGB = Architecture("compact", ((3, 5), (3,), (3,), (1,)), 4, 3, channels=3, learned_skip=True)
LUMA = Architecture("compact", ((3, 5), (3,), (3,), (3,)), 4)
ALTERNATING = replace(RGB.with_overrides(depth=5), scale=2, hidden_kernels="alternating")
PAPER = find_architecture("{3,5}-3-3").with_overrides(width=3)
ARCHITECTURES = {
    "rgb": RGB,
    "luma": LUMA,
    "alternating": ALTERNATING,
    "luma-skip-batch-norm": LUMA.with_overrides(depth=0, batch_norm=True, learned_skip=True),
    "paper-batch-norm": find_architecture("paper-deep").with_overrides(width=3, batch_norm=True),
    "paper-four-sizes": find_architecture("{1,3,5,7}-3-3").with_overrides(scale=4, width=3),
    "srcnn": find_architecture("9-5-5").with_overrides(scale=3, width=2),
}
for_each_architecture = pytest.mark.parametrize(
    "architecture", ARCHITECTURES.values(), ids=ARCHITECTURES
)


def read_log(run_directory):
    with (run_directory / "log.csv").open() as file:
        return list(csv.DictReader(file))


def start_process(*arguments, script=("train.py",), **environment):
    return subprocess.Popen(
        [sys.executable, *script, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def wait_for_process(process):
    """The output of a process that must succeed."""
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def train_until_interrupt(mscsr, call_count, *arguments):
    """Run `mscsr train`, with Ctrl-C during call `call_count` to the backend."""
    from mscsr_tf.training.backends.tensorflow_backend import _TensorFlowStepRunner

    call_numbers, run_steps = itertools.count(1), _TensorFlowStepRunner.run_steps

    def run_and_interrupt(runner, first_step, multipliers, seconds, _):
        return run_steps(runner, first_step, multipliers, seconds, next(call_numbers) == call_count)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_TensorFlowStepRunner, "run_steps", run_and_interrupt)
        status, _, errors = mscsr("train", *arguments)
    assert status == 130, errors


def assert_equal_arrays(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)


def assert_equal_checkpoints(actual_directory, expected_directory):
    from mscsr_tf.training.checkpoint import load_checkpoint

    actual, expected = map(load_checkpoint, (actual_directory, expected_directory))
    for group in ("weights", "best", "optimizer", "discriminator"):
        assert_equal_arrays(getattr(actual, group), getattr(expected, group))
    actual_log, expected_log = (
        [replace(row, minutes=0) for row in checkpoint.state.log]
        for checkpoint in (actual, expected)
    )
    assert actual_log == expected_log


def get_effective_weights(architecture, weights):
    """Zero-sum kernels without their means, which have no effect and drift with rounding errors."""
    from mscsr_tf.models.builder import build_network

    return [
        array - array.mean(axis=(0, 1)) if "layer_0" in path or "bicubic" in path else array
        for path, array in zip(
            (weight.path for weight in build_network(architecture).weights), weights, strict=True
        )
    ]


def assert_close_updates(actual_directory, expected_directory, start, tolerance):
    """Both runs moved the weights of the checkpoint `start` alike, within a relative error."""
    from mscsr_tf.training.checkpoint import load_checkpoint

    architecture = start.state.get_card().architecture
    checkpoints = (load_checkpoint(actual_directory), load_checkpoint(expected_directory), start)
    assert checkpoints[0].state.step == checkpoints[1].state.step > start.state.step
    for actual, expected, initial in zip(
        *(get_effective_weights(architecture, each.weights) for each in checkpoints), strict=True
    ):
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected - initial)
