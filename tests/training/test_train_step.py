import numpy as np
import pytest
import tensorflow as tf
from helpers import create_noise
from training_helpers import RGB

from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.training_config import TrainingConfig
from mscsr_tf.training.backends import tensorflow_backend
from mscsr_tf.training.tasks import PixelTask
from mscsr_tf.training.train_step import BlockLayout, select_batch


def test_patch_reuse_gives_eight_orientations_of_each_batch():
    lr = create_noise(2, 3, 4, 4, 3)
    block = (lr, lr.repeat(2, 2).repeat(2, 3), np.array([[True] * 3, [False] * 3]))
    layout = BlockLayout(batch_size=2, batch_count=3, reuse_count=8)
    steps = [np.array(x) for index in range(24) for x in select_batch(block, index, layout)]
    for lr_batch, hr_batch in zip(steps[::2], steps[1::2], strict=True):
        np.testing.assert_array_equal(lr_batch.repeat(2, 1).repeat(2, 2), hr_batch)
    for batch_index in range(3):
        flippable, unflippable = np.swapaxes(steps[::2][batch_index::3], 0, 1)
        np.testing.assert_array_equal(flippable[0], lr[0, batch_index])
        assert {patch.tobytes() for patch in flippable} == {
            np.rot90(patch, turn_count).tobytes()
            for patch in (lr[0, batch_index], lr[0, batch_index, ::-1])
            for turn_count in range(4)
        }
        patch = lr[1, batch_index]
        np.testing.assert_array_equal(unflippable, [patch, patch.swapaxes(0, 1)] * 4)


@pytest.mark.parametrize(
    ("is_requested", "is_fast", "ranges", "expected"),
    [
        (True, True, None, "bfloat16"),
        (True, False, None, "float32"),
        (False, True, None, "float32"),
        (True, True, {"layer_0": (-1, 1)}, "float32"),
    ],
)
def test_bfloat16_is_used_only_where_requested_and_fast(
    monkeypatch, is_requested, is_fast, ranges, expected
):
    monkeypatch.setattr(tensorflow_backend, "has_bfloat16_cpu", lambda: is_fast)
    config = TrainingConfig(RGB, steps=1, mixed_precision=is_requested)
    backend = tensorflow_backend.create_backend(None)
    network = PixelTask(config, ModelCard(RGB, int8_ranges=ranges), backend).network
    assert network.get_layer("layer_1").compute_dtype == expected
    assert network.get_layer("layer_0").compute_dtype == "float32"


def test_no_convolution_gets_a_batch_of_one(
    mscsr, training_images, tiny_run, tmp_path, monkeypatch
):
    """With oneDNN, TensorFlow can run those hundreds of times slower."""
    batch_sizes, convolve = set(), tf.nn.convolution

    def record_batch_size(inputs, *arguments, **options):
        # Conversion traces a batch of one for any image size, but never runs it.
        if inputs.shape[1] is not None:
            batch_sizes.add(inputs.shape[0])
        return convolve(inputs, *arguments, **options)

    monkeypatch.setattr(tf.nn, "convolution", record_batch_size)
    options = ["--batch-size", 1, "--patch", 8, "--steps", 1, "--data", training_images]
    options += ["--from", tiny_run, "--int8"]
    assert mscsr("train", *options, "-o", tmp_path)[0] == 0
    assert batch_sizes == {2}
