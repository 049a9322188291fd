"""LPIPS, DISTS, luma PSNR and RGB PSNR on compressed input, beside the peers."""

import argparse
import hashlib
import json
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from inputs import INPUTS
from measuring import print_table
from model_options import add_model_options, load_models, load_peers
from scoring import load_pairs
from tqdm import tqdm

from mscsr_tf import Upscaler
from mscsr_tf.atomic import write_bytes_atomically
from mscsr_tf.cli.native_logs import import_keras
from mscsr_tf.evaluation.evaluate import compare_images, crop_border


def score_outputs(weights: list, outputs: list[np.ndarray], hr: np.ndarray) -> list[list[float]]:
    """One row for each output. `hr` is broadcast, so its features are computed once."""
    from mscsr_tf.evaluation.perceptual import compute_dists, compute_lpips

    a, b = np.stack(outputs) / np.float32(255), hr[None] / np.float32(255)
    lpips, dists = (np.asarray(f(weights, a, b)).tolist() for f in (compute_lpips, compute_dists))
    scores = [compare_images(sr, hr) for sr in outputs]
    return [[x, y, s.psnr, s.rgb_psnr] for x, y, s in zip(lpips, dists, scores, strict=True)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("directory", type=Path, help="high-resolution images, such as BSD500's test set")
    add("--scale", type=int, default=4)
    add("--inputs", nargs="+", choices=INPUTS, default=["jpeg70", "jpeg85"])
    add("--count", type=int, default=25, help="evenly spaced images (default: 25; 0 for all)")
    add("--bicubic", action="store_true", help="score bicubic too")
    add("--cache", type=Path, help="a JSON file for the peers' scores, keyed by label and pixels")
    add_model_options(parser, ["photo"])
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    import_keras()
    from mscsr_tf.evaluation.vgg import load_vgg16_weights

    scale, weights = options.scale, load_vgg16_weights()
    peers = {"bicubic": Upscaler("bicubic", scale)} if options.bicubic else {}
    peers |= load_peers(options, scale)
    models = load_models(options, scale) | peers
    cache = (
        json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    )
    pairs = load_pairs(options.directory, scale, options.count)
    rows = defaultdict(list)
    for pair in tqdm(pairs, leave=False, disable=None):
        keys, outputs = {}, {}
        for name, label in product(options.inputs, models):
            lr = INPUTS[name](pair)
            digest = hashlib.sha256(lr.tobytes() + pair[1].tobytes()).hexdigest()[:16]
            key = keys[name, label] = f"{label} {digest}"
            if key not in cache:
                outputs[key] = crop_border(models[label](lr), scale)
        scores = {}
        if outputs:
            values = score_outputs(weights, list(outputs.values()), crop_border(pair[1], scale))
            scores = dict(zip(outputs, values, strict=True))
        for (name, label), key in keys.items():
            rows[name, label].append(scores.get(key) or cache[key])
            if label in peers:
                cache[key] = rows[name, label][-1]
        if options.cache:
            write_bytes_atomically(options.cache, json.dumps(cache).encode())
    title = f"{options.directory.name} x{scale}, {len(pairs)} images"
    print_table(
        ["Input", title, "LPIPS", "DISTS", "Luma dB", "RGB dB"],
        (
            [*case, *map(format, np.mean(values, axis=0), (".4f", ".4f", ".2f", ".2f"))]
            for case, values in rows.items()
        ),
    )


if __name__ == "__main__":
    main()
