import json

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import compute_absolute_difference, create_random_network, load_photo_crop
from onnx.reference import ReferenceEvaluator

from mscsr_tf import InputError
from mscsr_tf.exporting.inference_graph import InferenceGraph
from mscsr_tf.exporting.onnx import export_onnx
from mscsr_tf.exporting.parity import compute_reference_output
from mscsr_tf.quantization.storage import load_network

PLAIN_OPS = {"Add", "Clip", "Concat", "Conv", "DepthToSpace", "Mul", "Relu", "Slice"}


@pytest.fixture(
    scope="module",
    params=[
        "rgb_model rgb",
        "luma_model rgb",
        "luma_model luma",
        "paper_model rgb",
        "paper_model luma",
    ],
)
def exported(request, tmp_path_factory):
    """The file's path, its channels, and a function that gives the expected output."""
    fixture_name, input_kind = request.param.split()
    model_directory, card = request.getfixturevalue(fixture_name)
    path = tmp_path_factory.mktemp("onnx") / "a.onnx"
    export_onnx(model_directory, card, path, input_kind=input_kind)
    network = load_network(model_directory, card)

    def compute_expected(batch):
        images = 255 * batch.transpose(0, 2, 3, 1)
        outputs = [compute_reference_output(network, card.int8_ranges, image) for image in images]
        return np.stack(outputs).transpose(0, 3, 1, 2) / 255

    return path, 3 if input_kind == "rgb" else 1, compute_expected


def create_batch(channels, height, width):
    images = np.stack([load_photo_crop(height, width, left=left) for left in (100, 200)])
    return images[..., :channels].transpose(0, 3, 1, 2) / np.float32(255)


def test_nchw_batch_of_any_size_matches_keras(exported):
    path, channels, compute_expected = exported
    session = onnxruntime.InferenceSession(path)
    assert session.get_inputs()[0].shape == ["batch", channels, "height", "width"]
    for height, width in [(1, 1), (2, 9), (37, 23)]:
        batch = create_batch(channels, height, width)
        (actual,) = session.run(["upscaled"], {"image": batch})
        assert actual.dtype == np.float32
        assert compute_absolute_difference(actual, compute_expected(batch)).max() < 0.01 / 255


def test_reference_evaluator_of_onnx_matches_keras(exported):
    path, channels, compute_expected = exported
    batch = create_batch(channels, 3, 4)
    (actual,) = ReferenceEvaluator(str(path)).run(None, {"image": batch})
    assert compute_absolute_difference(actual, compute_expected(batch)).max() < 0.01 / 255


def test_graph_has_only_plain_ops(exported):
    model = onnx.load(exported[0])
    assert {node.op_type for node in model.graph.node} <= PLAIN_OPS
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 13)]


def test_metadata_has_license_and_attribution(exported):
    metadata = onnxruntime.InferenceSession(exported[0]).get_modelmeta()
    assert metadata.custom_metadata_map["model_license"] == "CC BY 4.0"
    info = json.loads(metadata.custom_metadata_map["mscsr"])
    assert info["attribution"] == ["Photos by Zoë (CC BY 4.0)"]
    assert info["value_range"] == [0, 1]
    assert "Zoë" in metadata.description


def test_fixed_size_gives_static_shapes(rgb_model, tmp_path):
    export_onnx(*rgb_model, tmp_path / "a.onnx", (48, 40))
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    assert session.get_inputs()[0].shape == [1, 3, 40, 48]
    assert session.get_outputs()[0].shape == [1, 3, 80, 96]


def test_export_that_differs_from_keras_keeps_old_file(rgb_model, tmp_path, monkeypatch):
    other_graph = InferenceGraph(create_random_network(rgb_model[1].architecture, seed=1), None)
    monkeypatch.setattr("mscsr_tf.exporting.onnx.InferenceGraph", lambda *_, **__: other_graph)
    (tmp_path / "a.onnx").write_text("old")
    with pytest.raises(InputError, match="differs from the Keras model"):
        export_onnx(*rgb_model, tmp_path / "a.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
