"""A Gaussian mixture's posterior sums, a few points at a time, so that no density leaves the cache.

Log densities are linear in (x, x squared, 1). A register tile multiplies those by coefficients that were
packed once, which BLAS would do in every call.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from physid_dask.kernels.simd import (
    FLOAT_LANES,
    LONG,
    Floats,
    every_lane,
    larger,
    load,
    load_one,
    multiply_add,
    registers,
    store,
)
from physid_dask.kernels.target import helper, kernel

_POINTS = 6
"""A tile has two registers of components for each, which leaves AVX2 four for the operands."""
_GROUP = 64
"""Components that are screened together, one for each bit of a word."""
_NEGLIGIBLE = np.float32(16)
"""A component this far below the best, in log density, is lost in the float32 sum of posteriors."""


def packed(coefficients: np.ndarray) -> np.ndarray:
    """(component, term) as (panel, term, 2, lane), filled up with components that no point can be of."""
    count, terms = coefficients.shape
    filled = np.pad(coefficients, ((0, -count % _GROUP), (0, 0)))
    filled[count:, -1] = -np.inf
    panels = registers(len(filled) // (2 * FLOAT_LANES), terms, 2)
    panels[:] = filled.reshape(-1, 2, FLOAT_LANES, terms).transpose(0, 3, 1, 2)
    return panels


def posterior_sums(points: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """For each packed component, the sums of its posterior times (x, x squared, 1), and then zeros."""
    width, count = -(-panels.shape[1] // FLOAT_LANES), 2 * FLOAT_LANES * len(panels)
    rows = registers(count + _POINTS, width).reshape(count + _POINTS, -1)
    sums, powers = rows[:count], rows[count:]
    _add_sums(np.ascontiguousarray(points, np.float32), panels, powers, sums)
    return sums


@intrinsic
def _lanes_above(_context: Any, values: Any, floors: Any) -> Any:
    """A bit for each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", *arguments)
        return builder.zext(builder.bitcast(above, ir.IntType(FLOAT_LANES)), LONG)

    return types.uint64(Floats, Floats), generate


@helper
def _add_to_row(totals: Any, power: Any, factors: Any) -> Any:
    return multiply_add(power, factors[0], totals[0]), multiply_add(power, factors[1], totals[1])


@helper
def _add_term(tile: Any, powers: np.ndarray, panel: np.ndarray, term: int) -> Any:
    factors, step = (load(panel, 2 * term), load(panel, 2 * term + 1)), powers.shape[1]
    return (
        _add_to_row(tile[0], load_one(powers, term), factors),
        _add_to_row(tile[1], load_one(powers, term + step), factors),
        _add_to_row(tile[2], load_one(powers, term + 2 * step), factors),
        _add_to_row(tile[3], load_one(powers, term + 3 * step), factors),
        _add_to_row(tile[4], load_one(powers, term + 4 * step), factors),
        _add_to_row(tile[5], load_one(powers, term + 5 * step), factors),
    )


@helper
def _fill_densities(powers: np.ndarray, panels: np.ndarray, densities: np.ndarray) -> None:
    last = panels.shape[1] - 1
    for index, panel in enumerate(panels):
        constants = load(panel, 2 * last), load(panel, 2 * last + 1)
        tile = constants, constants, constants, constants, constants, constants
        for term in range(0, last, 2):
            tile = _add_term(_add_term(tile, powers, panel, term), powers, panel, term + 1)
        for row, (left, right) in enumerate(tile):
            store(densities, 2 * (row * len(panels) + index), left)
            store(densities, 2 * (row * len(panels) + index) + 1, right)


@helper
def _find_near(densities: np.ndarray, near: np.ndarray, lanes: np.ndarray) -> tuple[int, float]:
    """List the components that are not negligible. Returns their number, and the largest log density."""
    peaks = load(densities, 0)
    for place in range(0, len(densities) // FLOAT_LANES, 2):
        peaks = larger(peaks, larger(load(densities, place), load(densities, place + 1)))
    store(lanes, 0, peaks)
    peak, count = lanes[0], 0
    for lane in range(FLOAT_LANES):
        peak = max(peak, lanes[lane])
    floor = every_lane(peak - _NEGLIGIBLE)
    for group in range(0, len(densities), _GROUP):
        bits = np.uint64(0)
        for lane in range(0, _GROUP, FLOAT_LANES):
            values = load(densities, (group + lane) // FLOAT_LANES)
            bits |= _lanes_above(values, floor) << np.uint64(lane)  # type: ignore[call-arg]
        while bits:
            near[count] = np.uint64(group) + trailing_zeros(bits)  # type: ignore[call-arg]
            bits &= bits - np.uint64(1)
            count += 1
    return count, peak


@kernel
def _add_sums(points: np.ndarray, panels: np.ndarray, powers: np.ndarray, sums: np.ndarray) -> None:
    size, width = points.shape[1], sums.shape[1] // FLOAT_LANES
    densities = np.empty((_POINTS, len(sums)), np.float32)
    near, weights = np.empty(len(sums), np.uint32), np.empty(len(sums), np.float32)
    for top in range(0, len(points), _POINTS):
        rows = min(_POINTS, len(points) - top)
        for row in range(rows):
            point, firsts, seconds = points[top + row], powers[row], powers[row, size:]
            for column in range(size):
                value = point[column]
                firsts[column], seconds[column] = value, value * value
            seconds[size] = 1
        _fill_densities(powers, panels, densities)
        for row in range(rows):
            (count, peak), total = _find_near(densities[row], near, weights), np.float32(0)
            for index in range(count):
                weights[index] = np.exp(densities[row, near[index]] - peak)
                total += weights[index]
            for index in range(count):
                weight, start = every_lane(weights[index] / total), near[index] * width
                for at in range(width):
                    added = multiply_add(weight, load(powers, row * width + at), load(sums, start + at))
                    store(sums, start + at, added)


@kernel
def fill_gradients(
    sums: np.ndarray, means: np.ndarray, deviations: np.ndarray, weights: np.ndarray, gradients: np.ndarray
) -> None:
    """From the sums of (x, x squared, 1), the normalised gradients by the means and by the variances."""
    size = means.shape[1]
    for component in range(len(means)):
        firsts, seconds, count = sums[component], sums[component, size:], sums[component, 2 * size]
        by_mean, by_variance = gradients[0, component], gradients[1, component]
        mean, deviation = means[component], deviations[component]
        scale = np.float32(1) / np.sqrt(weights[component])
        for column in range(size):
            shift, inverse = firsts[column] - count * mean[column], np.float32(1) / deviation[column]
            scatter = seconds[column] - (firsts[column] + shift) * mean[column]
            by_mean[column] = shift * inverse * scale
            by_variance[column] = (count - scatter * inverse * inverse) * scale * np.float32(0.5**0.5)


@kernel
def take_signed_roots(values: np.ndarray, scale: np.float32) -> None:
    for at in range(len(values)):
        values[at] = np.copysign(np.sqrt(abs(values[at]) * scale), values[at])
