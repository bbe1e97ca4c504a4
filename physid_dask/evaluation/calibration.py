"""Distances as likelihood ratios, and what those cost (Cllr, in bits). Only scored pairs take part."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from physid_dask.errors import InputError
from physid_dask.evaluation.verification import Verification

Summand = Callable[[np.ndarray], np.ndarray]
SumOverImpostors = Callable[[Summand], np.ndarray]
"""Adds up a function of blocks of scored impostor pairs, wherever they lie."""


class Calibration(NamedTuple):
    """The natural logarithm of the likelihood ratio is `offset + slope * distance`."""

    offset: float = 0.0
    slope: float = -1.0

    def __call__(self, distances: Any) -> Any:
        return self.offset + np.multiply(np.float64(self.slope), distances)


def add_up(summand: Summand, blocks: Iterable[np.ndarray]) -> np.ndarray:
    return sum(map(summand, blocks), summand(np.zeros(0)))


def _softplus(values: np.ndarray) -> np.ndarray:
    """As `np.logaddexp(0, values)`, in functions that NumPy vectorises."""
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))


def _cost(calibration: Calibration, sign: int, scores: np.ndarray) -> np.ndarray:
    return np.array([_softplus(sign * calibration(scores)).sum() / math.log(2), len(scores)])


def costs(calibration: Calibration, genuine: np.ndarray, impostors: SumOverImpostors) -> np.ndarray:
    """For genuine and impostor pairs, the sum of their costs and their number. Those of folds add up."""
    return np.array(
        [_cost(calibration, -1, genuine[genuine < np.inf]), impostors(partial(_cost, calibration, 1))]
    )


def cllr(summed: np.ndarray) -> float | None:
    return float(np.mean(summed[:, 0] / summed[:, 1])) if summed[:, 1].all() else None


def min_cllr(rates: Verification) -> float | None:
    """Cllr after the best monotonic calibration, which the convex hull of the ROC curve gives."""
    rates = rates.scored_only
    if not (rates.genuine and rates.impostor):
        return None
    mass, posterior = rates.hull_steps()
    entropy = sum(-share * np.log2(np.where(share > 0, share, 1)) for share in (posterior, 1 - posterior))
    return float(mass @ entropy / 2)


def _terms(
    line: np.ndarray, centre: float, scale: float, target: float, scores: np.ndarray, weights: Any = 1.0
) -> np.ndarray:
    """The cross-entropy, its two derivatives and three second derivatives, summed over `scores`."""
    x = (scores.astype(float) - centre) / scale
    logit = line[0] + line[1] * x
    softplus = _softplus(logit)
    chance = np.exp(logit - softplus)
    slope, bend = weights * (chance - target), weights * chance * (1 - chance)
    loss = np.sum(weights * (softplus - target * logit))
    return np.array([loss, slope.sum(), slope @ x, bend.sum(), bend @ x, bend @ x**2])


def _newton(terms: Callable[[np.ndarray], np.ndarray], line: np.ndarray) -> np.ndarray:
    found = terms(line)
    for _ in range(100):
        step = np.linalg.lstsq(found[[[3, 4], [4, 5]]], found[1:3])[0]
        if step @ found[1:3] < 1e-9 * found[0]:
            return np.asarray(line - step)
        while (tried := terms(line - step))[0] > found[0] * (1 + 1e-12):
            step /= 2
        line, found = line - step, tried
    return line


def fit_calibration(rates: Verification, genuine: np.ndarray, impostors: SumOverImpostors) -> Calibration:
    """Logistic regression in which both kinds of pair weigh the same.

    The targets are Platt's, (n + 1) / (n + 2) and 1 / (n + 2), so that perfect separation has a finite fit.
    """
    genuine, counts = genuine[genuine < np.inf], rates.impostor_counts
    if not (len(genuine) and counts.scored):
        raise InputError("a calibration needs both genuine and impostor pairs with a score")
    size, centre, squares = rates.genuine_counts.moments.joined(counts.moments)
    if not math.isfinite(scale := math.sqrt(squares / size)):
        raise InputError("a calibration needs finite scores")
    if scale <= 1e-12 * abs(centre):
        return Calibration(0.0, 0.0)
    middles = (counts.histogram.edges[1:] + counts.histogram.edges[:-1]) / 2

    def terms(over: SumOverImpostors, line: np.ndarray) -> np.ndarray:
        own = _terms(line, centre, scale, 1 - 1 / (len(genuine) + 2), genuine) / len(genuine)
        others = over(partial(_terms, line, centre, scale, 1 / (counts.scored + 2))) / counts.scored
        return np.asarray(own + others)

    def over_histogram(summand: Any) -> Any:
        return summand(middles, counts.histogram.counts)

    # The histogram gets so close that the scores themselves are read only once or twice.
    start = _newton(partial(terms, over_histogram), np.zeros(2))
    offset, slope = _newton(partial(terms, impostors), start).tolist()
    return Calibration(offset - slope * centre / scale, slope / scale)
