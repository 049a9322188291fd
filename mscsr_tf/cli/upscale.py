import argparse
import sys
from contextlib import ExitStack, closing
from dataclasses import fields

from mscsr_tf.cli.native_logs import separate_native_stderr
from mscsr_tf.cli.options import add_model_options, open_upscaler
from mscsr_tf.cli.upscale_report import ProgressBar, format_json, format_summary
from mscsr_tf.errors import InputError
from mscsr_tf.imaging.formats import FORMATS, FORMATS_BY_SUFFIX
from mscsr_tf.inference.job_executor import JobExecutor
from mscsr_tf.inference.jobs import DEINTERLACE_MODES, FileOptions
from mscsr_tf.inference.standard_streams import STANDARD_STREAM, iter_results_with_streams
from mscsr_tf.inference.upscaler import ALPHA_MODES, DEVICES
from mscsr_tf.specs.model_directory import DEFAULT_MODEL, DEFAULT_VIDEO_MODEL
from mscsr_tf.video.encoders import CODECS, CONTAINERS

EXAMPLES = """examples:
  mscsr upscale cat.jpg -o cat-x2.jpg
  mscsr upscale holiday/ -o holiday-x3/ --scale 3 --model quality
  mscsr upscale clip.mp4 -o clip-x2.mp4 --crf 18
  mscsr upscale brick.png -o out/ --wrap --alpha separate
  mscsr upscale - -o - --format webp < cat.png > cat.webp
"""


def _parse_format(text: str) -> str:
    """Accept a format's extensions as its name."""
    output_format = FORMATS_BY_SUFFIX.get(f".{text.lower()}")
    return next((name for name in FORMATS if FORMATS[name] is output_format), text.lower())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="images, videos or directories; - is stdin"
    )
    parser.add_argument(
        "--output", "-o", required=True, help="a directory, or a file for one input; - is stdout"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument("--json", action="store_true", help="print each file's result as JSON")

    group = parser.add_argument_group("size")
    group.add_argument(
        "--scale", type=float, help="any number above 1 (default: 2, or the model's own)"
    )
    group.add_argument("--width", type=int, help="of the output, instead of --scale")
    group.add_argument("--height", type=int, help="with --width too, the output fits within both")

    group = parser.add_argument_group("model")
    add_model_options(group, f"{DEFAULT_MODEL}, and {DEFAULT_VIDEO_MODEL} for video")
    parser.set_defaults(model=None)
    group.add_argument("--device", choices=DEVICES, default="cpu", help="(default: cpu)")
    group.add_argument(
        "--alpha",
        choices=ALPHA_MODES,
        default="transparency",
        help="separate upscales alpha as independent data (default: transparency)",
    )
    group.add_argument(
        "--wrap", action="store_true", help="upscale a tiling texture without a seam"
    )

    group = parser.add_argument_group("encoding")
    group.add_argument(
        "--format", type=_parse_format, choices=FORMATS, help="of images (default: the input's)"
    )
    group.add_argument("--quality", type=int, metavar="1..100", help="of lossy image formats")
    group.add_argument("--codec", choices=CODECS, help="of video (default: h264, for 8-bit MP4)")
    group.add_argument("--crf", type=int, metavar="N", help="video quality; lower is better")
    group.add_argument("--container", choices=CONTAINERS, help="of video (default: the input's)")
    group.add_argument(
        "--deinterlace", choices=DEINTERLACE_MODES, default="auto", help="(default: auto)"
    )
    group.add_argument(
        "--allow-damage", action="store_true", help="upscale what decodes of a damaged video"
    )
    group.add_argument(
        "--strip-metadata", action="store_true", help="remove all metadata but the color profile"
    )


def run(options: argparse.Namespace) -> int:
    if options.scale is not None and (options.width, options.height) != (None, None):
        raise InputError("Expected --scale, or --width and --height, but not both.")
    file_options = FileOptions(
        **{field.name: getattr(options, field.name) for field in fields(FileOptions)}
    )
    upscaler = open_upscaler(
        options.model,
        options.scale,
        options.ibp,
        options.threads,
        alpha=options.alpha,
        wrap=options.wrap,
        device=options.device,
    )
    results = []
    with ExitStack() as stack:
        if options.device == "gpu":
            # The accelerator logs whenever it compiles a new tile shape.
            stack.enter_context(separate_native_stderr())
        progress_bar = stack.enter_context(closing(ProgressBar()))
        executor = JobExecutor(
            upscaler, file_options, progress_bar.update, progress_bar.count_frame
        )
        iterator = iter_results_with_streams(executor, options.inputs, options.output)
        for result in stack.enter_context(closing(iterator)):
            results.append(result)
            if result.status == "failed":
                progress_bar.print_line(f"mscsr: {result.message}")

    is_piped = options.output == STANDARD_STREAM
    report = format_json(results) if options.json else format_summary(results, options.output)
    if report:
        print(report, file=sys.stderr if is_piped else sys.stdout)
    return int(any(result.status == "failed" for result in results))
