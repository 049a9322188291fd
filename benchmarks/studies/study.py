"""The inputs of a study, and its report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from matplotlib.figure import Figure
from measuring import iter_table_lines
from training_runs import TrainingRunCache

from mscsr_tf import Upscaler
from mscsr_tf.evaluation.evaluate import Score, compute_mean_score, score_file
from mscsr_tf.imaging.directories import find_images
from mscsr_tf.specs.architecture import SCALES
from mscsr_tf.training.backends import Backend

SHALLOW = "{5,9,13}-7-5"
PAPER_MODELS = ("paper-shallow", "paper-deep")


@dataclass
class Study:
    """One study's runs, scores and report.

    Attributes:
        budget: Options of `mscsr train` that every run gets.
        test_directory: The directory that holds set5, set14, b100 and bsd500.
    """

    name: str
    training_runs: TrainingRunCache
    budget: dict[str, object]
    test_directory: Path
    backend: Backend
    lines: list[str] = field(default_factory=list)

    def train_model(self, model: str, scale: int = 4, **options: object) -> Path:
        return self.training_runs.get_or_train(model=model, scale=scale, **self.budget | options)

    def score_images(
        self, model: str | Path, scale: int, test_set: str, ibp: int = 0
    ) -> dict[str, Score]:
        upscaler = Upscaler(model, scale, ibp, self.training_runs.threads)
        paths = find_images(self.test_directory / test_set.lower())
        return {path.stem: score_file(upscaler, path, scale) for path in paths}

    def compute_mean_score(
        self, model: str | Path, scale: int, test_set: str, ibp: int = 0
    ) -> Score:
        return compute_mean_score(self.score_images(model, scale, test_set, ibp).values())

    def write_table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        for line in iter_table_lines(header, rows):
            print(line, flush=True)
            self.lines.append(line)
        (self.training_runs.directory / f"{self.name}.md").write_text("\n".join(self.lines) + "\n")

    def report_effect(
        self,
        feature: str,
        published: dict[str, Sequence[float]],
        measure: Callable[[int, str, bool], Score],
    ) -> None:
        """What `feature` changes on each set at each scale, beside the `published` changes.

        Args:
            measure: Takes the scale, the test set, and whether to use `feature`.
        """
        rows, measured, published_changes = [], {}, {}
        for (index, scale), test_set in product(enumerate(SCALES), published):
            plain, changed = (measure(scale, test_set, is_enabled) for is_enabled in (False, True))
            label = f"{test_set} x{scale}"
            measured[label], published_changes[label] = (
                changed.psnr - plain.psnr,
                published[test_set][index],
            )
            changes = f"{measured[label]:+.2f}", f"{published_changes[label]:+.2f}"
            rows.append([label, format_score(plain), format_score(changed), *changes])
        self.write_table(["Set", "Without", f"With {feature}", "Change", "Paper's change"], rows)
        self.plot_series(
            {"Ours": measured, "The paper's": published_changes}, f"What {feature} changes (dB)"
        )

    def save_figure(self, figure: Figure) -> None:
        figure.savefig(self.training_runs.directory / f"{self.name}.png", dpi=110)

    def plot_series(self, series: dict[str, dict[str, float]], quantity: str) -> None:
        """One line for each label, with a dot for each series that has it."""
        labels = list(dict.fromkeys(label for values in series.values() for label in values))
        figure = Figure(figsize=(6, 1.2 + 0.24 * len(labels)), layout="constrained")
        axes = figure.subplots()
        for name, values in series.items():
            axes.scatter(values.values(), list(map(labels.index, values)), label=name)
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=quantity, ylim=(len(labels) - 0.5, -0.5))
        axes.grid(alpha=0.3)
        figure.legend(loc="outside upper center", ncols=len(series), frameon=False)
        self.save_figure(figure)


def format_score(score: Score) -> str:
    return f"{score.psnr:.2f} / {score.ssim:.4f}"
