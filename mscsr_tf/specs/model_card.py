"""`card.json`: what a model is, and how it was made."""

from dataclasses import dataclass, field
from pathlib import Path

from mscsr_tf.atomic import write_bytes_atomically
from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import Architecture, migrate_architecture_1_to_2
from mscsr_tf.specs.schema import Document, Schema, SchemaError

CARD_FILE = "card.json"

Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class TrainingRecord:
    """One run that changed the weights."""

    command: str
    steps: int
    minutes: float


@dataclass(frozen=True)
class ModelCard:
    """What a model is and how it was made.

    Attributes:
        int8_ranges: The activation ranges of a model that was trained for int8.
        training: Its runs, oldest first.
        data: The training data, with their terms. Exports carry this as their attribution.
        scores: PSNR in dB, by test set.
        recipe: The recipe of the last run, which a warm start inherits if it is perceptual.
        license: The terms of the weights, or "" where none are stated.
    """

    architecture: Architecture
    degradation: str = "bicubic"
    int8_ranges: Ranges | None = None
    training: tuple[TrainingRecord, ...] = ()
    purpose: str = ""
    data: tuple[str, ...] = ()
    scores: dict[str, float] = field(default_factory=dict)
    recipe: str = "default"
    license: str = ""

    @property
    def precision(self) -> str:
        """The precision of the file that `Upscaler` runs on 8-bit images."""
        return "int8" if self.int8_ranges else "float32"


def migrate_card_1_to_2(document: Document) -> Document:
    # In format 1, only the pretrained models and their fine-tunes list data, for research only.
    return {
        **document,
        "architecture": migrate_architecture_1_to_2(document["architecture"]),
        "license": "Research only" if document.get("data") else "",
    }


CARD_SCHEMA = Schema(ModelCard, [migrate_card_1_to_2])


def read_card(model_directory: Path) -> ModelCard:
    """The card of a run or of a pretrained model."""
    path = model_directory / CARD_FILE
    if not path.is_file():
        raise InputError(
            f"{model_directory}: expected a training run's directory, which holds {CARD_FILE}."
        )
    try:
        return CARD_SCHEMA.decode(path.read_bytes())
    except SchemaError as error:
        raise InputError(f"{path}: not a usable model card ({error}).") from error


def write_card(model_directory: Path, card: ModelCard) -> None:
    write_bytes_atomically(model_directory / CARD_FILE, CARD_SCHEMA.encode(card))
