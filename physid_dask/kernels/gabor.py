"""A bank of Gabor filters, reduced to the deviation of each response in square blocks."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import scipy.fft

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
    """Square kernels of odd side, applied as by `cv2.filter2D` to images of one shape.

    All share one forward transform. Their responses are real, so two kernels also share each
    inverse transform, as its real and imaginary parts.
    """

    def __init__(self, kernels: Sequence[np.ndarray], shape: tuple[int, int]) -> None:
        self._count, self._shape = len(kernels), shape
        self._margin = max(len(kernel) for kernel in kernels) // 2
        self._padded = [cv2.getOptimalDFTSize(side + 2 * self._margin) for side in shape]
        self._spectra = np.zeros(((len(kernels) + 1) // 2, *self._padded), np.complex64)
        for index, kernel in enumerate(kernels):
            centred = np.pad(kernel.astype(np.float32), self._margin - len(kernel) // 2)
            # The conjugate makes it a correlation, whose valid part starts at the origin.
            spectrum = scipy.fft.fft2(centred, self._padded, norm="forward").conj()
            self._spectra[index // 2] += spectrum * (1j if index % 2 else 1)

    def block_deviations(self, image: np.ndarray, block: int) -> np.ndarray:
        """Standard deviations as float32 (block row, block column, kernel). Partial blocks are dropped."""
        if image.shape != self._shape:
            raise ValueError(f"the bank is for images of shape {self._shape}, not {image.shape}")
        rows, columns = (side // block for side in self._shape)
        spectrum = self._transform(image)
        product = np.empty_like(spectrum)
        responses = np.empty_like(_as_channels(product))
        strips = responses[: rows * block, : columns * block].reshape(rows, block, -1)
        moments = np.empty((2, len(self._spectra), rows, strips.shape[-1]), np.float32)
        for pair, sums, squares in zip(self._spectra, *moments, strict=True):
            np.multiply(spectrum, pair, out=product)
            cv2.idft(_as_channels(product), responses)
            np.einsum("ijk->ik", strips, out=sums)
            np.einsum("ijk,ijk->ik", strips, strips, out=squares)
        # Each strip's columns alternate between the two kernels of a pair.
        average = np.tile(np.eye(2, dtype=np.float32), (block, 1)) / block**2
        mean, mean_square = (moments.reshape(-1, 2 * block) @ average).reshape(2, -1, rows, columns, 2)
        deviations = np.sqrt(np.maximum(mean_square - mean**2, 0))
        return deviations.transpose(1, 2, 0, 3).reshape(rows, columns, -1)[..., : self._count]

    def _transform(self, image: np.ndarray) -> np.ndarray:
        # No deviation depends on the mean, and without it float32 keeps more of their digits.
        centred = np.subtract(image, image.mean(), dtype=np.float32)
        widths = [
            (self._margin, padded - side - self._margin)
            for side, padded in zip(self._shape, self._padded, strict=True)
        ]
        return scipy.fft.fft2(np.pad(centred, widths, mode="reflect"))


def _as_channels(values: np.ndarray) -> np.ndarray:
    """A view of complex64 values in OpenCV's two-channel form."""
    return values.view(np.float32).reshape(*values.shape, 2)
