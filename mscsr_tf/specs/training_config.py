"""`settings.json`: what a run was asked to do."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from mscsr_tf.errors import InputError
from mscsr_tf.specs.architecture import Architecture, migrate_architecture_1_to_2
from mscsr_tf.specs.schema import Document, Schema

SETTINGS_FILE = "settings.json"
RECIPE_NAMES = ("default", "paper", "perceptual")
LOSS_NAMES = ("patch_rms", "squared_error", "l1", "charbonnier")
# The terms that the perceptual recipe adds to the pixel loss.
DEFAULT_LOSS_WEIGHTS = {"vgg": 0.0, "lpips": 0.2, "dists": 0.2, "adversarial": 0.0}
MAX_PATCH_REUSE = 8

# The fields of format 1 come first. Later ones enter the digest only where they are set.
_FORMAT_1_FIELD_COUNTS = {"Architecture": 5, "TrainingConfig": 18}


@dataclass(frozen=True)
class TrainingConfig:
    """Everything that decides a run's result.

    One of `minutes`, `steps` and `epochs` sets the length. The recipe fills in what is None.

    Attributes:
        data: Directories of images. Without any, the sample photos.
        captures: For each directory of `data`, a directory of paired low-resolution images.
        start: The pretrained model or run directory to warm-start from.
        patch: The side of a low-resolution patch.
        patch_reuse: Train on each sampled patch in this many orientations.
        license: The terms of the weights, unless they inherit those of `start`.
    """

    architecture: Architecture
    data: tuple[str, ...] = ()
    captures: tuple[str, ...] = ()
    validation: str | None = None
    validation_captures: str | None = None
    degradation: str = "bicubic"
    recipe: str = "default"
    minutes: float | None = None
    steps: int | None = None
    epochs: int | None = None
    start: str | None = None
    int8: bool = False
    learning_rate: float | None = None
    last_layer_rate: float | None = None
    batch_size: int | None = None
    patch: int | None = None
    mixed_precision: bool = False
    seed: int = 0
    loss: str | None = None
    loss_weights: dict[str, float] | None = None
    patch_reuse: int = 1
    license: str = ""

    def __post_init__(self) -> None:
        if [self.minutes, self.steps, self.epochs].count(None) != 2:
            raise InputError("Expected exactly one of minutes, steps and epochs.")
        for name in ("minutes", "steps", "epochs", "batch_size", "patch"):
            self._validate_number(name, allow_zero=False)
        for name in ("learning_rate", "last_layer_rate", "seed"):
            self._validate_number(name, allow_zero=True)
        if self.patch is not None and self.patch < 4:
            raise InputError(f"Expected a --patch of at least 4, received {self.patch}.")
        if not 1 <= self.patch_reuse <= MAX_PATCH_REUSE:
            raise InputError(
                f"Expected a --patch-reuse from 1 to {MAX_PATCH_REUSE}, "
                f"received {self.patch_reuse}."
            )
        if self.recipe not in RECIPE_NAMES:
            raise InputError(f"Expected a --recipe in {RECIPE_NAMES}, received {self.recipe!r}.")
        if self.loss not in (None, *LOSS_NAMES):
            raise InputError(f"Expected a --loss in {LOSS_NAMES}, received {self.loss!r}.")
        if bool(self.loss_weights) != (self.recipe == "perceptual"):
            raise InputError("--loss-weights goes with --recipe perceptual, and only with it.")
        for name, weight in (self.loss_weights or {}).items():
            if name not in DEFAULT_LOSS_WEIGHTS or not 0 <= weight < math.inf:
                raise InputError(
                    f"Expected --loss-weights of 0 or more for {', '.join(DEFAULT_LOSS_WEIGHTS)}, "
                    f"received {name}={weight}."
                )
        if self.int8 and not self.start:
            raise InputError("--int8 fine-tunes a trained model: name one with --from.")
        if self.validation and bool(self.captures) != bool(self.validation_captures):
            raise InputError(
                "With --validation, give both --captures and --validation-captures, or neither."
            )

    def _validate_number(self, name: str, allow_zero: bool) -> None:
        value = getattr(self, name)
        if value is not None and not (0 < value < math.inf or (allow_zero and value == 0)):
            bound = "0 or more" if allow_zero else "above 0"
            raise InputError(f"Expected --{name.replace('_', '-')} {bound}, received {value}.")

    def compute_digest(self) -> str:
        """Names the default run directory. Adding a field with a default does not change it."""
        values = _get_digest_values(self) | {"architecture": _get_digest_values(self.architecture)}
        return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:6]


def _get_digest_values(record: Any) -> dict[str, Any]:
    format_1_count = _FORMAT_1_FIELD_COUNTS[type(record).__name__]
    return {
        spec.name: getattr(record, spec.name)
        for index, spec in enumerate(fields(record))
        if index < format_1_count or getattr(record, spec.name) != spec.default
    }


@dataclass(frozen=True)
class RunSettings(TrainingConfig):
    """A run's configuration, with what identifies the run.

    Attributes:
        pictures: The fingerprint of the images.
        options: The options that the command stated, before presets and defaults filled in the
            rest. Format 1 has none.
    """

    pictures: str = ""
    options: dict[str, Any] | None = None

    @classmethod
    def from_config(
        cls, config: TrainingConfig, fingerprint: str, options: dict[str, Any] | None
    ) -> "RunSettings":
        return cls(**vars(config), pictures=fingerprint, options=options)

    def get_config(self) -> TrainingConfig:
        return TrainingConfig(
            **{spec.name: getattr(self, spec.name) for spec in fields(TrainingConfig)}
        )

    def list_differences(self, other: "RunSettings") -> list[str]:
        """The names of the settings that make `other` another run."""
        values, other_values = asdict(self), asdict(other)
        names = [
            name for name in values if name != "options" and values[name] != other_values[name]
        ]
        return ["images" if name == "pictures" else name for name in names]


def _migrate_1_to_2(document: Document) -> Document:
    return {**document, "architecture": migrate_architecture_1_to_2(document["architecture"])}


SETTINGS_SCHEMA = Schema(RunSettings, [_migrate_1_to_2])
