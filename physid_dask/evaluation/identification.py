"""Identification rates. Rank is over subjects, each by its best reference, and ties lose."""

import math
from fractions import Fraction

import numpy as np

from physid_dask.errors import InputError


def ranks(rivals: np.ndarray, mate_score: np.ndarray, has_mate: np.ndarray) -> np.ndarray:
    """Each probe's rank: NaN without a mate, infinity where no mate has a score."""
    return np.where(has_mate, np.where(mate_score < np.inf, rivals + 1.0, np.inf), np.nan)


def cmc(probe_ranks: np.ndarray, length: int) -> np.ndarray:
    """The share of mated probes identified within rank 1, 2, ..., `length`."""
    mated = np.sort(probe_ranks[~np.isnan(probe_ranks)])
    return np.searchsorted(mated, np.arange(1, length + 1), "right") / (len(mated) or np.nan)


def open_set_limit(best_impostor: np.ndarray, fpir: float) -> tuple[float, float]:
    """The distance that a match must stay under, and the false-positive identification rate it holds to.

    `best_impostor` is each probe's best score against other subjects: what it would have scored had it
    not been enrolled. A new stranger falls under the k-th lowest of n such scores with chance k / (n + 1).
    Where even k = 1 exceeds `fpir`, that strictest limit and its rate are returned.
    """
    if not 0 < fpir < 1:
        raise InputError(f"the false-positive rate must lie between 0 and 1, not at {fpir}")
    scores = np.sort(best_impostor[best_impostor < np.inf])
    if not len(scores):
        raise InputError("the store holds no impostor score to set a threshold by")
    place = max(1, math.floor(Fraction(str(fpir)) * (len(scores) + 1)))
    return float(scores[place - 1]), place / (len(scores) + 1)
