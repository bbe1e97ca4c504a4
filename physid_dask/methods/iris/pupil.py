"""Finding a pupil without training: the dark, flat, convex patch that a brighter ring encloses."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from physid_dask.errors import SampleError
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
    """A rough outline, for `pupil_edge.refine`."""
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
    low, level = ranked(rings[:-1], 0.08, 0.35)
    (core,), (rim,) = ranked(rings[:2], 0.35), ranked(inside[seen], 0.35)
    (step,) = ranked((outside - np.maximum(inside, level))[seen], 0.6)
    if step < max(FLATNESS * (level - low), BOWL * (rim - core), level / 3, 0.01):
        return None
    rises = (outside - level) / (0.6 * step)
    intrusions = (np.fmax(rings[-3], rings[-2]) - level) / step
    # A ray that meets a highlight within the edge says little against it.
    weights = np.where(intrusions > 1.2, 0.25, 1)[seen]
    fit = float((rises.clip(0, 1) * (1 - intrusions.clip(0, 1)))[seen] @ weights / weights.sum())
    return Patch(outline, level, rim, step, fit) if fit > 0.55 else None


def ranked(values: np.ndarray, *shares: float) -> list[float]:
    """Quantiles, at a tenth of the cost of NumPy's."""
    ordered = values.flatten()
    ordered.sort()
    return [float(ordered[int(share * len(ordered))]) for share in shares]


def median(values: np.ndarray) -> float:
    return sum(ranked(values, 0.5 - 0.25 / values.size, 0.5)) / 2
