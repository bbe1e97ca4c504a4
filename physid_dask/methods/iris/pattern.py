"""An unrolled iris as the angular harmonics of its whitened pattern, for matching at every turn."""

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.harmonics import FULL_COVER
from physid_dask.methods.iris.smoothing import circular_gaussian

USED = slice(2, 58)
"""Of the strip's 64 rows. The first hold the pupil's edge, and the last often the limbus."""
RINGS, HARMONICS = 14, 64
COVER_RINGS, COVER_HARMONICS = 7, 8
GRID = (256, 2 * RINGS)
"""Columns and rows of the filters, whose widths below are in these cells."""


def whitened(strip: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pattern with light, local contrast and its own spectrum evened out, and each cell's valid share.

    Whitening lets every scale that this iris shows count alike. It also tones down what all eyes share,
    such as the limbus winding through the strip.
    """
    cover = cv2.resize(valid[USED].astype(np.float32), GRID, interpolation=cv2.INTER_AREA)
    grey = cv2.resize((strip * valid)[USED], GRID, interpolation=cv2.INTER_AREA) / (cover + 1e-6)

    def mean(values: np.ndarray, down: float, around: float) -> np.ndarray:
        margin = int(3 * around) + 1
        both = np.pad(np.dstack([values * cover, cover]), ((0, 0), (margin, margin), (0, 0)), "wrap")
        both = cv2.GaussianBlur(both, (0, 0), around, sigmaY=down, borderType=cv2.BORDER_REFLECT)
        return both[:, margin:-margin, 0] / (both[:, margin:-margin, 1] + 1e-6)

    detail = mean(grey, 0.7, 0.8) - mean(grey, 8, 8)
    usual = (detail**2 * cover).mean()
    if usual < 1e-8:
        raise SampleError("the iris shows no pattern")
    detail = (detail / np.sqrt(mean(detail**2, 5, 12) + 0.05 * usual)).clip(-3, 3) * cover
    spectrum = np.fft.fft2(detail, (40, GRID[0]))
    power = circular_gaussian(len(spectrum), 1.5) @ np.abs(spectrum) ** 2 @ circular_gaussian(GRID[0], 4)
    return np.fft.ifft2(spectrum / np.sqrt(power / power.max() + 0.1)).real[: GRID[1]] * cover, cover


def pattern_template(strip: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
    """What `kernels.harmonics` compares."""
    detail, cover = whitened(strip, valid)
    pattern = _harmonics(detail, RINGS, HARMONICS)
    pattern[:, 0] = 0
    pattern = np.rint(pattern * (127 / np.abs(pattern).max()))
    return {
        "pattern": pattern.astype(np.int8),
        "cover": np.rint(FULL_COVER * _harmonics(cover, COVER_RINGS, COVER_HARMONICS)).astype(np.int8),
        # For a variance of 1 wherever the iris is seen.
        "scale": np.sqrt(cover.mean() / (pattern**2).sum()).astype(np.float32),
    }


def _harmonics(values: np.ndarray, rings: int, count: int) -> np.ndarray:
    """(ring, harmonic, real or imaginary), scaled so that a ring's squares add up to its mean square."""
    spectrum = np.fft.rfft(values.reshape(rings, -1, GRID[0]).mean(axis=1), norm="forward")[:, :count]
    spectrum[:, 1:] *= np.sqrt(2)
    return np.stack([spectrum.real, spectrum.imag], axis=2)
