"""Training runs for comparisons: all on the same images, and scored on the same crops."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from measuring import MSCSR, run_command
from PIL import Image

from mscsr_tf.atomic import write_atomically
from mscsr_tf.data.dataset import list_records, split_train_validation
from mscsr_tf.imaging.reading import read_rgb
from mscsr_tf.specs.model_directory import get_tflite_path

DEFAULT_OUTPUT_DIRECTORY = Path("runs/studies")
# The two variants crop their validation images to different sizes. Images this small stay whole.
CROP_SIZE = 120


@dataclass(frozen=True)
class TrainingRunCache:
    """Runs under `directory`. An interrupted one resumes, and a finished one is reused."""

    data: list[Path]
    directory: Path
    threads: int

    def get_or_train(self, **options: object) -> Path:
        """The run directory of `mscsr train` with these options. True stands for a bare flag."""
        arguments = format_arguments(options)
        directory = self.directory / "_".join(re.sub(r"[{}]|^--", "", text) for text in arguments)
        data = self.prepare_data_arguments()
        if not get_tflite_path(directory, "float32").exists():
            run_command(
                MSCSR, "train", *data, *arguments, "--threads", self.threads, "-o", directory
            )
        return directory

    def prepare_data_arguments(self) -> list[object]:
        listing = self.directory / "data.txt"
        expected = "\n".join(str(directory.resolve()) for directory in self.data)
        if not listing.exists():
            self._split_images()
            with write_atomically(listing) as temporary_path:
                temporary_path.write_text(expected)
        if listing.read_text() != expected:
            raise SystemExit(f"{self.directory} holds runs on other data: choose another --output.")
        return [
            "--data",
            self.directory / "training",
            "--validation",
            self.directory / "validation",
        ]

    def _split_images(self) -> None:
        training, validation = split_train_validation(list_records(self.data, CROP_SIZE, scale=4))
        for name, records in (("training", training), ("validation", validation)):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
            for index, record in enumerate(records):
                image = Image.fromarray(read_rgb(record.path))
                if name == "validation":
                    left, top = ((size - CROP_SIZE) // 2 for size in image.size)
                    image = image.crop((left, top, left + CROP_SIZE, top + CROP_SIZE))
                image.save(self.directory / name / f"{index}.bmp")


def format_arguments(options: dict[str, object]) -> list[str]:
    arguments = []
    for name, value in sorted(options.items()):
        if value is not None and value is not False:
            text = f"{value:g}" if isinstance(value, float) else str(value)
            arguments += [f"--{name.replace('_', '-')}", *([] if value is True else [text])]
    return arguments


def read_log(run_directory: Path) -> list[dict[str, float]]:
    with (run_directory / "log.csv").open() as file:
        return [
            {key: float(value or "nan") for key, value in row.items()}
            for row in csv.DictReader(file)
        ]
