"""Studies of the pretrained networks, which need no training. Published figures are PSNR in dB."""

from itertools import product

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from mscsr_tf.evaluation.evaluate import make_pair, to_uint8
from mscsr_tf.imaging.color import luma
from mscsr_tf.imaging.reading import read_rgb
from mscsr_tf.imaging.sample_images import get_sample_image_path
from mscsr_tf.models.naming import SKIP_LAYER, get_layer_name
from mscsr_tf.models.prediction import to_input_batch
from mscsr_tf.quantization.storage import load_network
from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.specs.model_directory import find_card
from studies.study import PAPER_MODELS, Study, format_score

TABLES_5_AND_7 = {
    "paper-shallow": {"Set5": (37.03, 33.04, 30.72), "Set14": (32.69, 29.43, 27.68)},
    "paper-deep": {
        "Set5": (37.23, 33.44, 31.10),
        "Set14": (32.73, 29.58, 27.79),
        "B100": (31.62, 28.60, 27.07),
        "BSD500": (31.95, 28.72, 27.10),
    },
}
# At x4: bicubic, the shallow network and the deep one.
TABLE_6 = {
    "baby": (31.78, 32.75, 33.06),
    "bird": (30.18, 32.76, 33.22),
    "butterfly": (22.10, 26.11, 26.89),
    "head": (31.59, 32.49, 32.67),
    "woman": (26.46, 28.97, 29.67),
    "baboon": (22.41, 22.76, 22.80),
    "barbara": (25.17, 25.74, 25.94),
    "bridge": (24.44, 25.17, 25.28),
    "coastguard": (25.38, 26.09, 26.16),
    "comic": (21.72, 22.76, 22.88),
    "face": (31.60, 32.42, 32.61),
    "flowers": (25.59, 27.21, 27.20),
    "foreman": (28.79, 32.14, 32.30),
    "lenna": (29.87, 31.51, 31.79),
    "man": (25.72, 27.00, 27.14),
    "monarch": (27.51, 30.76, 31.35),
    "pepper": (30.42, 32.95, 33.48),
    "ppt3": (22.04, 24.27, 23.66),
    "zebra": (24.13, 26.21, 26.49),
}
# What five iterations add to the deep network, at each scale.
TABLE_8 = {"Set5": (0.05, 0.09, 0.09), "Set14": (0.16, 0.12, 0.07)}
IBP_ITERATION_COUNT = 5


def score_test_sets(study: Study) -> None:
    """Tables 5 and 7: mean scores on Set5, Set14, B100 and BSD500."""
    rows, differences = [], {model: {} for model in PAPER_MODELS}
    for test_set, (index, scale) in product(TABLES_5_AND_7["paper-deep"], enumerate(SCALES)):
        row = [f"{test_set} x{scale}"]
        for model in PAPER_MODELS:
            measured = study.compute_mean_score(model, scale, test_set)
            published = TABLES_5_AND_7[model].get(test_set)
            row += [format_score(measured), f"{published[index]:.2f}" if published else ""]
            if published:
                differences[model][row[0]] = measured.psnr - published[index]
        rows.append(row)
    study.write_table(
        ["Set", *(name for model in PAPER_MODELS for name in (f"`{model}`", "Paper's"))],
        rows,
    )
    study.plot_series(differences, "Our PSNR minus the paper's (dB)")


def score_each_image(study: Study) -> None:
    """Table 6: each image of Set5 and Set14 at x4."""
    measured = {
        model: study.score_images(model, 4, "Set5") | study.score_images(model, 4, "Set14")
        for model in ("bicubic", *PAPER_MODELS)
    }
    published = {
        model: {image: row[column] for image, row in TABLE_6.items()}
        for column, model in enumerate(measured)
    }

    def format_cells(model: str, image: str) -> list[str]:
        figure = published[model].get(image)
        return [f"{measured[model][image].psnr:.2f}", f"{figure:.2f}" if figure else ""]

    study.write_table(
        ["x4", *(name for model in measured for name in (f"`{model}`", "Paper's"))],
        (
            [image, *(cell for model in measured for cell in format_cells(model, image))]
            for image in measured["bicubic"]
        ),
    )
    gains = {
        model: {
            name: score.psnr - measured["bicubic"][name].psnr
            for name, score in measured[model].items()
        }
        for model in PAPER_MODELS
    }
    study.plot_series(gains, "Gain over bicubic at x4 (dB)")


def compare_back_projection(study: Study) -> None:
    """Table 8: the deep network without and with five iterations of back-projection."""
    study.report_effect(
        "back-projection",
        TABLE_8,
        lambda scale, test_set, is_enabled: study.compute_mean_score(
            "paper-deep", scale, test_set, ibp=IBP_ITERATION_COUNT if is_enabled else 0
        ),
    )


def plot_winning_sizes(study: Study) -> None:
    """Which filter size wins at each pixel, in the shallow network at x3."""
    network = load_network(*find_card("paper-shallow", 3))
    block = network.get_layer(get_layer_name(0))
    lr, hr = make_pair(read_rgb(get_sample_image_path("astronaut.png"))[:300, 60:360], 3)
    upsampled = network.get_layer(SKIP_LAYER)(to_input_batch([to_uint8(luma(lr))[..., None]]))
    winning = np.asarray(block.compute_branch_outputs(upsampled))[0].argmax(axis=2)
    fractions = np.stack(
        [(winning == n).mean(axis=2) for n in range(len(block.kernel_sizes))], axis=2
    )

    slope = np.hypot(*np.gradient(np.asarray(upsampled)[0, :, :, 0]))
    flat, steep = np.quantile(slope, [0.25, 0.9])
    regions = {
        "All": slope >= 0,
        "Flattest quarter": slope <= flat,
        "Steepest tenth": slope >= steep,
    }
    names = [f"{size}x{size}" for size in block.kernel_sizes]
    study.write_table(
        ["Fraction of channels won", *names],
        (
            [name, *(f"{fraction:.0%}" for fraction in fractions[region].mean(axis=0))]
            for name, region in regions.items()
        ),
    )
    figure = Figure(figsize=(7, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.imshow(hr)
    colormap = ListedColormap(["#0072b2", "#f0e442", "#d55e00"])
    image = right.imshow(
        fractions.argmax(axis=2), colormap, vmin=-0.5, vmax=2.5, interpolation="none"
    )
    bar = figure.colorbar(image, label="The size that wins most channels")
    bar.set_ticks(range(len(names)), labels=names)
    left.set_axis_off()
    right.set_axis_off()
    study.save_figure(figure)
