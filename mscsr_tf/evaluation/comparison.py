"""Scoring several models, and other tools' output files, on the same images."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.alignment import check_alignment
from mscsr_tf.evaluation.evaluate import (
    Pair,
    UpscaleFunction,
    compare_images,
    crop_border,
    crop_to_multiple,
    make_pair,
)
from mscsr_tf.evaluation.pairing import ImageIndex
from mscsr_tf.imaging.reading import read_rgb

Metrics = dict[str, float]
MetricFunction = Callable[[np.ndarray, np.ndarray], Metrics]
# Takes the image, the scale and a random generator.
DegradeFunction = Callable[[np.ndarray, int, np.random.Generator], Pair]


@dataclass(frozen=True)
class Comparison:
    """What to score against the high-resolution images in `directory`.

    Attributes:
        models: Callables by label.
        predictions: Directories of upscaled images by label.
        captures: The low-resolution inputs. By default they are computed from the originals.
        degrade: Computes the inputs, in place of bicubic downscaling.
        compute_extra_metrics: Takes `sr` and `hr`, and adds to PSNR and SSIM.
    """

    directory: Path
    scale: int
    models: Mapping[str, UpscaleFunction]
    predictions: Mapping[str, ImageIndex] = field(default_factory=dict)
    captures: ImageIndex | None = None
    degrade: DegradeFunction | None = None
    compute_extra_metrics: MetricFunction | None = None

    def score_image(self, path: Path) -> dict[str, Metrics]:
        """The metrics of every label or none, so that all means cover the same files."""
        image, name = read_rgb(path), path.relative_to(self.directory)
        try:
            lr, hr = self._create_pair(image, name)
            results = {
                label: self._score_output(upscale(lr), hr) for label, upscale in self.models.items()
            }
            for label, index in self.predictions.items():
                sr = _read_with_size(index.find_path(name), hr.shape[:2], image.shape[:2])
                results[label] = self._score_output(crop_to_multiple(sr, self.scale), hr)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return results

    def _create_pair(self, image: np.ndarray, name: Path) -> Pair:
        hr = crop_to_multiple(image, self.scale)
        if self.captures:
            size = hr.shape[0] // self.scale, hr.shape[1] // self.scale
            lr = _read_with_size(self.captures.find_path(name), size)
            check_alignment(lr, hr)
            return lr, hr
        if self.degrade:
            # Seeded by name, so an image's input is independent of the directory's other files.
            seed = zlib.crc32(name.as_posix().encode(errors="surrogateescape"))
            return self.degrade(hr, self.scale, np.random.default_rng(seed))
        return make_pair(hr, self.scale)

    def _score_output(self, sr: np.ndarray, hr: np.ndarray) -> Metrics:
        sr, hr = crop_border(sr, self.scale), crop_border(hr, self.scale)
        extra_metrics = self.compute_extra_metrics(sr, hr) if self.compute_extra_metrics else {}
        return asdict(compare_images(sr, hr)) | extra_metrics


def _read_with_size(path: Path, *sizes: tuple[int, ...]) -> np.ndarray:
    """Read an RGB image whose `(height, width)` must be one of `sizes`."""
    image = read_rgb(path)
    if image.shape[:2] not in sizes:
        raise InputError(
            f"{path} is {image.shape[1]}x{image.shape[0]}; expected {sizes[0][1]}x{sizes[0][0]}."
        )
    return image
