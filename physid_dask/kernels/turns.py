"""The best of a pair's scores over rotations."""

from typing import NamedTuple

import numpy as np

from physid_dask.kernels.devices import Array, module_of


class Best(NamedTuple):
    """The lowest score of each pair, and where it lies on the rotation axis.

    The smallest turn wins a tie. Where a turn ties with its opposite, `first` is the lower
    index and `last` the higher; elsewhere they are equal. Where the score is NaN they mean nothing.
    """

    score: Array
    first: Array
    last: Array


def opposites(rotations: np.ndarray) -> np.ndarray:
    """For each rotation, the index of the one that undoes it; -1 where the axis has none."""
    sums = rotations[:, None].astype(np.float64) + rotations
    exact, round_the_circle = np.abs(sums) < 1e-4, np.abs(np.abs(sums) - 360) < 1e-4
    undoes = 2 * exact + round_the_circle
    return np.where(undoes.any(axis=1), undoes.argmax(axis=1), -1)


def turn_sizes(rotations: np.ndarray) -> np.ndarray:
    """On an axis from 0 to 360, 350 is a turn of 10."""
    return np.abs(rotations - 360 * ((rotations > 180) & (rotations.min() >= 0)))


def best_turn(scores: Array, rotations: np.ndarray) -> Best:
    """Reduce (rotation, probe, reference). A pair is NaN only if it is NaN at every rotation."""
    xp = module_of(scores)
    first = xp.zeros(scores.shape[1:], np.int16)
    if len(rotations) == 1:
        return Best(scores[0], first, first)
    lowest = scores[0].copy()
    for layer in scores[1:]:
        xp.fmin(lowest, layer, out=lowest)
    for index in np.argsort(turn_sizes(rotations), kind="stable")[::-1]:
        xp.copyto(first, np.int16(index), where=scores[index] == lowest)
    undoing = opposites(rotations)
    opposite = xp.asarray(np.where(undoing < 0, np.arange(len(rotations)), undoing), np.int16)[first]
    tied = xp.take_along_axis(scores, opposite[None], axis=0)[0] == lowest
    return Best(lowest, first, xp.where(tied, opposite, first))
