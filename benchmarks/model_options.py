"""The options that select models and peers, which all comparisons have in common."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from peers import UpscaleFunction, load_ncnn, load_onnx, load_tflite

ABPN_SCALE = 3
REAL_ESRGAN_SCALE = 4

Models = dict[str, UpscaleFunction]


def add_model_options(parser: argparse.ArgumentParser, default_models: Sequence[str]) -> None:
    add = parser.add_argument_group("models and peers; {scale} in a path is replaced").add_argument
    add("--models", nargs="*", default=default_models, metavar="NAME|PATH")
    add(
        "--previous",
        type=Path,
        metavar="DIRECTORY",
        help="an earlier release's saved_models, whose models of the same names are added",
    )
    add("--abpn", type=Path, metavar="FILE", help="ABPN's int8 .tflite file, used at x3")
    add("--etds", metavar="FILE", help="ETDS-L as .onnx")
    add(
        "--realesrgan",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="Real-ESRGAN general x4v3 as .onnx, or as ncnn's .param, used at x4",
    )


def resolve_models(options: argparse.Namespace, scale: int) -> dict[str, str]:
    """The name or path of each mscsr model, by label."""
    models = {}
    for model in options.models:
        models[model] = model.replace("{scale}", str(scale))
        if options.previous and (path := options.previous / f"{model}_x{scale}").is_dir():
            models[f"previous {model}"] = str(path)
    return models


def load_models(options: argparse.Namespace, scale: int, threads: int | None = None) -> Models:
    from mscsr_tf import Upscaler

    return {
        label: Upscaler(model, scale, threads=threads)
        for label, model in resolve_models(options, scale).items()
    }


def load_peers(options: argparse.Namespace, scale: int, threads: int | None = None) -> Models:
    """The given peers that exist at `scale`."""
    if threads is None:
        from mscsr_tf.inference.runtime import get_core_count

        threads = get_core_count()
    peers = {}
    if options.abpn and scale == ABPN_SCALE:
        peers["ABPN"] = load_tflite(options.abpn.read_bytes(), threads)
    if options.etds:
        peers["ETDS-L"] = load_onnx(Path(options.etds.replace("{scale}", str(scale))), threads)
    for path in options.realesrgan if scale == REAL_ESRGAN_SCALE else []:
        if path.suffix == ".onnx":
            peers["Real-ESRGAN (ONNX Runtime)"] = load_onnx(path, threads)
        else:
            peers["Real-ESRGAN (ncnn)"] = load_ncnn(path, threads)
    return peers
