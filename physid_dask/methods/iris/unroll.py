"""Polar unrolling: a disc or ring becomes a rectangle, and a turn becomes a shift."""

import cv2
import numpy as np
from numpy.typing import ArrayLike


def unroll(
    image: np.ndarray,
    mask: np.ndarray,
    centre: tuple[float, float],
    *,
    inner: ArrayLike = 0,
    outer: ArrayLike,
    start: float,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """The bicubic texture about `centre` (x, y), and where it lies within both `mask` and the image.

    Rows run from radius `inner` to `outer`, each one number or one for every column. Columns run
    anticlockwise, as the image is seen, from `start` degrees; 0 points right.
    """
    rows, columns = shape
    radii = np.add(inner, np.arange(rows)[:, None] / rows * np.subtract(outer, inner))
    angles = np.radians(start + np.arange(columns) * (360 / columns))
    x = (centre[0] + radii * np.cos(angles)).astype(np.float32)
    y = (centre[1] - radii * np.sin(angles)).astype(np.float32)
    texture = cv2.remap(image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return texture, cv2.remap(mask.view(np.uint8), x, y, cv2.INTER_NEAREST) > 0
