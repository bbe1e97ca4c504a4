"""Marks on the pictures that `physid inspect` shows."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[int, int, int]
ORANGE, BLUE, GREEN = (255, 140, 0), (0, 160, 255), (0, 210, 110)


def as_rgb(picture: np.ndarray) -> np.ndarray:
    """A uint8 RGB copy of a grey or RGB picture. NaN is black."""
    if picture.dtype != np.uint8:
        picture = np.rint(np.nan_to_num(picture.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    return np.dstack([picture] * 3) if picture.ndim == 2 else picture.copy()


def stretched(values: np.ndarray) -> np.ndarray:
    """Any numbers as a picture, with their 1st percentile black and their 99th white."""
    low, high = np.nanpercentile(values, [1, 99])
    return (values - low) / ((high - low) or 1)


def enlarged(picture: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """With each pixel kept as a block."""
    return cv2.resize(picture, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST)


def marked(
    picture: np.ndarray, masks: Iterable[np.ndarray] = (), points: ArrayLike = (), colour: Colour = ORANGE
) -> np.ndarray:
    """The picture with the edge of each mask, and a cross at each point (x, y)."""
    rgb = as_rgb(picture)
    width = max(1, round(max(rgb.shape) / 300))
    for mask in masks:
        edges, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(rgb, edges, -1, colour, width, cv2.LINE_AA)
    for point in np.rint(np.reshape(points, (-1, 2))).astype(int).tolist():
        cv2.drawMarker(rgb, point, colour, cv2.MARKER_CROSS, 10 * width, width)
    return rgb


def overlaid(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Two grey pictures of one size in complementary colours: grey where they agree."""
    red, cyan = (as_rgb(picture)[..., 0] for picture in (first, second))
    return np.dstack([red, cyan, cyan])
