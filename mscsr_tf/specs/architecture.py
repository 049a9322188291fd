"""A network's shape as plain data: the notation, the presets and the receptive field."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.resize import BICUBIC_RADIUS

SCALES = (2, 3, 4)
HIDDEN_KERNELS = ("square", "alternating")
MAX_KERNEL_SIZE = 31
MAX_BRANCH_COUNT = 8
MAX_DEPTH = 64
MAX_WIDTH = 512
MAX_WEIGHT_COUNT = 50_000_000

Layers = tuple[tuple[int, ...], ...]
KernelShape = tuple[int, int]

_LAYER_PATTERN = r"(?:[0-9]{1,3}|\{[0-9]{1,3}(?:,[0-9]{1,3})+\})"


@dataclass(frozen=True)
class Architecture:
    """A network's shape.

    Attributes:
        form: "paper" convolves bicubic-upsampled luma. "compact" convolves at the input's
            resolution and ends in depth-to-space.
        layers: The kernel sizes of each layer. Several sizes in one layer compete.
        width: Channels between layers.
        channels: Of the input and the output: 1 for luma, 3 for RGB.
        learned_skip: Add a learned zero-sum 5x5 kernel to the bicubic skip connection.
        hidden_kernels: "alternating" gives hidden layers of size k the shapes 1xk and kx1 in turn.
    """

    form: Literal["paper", "compact"]
    layers: Layers
    width: int
    scale: int = 2
    batch_norm: bool = False
    channels: int = 1
    learned_skip: bool = False
    hidden_kernels: Literal["square", "alternating"] = "square"

    def __post_init__(self) -> None:
        if self.form not in ("paper", "compact"):
            raise InputError(f"Expected the form 'paper' or 'compact', received {self.form!r}.")
        if self.scale not in SCALES:
            raise InputError(f"Expected a scale of 2, 3 or 4, received {self.scale}.")
        if self.channels not in (1, 3):
            raise InputError(f"Expected channels to be 1 or 3, received {self.channels!r}.")
        if self.hidden_kernels not in HIDDEN_KERNELS:
            raise InputError(
                f"Expected hidden_kernels in {HIDDEN_KERNELS}, received {self.hidden_kernels!r}."
            )
        compact_options = (self.channels, self.learned_skip, self.hidden_kernels)
        if self.form == "paper" and compact_options != (1, False, "square"):
            raise InputError(
                "The paper's form is luma only: expected channels=1, learned_skip=False and "
                f"hidden_kernels='square', received {compact_options}."
            )
        _validate_range("width", self.width, 1, MAX_WIDTH)
        _validate_range("depth", self.depth, 0, MAX_DEPTH)
        if not self._has_valid_kernel_sizes():
            raise InputError(
                f"Expected distinct odd filter sizes up to {MAX_KERNEL_SIZE} and a single size "
                f"last, as in '{{5,9,13}}-7-5', received {self.notation!r}."
            )
        _validate_range("number of weights", self.weight_count, 1, MAX_WEIGHT_COUNT)

    def _has_valid_kernel_sizes(self) -> bool:
        return len(self.layers[-1]) == 1 and all(
            1 <= len(set(sizes)) == len(sizes) <= MAX_BRANCH_COUNT
            and all(size % 2 == 1 and 0 < size <= MAX_KERNEL_SIZE for size in sizes)
            for sizes in self.layers
        )

    @property
    def depth(self) -> int:
        """The number of layers between the first and the last."""
        return len(self.layers) - 2

    @property
    def notation(self) -> str:
        joined = [",".join(map(str, sizes)) for sizes in self.layers]
        return "-".join(f"{{{sizes}}}" if "," in sizes else sizes for sizes in joined)

    @property
    def feature_scale(self) -> int:
        """The resolution of the feature maps, as a multiple of the input's."""
        return self.scale if self.form == "paper" else 1

    @property
    def layer_channels(self) -> tuple[int, ...]:
        """The output channels of each layer."""
        # Section 3.3.3: SRCNN's first layer has as many filters as a module of three sizes.
        first = self.width if len(self.layers[0]) > 1 else 3 * self.width
        last = self.channels * (self.scale // self.feature_scale) ** 2
        return (first, *[self.width] * self.depth, last)

    @property
    def kernel_shapes(self) -> list[list[KernelShape]]:
        """The height and width of each kernel of each layer."""
        shapes = [[(size, size) for size in sizes] for sizes in self.layers]
        if self.hidden_kernels == "alternating":
            for index, sizes in enumerate(self.layers[1:-1], start=1):
                shapes[index] = [(1, size) if index % 2 else (size, 1) for size in sizes]
        return shapes

    @property
    def weight_count(self) -> int:
        """Kernel weights without biases: equation 8."""
        outputs = self.layer_channels
        inputs = (self.channels, *outputs[:-1])
        skip_count = (2 * BICUBIC_RADIUS + 1) ** 2 * self.channels * outputs[-1]
        return self.learned_skip * skip_count + sum(
            math.prod(shape) * fan_in * fan_out
            for shapes, fan_in, fan_out in zip(self.kernel_shapes, inputs, outputs, strict=True)
            for shape in shapes
        )

    @property
    def margin(self) -> int:
        """The receptive-field radius in input pixels, which is the overlap that tiles need."""
        radius = max(
            sum(max(shapes)[axis] // 2 for shapes in self.kernel_shapes) for axis in (0, 1)
        )
        if self.form == "compact":
            return max(radius, BICUBIC_RADIUS)
        return BICUBIC_RADIUS + math.ceil(radius / self.scale)

    def __str__(self) -> str:
        parts = [f"{self.form} form", "RGB" if self.channels == 3 else "luma", self.notation]
        parts += ["alternating kernels"] * (self.hidden_kernels == "alternating")
        parts += [f"{self.width} channels"]
        parts += ["learned skip"] * self.learned_skip + ["batch norm"] * self.batch_norm
        return ", ".join([*parts, f"{self.weight_count:,} weights"])

    def with_overrides(self, depth: int | None = None, **fields: Any) -> "Architecture":
        """A copy with the `fields` that are not None. `depth` repeats or drops hidden layer 1."""
        layers = self.layers
        if depth is not None:
            _validate_range("depth", depth, 0, MAX_DEPTH)
            first, *hidden, last = layers
            repeated = [(hidden or [last])[0]] * depth + hidden
            layers = (first, *repeated[len(repeated) - depth :], last)
        overrides = {name: value for name, value in fields.items() if value is not None}
        return replace(self, layers=layers, **overrides)


def migrate_architecture_1_to_2(fields: Any) -> Any:
    """The architecture inside a format-1 document, in format 2."""
    if not isinstance(fields, dict):
        # The schema's validation then names the field.
        return fields
    return {"channels": 1, "learned_skip": False, "hidden_kernels": "square", **fields}


def _validate_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, int) or not minimum <= value <= maximum:
        raise InputError(f"Expected a {name} from {minimum} to {maximum:,}, received {value!r}.")


def parse_notation(notation: str) -> Layers:
    """The kernel sizes of each layer of the paper's notation, such as `{5,9,13}-7-5`."""
    normalized = re.sub(r" ?([-,{}]) ?", r"\1", " ".join(notation.split()))
    if not re.fullmatch(rf"{_LAYER_PATTERN}(?:-{_LAYER_PATTERN})+", normalized):
        raise InputError(
            f"Expected a model name ({', '.join(PRESETS)}) or a notation in quotes such as "
            f"'{{5,9,13}}-7-5', received {notation!r}."
        )
    return tuple(
        tuple(sorted(map(int, layer.strip("{}").split(",")))) for layer in normalized.split("-")
    )


def _create_compact(width: int, depth: int, channels: int = 3, **fields: Any) -> Architecture:
    # A 1x1 last layer leaves the multiplications of a 3x3 one to more hidden layers.
    layers = ((3, 5), *[(3,)] * depth, (1,))
    return Architecture("compact", layers, width, channels=channels, learned_skip=True, **fields)


def _create_paper(notation: str) -> Architecture:
    return Architecture("paper", parse_notation(notation), width=64)


PRESETS: dict[str, Architecture] = {}
PRESETS["photo"] = _create_compact(width=32, depth=14)
PRESETS["sharp"] = _create_compact(width=32, depth=11)
PRESETS["quality"] = _create_compact(width=32, depth=20)
PRESETS["fast"] = _create_compact(width=16, depth=21, hidden_kernels="alternating")
PRESETS["video"] = _create_compact(width=16, depth=16, channels=1, hidden_kernels="alternating")
PRESETS["paper-shallow"] = _create_paper("{5,9,13}-7-5")
PRESETS["paper-deep"] = _create_paper("{5,7,9}-{5,7,9}-5-5")


def find_architecture(model: str) -> Architecture:
    """The architecture of a preset's name or of the paper's notation, at x2."""
    return PRESETS.get(model) or _create_paper(model)
