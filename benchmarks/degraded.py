"""Luma and RGB PSNR gains over bicubic, by how the input was produced."""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from inputs import INPUTS
from measuring import print_table
from model_options import Models, add_model_options, load_models, load_peers
from scoring import compute_luma_and_rgb_psnr, load_pairs

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import Pair

DEFAULT_INPUTS = [name for name in INPUTS if name not in ("jpeg85", "jpeg70")]


def iter_rows(
    models: Models, clean_pairs: list[Pair], input_names: list[str], scale: int
) -> Iterator[list[str]]:
    for name in input_names:
        pairs = [(INPUTS[name](pair), pair[1]) for pair in clean_pairs]
        baseline = compute_luma_and_rgb_psnr(Upscaler("bicubic", scale), pairs)
        gains = (compute_luma_and_rgb_psnr(model, pairs) - baseline for model in models.values())
        yield [name, *("{:+.2f} / {:+.2f}".format(*gain) for gain in gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="high-resolution images")
    parser.add_argument("--scales", type=int, nargs="+", default=[3])
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=DEFAULT_INPUTS)
    parser.add_argument("--count", type=int, help="evenly spaced images (default: all)")
    add_model_options(parser, ["photo", "fast", "quality"])
    options = parser.parse_args()
    for scale, directory in product(options.scales, options.directories):
        models = load_models(options, scale) | load_peers(options, scale)
        print_table(
            [f"{directory.name} x{scale}, luma / RGB dB", *models],
            iter_rows(models, load_pairs(directory, scale, options.count), options.inputs, scale),
        )


if __name__ == "__main__":
    main()
