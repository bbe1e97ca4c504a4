"""Logistic regression from scores to log-likelihood ratios."""

import numpy as np

RIDGE = 1e-4
"""On standardised scores. It keeps the weights finite where the two kinds are perfectly separated."""


def fit_logistic(scores: np.ndarray, genuine: np.ndarray) -> np.ndarray:
    """A weight for each column of `scores` (pair, column), then an offset. Both kinds weigh the same."""
    share = np.where(genuine, 0.5 / genuine.sum(), 0.5 / (~genuine).sum())
    mean = share @ scores
    scale = np.sqrt(share @ (scores - mean) ** 2)
    scale[scale == 0] = 1
    design = np.column_stack([(scores - mean) / scale, np.ones(len(scores))])
    signs, model = np.where(genuine, 1.0, -1.0), np.zeros(design.shape[1])

    def cost(candidate: np.ndarray) -> float:
        return float(
            share @ np.logaddexp(0, -signs * (design @ candidate)) + RIDGE / 2 * candidate @ candidate
        )

    for _ in range(50):
        chance = (1 + np.tanh(design @ model / 2)) / 2
        curvature = (design.T * (share * chance * (1 - chance))) @ design + RIDGE * np.eye(len(model))
        step, before = (
            np.linalg.solve(curvature, design.T @ (share * (chance - genuine)) + RIDGE * model),
            cost(model),
        )
        while np.abs(step).max() > 1e-7 and cost(model - step) > before:
            step /= 2
        model -= step
        if np.abs(step).max() <= 1e-7:
            break
    return np.append(model[:-1] / scale, model[-1] - model[:-1] @ (mean / scale))
