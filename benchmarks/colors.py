"""Color errors that mean PSNR hides, in 8-bit levels, on generated inputs and one photo."""

import argparse
from itertools import product

import numpy as np
from inputs import INPUTS
from measuring import load_sample_image, print_table
from model_options import add_model_options, load_models, load_peers
from PIL import Image, ImageDraw

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import UpscaleFunction, make_pair, to_uint8
from mscsr_tf.imaging.color import luma
from mscsr_tf.specs.architecture import SCALES

RED, BLUE = (220, 0, 0), (0, 0, 220)
_TEXT = "Sphinx of black quartz,\njudge my vow: 0123456789"


def draw_text(color: tuple[int, int, int], scale: int, antialias: bool = True) -> np.ndarray:
    """Text on white whose font is 14 pixels after downscaling by `scale`."""
    image = Image.new("RGB", (192 * scale, 48 * scale), "white")
    draw = ImageDraw.Draw(image)
    draw.fontmode = "L" if antialias else "1"
    draw.text((6 * scale, 4 * scale), _TEXT, color, font_size=14 * scale)
    return np.asarray(image)


def measure_flat_error(upscale: UpscaleFunction) -> int:
    """The largest error over 64 flat colors, borders included."""
    colors = np.array(list(product((0, 85, 170, 255), repeat=3)), np.uint8)
    return max(np.abs(upscale(np.tile(c, (48, 48, 1))) - c.astype(int)).max() for c in colors)


def measure_ramp_error(upscale: UpscaleFunction, scale: int) -> float:
    """The RMS error on a gradient like a sky's, where grain and grids show."""
    ramp = np.linspace((60, 110, 200), (190, 210, 240), 768)[None].repeat(96, axis=0)
    return float(np.sqrt(np.mean((upscale(make_pair(to_uint8(ramp), scale)[0]) - ramp) ** 2)))


def measure_text_color(upscale: UpscaleFunction, color: tuple[int, int, int], scale: int) -> str:
    """The mean output where the original has exactly `color`."""
    lr, hr = make_pair(draw_text(color, scale), scale)
    return "{:.0f}, {:.0f}, {:.0f}".format(*upscale(lr)[(hr == color).all(axis=2)].mean(axis=0))


def measure_hard_pixel_black(upscale: UpscaleFunction, scale: int) -> float:
    """The mean output over the black pixels of text that has no antialiasing."""
    lr = draw_text((0, 0, 0), 1, antialias=False)
    return upscale(lr)[(lr == 0).repeat(scale, axis=0).repeat(scale, axis=1)].mean()


def measure_brightness_shift(upscale: UpscaleFunction, scale: int) -> float:
    lr = INPUTS["jpeg75"](make_pair(load_sample_image(600, 396), scale))
    return luma(upscale(lr)).mean() - luma(lr).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=SCALES)
    add_model_options(parser, ["fast", "quality", "photo"])
    options = parser.parse_args()
    header = ["Flat, max error", "Ramp, RMS error", f"Text in {RED}", f"Text in {BLUE}"]
    for scale in options.scales:
        models = {"bicubic": Upscaler("bicubic", scale)}
        models |= load_models(options, scale) | load_peers(options, scale)
        print_table(
            [f"x{scale}", *header, "Hard-pixel black", "Brightness shift"],
            (
                [
                    label,
                    measure_flat_error(upscale),
                    f"{measure_ramp_error(upscale, scale):.2f}",
                    *(measure_text_color(upscale, color, scale) for color in (RED, BLUE)),
                    f"{measure_hard_pixel_black(upscale, scale):.0f}",
                    f"{measure_brightness_shift(upscale, scale):+.2f}",
                ]
                for label, upscale in models.items()
            ),
        )


if __name__ == "__main__":
    main()
