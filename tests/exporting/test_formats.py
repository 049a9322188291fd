import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from helpers import compute_absolute_difference, create_random_network, load_photo_crop
from training_helpers import ALTERNATING, LUMA, RGB

from mscsr_tf import InputError, Upscaler
from mscsr_tf.exporting import tflite
from mscsr_tf.exporting.inference_graph import round_keeping_sums
from mscsr_tf.exporting.parity import compute_reference_output
from mscsr_tf.exporting.saved_model import export_saved_model
from mscsr_tf.exporting.tflite import export_tflite
from mscsr_tf.imaging.resize import compute_upsampling_kernel
from mscsr_tf.quantization.calibration import calibrate_ranges
from mscsr_tf.quantization.storage import load_network, save_model, wrap_quantized_model
from mscsr_tf.specs.model_card import ModelCard
from mscsr_tf.specs.model_directory import find_card, list_pretrained_names
from mscsr_tf.specs.tflite_metadata import read_model_info

# From TensorFlow's lite/tools/versioning/gpu_compatibility.cc.
GPU_OPS = {
    "ADD", "CONCATENATION", "CONV_2D", "DEPTH_TO_SPACE", "DEPTHWISE_CONV_2D", "DEQUANTIZE",
    "MAXIMUM", "MINIMUM", "QUANTIZE", "RELU", "SLICE", "STRIDED_SLICE",
}  # fmt: skip
IMAGES = [load_photo_crop(1, 1), load_photo_crop(2, 9), load_photo_crop(37, 23)]
# By name, so that a new pretrained model does not change the others' cases.
TESTED_SCALES = {"fast": 3, "quality": 4, "video": 4, "paper-deep": 3}
RANDOM_MODELS = {
    "random-rgb": RGB,
    "random-rgb-alternating": ALTERNATING,
    "random-luma-skip": LUMA.with_overrides(scale=4, learned_skip=True),
}


@pytest.fixture(scope="module", params=[*list_pretrained_names(), *RANDOM_MODELS])
def model(request, tmp_path_factory):
    """A directory without TFLite files, so that each export converts; its card; its network."""
    name, model_directory = request.param, tmp_path_factory.mktemp("model")
    if name in RANDOM_MODELS:
        network = create_random_network(architecture := RANDOM_MODELS[name])
        skip = network.get_layer("bicubic")
        skip.set_weights([skip.get_weights()[0] / 5])
        ranges = calibrate_ranges(network, [load_photo_crop(40, 40)[..., : architecture.channels]])
        card = ModelCard(architecture, int8_ranges=ranges)
        save_model(wrap_quantized_model(network, card), model_directory / "model.keras")
    else:
        source, card = find_card(name, TESTED_SCALES.get(name, 2))
        shutil.copy(source / "model.keras", model_directory)
    return model_directory, card, load_network(model_directory, card)


def assert_one_xnnpack_partition(interpreter):
    """Only a file of a fixed size leaves ops outside: the two between uint8 and int8."""
    interpreter.allocate_tensors()
    first, *_, last, delegate = ops = interpreter._get_ops_details()
    assert [op["op_name"] for op in ops].count("DELEGATE") == 1
    assert delegate["op_name"] == "DELEGATE"
    (input_details,), (output_details,) = (
        interpreter.get_input_details(),
        interpreter.get_output_details(),
    )
    if input_details["dtype"] == np.uint8 and (input_details["shape_signature"] > 0).all():
        assert first["op_name"] == last["op_name"] == "QUANTIZE"
        assert first["outputs"][0] in delegate["inputs"]
        assert list(delegate["outputs"]) == list(last["inputs"])
    else:
        assert input_details["index"] in delegate["inputs"]
        assert list(delegate["outputs"]) == [output_details["index"]]


def assert_flat_colors_are_exact(upscaler):
    colors = [(level,) * 3 for level in range(0, 256, 5)]
    for color in [*colors, *np.random.default_rng(0).integers(256, size=(50, 3)), (255, 0, 255)]:
        assert (upscaler(np.full((5, 6, 3), color, np.uint8)) == color).all(), color


@pytest.mark.parametrize(
    ("format", "max_mean_error", "max_error"),
    [("float32", 0.001, 0.01), ("float16", 0.15, 1), ("int8", 1, 12), ("savedmodel", 0.5, 0.51)],
)
def test_converted_model_equals_keras(model, tmp_path, format, max_mean_error, max_error):
    model_directory, card, network = model
    dtype = np.float32 if format.startswith("float") else np.uint8
    if format == "savedmodel":
        loaded = tf.saved_model.load(export_saved_model(model_directory, card, tmp_path))
        run_signature = loaded.signatures["serving_default"]
    else:
        export_tflite(model_directory, card, tmp_path / "a.tflite", format)
        interpreter = Interpreter(str(tmp_path / "a.tflite"))
        if format == "int8":
            assert_one_xnnpack_partition(interpreter)
        if format == "int8" and card.architecture.form == "compact":
            assert_flat_colors_are_exact(Upscaler(tmp_path / "a.tflite"))
        run_signature = interpreter.get_signature_runner()
    for image in IMAGES:
        actual = np.asarray(run_signature(image=image[None].astype(dtype))["upscaled"][0])
        errors = compute_absolute_difference(
            actual, compute_reference_output(network, card.int8_ranges, image)
        )
        assert actual.dtype == dtype
        assert errors.mean() < max_mean_error
        assert errors.max() < max_error


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_fixed_size_file_suits_gpu_delegate(model, tmp_path, precision):
    model_directory, card, _ = model
    path = tmp_path / "a.tflite"
    export_tflite(model_directory, card, path, precision, (48, 40))
    interpreter = Interpreter(str(path))
    assert {op["op_name"] for op in interpreter._get_ops_details()} <= GPU_OPS
    for tensor in interpreter.get_tensor_details():
        assert len(tensor["shape"]) <= 4
        assert (tensor["shape_signature"] > 0).all()
    for op in schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0].operators:
        if isinstance(options := op.builtinOptions, schema.StridedSliceOptionsT):
            assert options.ellipsisMask == options.newAxisMask == options.shrinkAxisMask == 0
            assert (interpreter.get_tensor(op.inputs[1]) >= 0).all()
    assert_one_xnnpack_partition(interpreter)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_rounded_bicubic_kernel_has_unit_gain_in_every_phase(scale, channels):
    kernel = compute_upsampling_kernel(scale, channels)
    rounded = round_keeping_sums(kernel)
    steps = rounded / np.abs(rounded).max(axis=(0, 1, 2)) * 127
    np.testing.assert_allclose(steps, np.rint(steps), atol=1e-3)
    np.testing.assert_allclose(rounded.sum(axis=(0, 1, 2)), 1, rtol=1e-6)
    assert compute_absolute_difference(rounded, kernel).max() < 1 / 127


def test_pretrained_model_exports_the_graph_that_upscaler_runs(mscsr, tmp_path):
    status, output, _ = mscsr("export", "fast", "--scale", 3, "-o", tmp_path / "a.tflite")
    assert status == 0
    assert re.search(r"kB.* ms .*\nPSNR lost", output)
    content, stored_path = (
        (tmp_path / "a.tflite").read_bytes(),
        find_card("fast", 3)[0] / "int8.tflite",
    )
    assert content == tflite.set_model_info(stored_path.read_bytes(), read_model_info(content))


def test_fixed_size_file_is_tiled_to_same_pixels(tmp_path):
    export_tflite(*find_card("fast", 2), tmp_path / "a.tflite", "int8", (48, 40))
    upscaler = Upscaler(tmp_path / "a.tflite")
    np.testing.assert_array_equal(
        upscaler(load_photo_crop(77, 101)), Upscaler("fast")(load_photo_crop(77, 101))
    )
    assert upscaler(load_photo_crop(1, 60)).shape == (2, 120, 3)


def test_float_run_is_calibrated_and_large_loss_suggests_int8_training(
    mscsr, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("mscsr_tf.exporting.report._MAX_ACCEPTABLE_PSNR_DROP", -1)
    status, output, _ = mscsr("export", tiny_run, "-o", tmp_path / "a.tflite")
    assert status == 0
    assert "--int8" in output
    actual, expected = (
        Upscaler(path)(load_photo_crop(20, 20)) for path in (tmp_path / "a.tflite", tiny_run)
    )
    assert compute_absolute_difference(actual, expected).mean() < 1


def test_export_that_differs_from_keras_keeps_existing_file(paper_model, tmp_path, monkeypatch):
    model_directory, card = paper_model
    convert_network, other_network = (
        tflite.convert_network,
        create_random_network(card.architecture, 1),
    )
    monkeypatch.setattr(
        tflite, "convert_network", lambda _, *rest: convert_network(other_network, *rest)
    )
    (tmp_path / "a.tflite").write_text("the old file")
    with pytest.raises(InputError, match="differs from the Keras model"):
        export_tflite(model_directory, card, tmp_path / "a.tflite", "float16")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old file"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("fast --format tflite -o a.tflite", "add --scale"),
        ("fast --scale 5 --format tflite -o a.tflite", "2, 3 or 4"),
        ("fast --scale 2 --format tflite -o a.png", "ends in .tflite"),
        ("fast --scale 2 --format tflite --size 64 -o a.tflite", "640x360"),
        ("fast --scale 2 --format savedmodel --precision int8 -o a", "float32"),
        (". --format savedmodel -o a", "training run's directory"),
    ],
)
def test_invalid_arguments_print_one_error_line(mscsr, tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    status, _, (message,) = mscsr("export", *arguments.split())
    assert status != 0
    assert expected in message
    assert not list(tmp_path.iterdir())
