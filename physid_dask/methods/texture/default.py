"""The default texture feature, which holds when the camera's distance or angle changes."""

from typing import ClassVar

import numpy as np

from physid_dask.methods.base import Stages
from physid_dask.methods.texture.base import Arrays, Patches, TextureFeature

_NUISANCE_AXES = 128
_SHRINKAGE = 3
"""Axes along which levels differ by less than this many times the average are hardly shrunk."""
_CONTRAST_WEIGHT = 0.3
_SHARPNESS = 2
"""Levels at a distance d, where their spread is 1, are alike by exp(-_SHARPNESS * d**2 / 2)."""
_FREQUENCIES = 1536
_SIGNS = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), _FREQUENCIES)
_PATCHES_AT_ONCE = 16

_WHOLE = np.array([[1, 1, 1, 1, 1, 1, 0.5, 0.25]], np.float32)
"""The weights of the levels in a patch's vector. The smallest have few pixels."""
_OCTAVES = np.repeat(np.eye(4, dtype=np.float32), 2, axis=1)


class Default(TextureFeature):
    """Steered gradient moments over a pyramid: for any scale and rotation.

    Each level is mapped to random Fourier features, and the levels are added. Two patches are then alike
    if any level of one is like any level of the other. Single octaves are the views for training.
    """

    name = "default"
    dimensions: ClassVar = {
        **TextureFeature.dimensions,
        "moments": ("patch", "level", "moment"),
        "contrast": ("patch", "level"),
    }
    views = len(_OCTAVES)

    clahe: bool = False
    """Equalise each patch's contrast first. The descriptors divide it out by themselves."""

    @property
    def learns(self) -> bool:
        return True

    def describe(self, patch: np.ndarray) -> Arrays:
        from physid_dask.methods.texture.moments import level_moments

        moments, contrast = level_moments(patch)
        return {"moments": moments.astype(np.float16), "contrast": contrast.astype(np.float32)}

    def learn(self, patches: Patches) -> dict[str, np.ndarray]:
        """The axes along which a patch differs from itself half an octave on, and how to shrink them."""
        moments = patches["moments"].astype(np.float32)
        changes = np.diff(moments, axis=1).reshape(-1, moments.shape[2])
        axes, squares = _main_axes(changes, _NUISANCE_AXES)
        usual = _SHRINKAGE * np.square(changes).sum() / changes.shape[1] or 1
        learnt = {"axes": axes, "shrinks": 1 - np.sqrt(usual / (usual + squares))}
        spread = np.sqrt(_shrunk(moments, learnt).var(axis=0).sum())
        return learnt | {"spread": np.array([spread or 1], np.float32)}

    def encode(self, patches: Patches, learnt: Arrays) -> np.ndarray:
        return _pooled(patches, learnt, _WHOLE)[:, 0]

    def augment(self, patches: Patches, learnt: Arrays) -> np.ndarray:
        return _pooled(patches, learnt, _OCTAVES)

    def pictures(self, patch: np.ndarray) -> Stages:
        from physid_dask.methods.pictures import enlarged
        from physid_dask.methods.texture.moments import ZOOMS, descriptors, pyramid
        from physid_dask.methods.texture.views import principal_colours

        for zoom, level in list(zip(ZOOMS, pyramid(patch), strict=True))[::2]:
            yield f"Level at zoom {zoom:.2g}", enlarged(level / 255, patch.shape)
            yield "Its steered descriptors, as colours", principal_colours(descriptors(level)[0], patch.shape)


def _main_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(axis, column) and the rows' sums of squares along each, by a randomised SVD.

    scikit-learn has one, but every worker would spend a second on importing it.
    """
    span = rows.T @ np.random.default_rng(0).standard_normal((len(rows), count + 10), np.float32)
    for _ in range(2):
        span = rows.T @ (rows @ span)
    basis = np.linalg.qr(span)[0]
    _, sizes, axes = np.linalg.svd(rows @ basis, full_matrices=False)
    return axes[:count] @ basis.T, sizes[:count] ** 2


def _shrunk(moments: np.ndarray, learnt: Arrays) -> np.ndarray:
    """float32 (patch x level, moment)."""
    rows = moments.reshape(-1, moments.shape[2]).astype(np.float32)
    rows -= (rows @ learnt["axes"].T * learnt["shrinks"]) @ learnt["axes"]
    return rows


def _pooled(patches: Patches, learnt: Arrays, weights: np.ndarray) -> np.ndarray:
    """(patch, row of weights, dimension), each vector of length one."""
    from scipy.fft import dct

    vectors = np.empty((len(patches["moments"]), len(weights), 2 * _FREQUENCIES), np.float32)
    for start in range(0, len(vectors), _PATCHES_AT_ONCE):
        block = slice(start, start + _PATCHES_AT_ONCE)
        rows = _shrunk(patches["moments"][block], learnt)
        points = np.zeros((len(rows), _FREQUENCIES), np.float32)
        np.divide(rows, learnt["spread"], out=points[:, : rows.shape[1]])
        points[:, -1] = _CONTRAST_WEIGHT * patches["contrast"][block].ravel()
        # Random signs and a cosine transform do the work of a random orthogonal matrix, for far less.
        points *= _SIGNS * (_SHARPNESS * _FREQUENCIES) ** 0.5
        phases = dct(points, norm="ortho", overwrite_x=True).reshape(-1, weights.shape[1], _FREQUENCIES)
        vectors[block] = np.dstack([weights @ np.cos(phases), weights @ np.sin(phases)])
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return vectors
