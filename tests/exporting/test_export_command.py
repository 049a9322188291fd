import os
import subprocess
import sys

import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from helpers import ROOT

from mscsr_tf.exporting.config import create_export_config
from mscsr_tf.specs.tflite_metadata import read_model_info


@pytest.mark.parametrize(
    ("name", "format", "precision"),
    [
        ("a.tflite", "tflite", "int8"),
        ("A.ONNX", "onnx", "float32"),
        ("models/a", "savedmodel", "float32"),
        ("existing.v2", "savedmodel", "float32"),
    ],
)
def test_format_follows_suffix(tmp_path, name, format, precision):
    (tmp_path / "existing.v2").mkdir()
    config = create_export_config("fast", 2, tmp_path / name)
    assert (config.format, config.precision) == (format, precision)


def test_luma_tflite_has_one_channel_and_license(mscsr, luma_model, tmp_path):
    path = tmp_path / "a.tflite"
    status, output, _ = mscsr("export", luma_model[0], "--input", "luma", "-o", path)
    assert status == 0
    assert "PSNR lost" in output
    assert "License of the weights: CC BY 4.0" in output
    assert Interpreter(str(path)).get_input_details()[0]["shape"][-1] == 1
    info = read_model_info(path.read_bytes())
    assert (info.license, info.attribution) == ("CC BY 4.0", ("Photos by Zoë (CC BY 4.0)",))


def test_export_ignores_jax_backend_and_prints_no_native_logs(rgb_model, tmp_path):
    result = subprocess.run(
        [sys.executable, ROOT / "export/to_onnx.py", rgb_model[0], "-o", tmp_path / "a.onnx"],
        capture_output=True,
        text=True,
        env=os.environ | {"KERAS_BACKEND": "jax"},
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "float32, x2" in result.stdout
    assert onnxruntime.InferenceSession(tmp_path / "a.onnx").get_inputs()[0].name == "image"


def test_missing_onnx_extra_prints_one_error_line(mscsr, rgb_model, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "mscsr_tf.exporting.onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, _, (message,) = mscsr("export", rgb_model[0], "-o", tmp_path / "a.onnx")
    assert status == 1
    assert "[onnx]" in message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-o a.png", "end in .tflite or .onnx"),
        ("--format onnx -o a.tflite", "ends in .onnx"),
        ("--precision int8 -o a.onnx", "is for TFLite"),
        ("--size 64x64 -o a", "takes any size"),
        ("--input luma -o a.onnx", "needs a luma model"),
        ("--input luma -o a.tflite", "needs a luma model"),
        ("--input luma -o a", "needs a luma model"),
        ("-o {model}/int8-luma.tflite", "the model's own file"),
    ],
)
def test_invalid_arguments_print_one_error_line(
    mscsr, rgb_model, tmp_path, monkeypatch, arguments, expected
):
    monkeypatch.chdir(tmp_path)
    arguments = [argument.format(model=rgb_model[0]) for argument in arguments.split()]
    status, _, (message,) = mscsr("export", rgb_model[0], *arguments)
    assert status == 1
    assert expected in message
    assert not list(tmp_path.iterdir())
