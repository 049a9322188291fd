"""Studies that train networks on equal budgets. Published figures are PSNR in dB."""

import statistics

from matplotlib.figure import Figure
from training_runs import read_log

from mscsr_tf.specs.architecture import find_architecture
from studies.study import SHALLOW, Study

FIGURE_5 = [f"{first}-{second}-5" for second in (5, 7) for first in (5, 9, 13, "{5,9,13}")]
TABLE_4 = {
    "{3,5,9}-7-5": 30.10,
    SHALLOW: 30.44,
    "{7,9,13}-7-5": 30.44,
    "{5,11,13}-7-5": 30.43,
    "{7,9,15}-7-5": 30.33,
    "{7,13,15}-7-5": 30.27,
}
# What batch norm changes, at each scale.
TABLE_9 = {"Set5": (-0.13, -0.16, -0.16), "Set14": (-0.07, -0.08, -0.09)}
REPEATED = ("9-5-5", "{5,9,13}-5-5")
SEEDS = range(3)


def compare_kernel_sizes(study: Study) -> None:
    """Figure 5 and Table 4: competing sizes against single sizes, and the choice of sizes."""
    runs = {model: study.train_model(model) for model in [*FIGURE_5, *TABLE_4]}
    psnr = {
        test_set: {
            model: study.compute_mean_score(run, 4, test_set).psnr for model, run in runs.items()
        }
        for test_set in ("Set5", "Set14")
    }
    study.write_table(
        ["Network", "Weights", "Set5 x4", "Set14 x4", "Paper's Set5"],
        (
            [
                f"`{model}`",
                f"{find_architecture(model).weight_count:,}",
                *(f"{scores[model]:.2f}" for scores in psnr.values()),
                f"{TABLE_4[model]:.2f}" if model in TABLE_4 else "",
            ]
            for model in runs
        ),
    )
    study.plot_series({"Ours": psnr["Set5"], "The paper's": TABLE_4}, "PSNR on Set5 at x4 (dB)")


def compare_seeds(study: Study) -> None:
    """One comparison of Figure 5 with three seeds, to separate an effect from noise."""
    psnr = {
        # Seed 0 is the default, and so the run of the other studies.
        model: [
            study.compute_mean_score(study.train_model(model, seed=seed or None), 4, "Set5").psnr
            for seed in SEEDS
        ]
        for model in REPEATED
    }
    study.write_table(
        ["Set5 x4", *(f"Seed {seed}" for seed in SEEDS), "Mean", "Deviation"],
        (
            [
                f"`{model}`",
                *(f"{value:.2f}" for value in [*values, statistics.mean(values)]),
                f"{statistics.stdev(values):.3f}",
            ]
            for model, values in psnr.items()
        ),
    )
    study.plot_series(
        {f"Seed {seed}": {model: psnr[model][seed] for model in psnr} for seed in SEEDS},
        "PSNR on Set5 at x4 (dB)",
    )


def compare_batch_norm(study: Study) -> None:
    """Table 9: the shallow network without and with batch norm."""
    study.report_effect(
        "batch norm",
        TABLE_9,
        lambda scale, test_set, is_enabled: study.compute_mean_score(
            study.train_model(SHALLOW, scale, batch_norm=is_enabled), scale, test_set
        ),
    )


def plot_epochs(study: Study) -> None:
    """Figure 6: PSNR against epochs, always under the paper's own recipe."""
    run = study.train_model(SHALLOW, recipe="paper")
    log = read_log(run)
    study.write_table(
        ["Epochs", "Steps", "Minutes", "Set5 x4", "Bicubic's"],
        [
            [
                f"{log[-1]['epochs']:.2f}",
                f"{log[-1]['step']:,.0f}",
                f"{log[-1]['minutes']:.0f}",
                *(
                    f"{study.compute_mean_score(model, 4, 'Set5').psnr:.2f}"
                    for model in (run, "bicubic")
                ),
            ]
        ],
    )
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*([row[key] for row in log[1:]] for key in ("epochs", "psnr")), ".-", label=SHALLOW)
    axes.axhline(log[0]["bicubic_psnr"], color="gray", linestyle="--", label="bicubic")
    axes.set(xlabel="Epochs under the paper's recipe, at x4", ylabel="Validation PSNR (dB)")
    axes.legend()
    study.save_figure(figure)
