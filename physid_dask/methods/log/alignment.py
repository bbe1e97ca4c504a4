"""Pre-alignment: a direction from the pith that the outline alone defines."""

import cv2
import numpy as np

from physid_dask.methods.regions import Point, centre_of_mass

RAYS = 720
SECTOR = 30
"""The width, in degrees, of MAX-SECTOR's sector."""


def pre_alignment(mask: np.ndarray, pith: Point, strategy: str = "cm") -> float:
    """The anticlockwise turn, from -180 to 180 degrees, that makes the strategy's vector point left."""
    if strategy == "cm":
        heading = _polar(np.array([centre_of_mass(mask)]), pith)[1][0]
    elif strategy == "max":
        distances, headings = _polar(border(mask), pith)
        heading = headings[distances.argmax()]
    elif strategy == "max-sector":
        half = round(SECTOR / 2 * RAYS / 360)
        sums = np.convolve(np.pad(border_distances(mask, pith), half, "wrap"), np.ones(2 * half + 1), "valid")
        heading = sums.argmax() * 360 / RAYS
    else:
        return 0.0
    return float(180 - heading % 360)


def border(mask: np.ndarray) -> np.ndarray:
    """The pixels along the mask's outer edge, as (point, xy)."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.concatenate(contours).reshape(-1, 2)


def border_distances(mask: np.ndarray, pith: Point) -> np.ndarray:
    """From the pith to the last of the log along each of `RAYS` rays, anticlockwise from the right."""
    distances, headings = _polar(border(mask), pith)
    farthest = np.zeros(RAYS)
    np.maximum.at(farthest, np.rint(headings * RAYS / 360).astype(int) % RAYS, distances)
    hit = np.flatnonzero(farthest)
    return np.interp(np.arange(RAYS), hit, farthest[hit], period=RAYS)


def _polar(points: np.ndarray, pith: Point) -> tuple[np.ndarray, np.ndarray]:
    right, up = points[:, 0] - pith[0], pith[1] - points[:, 1]
    return np.hypot(right, up), np.degrees(np.arctan2(up, right))
