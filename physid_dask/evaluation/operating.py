"""A threshold chosen on development scores and applied to evaluation scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from physid_dask.errors import InputError
from physid_dask.evaluation.verification import Verification


class OperatingPoint(NamedTuple):
    """The errors in the evaluation set. A threshold of minus infinity accepts nothing."""

    threshold: float
    fmr: float
    fnmr: float
    hter: float
    false_matches: int
    false_non_matches: int


@dataclass(frozen=True)
class Transfer:
    development: Verification
    evaluation: Verification
    """Counted at the thresholds of `development`."""

    def __post_init__(self) -> None:
        for name, rates in vars(self).items():
            if not (rates.genuine and rates.impostor):
                raise InputError(f"the {name} set has no {'impostor' if rates.genuine else 'genuine'} pair")

    def at_eer(self) -> OperatingPoint:
        threshold = self.development.threshold
        return self._point(
            -1 if threshold is None else int(self.development.thresholds.searchsorted(threshold))
        )

    def at_fmr(self, fmr: float) -> OperatingPoint:
        """The highest threshold that keeps to this rate in the development set."""
        if self.development.fnmr_at_fmr(fmr) is None:
            raise InputError(f"{self.development.impostor:,} impostor pairs cannot set an FMR of {fmr}")
        return self._point(int(np.searchsorted(self.development.fmr, fmr, "right")) - 1)

    def at_weight(self, weight: float) -> OperatingPoint:
        """Where weight x FMR + (1 - weight) x FNMR is lowest; of several such, where their sum is."""
        if not 0 <= weight <= 1:
            raise InputError(f"a weight lies between 0 and 1, not at {weight}")
        fmr, fnmr = np.append(0, self.development.fmr), np.append(1, self.development.fnmr)
        cost = weight * fmr + (1 - weight) * fnmr
        total = np.where(cost <= cost.min() + 1e-14, fmr + fnmr, np.inf)
        return self._point(int(np.argmax(total <= total.min() + 1e-14)) - 1)

    def _point(self, index: int) -> OperatingPoint:
        rates = self.evaluation
        threshold, matches, accepted = (
            (rates.thresholds[index], rates.impostor_counts.up_to[index], rates.genuine_counts.up_to[index])
            if index >= 0
            else (-np.inf, 0, 0)
        )
        matches, misses = int(matches), rates.genuine - int(accepted)
        fmr, fnmr = matches / rates.impostor, misses / rates.genuine
        return OperatingPoint(float(threshold), fmr, fnmr, (fmr + fnmr) / 2, matches, misses)
