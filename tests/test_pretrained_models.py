import numpy as np
import pytest
from helpers import compute_absolute_difference, load_photo_crop

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import compute_mean_score, compute_metrics, make_pair, score_file
from mscsr_tf.specs.architecture import PRESETS, SCALES, Architecture
from mscsr_tf.specs.model_directory import find_card, list_pretrained_names, read_weights_checksum
from mscsr_tf.specs.tflite_metadata import read_model_info

# These models' weights are luma, while the presets of their names are RGB.
LUMA_ARCHITECTURES = {
    name: Architecture("compact", ((3, 5), *[(3,)] * depth, (3,)), width=32)
    for name, depth in (("photo", 14), ("quality", 20))
}

pytestmark = [
    pytest.mark.parametrize("name", list_pretrained_names()),
    pytest.mark.parametrize("scale", SCALES),
]


def test_card_has_expected_architecture(name, scale):
    expected = LUMA_ARCHITECTURES.get(name, PRESETS[name])
    assert find_card(name, scale)[1].architecture == expected.with_overrides(scale=scale)


def test_card_states_purpose_data_and_commands(name, scale):
    _, card = find_card(name, scale)
    assert card.purpose
    assert card.data
    assert all(record.command.startswith("python train.py ") for record in card.training)


def test_tflite_files_describe_stored_model(name, scale):
    """`Upscaler` trusts these files without comparing them with `model.keras`."""
    model_directory, card = find_card(name, scale)
    infos = [read_model_info(path.read_bytes()) for path in model_directory.glob("*.tflite")]
    assert {(info.scale, info.margin) for info in infos} == {(scale, card.architecture.margin)}
    # Format 1 has no checksum.
    assert {info.weights_checksum for info in infos} <= {
        None,
        read_weights_checksum(model_directory),
    }


def test_card_score_is_reproduced(name, scale, set5):
    upscaler = Upscaler(name, scale)
    mean = compute_mean_score(score_file(upscaler, path, scale) for path in set5.iterdir())
    assert mean.psnr == pytest.approx(find_card(name, scale)[1].scores["Set5"], abs=0.011)


def test_psnr_exceeds_bicubic(name, scale):
    if find_card(name, scale)[1].recipe == "perceptual":
        pytest.skip("a perceptual model is not trained for PSNR")
    pair = make_pair(load_photo_crop(120, 120), scale)
    psnr, bicubic_psnr = (
        compute_metrics(Upscaler(model, scale), pair).psnr for model in (name, "bicubic")
    )
    assert psnr > bicubic_psnr + 0.5


def test_16_bit_result_is_close_to_8_bit_result(name, scale):
    upscaler, image = Upscaler(name, scale), load_photo_crop(30, 30)
    actual = upscaler(image * np.uint16(257))
    assert actual.dtype == np.uint16
    assert compute_absolute_difference(actual / 257, upscaler(image)).mean() < 1


def test_flat_image_stays_exactly_flat_to_its_borders(name, scale):
    if PRESETS[name].form == "paper":
        pytest.skip("the paper pads with zeros")
    upscaler = Upscaler(name, scale)
    colors = [(level,) * 3 for level in range(256)] + [(255, 0, 0), (0, 255, 0), (12, 200, 97)]
    for color in colors:
        assert (upscaler(np.full((9, 11, 3), color, np.uint8)) == color).all(), color
    for level in (0, 12345, 65535):
        actual = upscaler(np.full((5, 5), level, np.uint16))
        assert compute_absolute_difference(actual, np.full((5 * scale,) * 2, level)).max() <= 1
