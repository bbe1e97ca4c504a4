"""Telling printed matter from wood. Tags and rulers look the same on every log, so they must not count."""

import cv2
import numpy as np

from physid_dask.methods.regions import diameter, resized, resized_mask

CELLS = 135
"""Across the face. Other lengths here are in these cells."""
STARK = 2.2
"""Print has at least this many times the contrast of the face's usual wood."""
MOST = 0.2
"""The largest share of a face that counts as stark, so that a muddy one keeps enough wood."""
NARROWEST = 7
"""What is stark over a lesser width is a crack or a speck."""
MARGIN = 5
"""Beyond the stark part lie the small print and the tag's edge."""


def printed(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A face's broad patches of far more contrast than the rest, with their surroundings."""
    scale = CELLS / diameter(mask)
    stroke = 2 * round(1 / scale) + 3
    brightness = np.log(grey + np.float32(0.04))
    detail = cv2.absdiff(cv2.blur(brightness, (3, 3)), cv2.blur(brightness, (stroke, stroke)))
    contrast, inside = cv2.GaussianBlur(resized(detail, scale), (0, 0), 1.5), resized_mask(mask, scale)
    if not inside.any():
        return np.zeros_like(mask)
    usual, high = np.quantile(contrast[inside], [0.5, 1 - MOST])
    stark = (contrast > max(STARK * usual, high)) & inside
    patches = cv2.dilate(cv2.erode(stark.view(np.uint8), _disc(NARROWEST)), _disc(NARROWEST + 2 * MARGIN))
    return cv2.resize(patches, mask.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _disc(width: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
