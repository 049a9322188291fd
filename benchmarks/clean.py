"""Luma and RGB PSNR on bicubic input, beside the peers."""

import argparse
from pathlib import Path

from measuring import print_table
from model_options import add_model_options, load_models, load_peers
from scoring import compute_luma_and_rgb_psnr, load_pairs

from mscsr_tf import Upscaler
from mscsr_tf.specs.architecture import SCALES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="high-resolution images")
    parser.add_argument("--scales", type=int, nargs="+", default=SCALES)
    add_model_options(parser, ["fast", "quality", "photo"])
    options = parser.parse_args()
    for scale in options.scales:
        test_sets = [load_pairs(directory, scale) for directory in options.directories]
        models = {"bicubic": Upscaler("bicubic", scale)}
        models |= load_models(options, scale) | load_peers(options, scale)
        print_table(
            [f"x{scale}, luma / RGB dB", *(directory.name for directory in options.directories)],
            (
                [
                    label,
                    *(
                        "{:.2f} / {:.2f}".format(*compute_luma_and_rgb_psnr(upscale, pairs))
                        for pairs in test_sets
                    ),
                ]
                for label, upscale in models.items()
            ),
        )


if __name__ == "__main__":
    main()
