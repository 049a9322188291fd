"""From the requested output size to the model scales that reach it."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement, count
from numbers import Integral

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.image import MAX_OUTPUT_PIXELS

Size = tuple[int, int]


def validate_positive_integers(**values: int | None) -> None:
    """Raise `InputError` unless each value is None or an integer above 0."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, Integral) and value > 0):
            raise InputError(f"Expected an integer above 0 for {name}, received {value!r}.")


def compute_output_size(
    size: Size, scale: float, width: int | None = None, height: int | None = None
) -> Size:
    """`width` and `height` replace `scale`, and keep the aspect ratio."""
    validate_positive_integers(width=width, height=height)
    bounds = [
        (bound, side)
        for bound, side in zip((width, height), size, strict=True)
        if bound is not None
    ]
    if bounds:
        scale = min(min(bound, MAX_OUTPUT_PIXELS + 1) / side for bound, side in bounds)
        if scale <= 1:
            raise InputError(f"Expected a width or height above the input's, {size[0]}x{size[1]}.")
    _validate_output_size(size, scale)
    return math.floor(size[0] * scale + 0.5), math.floor(size[1] * scale + 0.5)


def _validate_output_size(size: Size, scale: float) -> None:
    if size[0] * size[1] * scale * scale > MAX_OUTPUT_PIXELS:
        raise InputError(
            f"{size[0]}x{size[1]} upscaled by {scale:g} would exceed the limit of "
            f"{MAX_OUTPUT_PIXELS // 10**6:,} megapixels."
        )


def select_scale_sequence(size: Size, output_size: Size, scales: Sequence[int]) -> tuple[int, ...]:
    """The fewest scales that reach `output_size`, overshooting least. Ascending is fastest."""
    min_scale = max(output_size[0] / size[0], output_size[1] / size[1])
    length = next(length for length in count(1) if max(scales) ** length >= min_scale)
    sequences = combinations_with_replacement(scales, length)
    sequence = min((item for item in sequences if math.prod(item) >= min_scale), key=math.prod)
    _validate_output_size(size, math.prod(sequence))
    return sequence
