"""Upscale sample photos, and show them beside bicubic: python docs/demo.py OUTPUT_DIRECTORY"""

import sys
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from mscsr_tf.cli.options import open_upscaler
from mscsr_tf.evaluation.evaluate import make_pair
from mscsr_tf.imaging.contact_sheet import create_contact_sheet
from mscsr_tf.imaging.reading import read_rgb
from mscsr_tf.imaging.sample_images import get_sample_image_path

SCALE = 4
MODELS = ("bicubic", "photo")
JPEG_QUALITY = 75


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    upscalers = {name: open_upscaler(name, SCALE) for name in MODELS}
    astronaut_lr, astronaut = make_pair(read_rgb(get_sample_image_path("astronaut.png")), SCALE)
    coffee_lr, coffee = make_pair(read_rgb(get_sample_image_path("coffee.png")), SCALE)
    coffee_jpeg = imagecodecs.jpeg8_encode(np.ascontiguousarray(coffee_lr), JPEG_QUALITY)
    rows = [
        [image[crop] for image in (*(upscale(lr) for upscale in upscalers.values()), hr)]
        for lr, hr, crop in (
            (astronaut_lr, astronaut, np.s_[40:280, 130:370]),
            (imagecodecs.jpeg8_decode(coffee_jpeg), coffee, np.s_[60:300, 200:440]),
        )
    ]
    sheet_path = output_directory / "side-by-side.png"
    image_path = output_directory / f"astronaut-x{SCALE}.png"
    create_contact_sheet([*upscalers, "original"], rows).save(sheet_path, optimize=True)
    Image.fromarray(upscalers["photo"](astronaut)).save(image_path)
    print(f"Wrote {image_path} and {sheet_path}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
