"""One product against all others, seen or not: a machine, its probabilities and its threshold."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from physid_dask.learning.calibration import best_threshold, fit_low_tail, fit_sigmoid, sigmoid, tail_hazard
from physid_dask.learning.search import GRIDS, Grid, search
from physid_dask.learning.splits import Fold, open_set_folds
from physid_dask.learning.svm import (
    Model,
    decide,
    fit_scaling,
    gram_of,
    machine_of,
    pairwise,
    scaled,
    solve,
    solve_one_class,
)

Classifier = Literal["linear", "rbf", "one-class", "w-svm"]
GATE = "gate_"
"""Starts the names of a W-SVM's one-class machine."""
LEAST_INCLUSION = 0.001
"""A W-SVM accepts nothing that is less likely than this to be the target's."""
USUAL_SHARE, REACH = 0.9, 1.75
"""Nor anything whose squared distance to the nearest genuine sample is REACH times that within which this
share of genuine samples find one of another group. A forgery is nearer than any product that was trained
against, so the machines alone would put it on the target's side."""


class Trained(NamedTuple):
    model: Model
    held_out: np.ndarray
    """The unaltered samples that the inner loop validated on, some of them twice."""
    probabilities: np.ndarray
    """What machines that had not seen them gave to those."""


def fit_target(
    features: np.ndarray,
    genuine: np.ndarray,
    products: np.ndarray,
    groups: np.ndarray,
    classifier: Classifier = "rbf",
    *,
    unaltered: np.ndarray | bool = True,
    standardise: bool = False,
    jaccard: bool = False,
) -> Trained:
    """Scale, search, fit and calibrate. `products` and `groups` are numbers, one for each sample.

    Samples of one group stay in the same inner fold. The genuine ones need two groups, and so do the rest.
    Samples that are not `unaltered` also count for the threshold, which leaves room for such changes.
    """
    scaling = fit_scaling(features, standardise, jaccard and classifier != "linear")
    samples, folds = scaled(scaling, features), open_set_folds(genuine, products, groups)
    grid = GRIDS["rbf" if classifier == "w-svm" else classifier]
    pairs = pairwise(samples, samples, grid.is_linear, "jaccard" in scaling)
    held_out = np.concatenate([fold.test for fold in folds])
    truth, unaltered = genuine[held_out], np.broadcast_to(unaltered, len(genuine))
    machine, scores = _fit_machine(samples, pairs, genuine, folds, grid)
    model, gate_scores = scaling | machine, None
    if classifier == "w-svm":
        gate, gate_scores = _fit_machine(samples, pairs, genuine, folds, GRIDS["one-class"])
        model |= {GATE + name: array for name, array in gate.items()}
        model["tails"] = np.stack(
            [fit_low_tail(side) for side in (scores[truth], -scores[~truth], gate_scores[truth])]
        )
    else:
        model["sigmoid"] = fit_sigmoid(scores, truth)
    boundary = _calibrated(model, np.array([best_threshold(scores, truth)[1]]), None)
    model["threshold"] = np.maximum(
        boundary, LEAST_INCLUSION if "tails" in model else np.finfo(np.float32).tiny
    )
    chances = _calibrated(model, scores, gate_scores)
    if classifier == "w-svm":
        known = genuine & unaltered
        nearest = pairs[:, known].min(axis=1, where=groups[:, None] != groups[known], initial=np.inf)
        usual = np.quantile(nearest[known], USUAL_SHARE, method="higher", keepdims=True)
        model |= {"genuine": samples[known], "reach": REACH * usual}
        chances[nearest[held_out] > model["reach"]] = 0
    return Trained(model, held_out[unaltered[held_out]], chances[unaltered[held_out]])


def probability(model: Mapping[str, np.ndarray], features: np.ndarray) -> np.ndarray:
    """That each sample is genuine, at even prior odds. It is accepted from `model["threshold"]` up."""

    def scores_of(machine: Mapping[str, np.ndarray]) -> np.ndarray:
        return _evidence(decide(machine, features), "nu" in machine)

    gate = {name.removeprefix(GATE): array for name, array in model.items() if name.startswith(GATE)}
    chances = _calibrated(model, scores_of(model), scores_of({**model, **gate}) if gate else None)
    if "reach" in model:
        distances = pairwise(scaled(model, features), model["genuine"], False, "jaccard" in model)
        chances[distances.min(axis=1) > model["reach"]] = 0
    return chances


def _evidence(decisions: np.ndarray, one_class: bool) -> np.ndarray:
    """A one-class machine's values crowd together at -1, and their logarithm spreads them out again."""
    return np.log(np.maximum(decisions[:, 0] + 1, 1e-12)) if one_class else decisions[:, 0]


def _fit_machine(
    samples: np.ndarray, pairs: np.ndarray, genuine: np.ndarray, folds: list[Fold], grid: Grid
) -> tuple[Model, np.ndarray]:
    """The machine with the best parameters, and the held-out scores that they had."""
    truth, labels = genuine[np.concatenate([fold.test for fold in folds])], genuine.astype(np.int64)

    def merit(decisions: list[np.ndarray]) -> tuple[float, float]:
        """The F-measure. Among equals, which are common, the clearer separation."""
        scores = _evidence(np.concatenate(decisions), grid.one_class)
        own, others = scores[truth], scores[~truth]
        if grid.one_class:
            separation = (own.mean() - others.mean()) / np.sqrt(own.var() + others.var() + 1e-12)
        else:
            separation = -np.maximum(1 - own, 0).mean() - np.maximum(1 + others, 0).mean()
        return best_threshold(scores, truth)[0], separation

    gamma, cost, decisions = search(pairs, labels, folds, grid, merit)
    if grid.one_class:
        solution = solve_one_class(gram_of(pairs[np.ix_(genuine, genuine)], gamma), cost)
        machine = machine_of(samples[genuine], solution, gamma)
    else:
        machine = machine_of(samples, solve(gram_of(pairs, gamma), labels, 2, cost), gamma)
    machine["nu" if grid.one_class else "cost"] = np.array([float(cost)])
    return machine, _evidence(np.concatenate(decisions), grid.one_class)


def _calibrated(
    model: Mapping[str, np.ndarray], scores: np.ndarray, gate_scores: np.ndarray | None
) -> np.ndarray:
    if "sigmoid" in model:
        return sigmoid(model["sigmoid"][0] * scores + model["sigmoid"][1])
    # Scheirer, Jain and Boult (2014): among the genuine, and not among the others, if not far from all.
    own, others, gate = model["tails"]
    chance = -np.expm1(-tail_hazard(own, scores)) * np.exp(-tail_hazard(others, -scores))
    if gate_scores is not None:
        chance[-np.expm1(-tail_hazard(gate, gate_scores)) <= LEAST_INCLUSION] = 0
    return np.asarray(chance)
