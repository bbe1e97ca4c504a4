"""Hamming distance on the tensor cores. `hamming.cu` explains the layout."""

import cupy
import numpy as np

from physid_dask.kernels.devices import Array
from physid_dask.kernels.gpu.launch import WARP, kernel, multiprocessors, pieces
from physid_dask.kernels.turns import Best

GROUP, SLAB, UNIT_BYTES = 8, 64, 1024
GROUPS = SLAB // GROUP
STREAMS, SLABS = 2, 2
UNITS, STAGES = 4, 4
"""Two such blocks fit a multiprocessor, so one multiplies while the other reduces."""
BAND = 16
"""Tiles of references that are scored at one time."""
SCRATCH_BYTES = 2**30
"""The most that rolled probes take, unless a single tile of them needs more."""
MOST_TILES = 65_535
"""CUDA's limit on a grid's second axis."""


def every_shift(
    probes: Array, references: Array, probe_mask: Array, reference_mask: Array, shifts: int
) -> Array:
    scores = cupy.empty((2 * shifts + 1, len(probes), len(references)), np.float32)
    _score(probes, references, probe_mask, reference_mask, int(shifts), scores, None)
    return scores


def best_shift(
    probes: Array, references: Array, probe_mask: Array, reference_mask: Array, shifts: int
) -> Best:
    scores = cupy.empty((1, len(probes), len(references)), np.float32)
    turns = cupy.empty((2, len(probes), len(references)), np.int16)
    _score(probes, references, probe_mask, reference_mask, int(shifts), scores, turns)
    return Best(scores[0], turns[0], turns[1])


def _stream_shape(probes: int, reference_tiles: int, steps: int) -> tuple[int, int]:
    """The groups and the slabs in a stream. Long streams waste no rows; short ones make more blocks."""

    def duration(shape: tuple[int, int]) -> int:
        blocks = pieces(probes, STREAMS * shape[0] * GROUP) * reference_tiles
        return pieces(blocks, multiprocessors()) * shape[1]

    return min(((groups, pieces(groups * steps, GROUPS)) for groups in range(GROUPS, 0, -1)), key=duration)


def _score(
    probes: Array,
    references: Array,
    probe_mask: Array,
    reference_mask: Array,
    shifts: int,
    scores: Array,
    turns: Array,
) -> None:
    """Every shift into `scores`; or, given `turns`, the best into `scores[0]` and its place into `turns`."""
    if not (probes.size and references.size):
        scores.fill(np.nan)
        return
    _, rows, width = probes.shape
    bits, masked, best = 8 * rows * width, probe_mask is not None, turns is not None
    arrange, score = (
        kernel(
            "hamming.cu",
            name,
            shared_bytes,
            MASKED=masked,
            BEST=best,
            WIDE=max(bits, 2 * shifts + 1) >= 2**16,
            STREAMS=STREAMS,
            SLABS=SLABS,
            UNITS=UNITS,
            STAGES=STAGES,
        )
        for name, shared_bytes in (("arrange", 0), ("score", STAGES * (STREAMS + SLABS) * UNITS * UNIT_BYTES))
    )
    units = UNITS * pieces(rows * pieces(width, 4), 4 * UNITS)
    slab_bytes = (3 if masked else 1) * units * UNIT_BYTES

    def arranged(
        codes: Array, mask: Array, shifts: int, stream: tuple[int, int], slabs: int, swapped: bool
    ) -> tuple[Array, Array, int]:
        laid_out, ones = cupy.empty((slabs, slab_bytes), np.uint8), cupy.empty(len(codes), np.int32)
        grid = (pieces(len(codes), GROUP),)
        arrange(grid, 16 * WARP, codes, mask, *codes.shape, shifts, *stream, units, swapped, laid_out, ones)
        return laid_out, ones, len(codes)

    reference_tiles = pieces(len(references), SLABS * SLAB)
    right = arranged(references, reference_mask, 0, (GROUPS, 1), reference_tiles * SLABS, True)
    stream = _stream_shape(len(probes), reference_tiles, 2 * shifts + 1)
    tile_probes, tile_slabs = STREAMS * stream[0] * GROUP, STREAMS * stream[1]
    batch = tile_probes * min(max(1, SCRATCH_BYTES // (tile_slabs * slab_bytes)), MOST_TILES)
    for low in range(0, len(probes), batch):
        part = slice(low, low + batch)
        codes, mask = probes[part], probe_mask[part] if masked else None
        tiles = pieces(len(codes), tile_probes)
        score(
            (min(BAND, reference_tiles), tiles, pieces(reference_tiles, BAND)),
            STREAMS * SLABS * WARP,
            *arranged(codes, mask, shifts, stream, tiles * tile_slabs, False),
            *right,
            bits,
            shifts,
            *stream,
            units,
            scores[0, part],
            np.int64(len(probes) * len(references)),
            *(turns[:, part] if best else (None, None)),
        )
