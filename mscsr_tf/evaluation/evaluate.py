"""The scoring protocol: downscale by MATLAB's bicubic, round, upscale, crop the border, compare."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from mscsr_tf.errors import InputError
from mscsr_tf.evaluation.metrics import SSIM_WINDOW, compute_psnr, compute_ssim
from mscsr_tf.imaging import resize
from mscsr_tf.imaging.color import compute_studio_luma
from mscsr_tf.imaging.image import cast
from mscsr_tf.imaging.reading import read_rgb

# Images here are uint8 `[H,W]`, `[H,W,1]` or `[H,W,3]`, and a pair is `(lr, hr)`.
UpscaleFunction = Callable[[np.ndarray], np.ndarray]
Pair = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Score:
    """PSNR in dB and SSIM on studio-range luma, and PSNR on RGB."""

    psnr: float
    ssim: float
    rgb_psnr: float


def compute_mean_score(scores: Iterable[Score]) -> Score:
    return Score(*np.mean([astuple(score) for score in scores], axis=0).tolist())


def to_uint8(pixels: np.ndarray) -> np.ndarray:
    return cast(pixels, np.dtype(np.uint8))


def upsample_bicubic(lr: np.ndarray, scale: int) -> np.ndarray:
    return to_uint8(resize.resize_bicubic(lr, lr.shape[0] * scale, lr.shape[1] * scale))


def crop_to_multiple(image: np.ndarray, scale: int) -> np.ndarray:
    """Crop the bottom and right to a multiple of `scale`. Raises `InputError` if too small."""
    min_size = -(-SSIM_WINDOW // scale) * scale + 2 * scale
    if min(image.shape[:2]) < min_size:
        raise InputError(f"too small to score: expected at least {min_size}x{min_size} pixels.")
    return image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]


def crop_border(image: np.ndarray, scale: int) -> np.ndarray:
    return image[scale:-scale, scale:-scale]


def make_pair(image: np.ndarray, scale: int) -> Pair:
    """`image` cropped to a multiple of `scale`, after its bicubic downscale."""
    hr = crop_to_multiple(image, scale)
    return to_uint8(resize.resize_bicubic(hr, hr.shape[0] // scale, hr.shape[1] // scale)), hr


def upscale_and_crop(upscale: UpscaleFunction, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
    """`sr` and `hr` without their borders, as the metrics take them."""
    lr, hr = pair
    scale = len(hr) // len(lr)
    return crop_border(upscale(lr), scale), crop_border(hr, scale)


def compare_images(sr: np.ndarray, hr: np.ndarray) -> Score:
    lumas = compute_studio_luma(sr), compute_studio_luma(hr)
    return Score(compute_psnr(*lumas), compute_ssim(*lumas), compute_psnr(sr, hr))


def compute_metrics(upscale: UpscaleFunction, pair: Pair) -> Score:
    return compare_images(*upscale_and_crop(upscale, pair))


def score_file(upscale: UpscaleFunction, path: Path, scale: int) -> Score:
    image = read_rgb(path)
    try:
        return compute_metrics(upscale, make_pair(image, scale))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def compute_mean_psnr(upscale: UpscaleFunction, pairs: Iterable[Pair]) -> float:
    """The mean of `compute_metrics(...).psnr`, without computing SSIM."""
    results = (upscale_and_crop(upscale, pair) for pair in pairs)
    return float(np.mean([compute_psnr(*map(compute_studio_luma, images)) for images in results]))
