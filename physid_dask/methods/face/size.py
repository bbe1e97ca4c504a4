"""A face's size. One that is too small or too large for an adult's shows a scan in the wrong units."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from physid_dask.errors import SampleError
from physid_dask.methods.face.cloud import SCALE_OPTIONS
from physid_dask.methods.face.rigid import moved, moved_back
from physid_dask.methods.face.search import LIKELY, PLAUSIBLE, Found, generic_points, search
from physid_dask.methods.face.surface import Surface, front_of
from physid_dask.synthetic.faces_shape import generic_depth

ADULT = (0.78, 1.22)
"""Sizes, where the generic face's is 1."""
OTHER_SCALES = (0.5, 0.7, 1.4, 2.0)
STEP = 1.07
CLEARLY = 0.04
"""By how much the resized generic face must fit better."""
NO_DOUBT = 0.5
"""The product of likeness and fit above which other scales are not searched."""
LEAST_SEEN = 0.6
"""The share of the resized generic face that must lie on the scan. The middle alone fits at many sizes."""
NEARLY_UPRIGHT = np.cos(np.radians(25))
_VIEW = np.array([[-130.0, -130.0], [130.0, 150.0]])


class Sized(NamedTuple):
    size: float
    fit: float
    """Up to 1: how closely the generic face lies on the scan at that size."""
    gain: float
    """Over the fit at size 1."""
    seen: float


def checked_size(points: np.ndarray, found: Found) -> float:
    """Of the face that was found. Raises `SampleError` if it, or a likelier one, is no adult's size."""
    front = _front(points, found.pose)
    own = _sized(front, _whole_face(), 8)
    likely, whole = found.likeness >= LIKELY, own.seen >= LEAST_SEEN
    size, best = 1.0, found.likeness * own.fit
    if whole and best >= NO_DOUBT and ADULT[0] <= own.size <= ADULT[1]:
        return own.size
    if likely and whole and own.gain > CLEARLY and _features_agree(front, own.size):
        size = own.size
    # Far from its own scale, the search lays the generic face badly, or on an ear. Hair and crops make many
    # good faces doubtful, so a likely one is only looked for upright: as scanned, and as it was found.
    upright = likely or (whole and found.likeness >= PLAUSIBLE)
    clouds, guesses = [points], 1 if upright else 7
    if upright and min(found.pose.diagonal()) < NEARLY_UPRIGHT:
        clouds.append(moved_back(points, found.pose))
    for cloud, scale in itertools.product(clouds, OTHER_SCALES):
        other = search(resized := cloud / scale, guesses)
        if other.likeness <= max(found.likeness, LIKELY):
            continue
        sized = _sized(_front(resized, other.pose), _whole_face(), 8)
        as_close = sized.seen >= LEAST_SEEN and (sized.fit > own.fit - CLEARLY or not whole)
        if as_close and other.likeness * sized.fit > best + CLEARLY:
            size, best = scale * sized.size, other.likeness * sized.fit
    if not ADULT[0] <= size <= ADULT[1]:
        raise SampleError(
            f"impossible size: the face is about {size:.2f} times a typical adult's; {SCALE_OPTIONS}"
        )
    return float(np.clip(own.size, *ADULT))


def _features_agree(front: Surface, size: float) -> bool:
    """Hair or a hood enlarges the outline, but not the eyes and the nose."""
    return bool(np.log(_sized(front, generic_points(6), 4).size) / np.log(size) > 0.35)


def _front(points: np.ndarray, pose: np.ndarray) -> Surface:
    seen = moved_back(points, pose)
    return front_of(seen.compress(seen[:, 2] > -160, axis=0), _VIEW)


@functools.cache
def _whole_face() -> np.ndarray:
    x, y = np.meshgrid(np.arange(-70.0, 71, 7), np.arange(-80.0, 90, 7))
    z = generic_depth(x, y)
    return np.stack([x, y, z], axis=-1)[z > -100]


def _sized(front: Surface, model: np.ndarray, slack: float) -> Sized:
    """The nearest size at which the model fits best, to within `slack` mm where the scan has points."""

    @functools.cache
    def closeness(steps: int) -> np.ndarray:
        size = STEP**steps
        _, pose = front.align(model * size, np.eye(4), tuple(size * np.array([15, 15, 10, slack, slack])))
        placed = moved(model * size, pose)
        depth, flatness = front.under(placed)
        gaps = ((depth - placed[:, 2]) * flatness / (size * slack))[np.isfinite(depth)]
        return np.asarray(1 / (1 + gaps**2))

    @functools.cache
    def fit(steps: int) -> float:
        return float(closeness(steps).mean()) if len(closeness(steps)) > len(model) / 4 else 0.0

    top = 0
    while abs(top) < 12 and (better := max(top, top - 1, top + 1, key=fit)) != top:
        top = better
    before, at, after = map(fit, (top - 1, top, top + 1))
    between = np.clip((after - before) / (2 * max(2 * at - before - after, 1e-9)), -0.5, 0.5)
    return Sized(float(STEP ** (top + between)), at, at - fit(0), len(closeness(top)) / len(model))
