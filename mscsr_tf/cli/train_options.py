"""The options of `mscsr train`, from the command line and from `--config`."""

import argparse
import shlex
import tomllib
from pathlib import Path
from typing import Any, NoReturn

from mscsr_tf.data.degradations import DEGRADATIONS
from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import HIDDEN_KERNELS, PRESETS
from mscsr_tf.specs.training_config import DEFAULT_LOSS_WEIGHTS, LOSS_NAMES, RECIPE_NAMES
from mscsr_tf.training.config import (
    DEFAULT_MINUTES,
    DEFAULT_PRESET,
    Options,
    merge_options,
    read_settings_options,
)

# These change where and how fast a run goes, not which run it is.
EXECUTION_OPTIONS = ("output", "threads", "workers")


def _parse_path(text: str) -> str:
    return str(Path(text))


def _parse_loss_weight(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    try:
        return name, float(weight)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, received {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """No option has a default here, so that those which a command states can be told apart."""
    add = parser.add_argument
    add("--output", "-o", metavar="DIRECTORY", help="the run directory (default: under runs/)")
    add(
        "--from",
        dest="start",
        metavar="NAME|PATH",
        help="warm-start from a pretrained model or a run",
    )
    add("--config", metavar="FILE", help="take options from TOML, or from a run's settings.json")
    add("--license", metavar="TEXT", help="the terms of the weights, for the card and exports")

    add = parser.add_argument_group("data").add_argument
    directories: dict[str, Any] = {"nargs": "+", "type": _parse_path, "metavar": "DIRECTORY"}
    add("--data", **directories, help="high-resolution images (default: sample photos)")
    add("--validation", metavar="DIRECTORY", help="images to score on (default: part of --data)")
    add("--degradation", choices=DEGRADATIONS, help="how the low-resolution input is made")
    add("--captures", **directories, help="paired low-resolution images for each --data directory")
    add("--validation-captures", metavar="DIRECTORY", help="the same for --validation")

    add = parser.add_argument_group("network").add_argument
    switch = argparse.BooleanOptionalAction
    add(
        "--model",
        metavar="NAME|NOTATION",
        help=f"{', '.join(PRESETS)} or e.g. '{{5,9,13}}-7-5' (default: {DEFAULT_PRESET})",
    )
    add("--scale", type=int, help="2, 3 or 4 (default: 2, or that of the run in --from)")
    add("--channels", type=int, choices=(1, 3), help="luma or RGB")
    add("--width", type=int, help="channels between layers")
    add("--depth", type=int, help="layers between the first and the last")
    add("--hidden-kernels", choices=HIDDEN_KERNELS, help="3x3, or 1x3 and 3x1 in turn")
    add("--learned-skip", action=switch, help="learn a linear correction to bicubic")
    add("--batch-norm", action=switch, help="normalize each filter size before they compete")
    add("--int8", action=switch, help="fine-tune for int8 (default: as the model in --from)")

    add = parser.add_argument_group("length").add_mutually_exclusive_group().add_argument
    add("--minutes", type=float, help=f"(default: {DEFAULT_MINUTES:g})")
    add("--steps", type=int)
    add("--epochs", type=int)

    add = parser.add_argument_group("optimization").add_argument
    add("--recipe", choices=RECIPE_NAMES)
    add("--loss", choices=LOSS_NAMES, help="the pixel loss (default: the recipe's)")
    weights = " ".join(f"{name}={weight:g}" for name, weight in DEFAULT_LOSS_WEIGHTS.items())
    add(
        "--loss-weights",
        nargs="+",
        type=_parse_loss_weight,
        metavar="NAME=NUMBER",
        help=f"the perceptual recipe's other terms (default: {weights})",
    )
    add("--learning-rate", type=float, metavar="RATE", help="of every layer but the last")
    add("--last-layer-rate", type=float, metavar="RATE")
    add("--batch-size", type=int, metavar="N", help="patches a step, over all devices")
    add("--patch", type=int, metavar="N", help="the side of a low-resolution patch")
    add("--patch-reuse", type=int, metavar="1..8", help="orientations of each sampled patch")
    add("--mixed-precision", action=switch, help="compute in bfloat16 where the device has it")
    add("--seed", type=int)

    add = parser.add_argument_group("execution").add_argument
    add("--threads", type=int, metavar="N", help="CPU threads (default: all)")
    add("--workers", type=int, metavar="N", help="loader processes (default: 0, or all on a GPU)")


class _RaisingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_options(arguments: list[str]) -> Options:
    """The options that `arguments` and their `--config` state."""
    parser = _RaisingParser(add_help=False)
    add_arguments(parser)
    stated = vars(parser.parse_args(arguments)).items()
    options = {name: value for name, value in stated if value is not None}
    if "loss_weights" in options:
        options["loss_weights"] = dict(options["loss_weights"])
    if "config" not in options:
        return options
    path = Path(options.pop("config"))
    read_options = read_settings_options if path.suffix.lower() == ".json" else _read_toml_options
    return merge_options(read_options(path), options)


def parse_card_command(command: str) -> Options:
    """The options that identify the run of a card's `python train.py ...`."""
    options = parse_options(shlex.split(command)[2:])
    return {name: value for name, value in options.items() if name not in EXECUTION_OPTIONS}


def _read_toml_options(path: Path) -> Options:
    arguments = []
    try:
        for key, value in tomllib.loads(path.read_text("utf-8-sig")).items():
            name = key.replace("_", "-")
            if name == "config":
                raise InputError("a --config file can't name another")
            if isinstance(value, bool):
                arguments.append(f"--{name}" if value else f"--no-{name}")
            elif isinstance(value, dict):
                if name != "loss-weights":
                    raise InputError(f"expected options at the top level, found the table [{key}]")
                arguments += [f"--{name}", *(f"{term}={value[term]}" for term in value)]
            elif isinstance(value, list):
                arguments += [f"--{name}", *map(str, value)] if value else []
            else:
                arguments.append(f"--{name}={value}")
        return parse_options(arguments)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
