import numpy as np
import pytest
from helpers import TINY
from training_helpers import assert_equal_checkpoints, train_until_interrupt

from mscsr_tf.specs.checkpoint_state import LogRow
from mscsr_tf.specs.model_card import read_card
from mscsr_tf.training.checkpoint import load_checkpoint
from mscsr_tf.training.perceptual_task import PerceptualTask

pytestmark = pytest.mark.usefixtures("skip_conversion", "small_vgg16")


@pytest.mark.parametrize(
    "options",
    ["--channels 1 --loss-weights adversarial=0", "--loss-weights adversarial=0.01 vgg=0.01"],
    ids=["luma", "rgb-with-discriminator"],
)
def test_perceptual_run_resumes_exactly(mscsr, training_images, tmp_path, options):
    arguments = [*TINY, *options.split(), "--recipe", "perceptual", "--patch", 16]
    arguments += ["--batch-size", 2, "--data", training_images, "--steps", 6, "-o"]
    status, output, errors = mscsr("train", *arguments, tmp_path / "uninterrupted")
    assert status == 0, errors
    assert "Perceptual distance" in output
    train_until_interrupt(mscsr, 3, *arguments, tmp_path / "resumed")
    interrupted = load_checkpoint(tmp_path / "resumed")
    assert mscsr("train", *arguments, tmp_path / "resumed")[0] == 0
    assert_equal_checkpoints(tmp_path / "resumed", tmp_path / "uninterrupted")

    final = load_checkpoint(tmp_path / "resumed")
    distances = [row.perceptual_distance for row in final.state.log]
    assert min(distances) < distances[0]
    is_last_best = all(map(np.array_equal, final.best, final.weights))
    assert is_last_best == (distances[-1] == min(distances))
    assert read_card(tmp_path / "resumed").recipe == "perceptual"
    if "adversarial=0.01" in options:
        assert not np.array_equal(final.discriminator[0], interrupted.discriminator[0])
    else:
        assert final.discriminator == []


def test_best_checkpoint_has_lowest_distance_not_highest_psnr():
    log = [LogRow(0, 0, 0, None, psnr, 20, None, psnr / 100) for psnr in (30, 28, 29)]
    assert PerceptualTask.select_best_row(None, log) is log[1]
