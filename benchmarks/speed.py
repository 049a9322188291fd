"""Latency of one frame beside the peers, interleaved, for each thread count.

With --bare it needs only LiteRT, NumPy and Pillow, plus the runtime of each given peer.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from measuring import (
    FIGURES,
    describe_cpu,
    format_milliseconds,
    measure_median_latency,
    print_table,
)
from model_options import Models, add_model_options, load_models, load_peers, resolve_models
from peers import load_fsrcnn, load_tflite, remove_output_clip

PRETRAINED_DIRECTORY = Path(__file__).parents[1] / "saved_models"


def load_bare_models(options: argparse.Namespace, threads: int) -> Models:
    models = {}
    for label, model in resolve_models(options, options.scale).items():
        named_path = PRETRAINED_DIRECTORY / f"{model}_x{options.scale}"
        path = named_path if named_path.is_dir() else Path(model)
        path = path / "int8.tflite" if path.is_dir() else path
        models[label] = load_tflite(path.read_bytes(), threads)
    return models


def plot_quality(options: argparse.Namespace, models: Models, seconds: dict, title: str) -> None:
    from matplotlib.figure import Figure
    from scoring import compute_luma_and_rgb_psnr, load_pairs

    pairs = load_pairs(options.plot, options.scale)
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for label, upscale in models.items():
        point = 1000 * seconds[label], compute_luma_and_rgb_psnr(upscale, pairs)[0]
        axes.scatter(*point, color="tab:blue" if label in options.models else "gray")
        axes.annotate(label, point, (7, -3), textcoords="offset points")
    axes.margins(0.2)
    axes.set(xlabel=f"ms for {title}", ylabel=f"Luma PSNR on {options.plot.name} (dB)")
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    figure.savefig(FIGURES / "quality-latency.png", dpi=110)


def print_latencies(options: argparse.Namespace, threads: int) -> None:
    scale = options.scale
    models = (
        load_bare_models(options, threads) if options.bare else load_models(options, scale, threads)
    )
    peers = load_peers(options, scale, threads)
    references = list(peers)
    if "ABPN" in peers:
        content = remove_output_clip(options.abpn.read_bytes())
        peers["ABPN without its clip"] = load_tflite(content, threads)
    if options.fsrcnn:
        peers["FSRCNN"] = load_fsrcnn(options.fsrcnn, scale, threads)
    # Latency is independent of the content, except that gray frames take a shorter path.
    frame = np.random.default_rng(0).integers(256, size=(*options.size[::-1], 3), dtype=np.uint8)
    cases = {label: partial(model, frame) for label, model in (models | peers).items()}
    # `Upscaler` allocates on the first call, and selects larger tiles on the second.
    for label in [*models, *cases]:
        cases[label]()
    seconds = measure_median_latency(cases, options.iterations, options.timeout)

    def format_speedup(label: str, reference: str) -> str:
        return f"{seconds[reference] / seconds[label]:.2f}x" if reference in seconds else ""

    width, height = options.size
    title = f"{width}x{height} x{scale}, threads={threads}, {describe_cpu()}"
    print_table(
        [
            title,
            "ms",
            *(f"Speedup over {reference}" for reference in references),
            *["Speedup over previous"] * bool(options.previous),
        ],
        (
            [
                label,
                format_milliseconds(seconds[label]),
                *(format_speedup(label, reference) for reference in references),
                *[format_speedup(label, f"previous {label}")] * bool(options.previous),
            ]
            for label in seconds
        ),
    )
    if options.plot and threads == options.threads[-1]:
        plot_quality(options, models | {name: peers[name] for name in references}, seconds, title)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--scale", type=int, default=3)
    add("--size", type=int, nargs=2, default=[640, 360], metavar=("WIDTH", "HEIGHT"))
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--iterations", type=int, default=21)
    add("--timeout", type=float, default=45, help="seconds after which three iterations suffice")
    add("--bare", action="store_true", help="time the int8 files without `Upscaler`")
    add("--plot", type=Path, metavar="DIRECTORY", help="plot PSNR on these images against latency")
    add("--fsrcnn", type=Path, metavar="FILE", help="OpenCV's FSRCNN .pb file for this scale")
    add_model_options(parser, ["fast", "quality", "photo"])
    options = parser.parse_args()
    for threads in options.threads:
        print_latencies(options, threads)


if __name__ == "__main__":
    main()
