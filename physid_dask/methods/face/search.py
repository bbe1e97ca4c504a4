"""Finding the face in a scan: nose tips by their shape, then ICP of the generic face from each."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from physid_dask.errors import SampleError
from physid_dask.methods.face.cloud import BUST, SCALE_OPTIONS, bounds, size_advice, thinned
from physid_dask.methods.face.rigid import moved, moved_back, pose_of, turn_about
from physid_dask.methods.face.surface import Surface, front_of
from physid_dask.synthetic.faces_shape import generic_depth

SURE, LIKELY, PLAUSIBLE = 0.62, 0.5, 0.36
"""Likeness that ends the search at once; that ends it after a whole view; and the least that is a face."""
UNUSUAL = 0.9
"""Discounts the likeness of any face that is not upright and turned towards +z."""
SCALES = (25, 25, 25, 15, 15, 15, 15)
NOSE_RADIUS = 20
NOSES = 5


class Found(NamedTuple):
    likeness: float
    pose: np.ndarray
    """Lays the generic face on the scan's."""


@functools.cache
def generic_points(spacing: float) -> np.ndarray:
    """The part of the generic face that expressions move least: brow, eyes, nose and upper cheeks."""
    half = np.arange(0, 51, spacing)
    x, y = np.meshgrid(np.union1d(-half, half), np.arange(-22, 70, spacing))
    return np.stack([x, y, generic_depth(x, y)], axis=-1)[np.abs(x) < 48 + y]


def on_symmetry_plane(
    surface: Surface, own: np.ndarray, pose: np.ndarray, scales: tuple[float, ...]
) -> tuple[float, np.ndarray]:
    """How symmetric a face is, up to 1, and the nearest pose in which x = 0 is its plane of symmetry.

    Both come from ICP of the mirror image of the surface, taken where `pose` puts the points `own`.
    """
    placed = moved(own, pose)
    placed[:, 2], _ = surface.under(placed)
    mirrored = moved_back(placed[np.isfinite(placed[:, 2])], pose) * (-1, 1, 1)
    loss, fitted = surface.align(mirrored, pose, scales)
    # The mirror image is off by twice the pose's error.
    error = np.linalg.solve(pose, fitted)
    half_turn = cv2.Rodrigues(error[:3, :3])[0].ravel() * (0, 0.5, 0.5)
    return 1 - loss, pose @ pose_of(cv2.Rodrigues(half_turn)[0], (error[0, 3] / 2, 0, 0))


def search(points: np.ndarray, most_guesses: int | None = None) -> Found:
    """What is most like a face in the scan, however little. The first guess is upright, along +z."""
    some = thinned(points)
    views = _views() if np.ptp(bounds(some), axis=0).max() < BUST else _views()[:6]
    best = Found(0.0, np.eye(4))
    for number, (likeness, pose) in enumerate(itertools.islice(_guesses(points, some, views), most_guesses)):
        if likeness > best.likeness:
            best = Found(likeness, pose)
        if best.likeness >= (LIKELY if number else SURE):
            break
    return best


def check_found(points: np.ndarray, found: Found) -> None:
    """Raise `SampleError` if it is too little like a face."""
    if found.likeness >= PLAUSIBLE:
        return
    some = thinned(points)
    if not 120 < np.ptp(bounds(some), axis=0).max() < BUST:
        raise SampleError(f"no face was found, and the size may be impossible: {size_advice(some)}")
    raise SampleError(
        f"no face was found: the scan shows something else, or is truncated or out of scale; {SCALE_OPTIONS}"
    )


def _guesses(
    points: np.ndarray, some: np.ndarray, views: list[np.ndarray]
) -> Iterator[tuple[float, np.ndarray]]:
    """The likeliest fit of an upright face in the usual view; then of any face, in one view after another."""
    for number, view in enumerate(views):
        window = bounds(moved_back(some, view)) + np.array([[-20], [20]])
        front = front_of(moved_back(points, view) if number else points, window)
        if not len(noses := _noses(front)):
            continue
        if number == 0:
            yield _likeliest(front, noses, _turns()[:1])
        likeness, pose = _likeliest(front, noses, _turns())
        yield UNUSUAL * likeness, view @ pose


def _likeliest(front: Surface, noses: np.ndarray, turns: np.ndarray) -> tuple[float, np.ndarray]:
    judged = []
    for nose in noses:
        fits = (front.align(generic_points(6), pose_of(turn, nose), SCALES) for turn in turns)
        for _, rough in sorted(fits, key=lambda fit: fit[0])[:2]:
            symmetry, pose = on_symmetry_plane(front, generic_points(6), rough, (12, 8, 5, 3, 3))
            judged.append((symmetry * _resemblance(front, pose), pose))
    return max(judged, key=lambda fit: fit[0])


@functools.cache
def _views() -> list[np.ndarray]:
    """From the front, from behind, along the other axes, and then along the diagonals."""
    directions = sorted(itertools.product((0, 1, -1), repeat=3), key=np.count_nonzero)[1:]
    angles = np.degrees([(-np.arctan2(y, np.hypot(x, z)), np.arctan2(x, z)) for x, y, z in directions])
    return [pose_of(turn_about("y", yaw) @ turn_about("x", pitch)) for pitch, yaw in angles]


@functools.cache
def _turns() -> np.ndarray:
    """Upright, every other roll, and looking aside."""
    angles = [*itertools.product([0], range(0, 360, 45)), *itertools.product((-35, 35), (0, 180))]
    return np.array([turn_about("z", roll) @ turn_about("y", yaw) for yaw, roll in angles])


def _noses(front: Surface) -> np.ndarray:
    """The few peaks that stand out most in every direction."""
    depth = front.depth
    far = round(NOSE_RADIUS / front.grid[2])
    slant = round(far / 2**0.5)
    padded = np.pad(depth, far, constant_values=np.nan)
    rows, columns = depth.shape

    def drop(up: int, right: int) -> np.ndarray:
        fall = depth - padded[far + up : far + up + rows, far + right : far + right + columns]
        return np.nan_to_num(np.minimum(fall, 25))

    lines = ((0, far), (far, 0), (slant, slant), (slant, -slant))
    height = cv2.blur(np.min([drop(up, right) + drop(-up, -right) for up, right in lines], axis=0), (3, 3))
    peaks = (height == cv2.dilate(height, np.ones((5, 5), np.uint8))) & (height > 5) & np.isfinite(depth)
    (row, column), (x, y) = np.nonzero(peaks), front.axes
    return np.column_stack([x[column], y[row], depth[peaks]])[np.argsort(-height[peaks])[:NOSES]]


def _resemblance(front: Surface, pose: np.ndarray) -> float:
    """Up to 1: how much the scan has of the generic face's relief, as a whole and around the eyes."""
    model = generic_points(6)
    placed = moved(model, pose)
    heights = model[:, 2] + (front.under(placed)[0] - placed[:, 2]) * pose[2, 2]
    seen, upper = np.isfinite(heights), model[:, 1] > 16
    if min(seen.mean(), seen[upper].mean(), pose[2, 2]) < 0.5:
        return 0.0
    whole, _ = _correlation(model[seen], heights[seen])
    eyes, bend = _correlation(model[seen & upper], heights[seen & upper])
    # A bump on a board does not fall away towards temples, and a face upside down has no nose.
    x, y, _ = np.abs(model.T)
    ridge, beside = (heights[seen & (y < 15) & where] for where in (x < 1, x == 24))
    nose = ridge.max() - beside.mean() if len(ridge) and len(beside) else 10
    return float(np.sqrt(whole * eyes) * np.clip(-bend * 45**2 / 6, 0, 1) * np.clip((nose - 4) / 9, 0, 1))


def _correlation(model: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """Of the heights with the model's, apart from the dome that best fits each; and their dome's x^2 term."""
    x, y, z = model.T
    terms = np.array([x * x, x * y, y * y, x, y, np.ones_like(x)])
    both = np.array([z, heights])
    domes = np.linalg.solve(terms @ terms.T + 1e-6 * np.eye(6), terms @ both.T)
    generic, scanned = (both - domes.T @ terms).clip(-15, 15)
    # Leaning on the larger relief counts a faint or an outsized one as unlike.
    smaller, larger = sorted([generic @ generic, scanned @ scanned])
    return max(generic @ scanned / np.sqrt(max(smaller, larger / 2) * larger), 0.0), domes[0, 1]
