"""Improved Fisher vectors (Perronnin et al. 2010) over a PCA and a mixture of axis-aligned Gaussians."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from physid_dask.kernels.mixtures import fill_gradients, packed, posterior_sums, take_signed_roots

_LEAST_VARIANCE = 1e-3
"""As a share of the points' mean variance."""
_PRIOR_POINTS = 1e-3
"""Each component also holds this much of the whole cloud, so that none is ever empty."""


def principal_axes(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, up to `count` axes as columns, and their variances, largest first."""
    centre = points.mean(axis=0, dtype=np.float64).astype(points.dtype)
    centred = points - centre
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(points))
    axes = axes[:, ::-1][:, :count]
    # The solver is free to flip an axis.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return centre, axes.astype(points.dtype), variances[::-1][:count].clip(0)


class Mixture:
    """Gaussians with `weights` (component), and `means` and `variances` (component, dimension)."""

    def __init__(self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        self.weights, self.means, self.variances = (
            np.array(array, np.float32, order="C") for array in (weights, means, variances)
        )
        self._deviations = np.sqrt(self.variances)

    @classmethod
    def fit(cls, points: np.ndarray, components: int, rounds: int = 15) -> "Mixture":
        """By expectation maximisation, from narrow Gaussians on a seeded choice of the points."""
        variance = points.var(axis=0, dtype=np.float64)
        mean, floor = points.mean(axis=0, dtype=np.float64), _LEAST_VARIANCE * (variance.mean() or 1)
        seeds = np.resize(np.random.default_rng(0).permutation(len(points)), components)
        narrow = np.full((components, len(mean)), variance.mean() / 16 + floor)
        mixture = cls(np.full(components, 1 / components), points[seeds], narrow)
        for _ in range(rounds):
            firsts, seconds, counts = np.hsplit(mixture.moments(points), [len(mean), -1])
            counts = counts + _PRIOR_POINTS
            means = (firsts + _PRIOR_POINTS * mean) / counts
            variances = (seconds + _PRIOR_POINTS * (variance + mean**2)) / counts - means**2
            mixture = cls(counts[:, 0] / counts.sum(), means, np.maximum(variances, floor))
        return mixture

    @cached_property
    def _panels(self) -> np.ndarray:
        """The coefficients of (x, x squared, 1) in the log densities."""
        precisions = 1 / self.variances.astype(np.float64)
        constants = np.log(self.weights) + (np.log(precisions) - self.means**2 * precisions).sum(axis=1) / 2
        return packed(np.c_[self.means * precisions, -precisions / 2, constants])

    def moments(self, points: np.ndarray) -> np.ndarray:
        """For each component, the sums of the posterior times (x, x squared, 1)."""
        return posterior_sums(points, self._panels)[: len(self.weights), : 2 * self.means.shape[1] + 1]

    def fisher_vector(self, points: np.ndarray) -> np.ndarray:
        """Gradients by the weights, means and variances, rooted and of length one.

        The order and signs are those of `skimage.feature.fisher_vector`.
        """
        sums, count = posterior_sums(points, self._panels), len(self.weights)
        shares = sums[:count, 2 * self.means.shape[1]]
        gradient = np.empty(count + 2 * self.means.size, np.float32)
        gradient[:count] = (shares - len(points) * self.weights) / np.sqrt(self.weights)
        rest = gradient[count:].reshape(2, *self.means.shape)
        fill_gradients(sums, self.means, self._deviations, self.weights, rest)
        take_signed_roots(gradient, np.float32(1 / (np.abs(gradient).sum() or 1)))
        return gradient


def learn_codebook(descriptors: np.ndarray, dimensions: int, components: int) -> dict[str, np.ndarray]:
    """The arrays of a `FisherEncoder`, from float32 (descriptor, value)."""
    centre, axes, _ = principal_axes(descriptors, dimensions)
    mixture = Mixture.fit((descriptors - centre) @ axes, components)
    return {"centre": centre, "axes": axes} | {
        name: getattr(mixture, name) for name in ("weights", "means", "variances")
    }


class FisherEncoder:
    """Turns any number of local descriptors into one vector."""

    def __init__(self, codebook: Mapping[str, np.ndarray]) -> None:
        self._centre, self._axes = codebook["centre"], codebook["axes"]
        self._mixture = Mixture(codebook["weights"], codebook["means"], codebook["variances"])
        self.length = len(self._mixture.weights) + 2 * self._mixture.means.size

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return self._mixture.fisher_vector((descriptors - self._centre) @ self._axes)
