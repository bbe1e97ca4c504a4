"""A histogram that blocks can add to in any order, without knowing the range of the scores."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from physid_dask.kernels.devices import Array, module_of, to_host

MOST_BINS = 1024


@dataclass(frozen=True)
class Histogram:
    """Bins of width `2 ** exponent`, the first starting at `start` widths from zero.

    The width is the finest power of two that spans the scores in MOST_BINS, so any two histograms
    have a common grid and their sum does not depend on how the scores were split.
    """

    exponent: int = 0
    start: int = 0
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of_sorted(cls, scores: Array) -> Self:
        if not len(scores):
            return cls()
        xp = module_of(scores)
        low, high = (min(max(float(scores[end]), -1e38), 1e38) for end in (0, -1))
        # No finer than float32 resolves, so that every edge is exact in the scores' own type.
        exponent = math.frexp(max(abs(low), abs(high), 1e-30))[1] - 23
        while high // 2.0**exponent - low // 2.0**exponent >= MOST_BINS:
            exponent += 1
        start, last = int(low // 2.0**exponent), int(high // 2.0**exponent)
        inner_edges = xp.asarray(np.arange(start + 1, last + 1) * 2.0**exponent, scores.dtype)
        return cls(
            exponent,
            start,
            np.diff(to_host(xp.searchsorted(scores, inner_edges)), prepend=0, append=len(scores)),
        )

    @classmethod
    def at_centres(cls, centres: np.ndarray, counts: np.ndarray) -> Self:
        if not len(centres):
            return cls()
        # A centre is an odd multiple of half the width.
        numerator, denominator = float(centres[0]).as_integer_ratio()
        width = 2 * (numerator & -numerator) / denominator
        return cls(int(math.log2(width)), int(centres[0] // width), counts)

    @property
    def edges(self) -> np.ndarray:
        return (self.start + np.arange(len(self.counts) + 1)) * 2.0**self.exponent

    def on_grid_of(self, wider: "Histogram") -> np.ndarray:
        """The counts in the bins of a histogram that includes this one."""
        counts = np.zeros_like(wider.counts)
        np.add.at(counts, self._bins(wider.exponent) - wider.start, self.counts)
        return counts

    def _bins(self, exponent: int) -> np.ndarray:
        return self.start + np.arange(len(self.counts)) >> min(max(exponent - self.exponent, 0), 63)

    def __add__(self, other: "Histogram") -> "Histogram":
        if not (len(self.counts) and len(other.counts)):
            return self if len(self.counts) else other
        exponent = max(self.exponent, other.exponent)
        while np.ptp(bins := np.concatenate([self._bins(exponent), other._bins(exponent)])) >= MOST_BINS:
            exponent += 1
        total = Histogram(exponent, int(bins.min()), np.zeros(np.ptp(bins) + 1, np.int64))
        return Histogram(exponent, total.start, self.on_grid_of(total) + other.on_grid_of(total))
