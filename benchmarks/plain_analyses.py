"""Each analysis as a user would write it with xarray, NumPy and scikit-learn.

    python benchmarks/plain_analyses.py KIND STORE METHOD

They hold the matrix in memory, store nothing, and give only the main figure of each analysis.
"""

import sys

import numpy as np
import xarray as xr

REPLICATES = 100
"""A twentieth of ours."""


class Scores:
    def __init__(self, store, method):
        self.store, self.method = store, method
        self.arrays = self.group("scores")
        self.subject = np.unique(self.arrays.probe_subject.values, return_inverse=True)[1]
        self.same = self.subject[:, None] == self.subject
        self.upper = ~np.tri(len(self.same), dtype=bool)

    def group(self, name):
        return xr.open_zarr(self.store, group=f"{self.method}/{name}", consolidated=False, chunks=None)

    def best(self):
        best = self.arrays.best.values.copy()
        np.fill_diagonal(best, np.inf)
        return best

    def by_subject(self):
        """Each probe's best score against its own subject, and against each other."""
        order = np.argsort(self.subject)
        starts = np.unique(self.subject[order], return_index=True)[1]
        others, own = (
            np.minimum.reduceat(self.best()[:, order], starts, axis=1),
            np.s_[range(len(order)), self.subject],
        )
        mate = others[own]
        others[own] = np.inf
        return mate, others


def eer(genuine, distances, weights=None):
    from sklearn.metrics import roc_curve

    fmr, tmr, thresholds = roc_curve(genuine, -np.nan_to_num(distances, nan=1e30), sample_weight=weights)
    at = np.argmax(fmr + tmr >= 1)
    return fmr[at], -thresholds[at]


def threshold(scores):
    best, half = scores.best(), scores.subject % 2 == 0
    development, evaluation = (scores.upper & side[:, None] & side for side in (half, ~half))
    accepted = best[evaluation] <= eer(scores.same[development], best[development])[1]
    return accepted[~scores.same[evaluation]].mean(), accepted[scores.same[evaluation]].mean()


def calibration(scores):
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    distances, genuine = scores.best()[scores.upper], scores.same[scores.upper]
    ratios = (
        LogisticRegression(class_weight="balanced")
        .fit(distances[:, None], genuine)
        .decision_function(distances[:, None])
    )
    IsotonicRegression(increasing=False).fit(distances, genuine)
    return np.logaddexp(0, -ratios[genuine]).mean() + np.logaddexp(0, ratios[~genuine]).mean()


def cdf(scores):
    best = scores.best()
    kinds = [np.sort(best[scores.upper & kind]) for kind in (scores.same, ~scores.same)]
    return [np.searchsorted(kind, np.linspace(0, 1, 201)) / len(kind) for kind in kinds]


def draws(scores):
    best, random = scores.best(), np.random.default_rng(0)
    members, curves = np.argsort(scores.subject).reshape(scores.subject.max() + 1, -1), []
    for _ in range(100):
        drawn = best[np.ix_(*random.permuted(members, axis=1).T[:2])]
        curves.append(
            ((drawn <= drawn.diagonal()[:, None]).sum(axis=1)[:, None] <= range(1, 21)).mean(axis=0)
        )
    return np.mean(curves, axis=0)


def mean_average_precision(scores):
    hits = np.take_along_axis(scores.same, scores.best().argsort(axis=1), axis=1)[:, :-1]
    return np.mean((hits * hits.cumsum(axis=1) / np.arange(1, len(hits))).sum(axis=1) / hits.sum(axis=1))


def open_set(scores):
    mate, others = scores.by_subject()
    rival = others.min(axis=1)
    return [np.mean((mate > limit) | (mate >= rival)) for limit in np.quantile(rival, [0.01, 0.1])]


def gallery_size(scores):
    from scipy.stats import hypergeom

    mate, others = scores.by_subject()
    rivals, subjects = (others <= mate[:, None]).sum(axis=1), others.shape[1]
    sizes = np.geomspace(2, subjects, 8).astype(int)
    return [hypergeom.pmf(0, subjects - 1, rivals, size - 1).mean() for size in sizes]


def subsets(scores):
    best, session = scores.best(), scores.arrays.probe_session.values
    cells = [
        np.ix_(session == one, session == other)
        for one in set(session)
        for other in set(session)
        if one != other
    ]
    return [eer(scores.same[cell].ravel(), best[cell].ravel()) for cell in cells]


def rotation_range(scores):
    turns, lowest, rates = abs(scores.arrays.rotation.values), np.inf, []
    layers = scores.arrays.score.values
    for size in np.unique(turns):
        lowest = np.minimum(lowest, layers[turns == size].min(axis=0))
        rates.append(eer(scores.same[scores.upper], lowest[scores.upper]))
    return rates


def rotations(scores):
    return np.unique(scores.arrays.best_rotation.values[scores.same & scores.upper], return_counts=True)


def replay(scores):
    """The fixed and the supervised gallery, without self-update."""
    best, session, rates = scores.best(), scores.arrays.probe_session.values, []
    for now in np.unique(session)[1:]:
        for enrolled in (session.min(), now - 1):
            cell = np.ix_(session == now, session == enrolled)
            rates += [scores.same[cell][range(len(cell[0])), best[cell].argmin(axis=1)].mean()]
            rates += [eer(scores.same[cell].ravel(), best[cell].ravel())]
    return rates


def turned(scores):
    curves = scores.arrays.score.values[:-1, scores.same & scores.upper]
    places = (curves.argmin(axis=0) + np.arange(len(curves))[:, None]) % len(curves)
    around = np.take_along_axis(curves, places, axis=0)[:: len(curves) // 8]
    return eer(np.arange(around.size) < around.shape[1], around.ravel())


def paired(scores):
    """Against the same scores, which costs the same."""
    distances, genuine = scores.best()[scores.upper], scores.same[scores.upper]
    order, random, rates = np.argsort(distances), np.random.default_rng(0), []
    genuine, (first, second) = (
        genuine[order],
        (scores.subject[side[order]] for side in scores.upper.nonzero()),
    )
    for _ in range(2 * REPLICATES):
        weights = random.exponential(size=len(scores.subject)).astype(np.float32)
        accepted = np.cumsum(weights[first] * weights[second])[genuine]
        rejected = 1 - np.cumsum(weights[first[genuine]]) / weights[first[genuine]].sum()
        rates.append(rejected[np.argmax(accepted / accepted[-1] >= rejected)])
    return np.std(rates)


def locating(scores):
    found = scores.group("templates")
    return [np.nanquantile(found[name], [0.1, 0.5, 0.9]) for name in ("pith_error", "outline_f_measure")]


def bands(scores):
    """By faiss, without the masks, and without turning anything."""
    from baselines import l1

    features, turns = scores.group("templates").features.values, scores.arrays.sizes["rotation"]
    within = np.mean([l1(cube, cube) for cube in features], axis=0)
    return within, [l1(band.repeat(turns, axis=0), band).mean() for band in features.swapaxes(0, 1)]


def main(kind, store, method):
    return globals()[{"map": "mean_average_precision"}.get(kind, kind)](Scores(store, method))


if __name__ == "__main__":
    main(*sys.argv[1:])
