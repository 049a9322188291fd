"""The example clients, against mock servers that implement TF Serving's documented APIs."""

import base64
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from helpers import (
    ROOT,
    compute_absolute_difference,
    create_noise,
    find_free_port,
    load_image,
    load_photo_crop,
    save_image,
)
from PIL import ExifTags, Image
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from mscsr_tf import Upscaler


def test_model_config_parses():
    config = text_format.Parse(
        (ROOT / "export/serving/models.config").read_text(), ModelServerConfig()
    )
    assert config.model_config_list.config[0].base_path == "/models/photo"


@pytest.fixture
def rest_server(predict):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_found = self.path == "/v1/models/photo:predict"
            files = [base64.b64decode(instance["b64"]) for instance in request["instances"]]
            pngs = predict(request["signature_name"], image_bytes=files)["png_bytes"]
            response = {"predictions": [{"b64": base64.b64encode(png).decode()} for png in pngs]}
            self.send_response(200 if is_found else 404)
            self.end_headers()
            self.wfile.write(
                json.dumps(response if is_found else {"error": "Servable not found"}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def grpc_server(predict):
    class Service(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, request, context):
            if request.model_spec.name != "photo":
                context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            outputs = predict(request.model_spec.signature_name, **inputs)
            return predict_pb2.PredictResponse(
                outputs={name: tf.make_tensor_proto(value) for name, value in outputs.items()}
            )

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield port
    server.stop(None)


def run_client(api, port, *arguments):
    script = ROOT / f"export/serving/{api}_client.py"
    return subprocess.run(
        [sys.executable, script, *arguments, "--server", f"127.0.0.1:{port}"],
        capture_output=True,
        text=True,
        env=os.environ | {"no_proxy": "127.0.0.1"},
    )


@pytest.mark.parametrize("api", ["rest", "grpc"])
def test_client_accepts_response_over_4_mib(api, request, version_directory, tmp_path):
    port = request.getfixturevalue(f"{api}_server")
    pixels, output_path = create_noise(700, 720, 3), tmp_path / "b.png"
    assert (
        run_client(api, port, save_image(pixels, tmp_path / "a.png"), output_path).returncode == 0
    )
    assert output_path.stat().st_size > 4 * 2**20
    assert (
        compute_absolute_difference(
            load_image(output_path), Upscaler(version_directory)(pixels)
        ).max()
        <= 1
    )


@pytest.mark.parametrize("api", ["rest", "grpc"])
def test_client_prints_server_error_without_traceback(api, request, tmp_path):
    port = request.getfixturevalue(f"{api}_server")
    input_path = save_image(load_photo_crop(4, 4), tmp_path / "a.png")
    result = run_client(api, port, input_path, tmp_path / "b.png", "--model", "other")
    assert result.returncode == 1
    assert "Servable not found" in result.stderr
    assert "Traceback" not in result.stderr


def test_client_converts_other_formats_with_orientation_and_alpha(
    rest_server, version_directory, tmp_path
):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pixels = np.dstack([load_photo_crop(12, 20), create_noise(12, 20) | 1])
    input_path = save_image(pixels, tmp_path / "a.webp", exif=exif, lossless=True)
    assert run_client("rest", rest_server, input_path, tmp_path / "b.tiff").returncode == 0
    expected = Upscaler(version_directory)(np.rot90(pixels, -1))
    assert compute_absolute_difference(load_image(tmp_path / "b.tiff"), expected).max() <= 1


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="needs tensorflow_model_server"
)
def test_clients_on_tensorflow_model_server(version_directory, tmp_path):
    ports = {"grpc": find_free_port(), "rest": find_free_port()}
    options = [f"--port={ports['grpc']}", f"--rest_api_port={ports['rest']}", "--model_name=photo"]
    command = ["tensorflow_model_server", *options, f"--model_base_path={version_directory.parent}"]
    input_path = save_image(load_photo_crop(20, 30), tmp_path / "a.png")
    expected = Upscaler(version_directory)(load_photo_crop(20, 30))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("Exporting HTTP/REST API" in line for line in server.stderr)
            for api, port in ports.items():
                assert run_client(api, port, input_path, tmp_path / f"{api}.png").returncode == 0
                assert (
                    compute_absolute_difference(load_image(tmp_path / f"{api}.png"), expected).max()
                    <= 1
                )
        finally:
            server.kill()
