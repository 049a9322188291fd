"""Convolution as a product of spectra, which makes the paper's large kernels cheap to train.

The transforms are matrix products: on patches this small they beat an FFT, and run in bfloat16.
"""

import numpy as np
from keras import ops

from mscsr_tf.models.layers import ConvWeights, Tensor, convolve
from mscsr_tf.models.lowering import Convolution, GraphOps

# Values in one kernel's spectrum, which bounds the memory that the saving costs.
_MAX_SPECTRUM_VALUES = 2**25
# From this size on, oneDNN's float32 gradient of a kernel is over a hundred times slower.
_SLOW_DIRECT_SIZE = 15


class DftOps(GraphOps):
    """Plain floats of `dtype`, for batches of square patches, all of one shape."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def make_convolution(self, x: Tensor, size: int) -> Convolution:
        x = ops.cast(x, self.dtype)
        # The product wraps around, so one border of zeros serves both sides.
        dft = _PatchDft(x.shape[1], x.shape[1] + size // 2, self.dtype)
        spectrum = dft.transform_patches(x)

        def apply_weights(weights: ConvWeights) -> Tensor:
            kernel, bias = (ops.cast(tensor, self.dtype) for tensor in weights)
            if not dft.is_faster_than_direct(kernel.shape, batch_size=x.shape[0]):
                return convolve(x, ConvWeights(kernel, bias))
            return dft.invert_spectrum(ops.matmul(spectrum, dft.transform_kernel(kernel))) + bias

        return apply_weights

    def make_input_convolution(self, luma: Tensor, size: int) -> Convolution:
        # bfloat16 would round the image as coarsely as its eight bits do.
        return DftOps("float32").make_convolution(luma, size)

    def quantize_residual(self, x: Tensor, white_level: float) -> Tensor:
        return ops.cast(x, "float32")


class _PatchDft:
    """The 2D transform of real `patch_size` by `patch_size` patches, padded with zeros to `period`.

    Rows keep only the frequencies up to half the period, since the others are their conjugates.
    """

    def __init__(self, patch_size: int, period: int, dtype: str) -> None:
        self.patch_size, self.period, self.dtype = patch_size, period, dtype
        self.row_count = period // 2 + 1
        self.frequency_count = self.row_count * period

    def is_faster_than_direct(self, kernel_shape: tuple[int, ...], batch_size: int) -> bool:
        """Whether it beats a direct convolution, within the bound on memory."""
        size, _, channels, filters = kernel_shape
        spectrum = 2 * self.frequency_count * channels * filters
        transforms = self.period**3 * (5 * channels + 3 * filters)
        spectral = transforms + spectrum * (2 + size**2 / batch_size)
        direct = (self.patch_size * size) ** 2 * channels * filters
        # Each of its multiplications takes about twice as long.
        faster = 2 * spectral < direct or size >= _SLOW_DIRECT_SIZE
        return faster and spectrum <= _MAX_SPECTRUM_VALUES

    def transform_patches(self, x: Tensor) -> Tensor:
        """`[N,H,W,C]` as `[frequencies,2N,2C]`: blocks `[[re,-im],[im,re]]`, ready to multiply."""
        basis, channels = self._compute_dft_matrix(np.arange(self.patch_size)).conj(), x.shape[-1]
        column_transform = _stack_real_and_imaginary(basis[: self.row_count], axis=1)
        rotations = np.array([[1, 1j], [1j, -1]])
        row_transform = _stack_real_and_imaginary(
            np.einsum("ab,vx->vabx", rotations, basis), axis=1
        )
        x = self._multiply(
            column_transform.reshape(-1, self.patch_size), ops.transpose(x, (1, 2, 0, 3))
        )
        x = self._multiply(row_transform.reshape(-1, 2 * self.patch_size), x, self.row_count)
        x = ops.transpose(ops.reshape(x, (2 * self.frequency_count, 2, -1, channels)), (0, 2, 1, 3))
        return ops.reshape(x, (self.frequency_count, -1, 2 * channels))

    def transform_kernel(self, kernel: Tensor) -> Tensor:
        """`[k,k,C,F]` as `[frequencies,2C,F]`, the real parts above the imaginary."""
        size, *_, filters = kernel.shape
        basis = self._compute_dft_matrix(np.arange(size) - size // 2)
        both = np.einsum("uy,vx->uvyx", basis[: self.row_count], basis)
        spectrum = self._multiply(
            _stack_real_and_imaginary(both, axis=2).reshape(-1, size * size), kernel
        )
        return ops.reshape(spectrum, (self.frequency_count, -1, filters))

    def invert_spectrum(self, spectrum: Tensor) -> Tensor:
        """`[frequencies,2N,F]`, the real parts above the imaginary, as `[N,H,W,F]`."""
        basis = self._compute_dft_matrix(np.arange(self.patch_size)).T
        row_transform = _stack_real_and_imaginary(np.stack([basis, 1j * basis], axis=-1), axis=0)
        multiplicity = np.where(2 * np.arange(self.row_count) % self.period == 0, 1, 2)
        column_transform = _stack_real_and_imaginary(
            basis[:, : self.row_count].conj() * multiplicity / self.period**2, axis=2
        )
        y = self._multiply(row_transform.reshape(2 * self.patch_size, -1), spectrum, self.row_count)
        y = self._multiply(column_transform.reshape(self.patch_size, -1), y)
        y = ops.reshape(y, (self.patch_size, self.patch_size, -1, spectrum.shape[-1]))
        return ops.transpose(y, (2, 0, 1, 3))

    def _compute_dft_matrix(self, positions: np.ndarray) -> np.ndarray:
        return np.exp(2j * np.pi * np.outer(np.arange(self.period), positions) / self.period)

    def _multiply(self, matrix: np.ndarray, x: Tensor, *groups: int) -> Tensor:
        """`matrix` times the leading axes of `x`, or of each of its `groups`."""
        rows = ops.reshape(x, (*groups, matrix.shape[1], -1))
        return ops.matmul(ops.convert_to_tensor(matrix, self.dtype), rows)


def _stack_real_and_imaginary(values: np.ndarray, axis: int) -> np.ndarray:
    return np.stack([values.real, values.imag], axis)
