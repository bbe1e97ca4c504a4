"""Finding a pupil without training: the dark, flat, convex patch that a brighter ring encloses."""

import functools
from typing import NamedTuple, Self

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.kernels.loops import best_loop
from physid_dask.methods.iris.smoothing import circular_gaussian
from physid_dask.methods.regions import filled

RAYS = 128
ANGLES = np.arange(RAYS) * (2 * np.pi / RAYS)
DIRECTIONS = np.column_stack([np.cos(ANGLES), -np.sin(ANGLES)])
SEARCH_SIDE = 288
"""Patches are sought in a copy of the photo with this longer side."""
SMALLEST = 4.0
"""The least radius of a pupil in that copy."""
LEVELS = 12
FLATNESS = 5.0
"""The step at a pupil's edge is at least this many times the spread of brightness within it."""
BOWL = 4.0
"""And this many times the rise from its middle to its rim, which tells it from a soft shadow."""
SHARPNESS = 0.5
"""The least share of that step that lies within a tenth of the radius either side of the edge."""
UNLIKE_A_PUPIL = {"open": 0.3, "soft": 0.72, "long": 1.3, "ragged": 0.2, "hidden": 0.9, "cut off": 0.5}
"""How great each flaw of an edge must be to rule a pupil out by itself."""
NO_PUPIL = "no pupil found: the photo has no dark, even, rounded patch within a brighter ring"


class Outline(NamedTuple):
    centre: np.ndarray
    """x and y."""
    radii: np.ndarray
    """To the edge along each of ANGLES, which run anticlockwise from the right."""

    @classmethod
    def through(cls, points: np.ndarray) -> Self:
        """A polygon as seen from its centre of mass."""
        moments = cv2.moments(points.astype(np.float32))
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        x, y = (points - centre).T
        # Inverse radii vary almost linearly along a straight side.
        return cls(centre, 1 / np.interp(ANGLES, np.arctan2(-y, x), 1 / np.hypot(x, y), period=2 * np.pi))

    @property
    def radius(self) -> float:
        return float(self.radii.sum()) / RAYS

    @property
    def points(self) -> np.ndarray:
        return self.centre + self.radii[:, None] * DIRECTIONS

    def zoomed(self, zoom: float) -> "Outline":
        return Outline((self.centre + 0.5) * zoom - 0.5, self.radii * zoom)

    def filled(self, shape: tuple[int, ...]) -> np.ndarray:
        # fillPoly also takes every pixel that the edge touches.
        return filled(Outline(self.centre, self.radii - 0.5).points, shape)

    def sample(self, picture: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(share, ray) of a float32 picture at those shares of each radius, NaN outside it."""
        places = (self.centre + shares[:, None, None] * (self.points - self.centre)).astype(np.float32)
        return cv2.remap(picture, places, None, cv2.INTER_LINEAR, borderValue=(np.nan,) * 4)


class Patch(NamedTuple):
    outline: Outline
    level: float
    """The brightness of its darker parts."""
    rim: float
    """The brightness just within its edge."""
    step: float
    """The usual rise across its edge."""
    fit: float
    """From 0 to 1: how much of its outline follows that edge."""

    @property
    def merit(self) -> float:
        """For choosing among outlines of the same thing, where the fit counts most."""
        return self.outline.radius * self.step / (self.step + self.level) * self.fit**5

    @property
    def prominence(self) -> float:
        """For choosing among different things, where the size counts most."""
        return (self.outline.radius * self.fit) ** 2 * (self.step / (self.step + self.level)) ** 0.5

    def encloses(self, other: "Patch") -> bool:
        """Whether this is a dark iris, and the other its pupil."""
        smaller = 0.2 < other.outline.radius / self.outline.radius < 0.72
        distinct = other.fit > 0.7 and 0.04 * self.step < other.step < 2.5 * (self.rim - other.level)
        return smaller and distinct and self.distance(other) < 0.3

    def distance(self, other: "Patch") -> float:
        """Between the centres, in this one's radii."""
        return float(np.hypot(*(self.outline.centre - other.outline.centre))) / self.outline.radius


def find_pupil(rgb: np.ndarray) -> Outline:
    """A rough outline, for `refine`."""
    grey = cv2.transform(rgb, np.full((1, 3), 1 / 3))
    zoom = min(1.0, SEARCH_SIDE / max(grey.shape))
    if min(grey.shape) * zoom < 2 * SMALLEST:
        raise SampleError(NO_PUPIL)
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    grey = cv2.GaussianBlur(cv2.medianBlur(grey, 3), (0, 0), 0.7)
    grey -= grey.min()
    # Under uneven light no one level parts the pupil from the iris, unless the light is divided out.
    light = cv2.blur(grey, (min(grey.shape) // 3,) * 2) + 0.1 * grey.mean() + 1e-6
    hulls = _dark_hulls(grey) + _dark_hulls(grey / light)
    patches = [patch for hull in hulls if (patch := _judged(Outline.through(hull), grey))]
    patches.sort(key=lambda patch: -patch.merit)
    if not patches:
        raise SampleError(NO_PUPIL)
    things: list[Patch] = []
    for patch in patches:
        if all(min(thing.distance(patch), patch.distance(thing)) > 1 for thing in things):
            things.append(patch)
    best = max(things, key=lambda thing: thing.prominence)
    inner = next(filter(best.encloses, patches), None)
    rivals = sum(thing.prominence > 0.6 * best.prominence for thing in things)
    if rivals > 2 and not inner:
        raise SampleError(f"no pupil found: none stands out among {rivals} dark spots")
    return (inner or best).outline.zoomed(1 / zoom)


def _dark_hulls(grey: np.ndarray) -> list[np.ndarray]:
    """The convex hulls of the largest compact regions under each of a ladder of levels."""
    # Closing the picture once opens its dark regions at every level.
    hulls, closed = [], cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    for level in np.geomspace(0.018, 0.8, LEVELS) * np.quantile(grey[::2, ::2], 0.98):
        dark = (closed < float(level)).view(np.uint8)
        contours, _ = cv2.findContours(dark, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        contours = [contour for contour in contours if len(contour) > 4 * SMALLEST]
        # The edge of a hole runs the other way round, so its area has the other sign.
        areas = np.array([-cv2.contourArea(contour, oriented=True) for contour in contours])
        for index in np.argsort(-areas)[:5]:
            if areas[index] < np.pi * SMALLEST**2:
                break
            hull = cv2.convexHull(contours[index])
            area, (_, reach) = cv2.contourArea(hull), cv2.minEnclosingCircle(hull)
            # A ring light and a highlight together cut a pupil to the shape of a C.
            if areas[index] > 0.45 * area and area > 0.4 * np.pi * reach**2:
                hulls.append(hull[:, 0])
    return hulls


def _judged(outline: Outline, grey: np.ndarray) -> Patch | None:
    rings = outline.sample(grey, np.array([0.15, 0.3, 0.45, 0.6, 0.72, 0.85, 1.2]))
    inside, outside = np.fmin(rings[-3], rings[-2]), rings[-1]
    seen = ~np.isnan(outside + inside)
    if np.count_nonzero(seen) < 0.6 * RAYS:
        return None
    # Low ranks throughout, since highlights may cover half of a pupil.
    low, level = _ranked(rings[:-1], 0.08, 0.35)
    (core,), (rim,) = _ranked(rings[:2], 0.35), _ranked(inside[seen], 0.35)
    (step,) = _ranked((outside - np.maximum(inside, level))[seen], 0.6)
    if step < max(FLATNESS * (level - low), BOWL * (rim - core), level / 3, 0.01):
        return None
    rises = (outside - level) / (0.6 * step)
    intrusions = (np.fmax(rings[-3], rings[-2]) - level) / step
    # A ray that meets a highlight within the edge says little against it.
    weights = np.where(intrusions > 1.2, 0.25, 1)[seen]
    fit = float((rises.clip(0, 1) * (1 - intrusions.clip(0, 1)))[seen] @ weights / weights.sum())
    return Patch(outline, level, rim, step, fit) if fit > 0.55 else None


def _ranked(values: np.ndarray, *shares: float) -> list[float]:
    """Quantiles, at a tenth of the cost of NumPy's."""
    ordered = values.flatten()
    ordered.sort()
    return [float(ordered[int(share * len(ordered))]) for share in shares]


def _median(values: np.ndarray) -> float:
    return sum(_ranked(values, 0.5 - 0.25 / values.size, 0.5)) / 2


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
        step = np.maximum(light - dark, max(0.5 * _median(light - dark), 1e-3))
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
    step = _median(np.fmax(beyond, just_beyond)[seen]) - _median(np.fmin(within, just_within)[seen])
    shares = rises[seen] / max(step, 1e-3)
    flaws = {
        "open": np.mean(shares < 0.25),
        "soft": max(1 - _median(shares), 0),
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
    usual = _median(rings[seen])
    limit = 3 * _median(np.abs(rings[seen] - usual))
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
