"""Finding the pith: the point that annual rings circle and that cracks and rays point at."""

import functools

import cv2
import numpy as np
import scipy.fft

from physid_dask.errors import SampleError

SIDE = 512
"""The longer side of the log while it is searched. Other lengths here are in these pixels."""
STRIDE = 2
"""The spacing of the points that vote and are voted for."""
GRID = (384, 384)
"""The size of the transforms: wide enough that votes have faded before they wrap round."""
SCALES = (0.7, 1.8)
"""Smoothing before gradients: rays and cracks are finer than rings."""
CROSSED = 2.0
"""The weight of the quadrupled angle, on which rings and cracks agree, against the doubled one."""
REACH = 80
"""The distance over which votes fade."""
CORE = 4
"""Votes fall as 1 / (distance + CORE), so that every ring has about the same say."""
CENTRAL = 0.5
"""Votes count by this power of the distance from the outline, because a pith is seldom near the bark."""


def find_pith(grey: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """The pith's x and y in a float grey photo, given the log's mask."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    grid = [max(1, round(side * SIDE / STRIDE / max(width, height))) for side in (width, height)]
    face = cv2.resize(grey[box], [side * STRIDE for side in grid], interpolation=cv2.INTER_AREA)
    inside = cv2.resize(mask[box].astype(np.float32), grid, interpolation=cv2.INTER_AREA) > 0.5
    depth = cv2.distanceTransform(np.pad(inside, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    voters = depth > 3
    if not voters.any():
        raise SampleError("the log's outline is too narrow to find a pith in")

    brightness = np.log(face + 0.06)
    votes = np.zeros(depth.shape)
    for scale in SCALES:
        doubled, clarity = _orientations(brightness, scale, grid)
        # Rings make the doubled angle's vote positive and cracks make it negative: either will do.
        votes += np.abs(_vote(clarity * doubled, voters, 2))
        votes += CROSSED * _vote(clarity * doubled**2, voters, 4)
    votes *= depth**CENTRAL
    x, y = _peak(np.where(inside, votes, votes.min() - 1))
    return left + (x + 0.5) * width / grid[0] - 0.5, top + (y + 0.5) * height / grid[1] - 0.5


def _orientations(channel: np.ndarray, scale: float, grid: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The gradient's doubled angle as a unit complex number, and from 0 to 1 how clear it is."""
    smooth = cv2.GaussianBlur(channel, (0, 0), scale)
    dx, dy = cv2.Scharr(smooth, -1, 1, 0), cv2.Scharr(smooth, -1, 0, 1)
    tensor = cv2.GaussianBlur(cv2.merge([dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy]), (0, 0), 1.5)
    real, imaginary, energy = cv2.split(cv2.resize(tensor, grid, interpolation=cv2.INTER_AREA))
    doubled = real + 1j * imaginary
    length = np.abs(doubled)
    return doubled / (length + 1e-9), length / (energy + 0.05 * np.median(energy) + 1e-6)


def _vote(field: np.ndarray, voters: np.ndarray, harmonic: int) -> np.ndarray:
    """For each point, how well a multiple of the angles around it agrees with the direction to it."""
    # Saw marks run one way across the whole face, so they are the field's mean.
    field = (field - field.mean(where=voters)) * voters
    votes = scipy.fft.ifft2(scipy.fft.fft2(field, GRID) * _ballot(harmonic))
    return votes.real[: len(field), : field.shape[1]]


@functools.cache
def _ballot(harmonic: int) -> np.ndarray:
    """The spectrum that correlates a field with the one that perfect rings would give."""
    y, x = (STRIDE * side * scipy.fft.fftfreq(side) for side in GRID)
    offset = x + 1j * y[:, None]
    distance = np.abs(offset)
    weight = (distance > 0) * np.exp(-((distance / REACH) ** 2) / 2) / (distance + CORE)
    return scipy.fft.fft2(weight * np.exp(1j * harmonic * np.angle(offset))).conj().astype(np.complex64)


def _peak(votes: np.ndarray) -> tuple[float, float]:
    """The x and y of the maximum, between samples."""
    row, column = np.unravel_index(votes.argmax(), votes.shape)
    around = np.pad(votes, 1, mode="edge")[row : row + 3, column : column + 3]
    dx, dy = (
        (after - before) / (2 * (2 * top - before - after) + 1e-9)
        for before, top, after in (around[1], around[:, 1])
    )
    return float(column + dx), float(row + dy)
