"""The best of a pair's scores over rotations."""

from typing import NamedTuple

import numpy as np

from physid_dask.kernels.devices import Array, module_of


class Best(NamedTuple):
    """The lowest score of each pair, and where it lies on the rotation axis.

    The smallest turn wins a tie. Where a turn ties with its opposite, `first` is the lower
    index and `last` the higher; elsewhere they are equal.
    """

    score: Array
    first: Array
    last: Array


def by_size(rotations: np.ndarray) -> np.ndarray:
    """Indices of the rotations, smallest turn first."""
    return np.argsort(np.abs(rotations), kind="stable")


def best_turn(scores: Array, rotations: np.ndarray) -> Best:
    """Reduce (rotation, probe, reference). A pair is NaN only if it is NaN at every rotation."""
    xp = module_of(scores)
    lowest = scores[0]
    for layer in scores[1:]:
        lowest = xp.fmin(lowest, layer)
    first = xp.zeros(lowest.shape, np.int16)
    for index in by_size(rotations)[::-1]:
        xp.copyto(first, np.int16(index), where=scores[index] == lowest)
    if len(rotations) == 1:
        return Best(lowest, first, first)
    mirror = np.clip(np.searchsorted(rotations, -rotations), 0, len(rotations) - 1)
    mirror = np.where(rotations[mirror] == -rotations, mirror, np.arange(len(rotations)))
    opposite = xp.asarray(mirror, np.int16)[first]
    tied = xp.take_along_axis(scores, opposite[None], axis=0)[0] == lowest
    return Best(lowest, first, xp.where(tied, opposite, first))
