"""Pixel density, and the changes of geometry that metadata must follow."""

from dataclasses import dataclass, replace
from typing import Literal

Size = tuple[int, int]
# "aspect" gives only the pixels' shape. "other" is a unit that other metadata defines.
Unit = Literal["inch", "centimeter", "meter", "aspect", "other"]

_UNITS_PER_METER = {"inch": 1 / 0.0254, "centimeter": 100, "meter": 1}


@dataclass(frozen=True)
class Scaling:
    """A change of width and height."""

    old_size: Size
    new_size: Size

    @property
    def x(self) -> float:
        return self.new_size[0] / self.old_size[0]

    @property
    def y(self) -> float:
        return self.new_size[1] / self.old_size[1]


@dataclass(frozen=True)
class Resolution:
    """Pixels per `unit`, horizontally and vertically."""

    x: float
    y: float
    unit: Unit

    @property
    def is_physical(self) -> bool:
        return self.unit in _UNITS_PER_METER

    def convert(self, unit: Unit) -> tuple[float, float]:
        """Pixels per `unit`. Both units must be physical."""
        factor = _UNITS_PER_METER[self.unit] / _UNITS_PER_METER[unit]
        return self.x * factor, self.y * factor

    def transpose(self) -> "Resolution":
        return replace(self, x=self.y, y=self.x)

    def scale(self, scaling: Scaling) -> "Resolution":
        if self.unit == "aspect":
            return self
        return replace(self, x=self.x * scaling.x, y=self.y * scaling.y)


def create_resolution(x: float, y: float, unit: Unit) -> Resolution | None:
    """None for the values that encoders write when they have no resolution."""
    if not (1e-9 < x < 1e12 and 1e-9 < y < 1e12) or (unit == "aspect" and x == y):
        return None
    return Resolution(x, y, unit)


def decompose_orientation(orientation: int) -> tuple[bool, bool, bool]:
    """Whether an EXIF orientation transposes, then mirrors x, and mirrors y."""
    return orientation >= 5, orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)


def format_number(value: float) -> bytes:
    return b"%.12g" % value
