"""Rates from scores that you hold yourself. Scores are distances: lower is more alike."""

import functools
import operator
from typing import Any

import numpy as np

from physid_dask.errors import InputError
from physid_dask.evaluation.counts import Counts, count, thresholds_from
from physid_dask.evaluation.verification import Verification

__all__ = ["Verification", "verification"]

BLOCK = 2**20


def verification(genuine: Any, impostor: Any) -> Verification:
    """Exact rates from NumPy, Dask or xarray arrays of any shape. NaN is a pair without a score.

    Impostor scores are counted a block at a time, so they need not fit in memory.

    >>> rates = verification([0.1, 0.2, 0.6, 0.3], [0.5, 0.7, 0.8, 0.9])
    >>> rates.eer, rates.threshold
    (0.25, 0.3)
    """
    genuine, impostor = _as_scores(genuine, "genuine"), _as_scores(impostor, "impostor")
    dtype = np.result_type(genuine.dtype, impostor.dtype, np.float32)
    genuine = np.asarray(genuine, dtype).ravel()
    thresholds = thresholds_from(genuine)
    return Verification(thresholds, count(genuine, thresholds), _count_blocks(impostor, thresholds))


def _as_scores(scores: Any, kind: str) -> Any:
    scores = scores.data if hasattr(scores, "dims") else scores
    if isinstance(scores, np.ma.MaskedArray):
        scores = scores.compressed()
    scores = scores if hasattr(scores, "dask") else np.asarray(scores)
    if scores.dtype.kind not in "buif":
        raise InputError(f"{kind} scores must be real numbers, not {scores.dtype}")
    return scores


def _count_blocks(scores: Any, thresholds: np.ndarray) -> Counts:
    if isinstance(scores, np.ndarray):
        step, flat = max(BLOCK, 8 * len(thresholds)), scores.ravel()
        parts = (count(flat[start : start + step], thresholds) for start in range(0, len(flat), step))
        return functools.reduce(operator.add, parts, count(flat[:0], thresholds))
    import dask

    shared = dask.delayed(thresholds)
    sums = [dask.delayed(count)(block, shared) for block in scores.to_delayed().ravel()]
    while len(sums) > 1:
        sums = [functools.reduce(operator.add, sums[start : start + 4]) for start in range(0, len(sums), 4)]
    return sums[0].compute()  # type: ignore[no-any-return]
