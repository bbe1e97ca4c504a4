"""The exact edge of a pupil that was found roughly, past the highlights that hide parts of it."""

import functools

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.loops import best_loop
from physid_dask.methods.iris.pupil import ANGLES, NO_PUPIL, RAYS, Outline, median
from physid_dask.methods.iris.smoothing import circular_gaussian

UNLIKE_A_PUPIL = {"open": 0.3, "soft": 0.72, "long": 1.3, "ragged": 0.2, "hidden": 0.9, "cut off": 0.5}
"""How great each flaw of an edge must be to rule a pupil out by itself."""
SHARPNESS = 0.5
"""The least share of the step at a pupil's edge that lies within a tenth of the radius either side of it."""


def highlights(rgb: np.ndarray, pupil: Outline, glow: float = 0.06) -> np.ndarray:
    """Where the eye is far whiter than its iris, and `glow` pupil radii further."""
    white = np.minimum(np.minimum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
    rings = pupil.sample(white, np.linspace(1.1, 1.7, 7))
    if np.isnan(rings).all():
        return np.zeros(white.shape, bool)
    usual, bright = np.nanquantile(rings, [0.5, 0.84])
    rise = min(5 * (bright - usual), 0.85 * (white.max() - usual))
    limit = usual + max(rise, 0.12 * (usual - white.min()))  # an overexposed iris is no highlight
    glaring = white > limit
    if (rings > limit).any(axis=0).mean() > 0.4:  # nor are its brightest specks, all round the pupil
        glaring &= Outline(pupil.centre, 0.9 * pupil.radii).filled(white.shape)
    margin = 2 * max(1, round(glow * pupil.radius)) + 1
    return cv2.dilate(glaring.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (margin,) * 2)) > 0


def refine(rgb: np.ndarray, rough: Outline) -> Outline:
    """The edge to a fraction of a pixel, carried smoothly across highlights and out of the photo."""
    grey = cv2.GaussianBlur(cv2.transform(rgb, np.full((1, 3), 1 / 3)), (0, 0), 0.015 * rough.radius)
    grey[highlights(rgb, rough, glow=0.09)] = np.nan
    outline = rough
    for reach in (0.45, 0.3, 0.15):
        shares = np.linspace(1 - reach, 1 + reach, 48)
        dark = _level(outline.sample(grey, np.linspace(0.5, 0.85, 6)))
        light = _level(outline.sample(grey, np.linspace(1.1, 1.3, 6)))
        step = np.maximum(light - dark, max(0.5 * median(light - dark), 1e-3))
        across = (outline.sample(grey, shares) - dark) / step
        # Taking in a dark sample is a gain, and a bright one a loss.
        gain = np.nan_to_num(0.5 - across.clip(0, 1)).cumsum(axis=0)
        path = best_loop(np.ascontiguousarray(gain.T, float), 0.08 * np.arange(5.0) ** 2)
        hidden = np.isnan(across[(path + np.arange(-2, 4)[:, None]).clip(0, 47), np.arange(RAYS)]).any(axis=0)
        if hidden.mean() > 0.75:
            raise SampleError("no pupil found: its edge is hidden by glare or outside the photo")
        radii = outline.radii * (shares[path] + (shares[1] - shares[0]) / 2)
        hidden |= _dented(Outline(outline.centre, radii), hidden)
        outline = Outline.through(Outline(outline.centre, _smooth_loop(radii, ~hidden)).points)
    _check_edge(grey, outline, hidden)
    return outline


def _check_edge(grey: np.ndarray, outline: Outline, hidden: np.ndarray) -> None:
    """A poor photo of a pupil has one flaw or another. A shadow, a fold or a knot has several at once."""
    within, just_within, just_beyond, beyond = outline.sample(grey, np.array([0.7, 0.9, 1.1, 1.35]))
    rises = just_beyond - just_within
    seen = ~np.isnan(rises)
    if not seen.any() or (rises < SHARPNESS * (beyond - within)).sum() > 0.5 * (~hidden).sum():
        raise SampleError("no pupil found: the darkest patch has no distinct edge")
    step = median(np.fmax(beyond, just_beyond)[seen]) - median(np.fmin(within, just_within)[seen])
    shares = rises[seen] / max(step, 1e-3)
    flaws = {
        "open": np.mean(shares < 0.25),
        "soft": max(1 - median(shares), 0),
        "long": np.log(outline.radii.max() / outline.radii.min()),
        "ragged": 2 * np.linalg.norm(np.fft.rfft(outline.radii / outline.radii.sum())[5:]),
        "hidden": 1 - seen.mean(),
        "cut off": ((outline.points < 0) | (outline.points > grey.shape[::-1])).any(axis=1).mean(),
    }
    if sum((flaws[name] / limit) ** 2 for name, limit in UNLIKE_A_PUPIL.items()) > 1:
        raise SampleError("no pupil found: the darkest patch lacks a sharp, rounded edge all about it")


def _dented(outline: Outline, hidden: np.ndarray) -> np.ndarray:
    """The rays near hidden ones that stop short of the convex hull, as a highlight's glow makes them."""
    points = outline.points.astype(np.float32)
    hull = cv2.convexHull(points[~hidden])
    dented = hidden[(np.arange(RAYS)[:, None] + np.arange(-10, 11)) % RAYS].any(axis=1) & ~hidden
    depths = [cv2.pointPolygonTest(hull, point, measureDist=True) for point in points[dented].tolist()]
    dented[dented] = np.greater(depths, 0.02 * outline.radius)
    return dented


def _level(rings: np.ndarray) -> np.ndarray:
    """The brightness about each ray, from the samples that are not NaN."""
    seen = ~np.isnan(rings)
    if not seen.any():
        raise SampleError(NO_PUPIL)
    usual = median(rings[seen])
    limit = 3 * median(np.abs(rings[seen] - usual))
    offsets, blur = (rings - usual).clip(-limit, limit), circular_gaussian(RAYS, RAYS / 16)
    return usual + offsets.sum(axis=0, where=seen) @ blur / (seen.sum(axis=0) @ blur + 0.1)


@functools.cache
def _fourier_series() -> tuple[np.ndarray, np.ndarray]:
    """Its terms along the rays, and the matrix that holds back the higher ones."""
    orders = np.arange(1, 17)[:, None]
    basis = np.vstack([np.ones(RAYS), np.cos(orders * ANGLES), np.sin(orders * ANGLES)])
    return basis, np.diag(np.concatenate([[0], *[orders[:, 0] ** 4] * 2]) * (RAYS / 2 / 13**4))


def _smooth_loop(radii: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """A Fourier series through the radii that were seen. Those far off it count less."""
    basis, stiffness = _fourier_series()
    weights = seen.astype(float)
    for _ in range(3):
        weighted = basis * weights
        fitted = np.linalg.solve(weighted @ basis.T + stiffness, weighted @ radii) @ basis
        weights = seen / (1 + ((radii - fitted) / (0.03 * radii.mean())) ** 2)
    return np.maximum(fitted, 0.5 * radii.min())
