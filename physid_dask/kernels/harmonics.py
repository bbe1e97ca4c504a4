"""Correlation of partly hidden polar maps at every turn of the circle, from their angular harmonics.

A side is `pattern` and `cover` as int8 (sample, ring, harmonic, real or imaginary), and a float32 `scale`
for each pattern. The distance is 1 - correlation / sqrt(overlap), where the correlation is a sum over all
that both maps show. Its spread between unrelated maps is then the same however little they overlap.

Each lane holds one reference, and nothing is summed across lanes. So a score does not depend on the block,
and swapping a pair only reverses its turn, bit for bit.
"""

from typing import Any

import numpy as np

from physid_dask.kernels.simd import (
    FLOAT_LANES,
    every_lane,
    larger,
    load,
    load_one,
    multiply_add,
    registers,
    root,
    store,
    where_less,
)
from physid_dask.kernels.target import helper, kernel
from physid_dask.kernels.turns import Best

TURNS = 256
"""Steps in the circle. The half turn stands at both ends of the axis."""
HALF, QUARTER = TURNS // 2, TURNS // 4
GROUPS = QUARTER // 4 + 1
"""Of four turns, which are summed together."""
FULL_COVER = 127
LEAST_OVERLAP = 0.1
RING_APART = 0.9
"""The maps are also tried one ring apart either way, which counts this much."""

Side = tuple[np.ndarray, np.ndarray, np.ndarray]
Three = tuple[Any, Any, Any]
"""Registers for the probe's rings one further in, level with the reference's, and one further out."""


@helper
def _add_multiple(totals: Three, factor: Any, terms: Three) -> Three:
    return (
        multiply_add(factor, terms[0], totals[0]),
        multiply_add(factor, terms[1], totals[1]),
        multiply_add(factor, terms[2], totals[2]),
    )


@helper
def _store_three(array: np.ndarray, index: int, values: Three) -> None:
    store(array, 3 * index, values[0])
    store(array, 3 * index + 1, values[1])
    store(array, 3 * index + 2, values[2])


@helper
def _cross(probes: np.ndarray, probe: int, panel: np.ndarray, spectrum: np.ndarray) -> None:
    """The probe's conjugate times each reference, summed over rings. Float32 holds these sums exactly."""
    harmonics, rings, zero = panel.shape[0], panel.shape[1], every_lane(0)
    for k in range(harmonics):
        real = imaginary = zero, zero, zero
        for ring in range(rings):
            at = 2 * ((probe * harmonics + k) * (rings + 2) + ring)
            c, d = load(panel, 2 * (k * rings + ring)), load(panel, 2 * (k * rings + ring) + 1)
            a = load_one(probes, at), load_one(probes, at + 2), load_one(probes, at + 4)
            real, imaginary = _add_multiple(real, c, a), _add_multiple(imaginary, d, a)
            b = load_one(probes, at + 1), load_one(probes, at + 3), load_one(probes, at + 5)
            real, imaginary = _add_multiple(real, d, b), _add_multiple(imaginary, zero - c, b)
        _store_three(spectrum, 2 * k, real)
        _store_three(spectrum, 2 * k + 1, imaginary)


@helper
def _transform(
    spectrum: np.ndarray, harmonics: int, waves: np.ndarray, apart: float, sums: np.ndarray, out: np.ndarray
) -> None:
    """The inverse transform at every turn, or `apart` times that of the rings one apart if it is higher.

    The cosine and sine sums of the even and of the odd harmonics give four turns at once.
    """
    zero, weight = every_lane(0), every_lane(apart)
    for group in range(GROUPS):
        for kind in range(4):
            first = second = third = fourth = zero, zero, zero
            for row in range(kind, 2 * harmonics, 4):
                terms = load(spectrum, 3 * row), load(spectrum, 3 * row + 1), load(spectrum, 3 * row + 2)
                at = 4 * (group * waves.shape[1] + row)
                first = _add_multiple(first, load_one(waves, at), terms)
                second = _add_multiple(second, load_one(waves, at + 1), terms)
                third = _add_multiple(third, load_one(waves, at + 2), terms)
                fourth = _add_multiple(fourth, load_one(waves, at + 3), terms)
            _store_three(sums, kind, first)
            _store_three(sums, 4 + kind, second)
            _store_three(sums, 8 + kind, third)
            _store_three(sums, 12 + kind, fourth)
        for turn in range(4 * group, min(4 * group + 4, QUARTER + 1)):
            at = 12 * (turn % 4)
            inner, level, outer = _four_turns(sums, at), _four_turns(sums, at + 1), _four_turns(sums, at + 2)
            store(out, HALF + turn, larger(level[0], weight * larger(inner[0], outer[0])))
            store(out, HALF - turn, larger(level[1], weight * larger(inner[1], outer[1])))
            store(out, turn, larger(level[2], weight * larger(inner[2], outer[2])))
            store(out, TURNS - turn, larger(level[3], weight * larger(inner[3], outer[3])))


@helper
def _four_turns(sums: np.ndarray, at: int) -> tuple[Any, ...]:
    even_cos, even_sin, odd_cos, odd_sin = (
        load(sums, at),
        load(sums, at + 3),
        load(sums, at + 6),
        load(sums, at + 9),
    )
    cos, sin, far_cos, far_sin = (
        even_cos + odd_cos,
        even_sin + odd_sin,
        even_cos - odd_cos,
        even_sin - odd_sin,
    )
    return cos - sin, cos + sin, far_cos - far_sin, far_cos + far_sin


@kernel
def _score(
    probes: Side, panel: Side, waves: np.ndarray, scratch: Any, column: int, every: bool, out: np.ndarray
) -> None:
    """Fill one column of `out` (layer, probe, column) with every turn, or with the best and its places."""
    spectrum, sums, scores, overlap = scratch
    count, layer = out.shape[1], out.shape[1] * out.shape[2]
    zero, one, hole = every_lane(0), every_lane(1), every_lane(np.nan if every else np.inf)
    whole = every_lane(1 / (panel[1].shape[1] * FULL_COVER**2))
    for probe in range(count):
        for side, apart, target in ((0, RING_APART, scores), (1, 0.0, overlap)):
            ours, theirs = (probes[1], panel[1]) if side else (probes[0], panel[0])
            _cross(ours, probe, theirs, spectrum)
            _transform(spectrum, len(theirs), waves, apart, sums, target)
        scale, at = load_one(probes[2], probe) * load(panel[2], 0), probe * out.shape[2] + column
        for turn in range(TURNS + 1):
            shared = whole * load(overlap, turn)
            distance = larger(one - load(scores, turn) * scale / root(shared), zero)
            distance = where_less(shared, every_lane(LEAST_OVERLAP), hole, distance)
            if every:
                store(out, turn * layer + at, distance)
            else:
                store(scores, turn, distance)
        if not every:
            best, first, last = _lowest(scores)
            store(out, at, where_less(best, hole, best, every_lane(np.nan)))
            store(out, layer + at, first)
            store(out, 2 * layer + at, last)


@helper
def _lowest(scores: np.ndarray) -> Three:
    best, first, last = every_lane(np.inf), every_lane(HALF), every_lane(HALF)
    for size in range(HALF + 1):
        down, up = load(scores, HALF - size), load(scores, HALF + size)
        below, above = every_lane(HALF - size), every_lane(HALF + size)
        lowest = where_less(down, up, down, up)
        first = where_less(lowest, best, where_less(up, down, above, below), first)
        last = where_less(lowest, best, where_less(down, up, below, above), last)
        best = where_less(lowest, best, lowest, best)
    return best, first, last


def _run(probes: Side, references: Side, every: bool) -> np.ndarray:
    harmonics, count = probes[0].shape[2], len(references[0])
    angles = np.arange(4 * GROUPS).reshape(-1, 1, 4) * np.arange(harmonics)[:, None] * (2 * np.pi / TURNS)
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=2, dtype=np.float32).reshape(GROUPS, -1, 4)
    # Harmonic before ring; and for a probe, a ring of zeros at either end.
    maps = (np.pad(array.swapaxes(1, 2), ((0, 0), (0, 0), (1, 1), (0, 0))) for array in probes[:2])
    ours = tuple(np.array(array, np.float32, order="C") for array in (*maps, probes[2]))
    theirs = (*(array.swapaxes(1, 2) for array in references[:2]), references[2])
    panel = tuple(registers(*array.shape[1:]) for array in theirs)
    scratch = registers(6 * harmonics), registers(48), registers(TURNS + 1), registers(TURNS + 1)
    out = registers(TURNS + 1 if every else 3, len(probes[0]), -(-count // FLOAT_LANES))
    for column, left in enumerate(range(0, count, FLOAT_LANES)):
        for lanes, array in zip(panel, theirs, strict=True):
            np.moveaxis(lanes, -1, 0)[: count - left] = array[left : left + FLOAT_LANES]
        _score(ours, panel, waves, scratch, column, every, out)
    return out.reshape(*out.shape[:2], out.shape[2] * FLOAT_LANES)[..., :count]


def every_turn(probes: Side, references: Side) -> np.ndarray:
    """Distances as float32 (turn, probe, reference), with the probe turned by -180 to 180 degrees."""
    return _run(probes, references, every=True)


def best_of_turns(probes: Side, references: Side) -> Best:
    """The minimum of `every_turn`, without holding them all."""
    best, first, last = _run(probes, references, every=False)
    return Best(best.copy(), first.astype(np.int16), last.astype(np.int16))
