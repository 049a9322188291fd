import json
import zipfile

import keras
import numpy as np
import pytest
from helpers import create_random_network, load_photo_crop
from training_helpers import LUMA, RGB, for_each_architecture

from mscsr_tf import InputError, load_model
from mscsr_tf.models.prediction import to_input_batch
from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.storage import save_model, wrap_quantized_model
from mscsr_tf.specs.model_card import ModelCard, write_card


@for_each_architecture
@pytest.mark.parametrize("int8", [False, True])
def test_saved_model_reloads_with_equal_output(architecture, int8, tmp_path):
    network, image = (
        create_random_network(architecture),
        load_photo_crop(14, 15)[..., : architecture.channels],
    )
    card = ModelCard(architecture, int8_ranges=calibrate_ranges(network, [image]) if int8 else None)
    model, lr = wrap_quantized_model(network, card), to_input_batch([image])
    save_model(model, tmp_path / "model.keras")
    write_card(tmp_path, card)
    for loaded in (keras.saving.load_model(tmp_path / "model.keras"), load_model(tmp_path)):
        np.testing.assert_array_equal(loaded(lr), model(lr))


def test_loading_runs_no_code_from_file(tmp_path):
    network, lr = create_random_network(RGB), to_input_batch([load_photo_crop(14, 15)])
    network.save(tmp_path / "original.keras")
    write_card(tmp_path, ModelCard(RGB))
    config = {"module": "os", "class_name": "mkdir", "config": {"path": str(tmp_path / "ran")}}
    with (
        zipfile.ZipFile(tmp_path / "original.keras") as original_archive,
        zipfile.ZipFile(tmp_path / "model.keras", "w") as modified_archive,
    ):
        modified_archive.writestr("config.json", json.dumps(config))
        modified_archive.writestr("model.weights.h5", original_archive.read("model.weights.h5"))
    np.testing.assert_array_equal(load_model(tmp_path)(lr), network(lr))
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_architecture_raise_error(tmp_path):
    save_model(create_random_network(LUMA), tmp_path / "model.keras")
    write_card(tmp_path, ModelCard(RGB))
    with pytest.raises(InputError, match="not the model that its card describes"):
        load_model(tmp_path)
