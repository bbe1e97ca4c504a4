"""Confidence intervals from resampling subjects, since the scores of one subject are not independent.

Each replicate gives every subject an exponential weight (the Bayesian bootstrap). A genuine pair or a
probe takes its subject's weight. The weights of impostor pairs are summed up by one factor on the odds
of a false match near each rate, which is right to first order and needs only counts per subject.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from physid_dask.evaluation.counts import Counts
from physid_dask.evaluation.verification import REPORTED_FMRS, Verification

LEVEL = 0.95
REPLICATES = 2000
MOST_UNITS = 1024
"""More subjects are resampled in this many random groups, which are as independent as subjects are."""
FEW_SUBJECTS = 10
TARGETS = (None, *REPORTED_FMRS)
"""The false match rate of each verification rate; None for the EER."""
RATES = ("eer", *(f"fnmr_at_fmr_{fmr}" for fmr in REPORTED_FMRS), "rank1")


def pivots(thresholds: np.ndarray, impostors: Counts, eer: float | None) -> np.ndarray:
    """For each of TARGETS, a distance that accepts about that share of the impostor pairs."""
    distances = np.concatenate([thresholds, impostors.histogram.edges[1:]])
    accepted = np.concatenate([impostors.up_to, np.cumsum(impostors.histogram.counts)])
    wanted = [min(max((fmr or eer or 0) * impostors.total, 1), impostors.scored) for fmr in TARGETS]
    largest = np.finfo(np.float32).max
    return np.array([distances[accepted >= least].min(initial=largest) for least in wanted], np.float32)


@dataclass(frozen=True)
class Evidence:
    """What each subject contributed to one method's rates."""

    verification: Verification
    genuine_subject: np.ndarray
    genuine_score: np.ndarray
    impostors: np.ndarray
    """(1 + pivot, subject): the impostor pairs that it is part of, then those accepted at each pivot."""
    probe_subject: np.ndarray
    """Of the probes that have a mate."""
    identified: np.ndarray
    sole_rivals: np.ndarray
    """For each probe of rank 2, the subject that beat its mate."""

    def estimates(self) -> list[float | None]:
        """In the order of RATES."""
        return [
            self.verification.eer,
            *map(self.verification.fnmr_at_fmr, REPORTED_FMRS),
            float(self.identified.mean()) if len(self.identified) else None,
        ]

    @property
    def mated_subjects(self) -> int:
        return len(np.unique(self.genuine_subject))


class Resampling:
    """Replicates of the rates. The same subjects and seed give the same weights, whatever the method."""

    def __init__(self, evidence: Evidence, seed: int = 0, *, unseen_subject: bool = True) -> None:
        """With `unseen_subject`, one more subject fails every time in half the replicates, else never.

        For one trial a subject that is the mid-p binomial interval. It keeps an interval honest when
        errors are few or none, where resampling alone can only repeat what it saw.
        """
        self._evidence, random = evidence, np.random.default_rng(seed)
        takes_part = evidence.impostors[0] > 0
        takes_part[evidence.genuine_subject] = True
        subjects = int(takes_part.sum())
        self._unit = np.zeros(len(takes_part), np.intp)
        self._unit[takes_part] = random.permutation(subjects) % MOST_UNITS
        self._weights = random.standard_exponential((REPLICATES, min(subjects, MOST_UNITS)))
        # Quantiles rather than draws, to take most of the chance out of the bound for no error.
        quantiles = -np.log1p(-(np.arange(REPLICATES) // 2 + 0.5) / (REPLICATES // 2))
        self._unseen_weight = quantiles[:, None] * unseen_subject
        self._unseen_fails = np.arange(REPLICATES)[:, None] % 2

    def replicates(self) -> list[np.ndarray | None]:
        """In the order of RATES."""
        evidence = self._evidence
        *verified, rank1 = evidence.estimates()
        found = [None if rate is None else self._fnmr(index) for index, rate in enumerate(verified)]
        if rank1 is None:
            return [*found, None]
        missed = self._errors(evidence.probe_subject, 1 - evidence.identified, 1)[:, 0]
        # The gallery is a sample too: without its one rival, a probe would have been identified.
        spoilt = np.bincount(evidence.sole_rivals, minlength=len(self._unit)) / len(evidence.identified)
        return [*found, 1 - missed - self._weighted(spoilt, unseen=True) + spoilt.sum()]

    def _weighted(self, amounts: np.ndarray, *, unseen: bool) -> np.ndarray:
        """Each replicate's sum over subjects. A failing unseen subject adds as much as the worst did."""
        by_unit = np.bincount(self._unit, amounts, self._weights.shape[1])
        extra = unseen * amounts.max() * (self._unseen_weight * self._unseen_fails)[:, 0]
        return np.asarray(self._weights @ by_unit / self._weights.mean(axis=1) + extra)

    def _errors(self, subject: np.ndarray, failures: np.ndarray, steps: int) -> np.ndarray:
        """(replicate, step): the share of trials that fail, when each fails its first `failures` steps."""
        units = self._weights.shape[1]
        cells = np.bincount(self._unit[subject] * (steps + 1) + failures, minlength=units * (steps + 1))
        weighted = self._weights @ np.cumsum(cells.reshape(units, -1)[:, ::-1], axis=1, dtype=float)[:, ::-1]
        trials = np.bincount(subject).astype(float)
        unseen = self._unseen_weight * (trials @ trials / trials.sum())
        return np.asarray((weighted[:, 1:] + unseen * self._unseen_fails) / (weighted[:, :1] + unseen))

    def _odds_factor(self, pivot: int) -> np.ndarray:
        pairs, accepted = self._evidence.impostors[[0, 1 + pivot]]
        if not 0 < accepted.sum() < pairs.sum():
            return np.ones((REPLICATES, 1))
        matches = self._weighted(accepted / accepted.sum(), unseen=True)
        rest = self._weighted((pairs - accepted) / (pairs - accepted).sum(), unseen=False)
        return np.asarray(matches / rest)[:, None] ** 2  # a pair has two subjects

    def _fnmr(self, pivot: int) -> np.ndarray:
        """Where each replicate's curve meets the target."""
        evidence, target = self._evidence, TARGETS[pivot]
        fmr, fnmr = evidence.verification.curve
        # Every corner near the crossing, and ever fewer further off.
        reach = np.geomspace(1, len(fmr), 64).round().astype(int)
        centre = np.argmax(fmr >= (target or fnmr))
        corners = np.unique(np.clip(centre + np.concatenate([-reach, [0], reach]), 0, len(fmr) - 1))
        accepted_at = 2 * np.searchsorted(evidence.verification.thresholds, evidence.genuine_score) + 2
        errors = self._errors(evidence.genuine_subject, np.searchsorted(corners, accepted_at), len(corners))
        errors[:, -1] = 0  # the curve ends by accepting everything
        matches = self._odds_factor(pivot) * fmr[corners]
        gap = matches / (matches + (1 - fmr[corners])) - (target or errors)
        rows, after = np.arange(REPLICATES), np.argmax(gap > 0, axis=1)
        share = gap[rows, after - 1] / (gap[rows, after - 1] - gap[rows, after])
        if target:
            share *= corners[after] - corners[after - 1] > 1  # a target FMR is never exceeded
        return np.asarray((1 - share) * errors[rows, after - 1] + share * errors[rows, after])


def intervals(evidence: Evidence) -> dict[str, Any]:
    """As a method's summary holds them."""
    estimates = evidence.estimates()
    eer, *fnmrs, rank1 = (
        None if rate is None or replicates is None else _interval(rate, replicates)
        for rate, replicates in zip(estimates, Resampling(evidence).replicates(), strict=True)
    )
    subjects, notes = evidence.mated_subjects, []
    if 0 < subjects < FEW_SUBJECTS:
        notes.append(f"Only {subjects} of the subjects can be resampled, so the intervals are rough.")
    pairs = np.bincount(evidence.genuine_subject).astype(float)
    if subjects and (equal := round(pairs.sum() ** 2 / (pairs @ pairs))) < subjects / 2:
        notes.append(
            f"A few subjects have most of the genuine pairs, so the intervals are as wide as for {equal:,} "
            "subjects of equal size."
        )
    elif 0 in estimates[:-1] or estimates[-1] == 1:
        notes.append(
            f"Where no error was observed, the bound follows from the number of subjects ({subjects:,})."
        )
    # More samples of the same few subjects cannot show how rare a false match is among others.
    subject_pairs = math.comb(int(np.count_nonzero(evidence.impostors[0])), 2)
    for fmr, interval in zip(REPORTED_FMRS, fnmrs, strict=True):
        if interval and subject_pairs * fmr < 1:
            interval[1] = 1.0
            notes.append(f"Too few subjects to bound the FNMR at an FMR of {fmr:.1%} from above.")
    return {
        "level": LEVEL,
        "eer": eer,
        "fnmr_at_fmr": dict(zip(map(str, REPORTED_FMRS), fnmrs, strict=True)),
        "rank1": rank1,
        "note": " ".join(notes) or None,
    }


def _interval(estimate: float, replicates: np.ndarray) -> list[float]:
    ends = np.quantile(replicates, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).clip(0, 1)
    low, high = (float(f"{end:.6g}") for end in ends)
    return [min(low, estimate), max(high, estimate)]


class Difference(NamedTuple):
    """Of one rate between two methods. The p-value is two-sided."""

    value: float = np.nan
    against: float = np.nan
    difference: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan


def differences(first: Evidence, second: Evidence, seed: int) -> list[Difference]:
    """For each of RATES: a t-test whose standard error comes from resampling both methods alike."""
    from scipy.special import stdtr, stdtrit

    subjects, found = first.mated_subjects, []
    replicates = [Resampling(side, seed, unseen_subject=False).replicates() for side in (first, second)]
    for value, against, ours, theirs in zip(first.estimates(), second.estimates(), *replicates, strict=True):
        if value is None or against is None:
            found.append(Difference())
            continue
        gap, spread = value - against, float(np.std(ours - theirs))
        # No test of n subjects can be surer than all of them agreeing.
        p_value = 2.0 ** (1 - subjects)
        if spread > 1e-9 and subjects > 1:
            spread *= np.sqrt((subjects + 1) / (subjects - 1))  # the weights understate the variance by this
            p_value = max(p_value, 2 * stdtr(subjects - 1, -abs(gap) / spread))
            margin = spread * stdtrit(subjects - 1, (1 + LEVEL) / 2)
        else:
            p_value = p_value if gap else 1.0
            margin = (1 + abs(gap)) * (1 - (1 - LEVEL) ** (1 / subjects))
        found.append(Difference(value, against, gap, max(gap - margin, -1), min(gap + margin, 1), p_value))
    return found
