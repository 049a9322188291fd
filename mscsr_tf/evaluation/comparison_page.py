"""A self-contained HTML page that compares several models on one image."""

import base64
import html
import io
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template

from tqdm import tqdm

from mscsr_tf.atomic import write_atomically
from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.comparison_crop import Crop, select_crop
from mscsr_tf.imaging.formats import FORMATS
from mscsr_tf.imaging.image import Raster
from mscsr_tf.imaging.profiles import convert_to_srgb
from mscsr_tf.imaging.reading import read_image
from mscsr_tf.imaging.writing import write_image
from mscsr_tf.inference.upscaler import BICUBIC, Upscaler, is_builtin_model
from mscsr_tf.specs.model_directory import list_pretrained_names

STATIC_DIRECTORY = Path(__file__).parent / "static"

# Not the paper's networks, which take tens of times as long.
_DEFAULT_MODELS = ("photo", "sharp", "fast", "quality")
_PROGRESS_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {elapsed}"


def list_default_models() -> list[str]:
    return [name for name in _DEFAULT_MODELS if name in list_pretrained_names()]


def create_labels(models: Iterable[str]) -> dict[str, str]:
    """Map a unique label to each distinct model: its name, or its path's shortest unique suffix."""
    model_by_parts = {
        (model,) if is_builtin_model(model) else Path(os.path.abspath(model)).parts: model
        for model in models
    }
    model_by_label = {}
    for parts, model in model_by_parts.items():
        length = 1
        while length < len(parts) and any(
            other != parts and other[-length:] == parts[-length:] for other in model_by_parts
        ):
            length += 1
        model_by_label[Path(*parts[-length:]).as_posix()] = model
    return model_by_label


def open_upscalers(
    models: Sequence[str],
    scale: float | None,
    open_upscaler: Callable[[str, float | None], Upscaler] = Upscaler,
) -> dict[str, Upscaler]:
    """Bicubic and `models`, by label. `scale` defaults to that of the first run or file, or 2."""
    if scale is None:
        scales = (Upscaler(model).scale for model in models if not is_builtin_model(model))
        scale = next(scales, None)
    labels = create_labels([BICUBIC, *models])
    return {label: open_upscaler(model, scale) for label, model in labels.items()}


def write_comparison_page(
    image_path: Path,
    output_path: Path,
    upscalers: Mapping[str, Upscaler],
    crop: Crop | str = "auto",
    overwrite: bool = False,
) -> Crop | None:
    """Write the page atomically, with a progress bar if stderr is a terminal.

    Args:
        upscalers: By label, all of one scale. The page opens on the first two.
        crop: The region of the image to show, "auto" or "none": see `select_crop`.

    Returns:
        The region that the page shows, or None for the whole image.
    """
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Expected an --output that ends in .html, received {output_path}.")
    if output_path.exists() and not overwrite:
        raise InputError(f"{output_path} exists; --overwrite replaces it.")
    first_upscaler = next(iter(upscalers.values()))
    raster = read_image(image_path)
    description = "{} × {}".format(*raster.size)
    region = select_crop(raster.pixels, first_upscaler.scale, crop)
    if region:
        raster = replace(raster, pixels=raster.pixels[region.slices])
        description = f"Crop {region} of {description}"
    # Pages get shared, so the camera's metadata, with its location, stays out.
    metadata = raster.metadata.strip()
    raster = convert_to_srgb(replace(raster, metadata=metadata))
    width, height = output_size = first_upscaler.get_output_size(raster.size)

    # The images are streamed between these two parts, so only one is in memory at a time.
    head, tail = _read_static_file("compare.html").split("$images")
    head = Template(head).substitute(
        title=html.escape(image_path.name),
        description=f"{description}, upscaled {first_upscaler.scale:g}× to {width} × {height}",
        width=width,
        height=height,
        common_style=_read_static_file("common.css"),
        widget_script=_read_static_file("image_comparison.js"),
    )
    with (
        write_atomically(output_path, [image_path]) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="replace") as file,
        tqdm(total=len(upscalers), bar_format=_PROGRESS_FORMAT, disable=None, leave=False) as bar,
    ):
        file.write(head)
        for index, (label, upscaler) in enumerate(upscalers.items()):
            bar.set_description(f"{label} ({index + 1}/{len(upscalers)})")

            def update_bar(fraction: float, start: int = index) -> None:
                bar.update(start + fraction - bar.n)

            upscaled = upscaler.upscale_raster(raster, output_size, update_bar)
            update_bar(1)
            file.write(f'<img alt="{html.escape(label)}" src="{_encode_data_url(upscaled)}">\n')
        file.write(tail)
    return region


def _read_static_file(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text("utf-8")


def _encode_data_url(raster: Raster) -> str:
    buffer = io.BytesIO()
    write_image(raster, buffer, FORMATS["png"])
    return "data:image/png;base64," + base64.b64encode(buffer.getbuffer()).decode()
