"""Upscale an image over TF Serving's REST API. Needs only Pillow."""

import base64
import json
import urllib.error
import urllib.request

from client import TIMEOUT_SECONDS, main


def predict(server: str, model: str, files: list[bytes]) -> list[bytes]:
    # JSON numbers would take four times the space of base64, and far longer to parse.
    instances = [{"b64": base64.b64encode(file).decode()} for file in files]
    request = urllib.request.Request(
        f"http://{server}/v1/models/{model}:predict",
        json.dumps({"signature_name": "encoded", "instances": instances}).encode(),
        {"Content-Type": "application/json"},
    )
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return [base64.b64decode(png["b64"]) for png in json.load(response)["predictions"]]
    except urllib.error.HTTPError as error:
        raise OSError(f"{error}: {error.read().decode(errors='replace')}") from error


if __name__ == "__main__":
    main(predict, "localhost:8501")
