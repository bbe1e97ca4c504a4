"""Verification rates. A pair is accepted when its distance is at or below the threshold."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from physid_dask.errors import InputError
from physid_dask.evaluation.counts import Counts, Moments
from physid_dask.evaluation.histogram import Histogram

REPORTED_FMRS = (0.01, 0.001)


@dataclass(frozen=True, repr=False)
class Verification:
    """Both kinds of pair, counted at each distinct genuine score. A rate that cannot be had is None."""

    thresholds: np.ndarray
    genuine_counts: Counts
    impostor_counts: Counts

    @property
    def genuine(self) -> int:
        return self.genuine_counts.total

    @property
    def impostor(self) -> int:
        return self.impostor_counts.total

    @property
    def fmr(self) -> np.ndarray:
        """The false match rate at each of `thresholds`."""
        return self.impostor_counts.up_to / (self.impostor or np.nan)

    @property
    def fnmr(self) -> np.ndarray:
        """The false non-match rate at each of `thresholds`."""
        return (self.genuine - self.genuine_counts.up_to) / (self.genuine or np.nan)

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """FMR and FNMR at the corners of the ROC and DET curves, to be joined by straight lines."""
        genuine, impostor = (
            np.concatenate(
                [[0], np.column_stack([counts.below, counts.up_to]).ravel(), [counts.scored, counts.total]]
            )
            for counts in (self.genuine_counts, self.impostor_counts)
        )
        return impostor / (self.impostor or np.nan), (self.genuine - genuine) / (self.genuine or np.nan)

    @property
    def eer(self) -> float | None:
        """Where the curve crosses FMR = FNMR."""
        if not (self.genuine and self.impostor):
            return None
        fmr, fnmr = self.curve
        gap = fmr - fnmr
        after = int(np.argmax(gap >= 0))
        if fnmr[after] == fnmr[after - 1]:
            return float(fnmr[after])
        return float(np.interp(0, gap[after - 1 : after + 1], fmr[after - 1 : after + 1]))

    @cached_property
    def _nearest(self) -> int | None:
        if not (len(self.thresholds) and self.impostor):
            return None
        return int(np.argmin(np.abs(self.fmr - self.fnmr)))

    @property
    def threshold(self) -> float | None:
        """The genuine score at which FMR and FNMR are closest."""
        return None if self._nearest is None else float(self.thresholds[self._nearest])

    @property
    def false_matches(self) -> int | None:
        """Impostor pairs accepted at `threshold`."""
        return None if self._nearest is None else int(self.impostor_counts.up_to[self._nearest])

    @property
    def false_non_matches(self) -> int | None:
        """Genuine pairs rejected at `threshold`."""
        return None if self._nearest is None else self.genuine - int(self.genuine_counts.up_to[self._nearest])

    def fnmr_at_fmr(self, fmr: float) -> float | None:
        """The lowest FNMR whose FMR does not exceed `fmr`; None with too few impostor pairs to tell."""
        allowed = _allowed(fmr, self.impostor)
        return self._fnmr_allowing(allowed) if allowed and self.genuine else None

    def threshold_at_fmr(self, fmr: float) -> float | None:
        """The lowest threshold that gives `fnmr_at_fmr`; None also where that accepts no genuine pair."""
        allowed = _allowed(fmr, self.impostor)
        within = int(np.searchsorted(self.impostor_counts.up_to, allowed, "right"))
        return float(self.thresholds[within - 1]) if allowed and within else None

    def fmr_at_fnmr(self, fnmr: float) -> float | None:
        """The lowest FMR whose FNMR does not exceed `fnmr`; None with too few genuine pairs to tell."""
        if not ((allowed := _allowed(fnmr, self.genuine)) and self.impostor):
            return None
        false_matches, false_non_matches = self.curve
        return (
            float(false_matches[np.argmax(false_non_matches <= allowed / self.genuine)])
            if allowed < self.genuine
            else 0.0
        )

    def operating_points(self) -> dict[str, np.ndarray]:
        """Further measures of the decision at each of `thresholds`."""
        hits, false = (counts.up_to.astype(float) for counts in (self.genuine_counts, self.impostor_counts))
        accepted, pairs = hits + false, self.genuine + self.impostor
        youden = 1 - self.fmr - self.fnmr
        with np.errstate(divide="ignore", invalid="ignore"):
            matthews = youden * np.sqrt(float(self.genuine * self.impostor) / (accepted * (pairs - accepted)))
        return {
            "hter": (self.fmr + self.fnmr) / 2,
            "youden": youden,
            "matthews": np.where(accepted < pairs, matthews, 0),
            "precision": hits / accepted,
            "recall": 1 - self.fnmr,
            "f_measure": 2 * hits / (accepted + self.genuine),
        }

    def hull_steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps of the ROC curve's convex hull: their length in both rates, and their genuine share."""
        from scipy.optimize import isotonic_regression

        impostor, genuine = np.abs(np.diff(self.curve))
        genuine, mass = (part[genuine + impostor > 0] for part in (genuine, genuine + impostor))
        return mass, isotonic_regression(genuine / mass, weights=mass, increasing=False).x

    @property
    def convex_hull_eer(self) -> float | None:
        if not (self.genuine and self.impostor):
            return None
        mass, genuine = self.hull_steps()
        # FMR = FNMR where the steps, which add up to two, have added up to one.
        return float(np.interp(1, np.append(0, mass.cumsum()), np.append(0, (mass * (1 - genuine)).cumsum())))

    def _fnmr_allowing(self, false_matches: int) -> float:
        within = int(np.searchsorted(self.impostor_counts.up_to, false_matches, "right"))
        return float(self.fnmr[within - 1]) if within else 1.0

    @property
    def zero_fmr(self) -> float | None:
        """The lowest FNMR without a false match: the share of genuine scores that overlap the impostors."""
        return self._fnmr_allowing(0) if self.genuine and self.impostor else None

    @property
    def zero_fnmr(self) -> float | None:
        """The lowest FMR without a false non-match."""
        fmr, fnmr = self.curve
        return float(fmr[np.argmax(fnmr == 0)]) if self.genuine and self.impostor else None

    @property
    def auc(self) -> float | None:
        """The chance that a genuine pair scores lower than an impostor pair, ties counting half."""
        fmr, fnmr = self.curve
        return float(1 - np.trapezoid(fnmr, fmr)) if self.genuine and self.impostor else None

    @property
    def d_prime(self) -> float | None:
        """The gap between the means of the scored pairs, over the root of their mean variance."""
        genuine, impostor = self.genuine_counts.moments, self.impostor_counts.moments
        if not (genuine.size and impostor.size):
            return None
        spread = math.sqrt((genuine.squares / genuine.size + impostor.squares / impostor.size) / 2)
        return (
            _settled((impostor.mean - genuine.mean) / spread) if spread > 1e-12 * abs(genuine.mean) else None
        )

    @property
    def overlap(self) -> float | None:
        """The area that the two distributions share, on a histogram of at most 64 bins."""
        genuine, impostor = self.genuine_counts, self.impostor_counts
        if not (genuine.scored and impostor.scored):
            return None
        both = genuine.histogram + impostor.histogram
        starts = np.arange(0, len(both.counts), math.ceil(len(both.counts) / 64))
        shares = [
            np.add.reduceat(counts.histogram.on_grid_of(both), starts) / counts.scored
            for counts in (genuine, impostor)
        ]
        # A far outlier squeezes both kinds into one bin, where the curve shows that they are apart.
        shared, at_most = float(np.minimum(*shares).sum()), float(np.add(*self.curve).min())
        return None if shared > at_most + 0.1 else shared

    @property
    def scored_only(self) -> "Verification":
        """The same rates with the pairs that have no score left out rather than rejected."""
        both = (self.genuine_counts, self.impostor_counts)
        return Verification(self.thresholds, *(replace(counts, total=counts.scored) for counts in both))

    def summary(self) -> dict[str, Any]:
        """The headline figures, as JSON holds them."""
        return {
            **self._rates(),
            **{name: getattr(self, name) for name in ("zero_fmr", "zero_fnmr", "auc", "d_prime", "overlap")},
            **_mean_and_deviation("genuine", self.genuine_counts.moments),
            **_mean_and_deviation("impostor", self.impostor_counts.moments),
            "unscored_genuine": self.genuine - self.genuine_counts.scored,
            "unscored_impostor": self.impostor - self.impostor_counts.scored,
            "scored_only": self.scored_only._rates(),
        }

    def _rates(self) -> dict[str, Any]:
        names = ("eer", "threshold", "false_matches", "false_non_matches", "genuine", "impostor")
        rates = {name: getattr(self, name) for name in names}
        return rates | {"fnmr_at_fmr": {str(fmr): self.fnmr_at_fmr(fmr) for fmr in REPORTED_FMRS}}

    def __repr__(self) -> str:
        return f"Verification({', '.join(f'{name}={value}' for name, value in self._rates().items())})"


def stored_verification(read: Callable[[str], np.ndarray], summary: dict[str, Any]) -> Verification:
    """From a `metrics` group, whose arrays `read` gives by name."""
    accepted, centres = read("genuine_accepted"), read("distance")
    genuine, impostor = (
        Histogram.at_centres(centres, read(f"{kind}_histogram")) for kind in ("genuine", "impostor")
    )
    return Verification(
        read("threshold"),
        Counts(np.concatenate([[0], accepted])[:-1], accepted, summary["genuine"], genuine),
        Counts(read("impostors_below"), read("impostors_accepted"), summary["impostor"], impostor),
    )


def _allowed(rate: float, pairs: int) -> int:
    if not 0 <= rate <= 1:
        raise InputError(f"an error rate lies between 0 and 1, not at {rate}")
    return int(Fraction(str(rate)) * pairs)  # in floats, 0.29 * 100 is under 29


def _mean_and_deviation(kind: str, moments: Moments) -> dict[str, float | None]:
    size, mean, squares = moments
    return {
        f"{kind}_mean": _settled(mean) if size else None,
        f"{kind}_std": _settled(math.sqrt(squares / size)) if size else None,
    }


def _settled(value: float) -> float | None:
    """Without the last digits, which depend on the order in which blocks were added."""
    return float(f"{value:.9g}") if math.isfinite(value) else None
