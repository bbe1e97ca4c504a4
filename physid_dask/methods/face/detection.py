"""Finding the landmarks of a frontal face whose plane of symmetry is x = 0.

Each is the best trade between a sign in the curvature or the normals, and where the landmarks
found before it suggest that it lies. Lengths are millimetres.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from physid_dask.methods.face.surface import Cleaned, Surface
from physid_dask.synthetic.faces_shape import generic_landmarks

GENERIC = generic_landmarks()
NEVER = -1e3


def generic_landmarks_on(surface: Surface) -> np.ndarray:
    return _on(surface, GENERIC[:, :2])


def detect_landmarks(face: Cleaned) -> np.ndarray:
    """(11, 3), in the order of `NAMES`."""
    relief = _Relief(face)
    eyes = _eyes(relief)
    nose = _nose(relief, eyes[1, 1])
    chin = _chin(relief, eyes[2, 1], nose[1, 1])
    return np.vstack([eyes, nose, _mouth(relief, nose[1, 1], chin[0, 1]), chin])


def _eyes(relief: _Relief) -> np.ndarray:
    """The four corners, with the saddle of the nose between them."""
    pit_x, pit_y = relief.best(60 * relief.pits, (15, 31), (3, 4))
    x, y = (pit_x + 19) / 2, pit_y - 1
    saddle = _best(relief.y, -relief.wide, y + 5, 3)
    # The outer corner lies a little inside the place where the face falls away from the eyelid.
    section = relief.depth[np.abs(relief.y - y) < 5].mean(axis=0)
    lid, beyond = np.interp(24, relief.x, section), relief.x > 32
    falls_away = np.interp(8, np.maximum.accumulate(lid - section[beyond]), relief.x[beyond])
    expected = (x + 25 + min(falls_away, 60) - 5) / 2
    outer_x, outer_y = relief.best(40 * relief.pits, (expected, y + 1), (1.5, 1.5))
    found = _on(relief.face.filled, [(outer_x, outer_y), (x, y), (0, saddle), (-x, y), (-outer_x, outer_y)])
    # On that slope, the eyelid is the steadier guide to depth.
    found[[0, 4], 2] = 0.4 * found[[0, 4], 2] + 0.6 * (lid - 9)
    return found


def _nose(relief: _Relief, eyes: float) -> np.ndarray:
    """The tip and the base. Pouting lips can stand out further, so the eyes say how low they may be."""
    y, face = relief.y, relief.face
    standing_out = relief.wide.clip(max=4) + 0.2 * (relief.profile - relief.at(21)).clip(max=20)
    tip = _best(y, relief.profile + 0.1 * y, _best(y, standing_out, eyes - 27, 3), 2)
    base = _best(y, (-relief.creased).clip(max=3), tip - 14.5, 1.5)
    found = _on(face.filled, [(0, tip), (0, base)])
    # A filled hole cuts the tip short.
    found[0, 2] += 0.7 * np.hypot(*np.meshgrid(face.filled.axes[0], y - tip))[face.measured].min(initial=10)
    return found


def _chin(relief: _Relief, saddle: float, base: float) -> np.ndarray:
    """On the lowest broad bulge above the neck, the point whose normal is half down from the face's."""
    y, profile = relief.y, relief.profile
    under_jaw = (np.interp(y + 15, y, relief.at(15)) - relief.at(15) > 28) & (y < base - 55)
    lowest = y[under_jaw].max(initial=base - 115) - 6
    on_jaw = (y < base - 35) & (y > lowest) & (profile > np.interp(base, y, profile) - 55)
    bulge = _best(y, np.where(on_jaw, 4 * relief.wide.clip(0, 1.8) - 0.05 * y, NEVER), base - 65, 12)
    lean = np.diff(np.interp([saddle, bulge + 5], y, profile))[0] / max(saddle - bulge, 1)
    chin = _best(y, np.where(np.abs(y - bulge - 5) < 12, profile - (1 - lean) * y, NEVER), bulge, 7)
    return _on(relief.face.filled, [(0, chin)])


def _mouth(relief: _Relief, base: float, chin: float) -> np.ndarray:
    """The corners, and the middle of the lips. Across an open mouth there are no points."""
    y, measured = relief.y, relief.face.measured
    gap = ~measured[:, measured.shape[1] // 2]
    lips = relief.creased.clip(max=2.5) - gap
    upper = _best(y, lips, base - 12, 1.5)
    parted = relief.step * (gap & (y < upper) & (y > chin + 30)).sum()
    expected = 0.4 * (upper - 15 - 1.5 * parted) + 0.6 * (chin + 35)
    lower = _best(y, lips, min(expected, upper - 13), 2.5)
    middle = (upper + lower) / 2
    corner_x, corner_y = relief.best(60 * relief.pits, (26, middle), (4, 3))
    found = _on(relief.face.filled, [(corner_x, corner_y), (0, middle), (-corner_x, corner_y)])
    found[1, 2] = np.interp([upper, lower], y, relief.profile).mean() - 4
    return found


class _Relief:
    """The two halves of a face averaged, with x from the plane of symmetry outwards."""

    def __init__(self, face: Cleaned) -> None:
        x, self.y = face.filled.axes
        self.face, self.step = face, face.filled.grid[2]
        trust = cv2.GaussianBlur(face.measured.astype(np.float32), (5, 5), 0) ** 4 + 1e-3
        weighted = face.filled.depth * trust
        depth = (weighted + weighted[:, ::-1]) / (trust + trust[:, ::-1])
        # Below a scan that ends at the chin, filling would go on as if the chin did.
        lowest = face.measured[:, np.abs(x) < 8].any(axis=1).argmax()
        if self.y[lowest] > -110:
            depth[:lowest] = depth[lowest] - 3 * self.step * np.arange(lowest, 0, -1)[:, None]
        half = slice(len(x) // 2, None)
        self.x, self.depth = x[half], depth[:, half]
        self.pits = self._least_concavity(cv2.GaussianBlur(depth, (0, 0), 2.5 / self.step))[:, half]
        self.profile = self.depth[:, 0]
        self.wide = self._bend(10.5)
        self.creased = self._bend(4.5) + 0.3 * self.wide

    def at(self, x: float) -> np.ndarray:
        return self.depth[:, round(x / self.step)]

    def _bend(self, reach: float) -> np.ndarray:
        """How far the midline stands out from its chord of `reach` mm either way, square to that chord."""
        profile = self.profile
        above, below = (np.interp(self.y + offset, self.y, profile) for offset in (reach, -reach))
        return (profile - (above + below) / 2) / np.hypot(1, (above - below) / (2 * reach))

    def best(
        self, sign: np.ndarray, near: tuple[float, float], slack: tuple[float, float]
    ) -> tuple[float, float]:
        score = sign - _doubt(self.x, near[0], slack[0]) - _doubt(self.y, near[1], slack[1])[:, None]
        row, column = np.unravel_index(score.argmax(), score.shape)
        return _summit(self.x, score[row]), _summit(self.y, score[:, column])

    def _least_concavity(self, depth: np.ndarray) -> np.ndarray:
        """The smaller principal curvature, from the mean and Gaussian ones; positive only in pits."""
        along_y, along_x = np.gradient(depth, self.step)
        xy, xx = np.gradient(along_x, self.step)
        yy = np.gradient(along_y, self.step, axis=0)
        metric = 1 + along_x**2 + along_y**2
        gaussian = (xx * yy - xy**2) / metric**2
        mean = ((1 + along_y**2) * xx - 2 * along_x * along_y * xy + (1 + along_x**2) * yy) / (
            2 * metric**1.5
        )
        return (mean - np.sqrt(np.maximum(mean**2 - gaussian, 0))).clip(-0.1, 0.1)


def _best(places: np.ndarray, sign: np.ndarray, near: float, slack: float) -> float:
    return _summit(places, sign - _doubt(places, near, slack))


def _doubt(places: np.ndarray, near: float, slack: float) -> np.ndarray:
    return 0.125 * np.square((places - near) / slack)


def _summit(places: np.ndarray, score: np.ndarray) -> float:
    """The top of the parabola through the highest score and its neighbours."""
    top = 1 + int(score[1:-1].argmax())
    before, at, after = score[top - 1 : top + 2]
    offset = np.clip((after - before) / (2 * max(2 * at - before - after, 1e-9)), -1, 1)
    return float(places[top] + offset * (places[1] - places[0]))


def _on(surface: Surface, places: ArrayLike) -> np.ndarray:
    flat = np.asarray(places, float)
    depth = surface.under(flat)[0]
    return np.column_stack([flat, np.where(np.isnan(depth), surface.depth.min(), depth)])
