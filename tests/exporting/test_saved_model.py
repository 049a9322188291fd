import os

import numpy as np
import tensorflow as tf
from helpers import compute_absolute_difference, load_photo_crop
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from mscsr_tf import Upscaler
from mscsr_tf.exporting.saved_model import export_saved_model


def iter_warm_up_requests(version_directory):
    path = version_directory / "assets.extra/tf_serving_warmup_requests"
    for record in tf.data.TFRecordDataset(str(path)):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        yield request.model_spec.signature_name, inputs


def test_warm_up_requests_replay(version_directory, predict):
    output_names = {
        name: list(predict(name, **inputs))
        for name, inputs in iter_warm_up_requests(version_directory)
    }
    assert output_names == {"serving_default": ["upscaled"], "encoded": ["png_bytes"]}


def test_graph_needs_neither_xla_nor_python(version_directory):
    content = (version_directory / "saved_model.pb").read_bytes()
    assert b"_XlaMustCompile" not in content
    assert b"PyFunc" not in content


def test_notice_has_license_and_attribution(version_directory):
    notice = (version_directory / "assets.extra/NOTICE.txt").read_text("utf-8")
    assert "License of the weights: CC BY 4.0" in notice
    assert "Photos by Zoë (CC BY 4.0)" in notice


def test_batch_of_several_bands_matches_upscaler(version_directory, predict):
    batch = np.stack(
        [np.tile(load_photo_crop(300, 100, left=left), (1, 7, 1)) for left in (0, 100, 200)]
    )
    batch[1] = batch[1, ..., :1]
    results = predict("serving_default", image=batch)["upscaled"]
    for actual, image in zip(results, batch, strict=True):
        assert (
            compute_absolute_difference(actual, Upscaler(version_directory.parent)(image)).max()
            <= 1
        )
    assert np.ptp(results[1], axis=-1).max() == 0


def test_luma_input_has_one_channel_and_keeps_encoded(luma_model, tmp_path):
    directory = export_saved_model(*luma_model, tmp_path, "luma")
    signatures = tf.saved_model.load(directory).signatures
    luma = load_photo_crop(9, 14)[..., :1]
    actual = signatures["serving_default"](image=tf.constant(luma[None]))["upscaled"][0].numpy()
    assert compute_absolute_difference(actual, Upscaler(directory)(luma)).max() <= 1
    for name, inputs in iter_warm_up_requests(directory):
        assert signatures[name](**{key: tf.constant(value) for key, value in inputs.items()})


def test_concurrent_version_is_not_replaced(rgb_model, tmp_path, monkeypatch):
    (tmp_path / "9").mkdir()
    (tmp_path / "9/saved_model.pb").write_text("concurrent")
    monkeypatch.setattr("mscsr_tf.exporting.saved_model.list_versions", lambda _: [8])
    assert export_saved_model(*rgb_model, tmp_path) == tmp_path / "10"
    assert sorted(os.listdir(tmp_path)) == ["10", "9"]
    assert (tmp_path / "9/saved_model.pb").read_text() == "concurrent"


def test_full_disk_prints_one_line_and_leaves_no_version(mscsr, rgb_model, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "a.pb; No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", raise_disk_full)
    status, _, errors = mscsr("export", rgb_model[0], "-o", tmp_path)
    assert (status, errors) == (1, ["mscsr: a.pb; No space left on device"])
    assert not os.listdir(tmp_path)
