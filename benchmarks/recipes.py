"""Validation PSNR against minutes, for the default and for the paper's network and recipe."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from measuring import FIGURES, print_table
from training_runs import DEFAULT_OUTPUT_DIRECTORY, TrainingRunCache, read_log

SCALE = 4
RUNS = {"default": {}, "paper": {"model": "{5,9,13}-7-5", "recipe": "paper"}}


def plot_logs(logs: dict[str, list[dict[str, float]]]) -> None:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, log in logs.items():
        axes.semilogx(
            [row["minutes"] for row in log[1:]], [row["psnr"] for row in log[1:]], ".-", label=name
        )
    axes.axhline(log[0]["bicubic_psnr"], color="gray", linestyle="--", label="bicubic")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=f"Minutes of training at x{SCALE}", ylabel="Validation PSNR (dB)")
    axes.legend()
    figure.savefig(FIGURES / "recipes.png", dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument(
        "--minutes", type=float, default=30, help="for the paper's; the default gets one"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output", type=Path, default=DEFAULT_OUTPUT_DIRECTORY)
    options = parser.parse_args()
    training_runs = TrainingRunCache(options.data, options.output, options.threads)
    minutes = {"default": 1, "paper": options.minutes}
    logs = {
        name: read_log(training_runs.get_or_train(scale=SCALE, minutes=minutes[name], **run))
        for name, run in RUNS.items()
    }
    plot_logs(logs)
    best = {name: max(row["psnr"] for row in log) for name, log in logs.items()}
    print_table(
        ["Recipe", "Minutes", "Steps", "Best validation PSNR", "Bicubic"],
        (
            [
                name,
                f"{minutes[name]:g}",
                f"{log[-1]['step']:,.0f}",
                f"{best[name]:.2f}",
                f"{log[0]['bicubic_psnr']:.2f}",
            ]
            for name, log in logs.items()
        ),
    )
