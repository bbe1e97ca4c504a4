"""Fusing several methods' distances into one, with all that is fitted held out by subject.

Subjects are dealt into folds. A pair is fused with parameters fitted on the folds that hold neither
of its subjects. A pair within one fold gives up the next fold as well: otherwise genuine pairs, which
never span folds, would get models fitted on more data than impostor pairs do.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from physid_dask.digest import digest
from physid_dask.errors import InputError
from physid_dask.evaluation.counts import count, thresholds_from
from physid_dask.evaluation.logistic import fit_logistic
from physid_dask.evaluation.verification import Verification

FEWEST_SUBJECTS = 4


class Fusion(BaseModel):
    """Each setting is described in docs/fusion.md."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: str = Field("fused", pattern=r"^[A-Za-z][\w-]*$")
    methods: list[str] = []
    normalise: Literal["z-score", "min-max", "z-norm", "t-norm", "none"] = "z-score"
    rule: Literal["sum", "weighted", "logistic"] = "sum"
    weights: list[Annotated[float, Field(ge=0)]] | None = None
    select: Literal["all", "sffs"] = "all"
    folds: int = Field(5, ge=FEWEST_SUBJECTS, le=10)
    in_sample: bool = False

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights is not None and not (
            self.rule == "weighted" and any(self.weights) and len(self.weights) == len(self.methods)
        ):
            raise ValueError('weights go with rule = "weighted": one for each of methods, and not all zero')
        return self

    @property
    def uses_cohort(self) -> bool:
        return self.normalise in ("z-norm", "t-norm")

    @property
    def fits_weights(self) -> bool:
        by_rule = self.rule == "logistic" or (self.rule == "weighted" and not self.weights)
        return by_rule or self.select == "sffs" or self.normalise in ("z-score", "min-max")

    @property
    def is_held_out(self) -> bool:
        return not self.in_sample and (self.fits_weights or self.uses_cohort)


def deal_folds(subjects: Sequence[str], fusion: Fusion) -> tuple[np.ndarray, np.ndarray]:
    """Each subject's fold, and for each two folds the folds that may be fitted on: (fold, fold, fold)."""
    if not fusion.is_held_out:
        return np.zeros(len(subjects), np.int32), np.ones((1, 1, 1), bool)
    if len(subjects) < FEWEST_SUBJECTS:
        raise InputError(
            f"fusion {fusion.name} is fitted on other subjects than it scores, which takes "
            f"{FEWEST_SUBJECTS} subjects, not {len(subjects)}"
        )
    folds = min(fusion.folds, len(subjects))
    # By a hash of the name, since neighbouring names often share a batch or a site.
    fold = np.argsort(np.argsort([digest(subject) for subject in subjects])) % folds
    first, second, other = np.ogrid[:folds, :folds, :folds]
    return fold.astype(np.int32), (other != first) & (
        other != np.where(first == second, (first + 1) % folds, second)
    )


class Examples(NamedTuple):
    """Pairs to fit on."""

    scores: np.ndarray
    """(method, pair)"""
    genuine: np.ndarray
    folds: np.ndarray
    """(2, pair)"""


def fit_weights(examples: Examples, allowed: np.ndarray, fusion: Fusion) -> np.ndarray:
    """For each two folds, a weight for each method followed by an offset."""
    models: dict[bytes, np.ndarray] = {}
    scored = np.isfinite(examples.scores).all(axis=0)
    for folds in allowed.reshape(-1, allowed.shape[-1]):
        if folds.tobytes() not in models:
            chosen = scored & folds[examples.folds].all(axis=0)
            models[folds.tobytes()] = _fit(
                examples.scores[:, chosen].astype(np.float64), examples.genuine[chosen], fusion
            )
    return np.array([[models[folds.tobytes()] for folds in row] for row in allowed])


def _fit(scores: np.ndarray, genuine: np.ndarray, fusion: Fusion) -> np.ndarray:
    methods = len(scores)
    needs_labels = (
        fusion.select == "sffs"
        or fusion.rule == "logistic"
        or (fusion.rule == "weighted" and not fusion.weights)
    )
    if fusion.fits_weights and (genuine.all() or (needs_labels and not genuine.any())):
        raise InputError(f"fusion {fusion.name} has too few subjects with scored pairs to be fitted on")
    offset, scale = np.zeros(methods), np.ones(methods)
    if fusion.normalise == "min-max":
        offset, scale = scores.min(axis=1), np.ptp(scores, axis=1)
    elif fusion.normalise == "z-score":
        offset, scale = scores[:, ~genuine].mean(axis=1), scores[:, ~genuine].std(axis=1)
    scale[scale == 0] = 1
    scores = (scores - offset[:, None]) / scale[:, None]
    shares = np.array(fusion.weights or [1.0] * methods)
    if fusion.rule == "weighted" and not fusion.weights:
        shares = np.array([1 / max(_error(row, genuine)[0], 0.5 / genuine.sum()) for row in scores])

    def weigh(chosen: Sequence[int]) -> np.ndarray:
        model, rows = np.zeros(methods + 1), list(chosen)
        if fusion.rule == "logistic":
            model[[*rows, -1]] = -fit_logistic(scores[rows].T, genuine)
        elif shares[rows].any():
            model[rows] = shares[rows] / shares[rows].sum()
        return model

    chosen = list(range(methods))
    if fusion.select == "sffs":
        chosen = floating_search(methods, lambda subset: _error(weigh(subset)[:-1] @ scores, genuine))
    model = weigh(chosen)
    return np.append(model[:-1] / scale, model[-1] - model[:-1] @ (offset / scale))


def _error(scores: np.ndarray, genuine: np.ndarray) -> tuple[float, float]:
    """The EER; d' decides between equals, which are common where few pairs err."""
    thresholds = thresholds_from(scores[genuine])
    rates = Verification(thresholds, count(scores[genuine], thresholds), count(scores[~genuine], thresholds))
    return float(rates.eer or 0), -(rates.d_prime or 0)


def floating_search(items: int, cost: Callable[[Sequence[int]], tuple[float, ...]]) -> list[int]:
    """SFFS: add the best item, then drop items for as long as that beats the best set of its size."""
    costs: dict[frozenset[int], tuple[float, ...]] = {}

    def cost_of(subset: frozenset[int]) -> tuple[float, ...]:
        if subset not in costs:
            costs[subset] = cost(sorted(subset))
        return costs[subset]

    best: dict[int, frozenset[int]] = {}
    current: frozenset[int] = frozenset()
    while len(current) < items:
        current = min((current | {item} for item in range(items) if item not in current), key=cost_of)
        current = best[len(current)] = min(best.get(len(current), current), current, key=cost_of)
        while len(current) > 2:
            smaller = min((current - {item} for item in sorted(current)), key=cost_of)
            if cost_of(smaller) >= cost_of(best[len(smaller)]):
                break
            current = best[len(smaller)] = smaller
    return sorted(min(best.values(), key=cost_of))


def cohort_sums(scores: np.ndarray, impostor: np.ndarray, cohort_folds: np.ndarray, folds: int) -> np.ndarray:
    """The count, sum and sum of squares of each row's impostor scores by fold: (3, method, row, fold)."""
    counted = impostor & np.isfinite(scores)
    values = np.where(counted, scores, 0).astype(np.float64)
    return np.stack([counted, values, values**2]) @ np.eye(folds)[cohort_folds]


def cohort_statistics(sums: np.ndarray, own_folds: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each sample's cohort mean and deviation when paired with each fold: (2, method, sample, fold)."""
    size, total, squares = np.einsum("kmsc,sfc->kmsf", sums, allowed[own_folds].astype(float))
    size = np.where(size > 1, size, np.nan)
    deviation = np.sqrt(np.maximum(squares / size - (total / size) ** 2, 0))
    return np.stack([total / size, np.where(deviation > 0, deviation, np.nan)])


def fuse(
    scores: np.ndarray, weights: np.ndarray, probe_folds: np.ndarray, reference_folds: np.ndarray
) -> np.ndarray:
    """(method, probe, reference) to (probe, reference). A pair needs a score from each method that counts."""
    fused = np.empty(scores.shape[1:], np.float32)
    for fold in np.unique(probe_folds):
        rows, model = probe_folds == fold, weights[fold, reference_folds].T
        terms = (
            np.where(weight != 0, layer[rows], 0) * weight
            for layer, weight in zip(scores, model, strict=False)
        )
        fused[rows] = sum(terms) + model[-1]
    return fused
