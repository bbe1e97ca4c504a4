"""The evidence for a pair's seeds: how well they agree, and how far the best can be grown."""

import cmath
import math
from typing import Any

import numpy as np

from physid_dask.kernels.matching.points import CELL, CELLS, Block, grid_line, likeness_of, similarity, square
from physid_dask.kernels.matching.seeds import SEEDS
from physid_dask.kernels.target import helper, kernel

SUPPORTED = 3.0
"""A seed's evidence for each other that agrees with it."""
WORTH_GROWING = 6.0
"""A pair with no seed this good is rejected early."""
ALWAYS_GROWN = 22.0
MOST_GROWN = 3
SETTLED = 50.0
"""Growth that makes it pointless to try another seed."""

OVERLAP = 16.0
"""Keypoints nearer than this share too many pixels to confirm each other."""
CHANCE_LIKENESS = 0.28
PER_FOUND_LIKENESS = 25.0
MOST_GAIN = 3.0
MISS = 0.3
GIVE_UP = -2.5
TWIST = 30
"""The most degrees by which a match's turn may differ from its seed's."""

REACH = 100.0
"""The unit of length of a warp, in pixels."""
WARP_VARIANCE = np.array([1.0, 80.0, 80.0, 12.0, 12.0, 12.0])
"""How far a warp's terms 1, x, y, xx, xy and yy may stray from what the seed suggests."""
JITTER = 1.2
"""The variance of a keypoint's position."""

_steps = np.mgrid[-CELLS // 2 : CELLS // 2 + 1, -CELLS // 2 : CELLS // 2 + 1].reshape(2, -1).T
SPIRAL = np.ascontiguousarray(_steps[np.argsort((_steps**2).sum(axis=1), kind="stable")], np.int8)
"""Offsets to squares of 2 x 2 cells, nearest first."""


def weigh(left: Block, right: Block, seeds: np.ndarray, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each seed's evidence and turn. Of a block against itself, only the upper triangle is filled."""
    evidence, turns = np.zeros((2, *seeds.shape), np.float32)
    scratch = np.empty(SEEDS, np.float32), np.empty(6, np.complex128), np.empty((6, 6)), np.empty(6)
    _weigh_pairs(left, right, seeds, mirrored, scratch, evidence, turns)
    return evidence, turns


@kernel
def _weigh_pairs(
    left: Block,
    right: Block,
    seeds: np.ndarray,
    mirrored: bool,
    scratch: Any,
    evidence: np.ndarray,
    turns: np.ndarray,
) -> None:
    for p in range(len(left.points)):
        for r in range(p if mirrored else 0, len(right.points)):
            leader, follower = (left.points[p], left.cells[p]), (right.points[r], right.cells[r])
            sign = int(left.checksums[p] != right.checksums[r])
            if left.checksums[p] > right.checksums[r]:
                leader, follower, sign = follower, leader, -1
            _weigh_pair(leader, follower, seeds[p, r], scratch, evidence[p, r], turns[p, r])
            for i in range(SEEDS):
                turns[p, r, i] *= sign


@helper
def _weigh_pair(
    leader: Any, follower: Any, seeds: np.ndarray, scratch: Any, evidence: np.ndarray, turns: np.ndarray
) -> None:
    """Credit the seeds that agree with each other, and grow the best."""
    for i in range(SEEDS):
        if not seeds[i]:
            break
        one, other = leader[0][seeds[i] >> 16 & 0xFFFF], follower[0][seeds[i] & 0xFFFF]
        factor = similarity(one, other)
        evidence[i] += (seeds[i] >> 32) / 256
        # Rows run downwards, so a positive phase is clockwise.
        turns[i] = (one.angle - other.angle + 180) % 360 - 180
        for j in range(i):
            near, far = leader[0][seeds[j] >> 16 & 0xFFFF], follower[0][seeds[j] & 0xFFFF]
            second = similarity(near, far)
            step = near.place - one.place
            error = square(far.place - other.place - (factor + second) / 2 * step)
            # Apart, placed to within a sixth of their distance, and turned alike to about 20 degrees.
            if square(step) > OVERLAP**2 and error < 0.03 * square(step) and square(factor - second) < 0.15:
                evidence[i] += SUPPORTED
                evidence[j] += SUPPORTED
    # Clean rings give any two logs many fair seeds, so a seed must stand out from the last one kept.
    bar = min(WORTH_GROWING + 1.5 * (seeds[-1] >> 32) / 256, ALWAYS_GROWN)
    waiting = scratch[0]
    for i in range(SEEDS):
        waiting[i] = evidence[i]
    for _ in range(MOST_GROWN):
        i = 0
        for j in range(SEEDS):
            i = j if waiting[j] > waiting[i] else i
        if waiting[i] < bar:
            break
        waiting[i] = 0
        gain, factor = _grow(leader, follower, seeds[i] >> 16 & 0xFFFF, seeds[i] & 0xFFFF, scratch)
        evidence[i] += gain
        turns[i] = -math.degrees(cmath.phase(factor))
        if gain > SETTLED:
            break


@helper
def _grow(leader: Any, follower: Any, first: int, second: int, scratch: Any) -> tuple[float, complex]:
    """The most evidence that a seed's surroundings reach, and the turn and scale there.

    A Kalman filter holds the quadratic warp from leader to follower, which covers a tilted camera.
    """
    points, cells = leader
    origin, image = points[first], follower[0][second]
    factor = similarity(origin, image)
    _, warp, covariance, spread = scratch
    for i in range(6):
        warp[i] = 0
        for j in range(6):
            covariance[i, j] = WARP_VARIANCE[i] * (i == j)
    warp[0], warp[1], warp[2] = image.place, REACH * factor, REACH * factor * 1j
    evidence = peak = 0.0
    column, row = grid_line(origin.place.real - CELL / 2), grid_line(origin.place.imag - CELL / 2)
    for offset in range(len(SPIRAL)):
        x, y = column + 2 * SPIRAL[offset, 0], row + 2 * SPIRAL[offset, 1]
        if not (0 <= x < CELLS - 1 and 0 <= y < CELLS - 1):
            continue
        # Patches in one square overlap, so only its best match counts.
        best, source, target, variance, tried = 0.0, 0j, 0j, 0.0, False
        for cell in (y * CELLS + x, (y + 1) * CELLS + x):
            for k in range(cells[cell], cells[cell + 2]):
                step = points[k].place - origin.place
                if square(step) < OVERLAP**2:
                    continue
                terms = _terms(step)
                if not tried:
                    tried, variance = True, _doubt(covariance, terms, spread)
                expected = 0j
                for term in range(6):
                    expected += warp[term] * terms[term]
                gain, place = _look(
                    points[k],
                    follower,
                    expected,
                    variance,
                    image.angle - origin.angle,
                    image.level - origin.level,
                )
                if gain > best:
                    best, source, target = gain, step, place - expected
        if best > 0:
            variance = _doubt(covariance, _terms(source), spread)
            for i in range(6):
                warp[i] += spread[i] / variance * target
                for j in range(6):
                    covariance[i, j] -= spread[i] * spread[j] / variance
        evidence += min(best, MOST_GAIN) - MISS * tried
        peak = max(peak, evidence)
        if evidence < GIVE_UP:
            break
    return peak, warp[1] - 1j * warp[2]


@helper
def _terms(step: complex) -> tuple[float, ...]:
    x, y = step.real / REACH, step.imag / REACH
    return 1.0, x, y, x * x, x * y, y * y


@helper
def _doubt(covariance: np.ndarray, terms: tuple[float, ...], spread: np.ndarray) -> float:
    """The variance of a predicted position. Leaves covariance x terms in `spread`."""
    variance = JITTER
    for i in range(6):
        total = 0.0
        for j in range(6):
            total += covariance[i, j] * terms[j]
        spread[i] = total
        variance += total * terms[i]
    return variance


@helper
def _look(
    point: Any, follower: Any, expected: complex, variance: float, turn: int, levels: int
) -> tuple[float, complex]:
    """The evidence and the place of a keypoint's best match near where it is expected."""
    points, cells = follower
    radius = min(2.5 * math.sqrt(variance), 1.5 * CELL)
    left, right = grid_line(expected.real - radius), grid_line(expected.real + radius)
    best, place = 0.0, 0j
    for row in range(grid_line(expected.imag - radius), grid_line(expected.imag + radius) + 1):
        for k in range(cells[row * CELLS + left], cells[row * CELLS + right + 1]):
            other = points[k]
            if (
                (other.bright != point.bright)
                | (abs(other.level - point.level - levels) > 1)
                | ((other.angle - point.angle - turn + TWIST) % 360 > 2 * TWIST)
            ):
                continue
            gain = PER_FOUND_LIKENESS * (likeness_of(point, other) - CHANCE_LIKENESS) - square(
                other.place - expected
            ) / (2 * variance)
            if gain > best:
                best, place = gain, complex(other.place)
    return best, place
