"""Detection of a translation between a low-resolution image and its high-resolution original.

The estimate uses the phase of the pair's cross-spectrum, which symmetric blur and sharpening leave
unchanged and in which noise averages out.
"""

import numpy as np
from PIL import Image

from mscsr_tf.errors import InputError
from mscsr_tf.imaging.color import luma
from mscsr_tf.imaging.resize import compute_resize_matrix

# In high-resolution pixels, along either axis. Nearest-neighbor downscaling by 2 shifts by 0.5.
MAX_SHIFT = 0.75

_TILE_SIZE = 64
_MIN_TILE_SIZE = 16
_TILE_COUNT = 8
_CANDIDATE_TILES_PER_AXIS = 8
_SHIFT_STEP = 1 / 32
# In cycles per low-resolution pixel. Aliasing corrupts the phase of higher frequencies.
_MAX_FREQUENCY = 0.3
# A shift is accepted only if its phase error is below both limits: absolute, where unrelated
# images have about 1, and relative to the error at zero shift.
_MAX_PHASE_ERROR = 0.3
_MAX_ERROR_RATIO = 0.5
_MAX_ATTENUATION = 30
# A periodic pattern has fewer significant frequencies, and its aliases imitate a shift.
_MIN_FREQUENCY_FRACTION = 0.22


def check_alignment(lr: np.ndarray, hr: np.ndarray) -> None:
    """Raise `InputError` if `lr` is translated against `hr` by more than `MAX_SHIFT`.

    Both are `[H,W,C]` of uint8 or uint16, and `hr` is an integer multiple of `lr`'s size plus any
    remainder. A pair with too little detail to determine a shift passes.
    """
    scale = len(hr) // len(lr)
    shift = _estimate_shift(lr, hr, scale)
    if shift is None and (factor := min(lr.shape[:2]) // _TILE_SIZE) > 1:
        # Corresponding tiles may not overlap at all, so compare thumbnails.
        hr = hr[: len(lr) * scale, : lr.shape[1] * scale]
        shift = _estimate_shift(_reduce(lr, factor), _reduce(hr, factor * scale), 1)
        # Only a shift beyond the tiles' range is credible at this resolution.
        is_large = shift is not None and np.abs(shift).max() * factor >= _TILE_SIZE / 8
        shift = shift * factor if shift is not None and is_large else None
    if shift is not None and np.abs(shift).max() * scale > MAX_SHIFT:
        y, x = np.round(shift * scale, 1) + 0.0
        raise InputError(
            f"the low-resolution image is shifted by about x={x:+.1f}, y={y:+.1f} high-resolution "
            f"pixels; expected at most {MAX_SHIFT}. Register the pair before using it."
        )


def _reduce(pixels: np.ndarray, factor: int) -> np.ndarray:
    channel = np.ascontiguousarray(pixels[..., pixels.shape[2] // 2], np.float32)
    return np.asarray(Image.fromarray(channel).reduce(factor))[..., None]


def _select_tiles(lr: np.ndarray, size: int) -> list[tuple[int, int]]:
    """The top and left of the tiles with the highest variance, from a grid of bounded size."""
    tops, lefts = (
        np.linspace(0, length - size, min(2 * length // size - 1, _CANDIDATE_TILES_PER_AXIS))
        for length in lr.shape[:2]
    )
    origins = [(int(top), int(left)) for top in tops for left in lefts]
    variances = [luma(lr[y : y + size : 3, x : x + size : 3]).var() for y, x in origins]
    return [origins[index] for index in np.argsort(variances)[-_TILE_COUNT:]]


def _match_histogram(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Apply the monotonic tone curve that gives `source` the distribution of `target`."""
    _, inverse, counts = np.unique(source.round(2), return_inverse=True, return_counts=True)
    sums = np.add.reduceat(np.sort(target, axis=None), np.cumsum(counts) - counts)
    return (sums / counts)[inverse]


def _compute_cross_spectra(lr: np.ndarray, hr: np.ndarray, scale: int, size: int) -> np.ndarray:
    """`[2,size,size]`: summed over tiles, without and with histogram matching."""
    matrix = compute_resize_matrix(size * scale, size)
    window = np.outer(np.hanning(size), np.hanning(size))
    spectra = np.zeros((2, size, size), complex)
    for top, left in _select_tiles(lr, size):
        actual = luma(lr[top : top + size, left : left + size])
        original = hr[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
        expected = matrix @ luma(original) @ matrix.T
        tiles = np.stack([actual, expected, _match_histogram(expected, actual)])
        transforms = np.fft.fft2((tiles - tiles.mean(axis=(1, 2), keepdims=True)) * window)
        spectra += transforms[0] * transforms[1:].conj()
    return spectra


def _estimate_shift(lr: np.ndarray, hr: np.ndarray, scale: int) -> np.ndarray | None:
    """The `(y, x)` translation of `lr` in its own pixels, or None if it is indeterminate."""
    size = min(_TILE_SIZE, *lr.shape[:2])
    if size < _MIN_TILE_SIZE:
        return None
    # A tone curve displaces edges in the first spectrum, and strong blur in the second.
    fits = [_fit_shift(spectrum) for spectrum in _compute_cross_spectra(lr, hr, scale, size)]
    error, shift = min(fits, key=lambda fit: fit[0])
    return shift if error <= _MAX_PHASE_ERROR else None


def _fit_shift(spectrum: np.ndarray) -> tuple[float, np.ndarray]:
    """The phase error and the `(y, x)` translation that minimizes it, or an infinite error."""
    size = len(spectrum)
    frequencies = np.fft.fftfreq(size)
    radius = np.hypot(frequencies[:, None], frequencies)
    in_band = (radius > 2 / size) & (radius <= _MAX_FREQUENCY)
    # The power of a natural image falls with the square of the frequency.
    spectrum = spectrum * in_band * radius**2
    magnitudes = np.abs(spectrum)
    if magnitudes.sum() < 1e-6:
        return np.inf, np.zeros(2)
    # Limit the strongest frequencies, so that ruled lines do not outweigh the text between them.
    limit = max(np.quantile(magnitudes[in_band], 0.9), magnitudes.max() / _MAX_ATTENUATION)
    spectrum *= limit / np.maximum(magnitudes, limit)
    magnitudes = np.abs(spectrum)
    frequency_count = magnitudes.sum() ** 2 / np.square(magnitudes).sum()
    if frequency_count < _MIN_FREQUENCY_FRACTION * in_band.sum():
        return np.inf, np.zeros(2)
    spectrum /= magnitudes.sum()

    shift = np.zeros(2)
    for offsets in (np.arange(-size // 4, size // 4 + 1, 0.5), np.arange(-0.5, 0.5, _SHIFT_STEP)):
        ys, xs = shift[:, None] + offsets
        rows, columns = (np.exp(2j * np.pi * np.outer(axis, frequencies)) for axis in (ys, xs))
        errors = 1 - (rows @ spectrum @ columns.T).real
        # Among near-equal errors, as along stripes, prefer the smallest shift.
        distances = np.where(
            errors <= errors.min() * 1.02 + 1e-4, np.hypot(ys[:, None], xs), np.inf
        )
        row, column = np.unravel_index(distances.argmin(), errors.shape)
        shift, error = np.array([ys[row], xs[column]]), errors[row, column]
    is_significant = error < _MAX_ERROR_RATIO * (1 - spectrum.sum().real)
    return error, shift if is_significant else np.zeros(2)
