"""Checks SavedModels on libtensorflow, the C++ loader and runtime that TF Serving is built on."""

import argparse
import io
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from libtensorflow import Session
from PIL import ExifTags, Image, ImageCms

from mscsr_tf import Upscaler
from mscsr_tf.imaging.sample_images import get_sample_image_path
from mscsr_tf.specs.model_directory import find_card

# In 8-bit levels. The two runtimes sum in different orders before they round.
TOLERANCE = 1

# The names of the input tensor and the output tensor, by signature.
TensorNames = dict[str, tuple[str, str]]


def export_model(model: str, base_directory: Path) -> tuple[Path, TensorNames]:
    """Runs in a child process: two builds of TensorFlow can't share one."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    from mscsr_tf.exporting.saved_model import export_saved_model

    directory = export_saved_model(*find_card(model, 2), base_directory)
    (meta_graph,) = SavedModel.FromString((directory / "saved_model.pb").read_bytes()).meta_graphs
    return directory, {
        name: tuple(
            tensor.name for tensor in (*signature.inputs.values(), *signature.outputs.values())
        )
        for name, signature in meta_graph.signature_def.items()
    }


def create_files(image: Image.Image) -> Iterator[tuple[str, bytes]]:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    transparent = image.copy()
    transparent.putalpha(Image.radial_gradient("L").resize(image.size).point(lambda v: 400 - 3 * v))
    for name, source, options in [
        ("rotated JPEG with a profile", image, {"exif": exif, "icc_profile": profile}),
        ("PNG with alpha", transparent, {"format": "PNG"}),
        ("gray PNG", image.convert("L"), {"format": "PNG"}),
    ]:
        file = io.BytesIO()
        source.save(file, **{"format": "JPEG", **options})
        yield name, file.getvalue()


def compare_signatures(
    session: Session, tensor_names: TensorNames, upscaler: Upscaler
) -> Iterator[tuple[str, Image.Image, Image.Image]]:
    """The name of each case, libtensorflow's result and `Upscaler`'s."""
    with Image.open(get_sample_image_path("chelsea.png")) as photo:
        image = Image.fromarray(np.asarray(photo)[80:170, 130:250])
    pixels = session.run_on_pixels(*tensor_names["serving_default"], np.asarray(image)[None])
    yield "serving_default", Image.fromarray(pixels[0]), upscaler(image)
    for name, content in create_files(image):
        png = session.run_on_bytes(*tensor_names["encoded"], content)
        expected = upscaler(Image.open(io.BytesIO(content)))
        yield f"encoded, {name}", Image.open(io.BytesIO(png)), expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libtensorflow.so")
    parser.add_argument("--models", nargs="+", default=["photo", "paper-shallow"])
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        for model in options.models:
            base_directory = Path(temporary_directory, model)
            directory, tensor_names = executor.submit(export_model, model, base_directory).result()
            session = Session(options.library, directory)
            for name, actual, expected in compare_signatures(
                session, tensor_names, Upscaler(directory)
            ):
                label = f"libtensorflow {session.library_version}, {model}, {name}"
                if (actual.size, actual.mode) != (expected.size, expected.mode):
                    sys.exit(f"{label}: expected {expected}, received {actual}.")
                if actual.info.get("icc_profile") != expected.info.get("icc_profile"):
                    sys.exit(f"{label}: the ICC profile differs.")
                max_error = np.abs(np.subtract(actual, expected, dtype=int)).max()
                print(f"{label}: at most {max_error} levels from Upscaler")
                if max_error > TOLERANCE:
                    sys.exit(f"Expected a difference of at most {TOLERANCE}.")


if __name__ == "__main__":
    main()
