"""Counting impostor scores against the genuine ones, which is all that exact rates need."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from physid_dask.evaluation.histogram import Histogram
from physid_dask.kernels.devices import Array, module_of, on_gpu, to_host

CACHED_SCORES = 2**15


class Moments(NamedTuple):
    """Of the scored pairs. `squares` is the sum of squared deviations from the mean."""

    size: int = 0
    mean: float = 0.0
    squares: float = 0.0

    @staticmethod
    def of_sorted(scores: Array) -> "Moments":
        if not len(scores):
            return Moments()
        # About the median, which is near enough to the mean that no digits cancel.
        xp, size, median = module_of(scores), len(scores), float(scores[len(scores) // 2])
        total = squares = 0.0
        step = size if on_gpu(scores) else CACHED_SCORES
        for start in range(0, size, step):
            deviations = xp.subtract(scores[start : start + step], median, dtype=np.float64)
            total += float(deviations.sum())
            # BLAS would wake its threads for each piece, which takes longer than the sum.
            squares += float(
                np.einsum("i,i", deviations, deviations) if xp is np else deviations @ deviations
            )
        return Moments(size, median + total / size, max(squares - total * total / size, 0))

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / (size or 1)
        return Moments(
            size, self.mean + gap * share, self.squares + other.squares + gap * gap * self.size * share
        )


@dataclass(frozen=True)
class Counts:
    """How many scores lie below each threshold, and at or below it. Counts of blocks add up."""

    below: np.ndarray
    up_to: np.ndarray
    total: int
    histogram: Histogram
    moments: Moments = Moments()  # noqa: RUF009

    @property
    def scored(self) -> int:
        return int(self.histogram.counts.sum())

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.below + other.below,
            self.up_to + other.up_to,
            self.total + other.total,
            self.histogram + other.histogram,
            self.moments.joined(other.moments),
        )


def thresholds_from(genuine: np.ndarray) -> np.ndarray:
    """The distinct genuine scores. The ROC curve has its corners there and nowhere else."""
    return np.unique(genuine[genuine < np.inf])


class Counter:
    """Gathers `Counts` from blocks of scores, on the device that holds the thresholds."""

    def __init__(self, thresholds: Array) -> None:
        self._xp = module_of(thresholds)
        self._thresholds = thresholds
        self._below, self._up_to = self._xp.zeros((2, len(thresholds)), np.int64)
        self._total = 0
        self._histogram, self._moments = Histogram(), Moments()
        self._waiting: list[Array] = []
        self._waiting_size = 0

    def add(self, scores: Array, skip: Array = None) -> None:
        """Count `scores`, except where `skip` is true."""
        self._total += scores.size
        if skip is not None:
            self._total -= int(self._xp.count_nonzero(skip))
            scores = self._xp.where(skip, scores.dtype.type(np.nan), scores)
        self._waiting.append(scores.ravel())
        self._waiting_size += scores.size
        # Small blocks are pooled, or searching for the thresholds would cost more than sorting.
        if self._waiting_size >= 8 * len(self._thresholds):
            self._count_waiting()

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        xp = self._xp
        ordered, self._waiting, self._waiting_size = _sorted(self._waiting, self._thresholds.dtype), [], 0
        ordered = ordered[: int(xp.searchsorted(ordered, xp.asarray([np.inf], ordered.dtype))[0])]
        below = xp.searchsorted(ordered, self._thresholds, "left")
        self._below += below
        if len(ordered):
            tied = ordered[xp.minimum(below, len(ordered) - 1)] == self._thresholds
            below[tied] = xp.searchsorted(ordered, self._thresholds[tied], "right")
        self._up_to += below
        self._histogram += Histogram.of_sorted(ordered)
        self._moments = self._moments.joined(Moments.of_sorted(ordered))

    def counts(self) -> Counts:
        self._count_waiting()
        return Counts(to_host(self._below), to_host(self._up_to), self._total, self._histogram, self._moments)


def _sorted(blocks: list[Array], dtype: np.dtype) -> Array:
    if on_gpu(blocks[0]):
        from physid_dask.kernels.gpu.sorting import sort_scores

        return sort_scores(module_of(blocks[0]).concatenate(blocks) if len(blocks) > 1 else blocks[0])
    scores = np.concatenate(blocks, dtype=dtype)
    scores.sort()
    return scores


def count(scores: np.ndarray, thresholds: np.ndarray) -> Counts:
    counter = Counter(thresholds)
    counter.add(scores)
    return counter.counts()
