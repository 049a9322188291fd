"""The JSON inside `checkpoint.npz`: a run's position and its log."""

from dataclasses import dataclass, field

from mscsr_tf.specs.model_card import CARD_SCHEMA, ModelCard
from mscsr_tf.specs.schema import Document, Schema


@dataclass(frozen=True)
class LogRow:
    """One validation, and one row of `log.csv`.

    Attributes:
        loss: The mean since the row before.
        psnr: On luma, like `bicubic_psnr`.
        rgb_psnr: Of RGB networks.
        perceptual_distance: The mean of LPIPS and DISTS, under the perceptual recipe.
    """

    step: int
    minutes: float
    epochs: float
    loss: float | None
    psnr: float
    bicubic_psnr: float
    rgb_psnr: float | None = None
    perceptual_distance: float | None = None


@dataclass
class CheckpointState:
    """The step is also the position in the data.

    Attributes:
        card: A `card.json` with its own format version, without this run in its training.
        loss_sum: Since the last row of `log`.
    """

    card: str
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    log: list[LogRow] = field(default_factory=list)

    def get_card(self) -> ModelCard:
        return CARD_SCHEMA.decode(self.card)


def _migrate_1_to_2(document: Document) -> Document:
    """Format 2 adds only optional columns to the log, and a group of arrays."""
    return document


CHECKPOINT_SCHEMA = Schema(CheckpointState, [_migrate_1_to_2])
