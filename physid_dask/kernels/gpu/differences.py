"""Sums of differences between feature vectors: absolute ones in tiles, squares through cuBLAS."""

from collections.abc import Callable

import cupy
import numpy as np

from physid_dask.kernels.devices import Array
from physid_dask.kernels.gpu.launch import kernel, multiprocessors, pieces

TILE, THREADS, UNITS, UNIT_BYTES = 96, 256, 4, 16
RESIDENT = 2
"""Blocks that a multiprocessor runs at one time."""
SHORTEST_SPAN, LONG_SPAN = 64, 256
"""Units for a block. On a short span, adding its sums to the totals takes much of its time."""
MOST_WAVES = 16
"""Enough rounds of blocks that a last, part-filled one hardly matters."""


def absolute_sums(probes: Array, references: Array) -> Array:
    exact = probes.dtype == np.uint8
    totals = cupy.zeros((len(probes), len(references)), np.int64 if exact else np.float32)
    if not (probes.size and references.size):
        return totals
    tiles = pieces(len(probes), TILE) * pieces(len(references), TILE)
    units = pieces(probes.shape[1] * probes.itemsize, UNIT_BYTES)
    # Floats are never shared out: their sum would depend on the order in which blocks finish.
    span = _span(tiles, units) if exact else units
    _kernel("byte_sums" if exact else "float_sums")(
        (tiles, pieces(units, span)),
        THREADS,
        _in_whole_units(probes),
        len(probes),
        _in_whole_units(references),
        len(references),
        units,
        span,
        totals,
    )
    return totals


def square_sums(probes: Array, references: Array, root: bool = False) -> Array:
    """|p|^2 + |r|^2 - 2 p.r in float64, where near neighbours keep the digits that tell them apart."""
    left, right = probes.astype(np.float64), references.astype(np.float64)
    sums = cupy.empty((len(probes), len(references)), np.float32)
    _kernel("square_sums")(
        (pieces(sums.size, THREADS),),
        THREADS,
        probes,
        (left * left).sum(axis=1),
        references,
        (right * right).sum(axis=1),
        *references.shape,
        cupy.ascontiguousarray(left @ right.T),
        np.int64(sums.size),
        sums,
    )
    return cupy.sqrt(sums) if root else sums


def _span(tiles: int, units: int) -> int:
    """The units for each block, so that few tiles still fill the GPU with whole waves of blocks."""
    wave = RESIDENT * multiprocessors()
    waves = min(max(1, tiles * units // (wave * LONG_SPAN)), MOST_WAVES)
    shares = max(1, waves * wave // tiles)
    return max(SHORTEST_SPAN, UNITS * pieces(units, UNITS * shares))


def _kernel(name: str) -> Callable[..., None]:
    return kernel("differences.cu", name, TILE=TILE, THREADS=THREADS, UNITS=UNITS, RESIDENT=RESIDENT)


def _in_whole_units(vectors: Array) -> Array:
    """The vectors, padded with zeros and copied if need be, so that each starts on a unit's boundary."""
    missing = -vectors.shape[1] % (UNIT_BYTES // vectors.itemsize)
    if not missing and vectors.data.ptr % UNIT_BYTES == 0:
        return vectors
    padded = cupy.zeros((len(vectors), vectors.shape[1] + missing), vectors.dtype)
    padded[:, : vectors.shape[1]] = vectors
    return padded
