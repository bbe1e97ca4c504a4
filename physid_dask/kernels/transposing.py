"""A transpose that stays in cache."""

import numpy as np

ROWS_AT_ONCE = 16


def transposed(array: np.ndarray) -> np.ndarray:
    """A contiguous copy with the last two axes swapped. NumPy's own thrashes on rows of 2^n values."""
    copy = np.empty_like(array.swapaxes(-1, -2), order="C")
    for top in range(0, array.shape[-2], ROWS_AT_ONCE):
        copy[..., top : top + ROWS_AT_ONCE] = array[..., top : top + ROWS_AT_ONCE, :].swapaxes(-1, -2)
    return copy
