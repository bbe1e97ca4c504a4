"""The outline by region growing on blocks' histograms, after Schraml and Uhl (2014)."""

import cv2
import numpy as np
from scipy.ndimage import binary_dilation

from physid_dask.methods.regions import Point, concave_hull

BLOCK = 8
BLOCKS = 64
"""Along the photo's longer side."""
BINS = 64
SEEDS = 3
"""The blocks between the pith and the middle of each first cluster, across and down."""
DEVIATIONS = 2
"""How far beyond its members' mean distance a cluster takes new blocks, in their standard deviations."""
ALIKE = 0.3
"""It always takes those nearer than this share of its own brightness."""
HULL = 4
"""The radius of the narrowest bay in the outline, in blocks."""


def grow_outline(picture: np.ndarray, pith: Point) -> np.ndarray:
    """The mask of the blocks about the pith that look alike, in a float grey or RGB picture."""
    shape = picture.shape[:2]
    rows, columns = (max(1, round(side * BLOCKS / max(shape))) for side in shape)
    small = cv2.resize(picture, (columns * BLOCK, rows * BLOCK), interpolation=cv2.INTER_AREA)
    shares = cumulative_histograms(np.atleast_3d(small))
    x, y = pith[0] * columns / shape[1], pith[1] * rows / shape[0]
    merged = np.zeros((rows, columns), bool)
    for down, across in np.ndindex(2, 2):
        top = np.clip(round(y + SEEDS * (2 * down - 1)) - 1, 0, rows - 1)
        left = np.clip(round(x + SEEDS * (2 * across - 1)) - 1, 0, columns - 1)
        cluster = np.zeros_like(merged)
        cluster[top : top + 2, left : left + 2] = True
        merged |= _grow(shares, cluster)
    # What lies between the four clusters joins them.
    merged |= np.hypot(*(np.indices(merged.shape) + 0.5 - np.reshape([y, x], (2, 1, 1)))) < 1.5 * SEEDS
    return concave_hull(merged, HULL, shape)


def cumulative_histograms(picture: np.ndarray) -> np.ndarray:
    """For each block, the share of its pixels under each level, as (row, column, channel and level)."""
    rows, columns, channels = picture.shape[0] // BLOCK, picture.shape[1] // BLOCK, picture.shape[2]
    levels = (picture * BINS).astype(np.intp).clip(0, BINS - 1)
    blocks = (
        levels.reshape(rows, BLOCK, columns, BLOCK, channels).transpose(0, 2, 4, 1, 3).reshape(-1, BLOCK**2)
    )
    counts = np.bincount(
        (blocks + BINS * np.arange(len(blocks))[:, None]).ravel(), minlength=BINS * len(blocks)
    )
    return (counts.reshape(-1, BINS).cumsum(axis=1, dtype=np.float32) / BLOCK**2).reshape(rows, columns, -1)


def earth_movers(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The EMD between cumulative histograms, as a share of white and averaged over the channels."""
    return np.abs(one - other).mean(axis=-1)


def _grow(shares: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    while True:
        members = shares[cluster]
        typical = members.mean(axis=0)
        distances = earth_movers(members, typical)
        limit = max(distances.mean() + DEVIATIONS * distances.std(), ALIKE * (1 - typical.mean()))
        border = binary_dilation(cluster) & ~cluster
        alike = earth_movers(shares[border], typical) <= limit
        if not alike.any():
            return cluster
        cluster[border] = alike
