"""A bank of Gabor filters, reduced to the deviation of each response in blocks or other cells."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import scipy.fft

from physid_dask.kernels.fourier import as_channels
from physid_dask.kernels.target import kernel

REACH = 3
"""A kernel is cut off this many deviations from its centre, along its longer axis."""


def gabor_kernels(
    scales: Sequence[tuple[float, float]], orientations: int, aspect: float
) -> list[np.ndarray]:
    """Even Gabor kernels with zero mean and unit norm: every orientation of each (wavelength, sigma)."""
    kernels = []
    for wavelength, sigma in scales:
        reach = math.ceil(REACH * sigma / min(aspect, 1))
        y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        for theta in np.arange(orientations) * np.pi / orientations:
            across, along = x * np.cos(theta) + y * np.sin(theta), y * np.cos(theta) - x * np.sin(theta)
            envelope = np.exp(-(across**2 + (aspect * along) ** 2) / (2 * sigma**2))
            wave = envelope * np.cos(2 * np.pi * across / wavelength)
            wave -= envelope * (wave.sum() / envelope.sum())
            kernels.append((wave / np.linalg.norm(wave)).astype(np.float32))
    return kernels


class FilterBank:
    """Square kernels of odd side, applied as by `cv2.filter2D` to images of one shape, which wrap round.

    All share one forward transform. Their responses are real, so two kernels also share each
    inverse transform, as its real and imaginary parts.
    """

    def __init__(self, kernels: Sequence[np.ndarray], shape: tuple[int, int]) -> None:
        self._count, self._shape = len(kernels), shape
        self._spectra = np.zeros(((len(kernels) + 1) // 2, *shape), np.complex64)
        for index, taps in enumerate(kernels):
            padded = np.pad(taps.astype(np.float32), [(0, side - len(taps)) for side in shape])
            # The conjugate makes it a correlation.
            spectrum = scipy.fft.fft2(np.roll(padded, -(len(taps) // 2), (0, 1)), norm="forward").conj()
            self._spectra[index // 2] += spectrum * (1j if index % 2 else 1)

    def block_deviations(self, image: np.ndarray, block: int) -> np.ndarray:
        """Standard deviations as float32 (block row, block column, kernel). Partial blocks are dropped."""
        rows, columns = (side // block for side in self._shape)
        moments = np.empty((2, len(self._spectra), rows, 2 * columns * block), np.float32)
        for responses, sums, squares in zip(self._responses(image), *moments, strict=True):
            strips = responses[: rows * block, : columns * block].reshape(rows, block, -1)
            np.einsum("ijk->ik", strips, out=sums)
            np.einsum("ijk,ijk->ik", strips, strips, out=squares)
        # Each strip's columns alternate between the two kernels of a pair.
        average = np.tile(np.eye(2, dtype=np.float32), (block, 1)) / block**2
        means = (moments.reshape(-1, 2 * block) @ average).reshape(2, -1, rows * columns, 2)
        return self._deviations(*means).reshape(rows, columns, -1)

    def cell_deviations(self, image: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Standard deviations as float32 (cell, kernel). `cells` numbers each pixel; -1 is in no cell."""
        if cells.shape != self._shape:
            raise ValueError(f"the cells have shape {cells.shape}, not {self._shape}")
        sizes = np.bincount(cells.ravel() + 1)[1:]
        moments = np.zeros((len(self._spectra), len(sizes), 2, 2))
        for responses, totals in zip(self._responses(image), moments, strict=True):
            _add_moments(responses, cells, totals)
        return self._deviations(*moments.transpose(2, 0, 1, 3) / sizes[:, None])

    def _deviations(self, mean: np.ndarray, mean_square: np.ndarray) -> np.ndarray:
        """From moments as (pair of kernels, cell, 2)."""
        deviations = np.sqrt(np.maximum(mean_square - mean**2, 0), dtype=np.float32)
        return deviations.transpose(1, 0, 2).reshape(mean.shape[1], -1)[:, : self._count]

    def _responses(self, image: np.ndarray) -> Iterator[np.ndarray]:
        """Each pair of kernels' responses as (row, column, 2), in one buffer."""
        if image.shape != self._shape:
            raise ValueError(f"the bank is for images of shape {self._shape}, not {image.shape}")
        # No deviation depends on the mean, and without it float32 keeps more of their digits.
        spectrum = scipy.fft.fft2(np.subtract(image, image.mean(), dtype=np.float32))
        product = np.empty_like(spectrum)
        responses = np.empty_like(as_channels(product))
        for pair in self._spectra:
            np.multiply(spectrum, pair, out=product)
            cv2.idft(as_channels(product), responses)
            yield responses


@kernel
def _add_moments(responses: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> None:
    """Add to (cell, power, channel). A run of pixels in one cell is summed in registers."""
    height, width = cells.shape
    for y in range(height):
        left = right = left_square = right_square = np.float32(0)
        for x in range(width):
            first, second, cell = responses[y, x, 0], responses[y, x, 1], cells[y, x]
            left, right = left + first, right + second
            left_square, right_square = left_square + first * first, right_square + second * second
            if x + 1 == width or cells[y, x + 1] != cell:
                if cell >= 0:
                    totals[cell, 0, 0] += left
                    totals[cell, 0, 1] += right
                    totals[cell, 1, 0] += left_square
                    totals[cell, 1, 1] += right_square
                left = right = left_square = right_square = np.float32(0)
