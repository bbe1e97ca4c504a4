"""Smoothing round a circle. OpenCV's filters cannot wrap, and SciPy's are slow to import."""

import functools

import numpy as np


@functools.cache
def circular_gaussian(length: int, deviation: float) -> np.ndarray:
    """The symmetric matrix that blurs a circular signal, with a kernel that ends at four deviations."""
    steps = np.abs(np.arange(length)[:, None] - np.arange(length))
    steps = np.minimum(steps, length - steps)
    weights = np.exp(-0.5 * (steps / deviation) ** 2) * (steps <= round(4 * deviation))
    return weights / weights[0].sum()
