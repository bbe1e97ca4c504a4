"""Pictures of a surface's keypoints, and of two surfaces' matches."""

from typing import NamedTuple

import cv2
import numpy as np

from physid_dask.kernels.matching import COEFFICIENTS, LEVEL_STEP, TWIST
from physid_dask.methods.base import Stages
from physid_dask.methods.keypoints import Surface
from physid_dask.methods.keypoints_features import describe_surface, places_of
from physid_dask.methods.pictures import BLUE, GREEN, ORANGE, as_rgb, overlaid
from physid_dask.methods.regions import resized

SIDE = 640
TOLERANCE = 5
"""In pixels of the picture."""
FEWEST = 12
"""Fewer matches than this can agree by chance."""
MOST_LINES = 40


class Shown(NamedTuple):
    """A surface at the size that it is drawn."""

    grey: np.ndarray
    centre: np.ndarray
    places: np.ndarray
    pose: np.ndarray
    patches: np.ndarray


def shown(surface: Surface, count: int) -> Shown:
    template = describe_surface(surface, count)
    pose, code = (template[name][: int(template["found"])] for name in ("pose", "code"))
    scale = SIDE / max(surface.grey.shape)
    places = places_of(surface.mask, surface.zoom, np.vstack([(0, 0), pose[:, :2]])) * scale - 0.5
    signs, strong = np.split(np.unpackbits(code, axis=1).astype(np.float32), [COEFFICIENTS], axis=1)
    patches = (2 * signs - 1) * (2 * strong + 1)
    return Shown(resized(surface.grey, scale), places[0], places[1:], pose, patches)


def with_keypoints(surface: Shown) -> np.ndarray:
    rgb = as_rgb(surface.grey)
    for place, (*_, level, bright) in zip(_pixels(surface.places), surface.pose, strict=True):
        cv2.circle(rgb, place, round(1.5 * LEVEL_STEP**level), ORANGE if bright else BLUE, 1, cv2.LINE_AA)
    return rgb


def matches(probe: Shown, reference: Shown, rotation: float) -> tuple[np.ndarray, np.ndarray]:
    """Mutual best matches at about this turn, as (match, side, xy), and the homography that they agree on.

    The matcher keeps no list of its own matches, so these are found afresh.
    """
    twist = (probe.pose[:, 2, None] - reference.pose[:, 2] - round(rotation) + 180) % 360 - 180
    possible = (np.abs(twist) <= TWIST) & (probe.pose[:, 4, None] == reference.pose[:, 4])
    likeness = probe.patches @ reference.patches.T * possible
    best = likeness.argmax(axis=1)
    mutual = np.flatnonzero(likeness.argmax(axis=0)[best] == np.arange(len(best)))
    mutual = mutual[np.argsort(-likeness[mutual, best[mutual]])]
    pairs = np.stack([probe.places[mutual], reference.places[best[mutual]]], axis=1)
    if len(pairs) >= FEWEST:
        warp, agree = cv2.findHomography(pairs[:, 0], pairs[:, 1], cv2.USAC_PROSAC, TOLERANCE)
        if warp is not None and agree.sum() >= FEWEST:
            return pairs[agree.ravel() > 0], warp
    turn = np.vstack([cv2.getRotationMatrix2D(probe.centre.tolist(), rotation, 1), (0, 0, 1)])
    turn[:2, 2] += reference.centre - probe.centre
    return pairs[:0], turn


def aligned(probe: Shown, reference: Shown, rotation: float) -> Stages:
    pairs, warp = matches(probe, reference, rotation)
    height, width = reference.grey.shape
    moved = cv2.warpPerspective(probe.grey, warp, (width, height), borderValue=(0.5,))
    both = as_rgb(np.hstack([moved, reference.grey]))
    if len(pairs):
        ends = (
            _pixels(cv2.perspectiveTransform(pairs[None, :, 0], warp)[0]),
            _pixels(pairs[:, 1] + (width, 0)),
        )
        for number, pair in enumerate(zip(*ends, strict=True)):
            for end in pair:
                cv2.circle(both, end, 3, GREEN, 1, cv2.LINE_AA)
            if number % (len(pairs) // MOST_LINES + 1) == 0:
                cv2.line(both, *pair, ORANGE, 1, cv2.LINE_AA)
    yield f"Aligned: {len(pairs) or 'no'} matches agree", both
    yield "Overlaid", overlaid(moved, reference.grey)


def _pixels(places: np.ndarray) -> list[list[int]]:
    return np.rint(places).astype(int).tolist()
