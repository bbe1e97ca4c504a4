"""Points, masks and their sizes. Whole numbers are the centres of pixels."""

import cv2
import numpy as np

Point = tuple[float, float]


def rescale(point: Point, scale: float) -> Point:
    return (point[0] + 0.5) * scale - 0.5, (point[1] + 0.5) * scale - 0.5


def resized(image: np.ndarray, scale: float, shrinking: int = cv2.INTER_AREA) -> np.ndarray:
    """Shrunk by averaging or enlarged smoothly, to at least one pixel a side."""
    across, down = (max(scale, 1 / side) for side in image.shape[1::-1])
    how = shrinking if scale <= 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=across, fy=down, interpolation=how)


def resized_mask(mask: np.ndarray, scale: float) -> np.ndarray:
    return resized(mask * np.uint8(255), scale, cv2.INTER_LINEAR) > 127


def centre_of_mass(mask: np.ndarray) -> Point:
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]


def diameter(mask: np.ndarray) -> float:
    """Of a disc of the same area."""
    return float(np.sqrt(4 / np.pi * np.count_nonzero(mask)))


def filled(curve: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask within a closed curve of (corner, xy)."""
    mask = np.zeros(shape, np.uint8)
    cv2.fillPoly(mask, [np.rint(curve * 16).astype(np.int32)], (1,), shift=4)
    return mask.view(bool)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    """The largest connected part of a mask, without its holes."""
    edges, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return filled(max(edges, key=cv2.contourArea), mask.shape) if edges else mask


def concave_hull(mask: np.ndarray, radius: int, shape: tuple[int, ...]) -> np.ndarray:
    """All that a disc rolled round a mask's largest piece cannot reach, enlarged to `shape`."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    padded = np.pad(largest_piece(mask), 2 * radius).view(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, disc)[
        2 * radius : -2 * radius, 2 * radius : -2 * radius
    ]
    return cv2.resize(largest_piece(closed).astype(np.float32), shape[::-1]) > 0.5
