import numpy as np
import pytest
from helpers import create_random_network, load_photo_crop

from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.storage import wrap_quantized_model
from mscsr_tf.specs.architecture import PRESETS
from mscsr_tf.specs.model_card import ModelCard, write_card
from mscsr_tf.specs.model_directory import KERAS_FILE


def create_model(directory, architecture):
    """The directory and card of a small model with random weights."""
    network = create_random_network(architecture)
    calibration_image = np.ascontiguousarray(load_photo_crop(24, 24)[..., : architecture.channels])
    card = ModelCard(
        architecture,
        int8_ranges=calibrate_ranges(network, [calibration_image]),
        license="CC BY 4.0",
        data=("Photos by Zoë (CC BY 4.0)",),
    )
    wrap_quantized_model(network, card).save(directory / KERAS_FILE)
    write_card(directory, card)
    return directory, card


@pytest.fixture(scope="session")
def rgb_model(tmp_path_factory):
    architecture = PRESETS["fast"].with_overrides(depth=2, scale=2)
    return create_model(tmp_path_factory.mktemp("rgb"), architecture)


@pytest.fixture(scope="session")
def luma_model(tmp_path_factory):
    architecture = PRESETS["video"].with_overrides(depth=2, scale=3)
    return create_model(tmp_path_factory.mktemp("luma"), architecture)


@pytest.fixture(scope="session")
def paper_model(tmp_path_factory):
    architecture = PRESETS["paper-shallow"].with_overrides(width=4, scale=4)
    return create_model(tmp_path_factory.mktemp("paper"), architecture)


@pytest.fixture(scope="session")
def version_directory(rgb_model, tmp_path_factory):
    from mscsr_tf.exporting.saved_model import export_saved_model

    return export_saved_model(*rgb_model, tmp_path_factory.mktemp("serving"))


@pytest.fixture(scope="session")
def predict(version_directory):
    """Loads the export as TF Serving does, and feeds a version-1 session by tensor name."""
    import tensorflow as tf

    with tf.Graph().as_default():
        session = tf.compat.v1.Session()
        meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], str(version_directory))

    def run_signature(name, **inputs):
        signature = meta_graph.signature_def[name]
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return session.run({key: tensor.name for key, tensor in signature.outputs.items()}, feeds)

    yield run_signature
    session.close()
