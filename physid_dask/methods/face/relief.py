"""The features of the default face method: what expressions change least.

Expressions mostly slide skin up and down, and alike on both sides. So the features describe horizontal
sections, and the difference between the sides, and they count most where skin lies on bone.
"""

import functools

import cv2
import numpy as np

from physid_dask.methods.face.surface import FINE_STEP, WINDOW, Cleaned, Surface

# Depth (mm), the normal's azimuth (radians), its change along x (per mm), and asymmetry (mm).
CAPS = np.array([4, 0.1, 0.012, 1], np.float32)
"""The difference in each feature beyond which it is simply unlike."""
REGIONS = (
    # |x| from, to; y from, to; the region's weight for each feature
    ((0, 21), (8, 42), (3, 6, 10, 0)),  # bridge of the nose
    ((0, 18), (-12, 8), (8, 2, 7, 1)),  # its tip and wings
    ((21, 51), (18, 42), (2, 3, 6, 0)),  # eye
    ((0, 51), (42, 66), (4, 2, 2, 1)),  # brow
    ((0, 51), (66, 96), (3, 2, 0, 3)),  # forehead
    ((51, 75), (15, 96), (12, 12, 3, 10)),  # temple
    ((18, 51), (-12, 18), (1, 1, 1, 1)),  # cheek
    ((51, 75), (-30, 15), (1, 2, 0, 6)),  # side
    ((0, 45), (-75, -12), (1, 0, 0, 10)),  # mouth and chin
)
_ROWS = slice(38, None, 2)


@functools.cache
def weight_maps() -> np.ndarray:
    """(feature, y, |x|) over half a face."""
    x, y = Surface.blank(WINDOW, FINE_STEP).axes
    x, y = _halves(np.broadcast_to(x, (len(y), len(x))))[0], y[_ROWS, None]
    maps = np.zeros((len(CAPS), *x.shape), np.float32)
    for (inner, outer), (low, high), weights in REGIONS:
        inside = (inner <= x) & (x < outer) & (low <= y) & (y < high)
        maps[:, inside] = np.divide(weights, inside.sum())[:, None]
    return maps


@functools.cache
def coarse_weight_maps() -> np.ndarray:
    """The same at every second row and column, and 0 between them."""
    maps = np.zeros_like(weight_maps())
    maps[:, ::2, ::2] = weight_maps()[:, ::2, ::2]
    return maps


def relief_maps(face: Cleaned) -> np.ndarray:
    """(feature, y, |x|) in units of `CAPS`; NaN where the scan has no points."""
    depth = cv2.GaussianBlur(face.filled.depth, (0, 0), 1.3)
    along_y, along_x = np.gradient(depth, FINE_STEP)
    azimuth = np.arctan(along_x)
    curvature = np.gradient(cv2.GaussianBlur(azimuth, (0, 0), sigmaX=1.9, sigmaY=2.5), FINE_STEP, axis=1)
    flatness = 1 / np.sqrt(1 + along_x**2 + along_y**2)
    seen = _halves(cv2.erode(face.measured.view(np.uint8), np.ones((1, 3), np.uint8))).astype(np.float32)

    def either_side(values: np.ndarray, mirror: int = 1) -> np.ndarray:
        left, right = _halves(values) * seen
        return (left + mirror * right) / np.where(seen.any(axis=0), seen.sum(axis=0), np.nan)

    asymmetry = np.where(seen.all(axis=0), np.subtract(*_halves(depth)), np.nan) * either_side(flatness)
    maps = [either_side(face.filled.depth), either_side(azimuth, -1), either_side(curvature), asymmetry]
    return np.array(maps, np.float32) / CAPS[:, None, None]


def _halves(values: np.ndarray) -> np.ndarray:
    """Every second cell of the left half, and of the right half mirrored."""
    middle = values.shape[1] // 2
    return np.array([values[_ROWS, middle + 1 : -2 : 2], values[_ROWS, middle - 1 : 1 : -2]])
