import argparse
import os
import re
from pathlib import Path

from mscsr_tf.cli.native_logs import import_tensorflow, suppress_native_stderr
from mscsr_tf.cli.options import format_command
from mscsr_tf.exporting.config import FORMATS, INPUT_KINDS, PRECISIONS, create_export_config

_MAX_FIXED_PIXELS = 4096 * 2160
EXAMPLES = """examples:
  mscsr export photo --scale 2 -o photo.tflite
  mscsr export runs/mine -o mine.onnx
  mscsr export photo --scale 2 -o serving/photo
  mscsr export runs/mine --format model -o mine
"""


def _parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})[xX×]([0-9]{1,6})", text.strip())
    if not match or not 0 < int(match[1]) * int(match[2]) <= _MAX_FIXED_PIXELS:
        raise argparse.ArgumentTypeError(
            f"expected WIDTHxHEIGHT such as 640x360, up to 4096x2160 in area, received {text!r}"
        )
    return int(match[1]), int(match[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NAME|PATH", help="a pretrained model or a run directory")
    parser.add_argument("--scale", type=int, help="required for a pretrained model")
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        required=True,
        metavar="PATH",
        help="a .tflite file, an .onnx file, or the directory of a SavedModel's versions",
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        help="model is a trainable copy to share (default: from the suffix of --output)",
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="of a TFLite file (default: int8)")
    parser.add_argument(
        "--size", type=_parse_size, metavar="WxH", help="a fixed input size, for accelerators"
    )
    parser.add_argument(
        "--input",
        choices=INPUT_KINDS,
        default="rgb",
        dest="input_kind",
        help="luma exports a luma model with one channel in and out (default: rgb)",
    )


def run(options: argparse.Namespace) -> None:
    config = create_export_config(
        options.model,
        options.scale,
        options.output,
        options.format,
        options.precision,
        options.size,
        options.input_kind,
    )
    # Every converter takes a TensorFlow graph, whichever backend trained the model.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import_tensorflow()
    with suppress_native_stderr():
        from mscsr_tf.exporting.exporter import export_model

        path, report = export_model(config)

    architecture = config.card.architecture
    if report is None:
        print(f"Wrote {path}")
    else:
        width, height = report.frame_size
        print(
            f"Wrote {path}: {config.precision}, x{architecture.scale}, "
            f"margin {architecture.margin}, {report.byte_count / 1000:.0f} kB, "
            f"{1000 * report.latency:.0f} ms for {width}x{height} on this CPU."
        )
        if report.psnr_drop is not None:
            # Adding 0 turns -0.0 into 0.0.
            print(f"PSNR lost against Keras in float32: {round(report.psnr_drop, 2) + 0:.2f} dB.")
        if report.needs_int8_training:
            source = f"--from {format_command([options.model])} --scale {architecture.scale}"
            print(f"To lose less, fine-tune for int8: mscsr train {source} --int8 --data DIRECTORY")
    if config.card.license:
        print(f"License of the weights: {config.card.license}")
