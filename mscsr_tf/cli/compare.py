import argparse
from pathlib import Path

from mscsr_tf.cli.options import open_upscaler
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.comparison_crop import parse_crop
from mscsr_tf.evaluation.comparison_page import (
    list_default_models,
    open_upscalers,
    write_comparison_page,
)
from mscsr_tf.inference.upscaler import is_builtin_model

EXAMPLES = """examples:
  mscsr compare cat.jpg
  mscsr compare cat.jpg --model photo fast --scale 4 -o cat.html
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # --model consumes an IMAGE that follows it, so `_split_image_argument` requires it instead.
    parser.add_argument("image", metavar="IMAGE").required = False
    parser.add_argument(
        "--output", "-o", type=Path, help="(default: NAME-compare.html in the working directory)"
    )
    parser.add_argument(
        "--model",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME|PATH",
        help=f"(default: {' '.join(list_default_models())})",
    )
    parser.add_argument("--scale", type=float, help="(default: 2, or the model's own)")
    parser.add_argument(
        "--crop",
        default="auto",
        metavar="WxH+X+Y|auto|none",
        help="the region to show (default: auto, the most detailed region of a large image)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the page if it exists")


def run(options: argparse.Namespace) -> None:
    image_path, models = _split_image_argument(options.image, options.model)
    output_path = options.output or Path(f"{image_path.stem}-compare.html")
    requested_crop = parse_crop(options.crop)
    upscalers = open_upscalers(models or list_default_models(), options.scale, open_upscaler)
    crop = write_comparison_page(
        image_path, output_path, upscalers, requested_crop, options.overwrite
    )
    print(f"Wrote {output_path}")
    if crop and requested_crop == "auto":
        print(
            f"The image is large, so the page shows its most detailed region, {crop}. "
            "--crop selects another, and --crop none the whole image."
        )


def _split_image_argument(image: str | None, models: list[str]) -> tuple[Path, list[str]]:
    """Without `image`, it is the last value of --model that is no model name, run or export."""
    if image is not None:
        return Path(image), models
    for model in reversed(models):
        path = Path(model)
        if not (is_builtin_model(model) or path.is_dir() or path.suffix == ".tflite"):
            return path, [other for other in models if other != model]
    raise InputError("Expected an IMAGE, as in: mscsr compare cat.jpg --model photo fast")
