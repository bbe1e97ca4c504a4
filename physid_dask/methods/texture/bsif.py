"""Binarised statistical image features (Kannala and Rahtu), with filters learnt on the training fold."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from physid_dask.methods.base import Stages
from physid_dask.methods.texture.base import Arrays, Patches, TextureFeature
from physid_dask.methods.texture.histograms import rooted
from physid_dask.methods.texture.local import padded, unpadded

BITS = 8
_TRAINING_WINDOWS = 50_000
_ICA_ROUNDS = 50
_ZERO = 1e-3
"""In deviations of a filter's response. Rounding leaves a flat window's response below it."""


class Bsif(TextureFeature):
    """The histogram of the signs of eight filters that independent component analysis found."""

    name = "bsif"

    window: int = Field(7, ge=3, le=15)
    """The side of a filter, in pixels."""

    @property
    def learns(self) -> bool:
        return True

    def describe(self, patch: np.ndarray) -> Arrays:
        return padded("pixels", patch, (self.patch_size,) * 2)

    def learn(self, patches: Patches) -> dict[str, np.ndarray]:
        random, share, chosen = np.random.default_rng(0), -(-_TRAINING_WINDOWS // len(patches["extent"])), []
        for patch in unpadded("pixels", patches):
            windows = sliding_window_view(patch, (self.window,) * 2)
            chosen.append(windows[tuple(random.integers(0, windows.shape[:2], (share, 2)).T)])
        rows = np.concatenate(chosen, dtype=np.float32).reshape(-1, self.window**2)
        filters = independent_filters(rows - rows.mean(axis=1, keepdims=True), BITS)
        filters -= filters.mean(axis=1, keepdims=True)
        return {"filters": filters.reshape(BITS, self.window, self.window)}

    def encode(self, patches: Patches, learnt: Arrays) -> np.ndarray:
        from physid_dask.kernels.patterns import code_counts

        counts = (
            code_counts(codes(patch, learnt["filters"]).ravel()) for patch in unpadded("pixels", patches)
        )
        return np.fromiter(map(rooted, counts), np.dtype((np.float32, 2**BITS)), len(patches["extent"]))

    def pictures(self, patch: np.ndarray) -> Stages:
        from physid_dask.methods.pictures import enlarged, stretched

        filters = self.learn({name: array[None] for name, array in self.describe(patch).items()})["filters"]
        sheet = np.block([[*row] for row in np.split(np.pad(filters, [(0, 0), (1, 1), (1, 1)]), 2)])
        yield "Filters learnt from this patch alone", enlarged(stretched(sheet), (128, 256))
        yield "Their codes", codes(patch, filters)


def codes(patch: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """A bit for each filter, at every place where its window fits."""
    import cv2

    grey = patch - np.float32(round(patch.mean()))
    found = np.zeros_like(patch)
    for bit, weights in enumerate(filters):
        found |= (cv2.filter2D(grey, -1, weights, anchor=(0, 0)) > _ZERO) * np.uint8(1 << bit)
    return found[: 1 - filters.shape[1], : 1 - filters.shape[2]]


def independent_filters(rows: np.ndarray, count: int) -> np.ndarray:
    """(filter, value), by whitening and symmetric FastICA.

    The rounds are fixed, where scikit-learn would warn: a texture that is nearly Gaussian never converges,
    and any rotation serves it.
    """
    from physid_dask.learning.fisher import principal_axes

    centre, axes, variances = principal_axes(rows, count)
    whitening = (axes / np.sqrt(variances + 1e-4 * (variances[0] or 1))).astype(np.float32)
    white = whitening.T @ (rows - centre).T
    rotation = np.eye(count, dtype=np.float32)
    for _ in range(_ICA_ROUNDS):
        squashed = np.tanh(rotation @ white)
        slopes = 1 - np.square(squashed).mean(axis=1, keepdims=True)
        left, _, right = np.linalg.svd(squashed @ white.T / len(rows) - slopes * rotation)
        rotation = left @ right
    return rotation @ whitening.T
