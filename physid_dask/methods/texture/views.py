"""Pictures of what the features see."""

import numpy as np

from physid_dask.methods.pictures import enlarged, stretched

_SIDE = 256


def principal_colours(descriptors: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A grid (row, column, value) with its three principal components as red, green and blue."""
    from physid_dask.learning.fisher import principal_axes

    points = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.float32)
    centre, axes, _ = principal_axes(points, 3)
    return enlarged(stretched((descriptors - centre) @ axes), shape)


def heat(counts: np.ndarray) -> np.ndarray:
    """A small matrix, brighter for the square root of its counts."""
    return enlarged(np.sqrt(counts / (counts.max() or 1)), (_SIDE, _SIDE))


def bars(heights: np.ndarray) -> np.ndarray:
    filled = np.linspace(heights.max(), 0, _SIDE)[:, None] < heights
    return enlarged(filled.astype(np.float32), (_SIDE, _SIDE))
