"""Smoothing a small histogram without SciPy, whose import would be a quarter of `physid identify`."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np


def smoothed(
    counts: np.ndarray, axes: Sequence[tuple[float, Literal["edge", "wrap", "symmetric"]]]
) -> np.ndarray:
    """By a Gaussian. Each axis has its deviation, and its way to continue past the ends."""
    for sigma, ends in axes:
        size, reach = len(counts), round(4 * sigma)
        padded = np.pad(np.eye(size), ((reach, reach), (0, 0)), ends)
        weights = cv2.filter2D(padded, -1, cv2.getGaussianKernel(2 * reach + 1, sigma))[reach:-reach]
        counts = np.tensordot(counts, weights, (0, 1))  # which moves the axis to the end
    return counts
