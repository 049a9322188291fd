"""The freely licensed photos that scikit-image ships."""

from importlib.resources import files
from pathlib import Path

# Each is CC0 or in the public domain: see the docstrings of `skimage.data`.
_NAMES = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "ihc.png",
    "rocket.jpg",
    "text.png",
)


def get_sample_image_path(name: str) -> Path:
    return Path(str(files("skimage") / "data" / name))


def list_sample_image_paths() -> list[Path]:
    return [get_sample_image_path(name) for name in _NAMES]
