"""Writes contact sheets of crops from clean, soft and compressed input, one sheet for each."""

import argparse
from pathlib import Path

import numpy as np
from inputs import INPUTS
from model_options import add_model_options, load_models, load_peers
from scipy import ndimage

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import make_pair
from mscsr_tf.imaging.color import luma
from mscsr_tf.imaging.contact_sheet import create_contact_sheet
from mscsr_tf.imaging.reading import read_rgb
from mscsr_tf.imaging.sample_images import get_sample_image_path

# A face, fur, a structure against the sky, foliage and text.
SAMPLE_CROPS = {
    "astronaut.png": "130,30",
    "chelsea.png": "110,60",
    "rocket.jpg": "180,90",
    "grass.png": "100,100",
    "text.png": "100,0",
}


def select_crop(hr: np.ndarray, origin: str, size: int) -> tuple[slice, slice]:
    """The square at `origin`, "LEFT,TOP", or else the one with the strongest gradients."""
    if origin:
        left, top = map(int, origin.split(","))
    else:
        detail = ndimage.uniform_filter(np.hypot(*np.gradient(luma(hr))), size, mode="constant")
        top, left = np.maximum(np.subtract(divmod(detail.argmax(), hr.shape[1]), size // 2), 0)
    return np.s_[top : top + size, left : left + size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("images", nargs="*", metavar="FILE[@LEFT,TOP]", help="(default: freely licensed samples)")
    add("-o", "--output", type=Path, required=True, help="a directory, which gets INPUT.png")
    add("--scale", type=int, default=4)
    add("--inputs", nargs="+", choices=INPUTS, default=["clean", "soft", "jpeg70"])
    add("--size", type=int, default=200, help="of a crop, in output pixels")
    add("--zoom", type=int, default=1, help="repeats each pixel")
    add_model_options(parser, ["photo"])
    options = parser.parse_args()
    scale = options.scale
    models = {"bicubic": Upscaler("bicubic", scale)}
    models |= load_models(options, scale) | load_peers(options, scale)
    samples = [f"{get_sample_image_path(name)}@{origin}" for name, origin in SAMPLE_CROPS.items()]

    rows = {name: [] for name in options.inputs}
    for image in options.images or samples:
        path, _, origin = (image, "", "") if Path(image).exists() else image.rpartition("@")
        pair = make_pair(read_rgb(Path(path or image)), scale)
        crop = select_crop(pair[1], origin, options.size)
        for name in options.inputs:
            lr = INPUTS[name](pair)
            outputs = [*(upscale(lr) for upscale in models.values()), pair[1]]
            rows[name].append(
                [sr[crop].repeat(options.zoom, 0).repeat(options.zoom, 1) for sr in outputs]
            )
    options.output.mkdir(parents=True, exist_ok=True)
    titles = [Path(label).name.partition(" (")[0] for label in [*models, "original"]]
    for name in options.inputs:
        path = options.output / f"{name}.png"
        create_contact_sheet(titles, rows[name]).save(path, optimize=True)
        print(path)


if __name__ == "__main__":
    main()
