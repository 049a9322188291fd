"""Scores as text tables and as JSON objects."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from mscsr_tf.evaluation.comparison import Metrics

# By directory, then by image name, then by label.
Results = dict[Path, dict[str, dict[str, Metrics]]]

# Each metric's heading and number format.
_COLUMNS = {
    "psnr": ("PSNR", "6.2f"),
    "ssim": ("SSIM", "6.4f"),
    "rgb_psnr": ("RGB PSNR", "8.2f"),
    "lpips": ("LPIPS", "6.4f"),
    "dists": ("DISTS", "6.4f"),
    "gain": ("Gain", "+6.2f"),
}


def compute_mean_metrics(rows: Iterable[Metrics]) -> Metrics:
    rows = list(rows)
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def format_image_table(images: Mapping[str, dict[str, Metrics]], label: str) -> str:
    """One row for each image under the model `label`, then their mean."""
    rows = {name: metrics[label] for name, metrics in images.items()}
    return _format_table([*rows.items(), ("mean", compute_mean_metrics(rows.values()))])


def format_model_table(images: Mapping[str, dict[str, Metrics]], baseline: str) -> str:
    """One row of means for each label, with its luma PSNR gain over `baseline`."""
    means = {
        label: compute_mean_metrics(metrics[label] for metrics in images.values())
        for label in next(iter(images.values()))
    }
    baseline_psnr = means[baseline]["psnr"]
    return _format_table(
        [(label, mean | {"gain": mean["psnr"] - baseline_psnr}) for label, mean in means.items()]
    )


def _format_table(rows: Sequence[tuple[str, Metrics]]) -> str:
    keys = list(rows[0][1])
    label_width = max(len(label) for label, _ in rows)
    headings = [_COLUMNS[key][0].rjust(len(format(0, _COLUMNS[key][1]))) for key in keys]
    lines = [
        [" " * label_width, *headings],
        *(
            [label.ljust(label_width), *(format(row[key], _COLUMNS[key][1]) for key in keys)]
            for label, row in rows
        ),
    ]
    return "\n".join("  ".join(cells) for cells in lines)


def create_json_report(results: Results, label: str) -> dict[str, Any]:
    """The scores of one label. The keys "folders", "folder" and "pictures" are public."""
    return {
        "model": label,
        "folders": [
            {
                "folder": str(directory),
                "mean": compute_mean_metrics(metrics[label] for metrics in images.values()),
                "pictures": [{"name": name, **metrics[label]} for name, metrics in images.items()],
            }
            for directory, images in results.items()
            if label in next(iter(images.values()))
        ],
    }
