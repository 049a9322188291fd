import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from mscsr_tf.cli.native_logs import import_keras, separate_native_stderr
from mscsr_tf.cli.options import add_model_options, open_upscaler
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.comparison import Comparison, DegradeFunction, MetricFunction
from mscsr_tf.evaluation.pairing import ImageIndex
from mscsr_tf.evaluation.report import (
    Results,
    create_json_report,
    format_image_table,
    format_model_table,
)
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.inference.upscaler import BICUBIC, Upscaler, is_builtin_model
from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.specs.model_directory import DEFAULT_MODEL

_PERCEPTUAL_METRICS = ("lpips", "dists")

EXAMPLES = """examples:
  mscsr evaluate set5/ --model fast --model quality --scale 3
  mscsr evaluate test_images/ --model runs/mine --degradation mixed --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directories", nargs="+", type=Path, metavar="DIRECTORY", help="high-resolution images")
    add_model_options(parser, is_repeatable=True)
    add("--scale", type=int, choices=SCALES, help="required unless a --model is a path")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument(
        "--degradation",
        metavar="NAME",
        help="how inputs are computed, as in `mscsr train` (default: bicubic)",
    )
    inputs.add_argument(
        "--captures",
        action="append",
        default=[],
        type=Path,
        metavar="DIRECTORY",
        help="your own low-resolution inputs, matched by name; once for each DIRECTORY",
    )
    add(
        "--predictions",
        action="append",
        default=[],
        type=Path,
        metavar="DIRECTORY",
        help="another tool's outputs, matched by name; once for each tool or each DIRECTORY",
    )
    add(
        "--metrics",
        action="extend",
        nargs="+",
        default=[],
        type=str.lower,
        choices=("psnr", "ssim", *_PERCEPTUAL_METRICS),
        metavar="NAME",
        help="lpips or dists, in addition to psnr and ssim",
    )
    add("--json", action="store_true", help="print JSON in place of a table")


def run(options: argparse.Namespace) -> int:
    _validate_options(options)
    paths = {directory: find_images(directory) for directory in options.directories}
    model_names = options.model or ([] if options.predictions else [DEFAULT_MODEL])
    labels = list(dict.fromkeys([*model_names, *map(str, options.predictions)]))
    is_single_model = len(labels) == 1 and not options.predictions
    scale, models = _open_models(model_names, options)
    if not is_single_model:
        models = {BICUBIC: open_upscaler(BICUBIC, scale), **models}
        labels = list(dict.fromkeys([BICUBIC, *labels]))

    results: Results = {}
    has_errors = False
    for comparison in list(_create_comparisons(options, scale, models)):
        directory = comparison.directory
        for path in tqdm(paths[directory], unit="image", delay=2, leave=False, disable=None):
            try:
                metrics = comparison.score_image(path)
                results.setdefault(directory, {})[path.relative_to(directory).as_posix()] = metrics
            except InputError as error:
                tqdm.write(f"mscsr: {error}", file=sys.stderr)
                has_errors = True

    degradation = None if options.captures else options.degradation or BICUBIC
    if options.json:
        reports = [create_json_report(results, label) for label in labels]
        settings = {"scale": scale, "ibp": options.ibp, "degradation": degradation}
        single_report = reports[0] if is_single_model else {}
        print(json.dumps({**settings, **single_report, "models": reports}, indent=1))
        return int(has_errors)
    setting = f"x{scale}" if degradation == BICUBIC else f"x{scale}, {degradation or 'captures'}"
    for directory, images in results.items():
        if is_single_model:
            print(f"{directory}: {labels[0]} {setting}\n{format_image_table(images, labels[0])}")
        else:
            print(f"{directory}: {setting}, mean of {len(images)}")
            print(format_model_table(images, BICUBIC))
    return int(has_errors)


def _validate_options(options: argparse.Namespace) -> None:
    count = len(options.directories)
    for name in ("captures", "predictions") if count > 1 else ("captures",):
        if (received := len(getattr(options, name))) not in (0, count):
            raise InputError(
                f"Expected one --{name} for each DIRECTORY, {count} in all; received {received}."
            )
    if options.predictions and options.degradation not in (None, BICUBIC):
        raise InputError(
            f"--predictions were not computed from the inputs of --degradation "
            f"{options.degradation}. Pass the inputs that the other tool had with --captures."
        )
    if collisions := set(map(str, options.predictions)) & {BICUBIC, *(options.model or [])}:
        raise InputError(
            f"--predictions {collisions.pop()} has the name of a model: pass its absolute path."
        )


def _open_models(names: list[str], options: argparse.Namespace) -> tuple[int, dict[str, Upscaler]]:
    """The common scale, and the models in the order of `names`."""
    scale, models = options.scale, {}
    # Paths first, since they determine the scale of the named models.
    for name in sorted(names, key=is_builtin_model):
        if scale is None and is_builtin_model(name):
            raise InputError(f"{name} comes in several scales: add --scale 2, 3 or 4.")
        models[name] = open_upscaler(name, scale, options.ibp, options.threads)
        scale = int(models[name].scale)
    if scale is None:
        raise InputError("--predictions needs the scale: add --scale 2, 3 or 4.")
    return scale, {name: models[name] for name in names}


def _create_comparisons(
    options: argparse.Namespace, scale: int, models: dict[str, Upscaler]
) -> Iterator[Comparison]:
    captures = [ImageIndex(directory, scale) for directory in options.captures]
    predictions = [ImageIndex(directory, scale) for directory in options.predictions]
    degrade = _load_degradation(options.degradation)
    compute_extra_metrics = _load_perceptual_metrics(options.metrics)
    for index, directory in enumerate(options.directories):
        outputs = predictions if len(options.directories) == 1 else predictions[index : index + 1]
        yield Comparison(
            directory,
            scale,
            models,
            {str(output.directory): output for output in outputs},
            captures[index] if captures else None,
            degrade,
            compute_extra_metrics,
        )


def _load_degradation(name: str | None) -> DegradeFunction | None:
    if name in (None, BICUBIC):
        return None
    from mscsr_tf.data.degradations import create_evaluation_pair, get_degradation

    get_degradation(name)
    return lambda image, scale, rng: create_evaluation_pair(image, scale, name, rng)


def _load_perceptual_metrics(requested_names: list[str]) -> MetricFunction | None:
    if not (names := [name for name in _PERCEPTUAL_METRICS if name in requested_names]):
        return None
    import_keras()
    from mscsr_tf.evaluation.perceptual import PerceptualScorer

    # TensorFlow logs its device search at the first tensor.
    with separate_native_stderr():
        return PerceptualScorer(names)
