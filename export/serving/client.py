"""The command line of the REST and gRPC clients."""

import argparse
import io
import sys
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageOps

TIMEOUT_SECONDS = 600

# Given the server's address, the model's name and PNG or JPEG files, returns upscaled PNG files.
Predict = Callable[[str, str, list[bytes]], list[bytes]]


def read_request(path: Path) -> bytes:
    """A PNG or JPEG file as it is, and any other format as PNG."""
    with Image.open(path) as image:
        if image.format in ("PNG", "JPEG", "MPO"):
            return path.read_bytes()
        upright = ImageOps.exif_transpose(image)
    if upright.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"):
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
        upright.info.pop("icc_profile", None)
    file = io.BytesIO()
    upright.save(file, "PNG", compress_level=1)
    return file.getvalue()


def write_response(png: bytes, path: Path) -> None:
    if path.suffix.lower() == ".png":
        path.write_bytes(png)
    else:
        image = Image.open(io.BytesIO(png))
        image.save(path, icc_profile=image.info.get("icc_profile"))


def main(predict: Predict, default_server: str) -> None:
    parser = argparse.ArgumentParser(description="Upscale an image on TF Serving.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, help="a PNG file")
    parser.add_argument("--server", default=default_server)
    parser.add_argument("--model", default="photo")
    options = parser.parse_args()
    try:
        (png,) = predict(options.server, options.model, [read_request(options.input)])
        write_response(png, options.output)
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")
