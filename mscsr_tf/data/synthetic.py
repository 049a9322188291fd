"""Draws the kinds of image that photo collections hold few of."""

import colorsys
import string
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mscsr_tf.atomic import write_atomically
from mscsr_tf.errors import InputError

IMAGE_SIZE = 384
# Shapes are drawn this many times larger and averaged down, which smooths their edges.
_OVERSAMPLING = 4
_LETTERS = np.array(list("eeeeeetttttaaaaooooiiiinnnnsssrrrhhhddllcumwfgypbvkxjqz"))

Rng = np.random.Generator
Color = tuple[int, ...]

_PRIMARY_COLORS = [(255, 0, 0), (220, 0, 0), (0, 0, 238), (0, 128, 0), (255, 140, 0), (0, 90, 200)]


@cache
def _list_font_files() -> list[Path]:
    font_directory = Path(matplotlib.get_data_path(), "fonts", "ttf")
    patterns = ("DejaVu*.ttf", "STIXGeneral*.ttf", "cmr10.ttf", "cmss10.ttf")
    return sorted(
        path
        for pattern in patterns
        for path in font_directory.glob(pattern)
        if "Display" not in path.name
    )


def _sample_font(rng: Rng, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if rng.random() < 0.25:
        return ImageFont.load_default(size)
    return ImageFont.truetype(_list_font_files()[rng.integers(len(_list_font_files()))], size)


def _sample_words(rng: Rng, count: int) -> str:
    def sample_word() -> str:
        if rng.random() < 0.08:
            return "".join(rng.choice(list(string.digits), rng.integers(1, 5)))
        letters = "".join(rng.choice(_LETTERS, rng.integers(1, 9)))
        styled = rng.choice([letters, letters.capitalize(), letters.upper()], p=[0.76, 0.19, 0.05])
        return f"{styled}{rng.choice(['', ',', '.', ':'], p=[0.86, 0.07, 0.05, 0.02])}"

    return " ".join(sample_word() for _ in range(count))


def _sample_color(rng: Rng) -> Color:
    if rng.random() < 0.3:
        return _PRIMARY_COLORS[rng.integers(len(_PRIMARY_COLORS))]
    rgb = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.3, 1), rng.uniform(0.35, 1))
    return tuple(round(255 * value) for value in rgb)


def _sample_neutral_color(rng: Rng, low: int, high: int) -> Color:
    tint = rng.integers(-16, 17, 3) * (rng.random() < 0.5)
    return tuple(np.clip(rng.integers(low, high) + tint, 0, 255).tolist())


def _sample_background_and_foreground(rng: Rng) -> tuple[Color, Color]:
    light: Color = (255, 255, 255)
    dark: Color = (0, 0, 0)
    if rng.random() < 0.6:
        light, dark = _sample_neutral_color(rng, 190, 256), _sample_neutral_color(rng, 0, 90)
    if rng.random() < 0.45:
        dark = _sample_color(rng)
    elif rng.random() < 0.25:
        light = _sample_color(rng)
    return (light, dark) if rng.random() < 0.7 else (dark, light)


def _draw_text(rng: Rng) -> Image.Image:
    background, foreground = _sample_background_and_foreground(rng)
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), background)
    top = 0
    while top < IMAGE_SIZE:
        size = round(np.exp(rng.uniform(np.log(12), np.log(64))))
        font = _sample_font(rng, size)
        color = _sample_color(rng) if rng.random() < 0.3 else foreground
        for _ in range(rng.integers(1, 4)):
            position = int(rng.integers(-20, 12)), top
            ImageDraw.Draw(image).text(position, _sample_words(rng, 16), color, font)
            top += round(size * rng.uniform(1.1, 1.5))
    return image


def _draw_screenshot(rng: Rng, antialias: bool = True) -> Image.Image:
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), _sample_background_and_foreground(rng)[0])
    canvas = ImageDraw.Draw(image)
    canvas.fontmode = "L" if antialias else "1"
    for _ in range(40 if antialias else 90):
        background, foreground = _sample_background_and_foreground(rng)
        left, top = rng.integers(-40, IMAGE_SIZE - 20, 2).tolist()
        size = int(rng.integers(11, 34) if antialias else rng.integers(9, 19))
        font, line_count = _sample_font(rng, size), int(rng.integers(1, 4))
        label = "\n".join(_sample_words(rng, int(rng.integers(1, 5))) for _ in range(line_count))
        *_, width, height = canvas.textbbox((0, 0), label, font)
        border_color = tuple((a + b) // 2 for a, b in zip(background, foreground, strict=True))
        canvas.rounded_rectangle(
            (left, top, left + width + 2 * size, top + height + size),
            int(rng.choice([0, 0, 6, 12])),
            background,
            border_color if rng.random() < 0.5 else foreground,
            int(rng.integers(4)),
        )
        canvas.text((left + size, top + size // 3), label, foreground, font)
    return image


def _draw_line_art(rng: Rng) -> Image.Image:
    size = IMAGE_SIZE * _OVERSAMPLING
    background, foreground = _sample_background_and_foreground(rng)
    image = Image.new("RGB", (size, size), background)
    canvas = ImageDraw.Draw(image)
    for _ in range(45):
        center, radius = rng.uniform(0, size, 2), rng.uniform(0.03, 0.3) * size
        width = int(rng.integers(_OVERSAMPLING, 5 * _OVERSAMPLING))
        fill = _sample_color(rng) if rng.random() < 0.4 else None
        outline = fill if fill and rng.random() < 0.4 else foreground
        points = center + rng.normal(0, radius / 1.5, (4, 2))
        match rng.integers(3):
            case 0:
                radii = radius * rng.uniform(0.2, 0.7, 2)
                canvas.ellipse([*(center - radii), *(center + radii)], fill, outline, width)
            case 1:
                canvas.polygon(points[:3].ravel().tolist(), fill, outline, width)
            case _:
                t = np.linspace(0, 1, 60)[:, None]
                basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
                canvas.line((basis @ points).ravel().tolist(), outline, width, "curve")
    return image.reduce(_OVERSAMPLING)


def _draw_facade(rng: Rng) -> Image.Image:
    """Two walls of windows, in perspective."""
    size = IMAGE_SIZE * _OVERSAMPLING
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j].astype(np.float32)
    walls = []
    for _ in range(2):
        distance = 1 + rng.uniform(-0.4, 0.4) * x + rng.uniform(-0.3, 0.3) * y
        u = (x + rng.normal(0, 0.15) * y) / distance * rng.uniform(3, 18)
        v = (y + rng.normal(0, 0.4) * x) / distance * rng.uniform(3, 18)
        pane_colors = rng.normal(rng.uniform(20, 200), 20, (16, 16, 1)) * rng.normal(1, 0.15, 3)
        panes = np.float32(pane_colors)[np.floor(v).astype(int) % 16, np.floor(u).astype(int) % 16]
        is_frame = (u % 1 < rng.uniform(0.08, 0.5)) | (v % 1 < rng.uniform(0.08, 0.5))
        frame_color = np.float32(rng.uniform(30, 240) * rng.normal(1, 0.1, 3))
        lighting = np.where(v % 1 < 0.06, 0.5, 1) * (1 + rng.uniform(-0.2, 0.2) * y)
        walls.append(np.where(is_frame[..., None], frame_color, panes) * lighting[..., None])
    is_left_wall = x + rng.normal(0, 0.1) * y < rng.uniform(-0.6, 0.6)
    pixels = np.where(is_left_wall[..., None], *walls).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)


KINDS: dict[str, Callable[[Rng], Image.Image]] = {
    "text": _draw_text,
    "screenshot": _draw_screenshot,
    "line-art": _draw_line_art,
    "facade": _draw_facade,
    "hard-pixels": lambda rng: _draw_screenshot(rng, antialias=False),
}


def draw_image(kind: str, seed: int, index: int) -> Image.Image:
    """An RGB image of one of `KINDS`. The same arguments give the same image."""
    return KINDS[kind](np.random.default_rng([seed, list(KINDS).index(kind), index]))


def write_images(output_directory: Path, kinds: Sequence[str], count: int, seed: int) -> None:
    """Write `count` images of each kind, into one subdirectory a kind."""
    if count < 1 or seed < 0:
        raise InputError(
            f"Expected --count above 0 and --seed of 0 or more, received {count} and {seed}."
        )
    for kind, index in product(kinds, range(count)):
        path = output_directory / kind / f"{kind}-{seed}-{index:03}.png"
        with write_atomically(path) as temporary_path:
            draw_image(kind, seed, index).save(temporary_path)
