"""Rates from scores that you hold yourself. Scores are distances: lower is more alike."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from physid_dask.errors import InputError
from physid_dask.evaluation import calibration
from physid_dask.evaluation.calibration import Calibration
from physid_dask.evaluation.counts import count, thresholds_from
from physid_dask.evaluation.operating import OperatingPoint, Transfer
from physid_dask.evaluation.verification import Verification
from physid_dask.kernels.devices import FEW_THREADS

__all__ = [
    "Calibration",
    "OperatingPoint",
    "Verification",
    "calibrate",
    "cllr",
    "epc",
    "hter",
    "min_cllr",
    "verification",
]

BLOCK = 2**19
Scores = tuple[Any, Any]
"""Genuine and impostor."""


def verification(genuine: Any, impostor: Any) -> Verification:
    """Exact rates from NumPy, Dask or xarray arrays of any shape. NaN is a pair without a score.

    Impostor scores are counted a block at a time, so they need not fit in memory.

    >>> rates = verification([0.1, 0.2, 0.6, 0.3], [0.5, 0.7, 0.8, 0.9])
    >>> rates.eer, rates.threshold
    (0.25, 0.3)
    """
    rates = _counted(genuine, impostor)
    if hasattr(genuine, "dims") and 2 * rates.genuine_counts.scored < rates.genuine:
        warnings.warn(
            "most genuine scores are NaN, and count as rejected; select pairs by indexing, not `where`",
            stacklevel=2,
        )
    return rates


def _transfer(development: Scores, evaluation: Scores) -> Transfer:
    fitted = _counted(*development)
    return Transfer(fitted, _counted(*evaluation, at=fitted.thresholds))


def hter(development: Scores, evaluation: Scores, fmr: float | None = None) -> OperatingPoint:
    """The errors in one (genuine, impostor) set at the threshold of another: its EER's, or that for `fmr`.

    >>> point = hter(([0.1, 0.3], [0.5, 0.7]), ([0.2, 0.4], [0.6, 0.8]))
    >>> point.threshold, point.hter
    (0.3, 0.25)
    """
    transfer = _transfer(development, evaluation)
    return transfer.at_eer() if fmr is None else transfer.at_fmr(fmr)


def epc(development: Scores, evaluation: Scores, weights: Iterable[float]) -> list[OperatingPoint]:
    """The expected performance curve: `hter` where weight x FMR + (1 - weight) x FNMR is lowest."""
    return list(map(_transfer(development, evaluation).at_weight, weights))


def calibrate(genuine: Any, impostor: Any) -> Calibration:
    """Fit a function from distances to natural log likelihood ratios, on the pairs that have a score."""
    return calibration.fit_calibration(_counted(genuine, impostor), *_scored_pairs(genuine, impostor))


def cllr(genuine: Any, impostor: Any, calibrated_by: Calibration | None = None) -> float | None:
    """The cost, in bits, of the likelihood ratios. Uncalibrated, their logarithms are the negated distances.

    >>> cllr([0.0], [0.0])
    1.0
    """
    return calibration.cllr(
        calibration.costs(calibrated_by or Calibration(), *_scored_pairs(genuine, impostor))
    )


def min_cllr(genuine: Any, impostor: Any) -> float | None:
    """Cllr after the best monotonic calibration."""
    return calibration.min_cllr(_counted(genuine, impostor))


def _as_scores(scores: Any, kind: str) -> Any:
    scores = scores.data if hasattr(scores, "dims") else scores
    if isinstance(scores, np.ma.MaskedArray):
        scores = scores.compressed()
    if hasattr(scores, "to_dask_array"):
        scores = scores.to_dask_array()
    if hasattr(scores, "dask") and np.ma.isMaskedArray(scores._meta):
        scores = scores.ravel().map_blocks(np.ma.compressed, meta=np.empty(0, scores.dtype))
    scores = scores if hasattr(scores, "dask") else np.asarray(scores)
    if scores.dtype.kind not in "buif":
        raise InputError(f"{kind} scores must be real numbers, not {scores.dtype}")
    return scores


def _counted(genuine: Any, impostor: Any, at: np.ndarray | None = None) -> Verification:
    genuine, impostor = _as_scores(genuine, "genuine"), _as_scores(impostor, "impostor")
    dtype = np.result_type(genuine.dtype, impostor.dtype, np.float32, *([] if at is None else [at.dtype]))
    genuine = np.asarray(genuine, dtype).ravel()
    thresholds = thresholds_from(genuine) if at is None else at.astype(dtype)
    step = max(BLOCK, 8 * len(thresholds))
    impostors = _add_blocks(functools.partial(count, thresholds=thresholds), impostor, step)
    return Verification(thresholds, count(genuine, thresholds), impostors)


def _scored_pairs(genuine: Any, impostor: Any) -> tuple[np.ndarray, calibration.SumOverImpostors]:
    impostor = _as_scores(impostor, "impostor")
    return np.asarray(_as_scores(genuine, "genuine"), float).ravel(), lambda summand: _add_blocks(
        lambda block: summand(block[block < np.inf]), impostor
    )


def _add_blocks(summand: Callable[[np.ndarray], Any], scores: Any, step: int = BLOCK) -> Any:
    if isinstance(scores, np.ndarray):
        flat = scores.ravel()
        with ThreadPoolExecutor(FEW_THREADS) as threads:
            parts = threads.map(summand, np.split(flat, range(step, len(flat), step)))
            return functools.reduce(operator.add, parts)
    import dask

    shared = dask.delayed([summand], traverse=False)[0]  # one copy in the graph, not one for each block
    sums = [dask.delayed(operator.call)(shared, block) for block in scores.to_delayed().ravel()]
    while len(sums) > 1:
        sums = [functools.reduce(operator.add, sums[start : start + 4]) for start in range(0, len(sums), 4)]
    return sums[0].compute()
