"""Hamming distances at every shift, from the tile's sums."""

from typing import Any

import numpy as np

from physid_dask.kernels.hamming.nibbles import (
    aligned,
    cut_panel,
    cut_probes,
    room_for_panel,
    room_for_probes,
)
from physid_dask.kernels.hamming.tile import GROUP, LANES, PIECE, RUN, add_places
from physid_dask.kernels.simd import prefetch
from physid_dask.kernels.target import helper, kernel
from physid_dask.kernels.turns import Best

CELLS = GROUP * LANES
STRETCH = (2**15 - 1) // PIECE * PIECE
"""Places that two bytes can add up."""
TILES_IN_CACHE = 32
NO_SCORE = np.float32(np.nan).view(np.int32)
"""Scores are compared as int32: a count, or the bits of a share. Those of NaN are worse than any."""


@helper
def _sum_excesses(words: np.ndarray, panel: np.ndarray, rows: int, sums: np.ndarray) -> None:
    """Fill `sums` (group x shift x CELLS). A piece of the panel stays in the first cache."""
    steps, count = sums.shape[1], len(words) * sums.shape[1] * CELLS
    short, totals = aligned(2 * count).view(np.uint16), sums.reshape(-1)
    for low in range(0, len(panel), PIECE):
        runs = min(PIECE, len(panel) - low) // RUN
        last = low + PIECE >= len(panel) or (low + PIECE) % STRETCH == 0
        for group in range(len(words)):
            start = np.int64(words.ctypes.data) + (group * words.shape[1] + low) * GROUP
            for line in range(0, PIECE * GROUP, 64):  # of the group's next piece
                prefetch(start + ((steps - 1) * rows + PIECE) * GROUP + line)
            for step in range(steps):
                add_places(
                    start + (steps - 1 - step) * rows * GROUP,
                    np.int64(panel.ctypes.data) + low * LANES,
                    runs,
                    np.int64(short.ctypes.data) + (group * steps + step) * CELLS * 2,
                    (low % STRETCH == 0, last),
                )
        if last:
            kept = np.int32(-1 if low >= STRETCH else 0)
            for cell in range(count):
                totals[cell] = (totals[cell] & kept) + short[cell]


@helper
def _spread(references: np.ndarray, probes: np.ndarray, top: int, sign: int, cells: np.ndarray) -> None:
    """Each reference's value, plus or minus that of each probe of the group at `top`."""
    for member in range(min(GROUP, len(probes) - top)):
        own = np.int32(sign * probes[top + member])
        for lane in range(len(references)):
            cells[np.uint64(member * LANES + lane)] = references[lane] + own


@helper
def _to_shares(sums: np.ndarray, mask_sums: np.ndarray, terms: np.ndarray, repeats: int, bits: int) -> None:
    """Replace `sums` (shift x CELLS) by masked distances. `repeats` rows share each row of a mask."""
    fewest = np.int32(2 * -(-bits // 10))
    for step in range(len(sums)):
        for cell in range(sums.shape[1]):
            lone = np.int32(np.int32(2 * mask_sums[step, cell] + terms[1, cell]) * np.int32(repeats))
            differ = np.int32(2 * sums[step, cell] + terms[0, cell] - lone)
            valid = np.int32(terms[2, cell] - lone)
            share = np.float32(differ) / np.float32(valid)  # both are doubled
            sums[step, cell] = np.float32(share).view(np.int32) if valid >= fewest else NO_SCORE


@helper
def _keep_best(scores: np.ndarray, best: np.ndarray, where: np.ndarray) -> None:
    """Reduce `scores` (shift x CELLS). `where` is four times the smallest shift that gives `best`,
    plus one if it does so downwards and two if upwards."""
    middle = len(scores) // 2
    best[:], where[:] = NO_SCORE, 0
    for size in range(middle + 1):
        # Without the remainder LLVM sees rows that run backwards, and takes its scalar loop.
        below, above = np.uint64((middle - size) % len(scores)), np.uint64(middle + size)
        downwards, upwards, both = np.int32(4 * size + 1), np.int32(4 * size + 2), np.int32(4 * size + 3)
        for cell in range(len(best)):
            down, up = scores[below, cell], scores[above, cell]
            here = both if down == up else downwards if down < up else upwards
            # A maximum, because a conditional store is slow.
            where[cell] = max(where[cell], here if min(down, up) < best[cell] else np.int32(0))
            best[cell] = min(down, up, best[cell])


@helper
def _write(scores: np.ndarray, terms: np.ndarray, bits: int, out: np.ndarray, top: int, left: int) -> None:
    """A group's `scores` (shift x CELLS) as distances. They are shares already if `bits` is zero."""
    width = min(LANES, out.shape[2] - left)
    for step in range(len(scores)):
        for member in range(min(GROUP, out.shape[1] - top)):
            probe = np.uint64(top + member)
            for lane in range(width):
                cell = np.uint64(member * LANES + lane)
                score = np.int32(scores[step, cell])
                share = np.float32(np.int32(2 * score + terms[0, cell])) / np.float32(bits)
                out[step, probe, np.uint64(left + lane)] = share if bits else np.int32(score).view(np.float32)


@helper
def _write_turns(where: np.ndarray, shifts: int, turns: np.ndarray, top: int, left: int) -> None:
    width = min(LANES, turns.shape[2] - left)
    for side in range(2):
        sign = np.int32(2 * side - 1)
        for member in range(min(GROUP, turns.shape[1] - top)):
            probe = np.uint64(top + member)
            for lane in range(width):
                # A pair without a score gets the last shift, as on a GPU.
                found = np.int32(where[np.uint64(member * LANES + lane)] or 4 * shifts)
                size = np.int32(sign * (found >> 2))
                turns[side, probe, np.uint64(left + lane)] = shifts + (size if found & (side + 1) else -size)


@kernel
def _score(
    codes: tuple[np.ndarray, np.ndarray],
    masks: tuple[np.ndarray, np.ndarray],
    valid: tuple[np.ndarray, np.ndarray],
    words: tuple[np.ndarray, np.ndarray],
    shifts: int,
    out: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Every shift into `out`; or, if `turns` has room, the best into `out[0]` and its place into `turns`.

    `words` is room for the probes' codes and masks. The other pairs are of probes and references.
    """
    steps, (count, rows, width), mask_rows = 2 * shifts + 1, codes[0].shape, masks[0].shape[1]
    probe_parity = cut_probes(codes[0], shifts, words[0])
    probe_mask_parity = cut_probes(masks[0], shifts, words[1])
    panel, mask_panel = room_for_panel(codes[1]), room_for_panel(masks[1])
    groups, batch = -(-count // GROUP), max(1, TILES_IN_CACHE // steps)
    both = aligned(2 * batch * steps * CELLS * 4).view(np.int32).reshape(2, batch, steps, CELLS)
    sums, mask_sums = both[0], both[1]
    best, where = np.empty((1, CELLS), np.int32), np.empty(CELLS, np.int32)
    terms = np.zeros((3, CELLS), np.int32)  # of the codes' parities, the masks', and the valid bits
    plain_bits = 0 if mask_rows else 8 * rows * width
    minus, plus = np.int64(-1), np.int64(1)  # for two literals, numba would compile `_spread` twice
    for left in range(0, len(codes[1]), LANES):
        parity, mask_parity = cut_panel(codes[1], left, panel), cut_panel(masks[1], left, mask_panel)
        for low in range(0, groups, batch):
            high = min(low + batch, groups)
            _sum_excesses(words[0][low:high], panel, rows, sums)
            _sum_excesses(words[1][low:high], mask_panel, mask_rows, mask_sums)
            for group in range(high - low):
                top, scores = (low + group) * GROUP, sums[group]
                _spread(parity, probe_parity, top, minus, terms[0])
                if mask_rows:
                    _spread(mask_parity, probe_mask_parity, top, minus, terms[1])
                    _spread(valid[1][left : left + LANES], valid[0], top, plus, terms[2])
                    _to_shares(scores, mask_sums[group], terms, rows // 2 // mask_rows, 4 * rows * width)
                if len(turns):
                    _keep_best(scores, best[0], where)
                    _write_turns(where, shifts, turns, top, left)
                _write(best if len(turns) else scores, terms, plain_bits, out, top, left)


def _run(
    probes: np.ndarray,
    references: np.ndarray,
    probe_mask: Any,
    reference_mask: Any,
    shifts: int,
    *outputs: Any,
) -> None:
    """Reduce masked codes to plain ones.

    Let `lone` be the distance between two masks: the bits valid on one side only. Written as its valid
    ones followed by its valid zeros, a code lies 2 x differing + lone from another.
    """
    # An iris code's real and imaginary rows share their mask, which then needs comparing only once.
    paired = probe_mask is not None and all(
        np.array_equal(mask[:, ::2], mask[:, 1::2]) for mask in (probe_mask, reference_mask)
    )
    sides = []
    for code, mask in ((probes, probe_mask), (references, reference_mask)):
        if mask is None:
            mask = np.empty((len(code), 0, code.shape[2]), np.uint8)
        else:
            code = np.concatenate([code & mask, ~code & mask], axis=1)
        valid = np.bitwise_count(mask).sum(axis=(1, 2), dtype=np.int32)
        sides.append((_read_only(code), _read_only(mask[:, ::2].copy() if paired else mask), valid))
    words = tuple(room_for_probes(part, shifts) for part in sides[0][:2])
    _score(*zip(*sides, strict=True), words, shifts, *outputs)


def _read_only(array: np.ndarray) -> np.ndarray:
    """So that numba compiles one version for every caller."""
    return np.broadcast_to(array, array.shape)


def every_shift(
    probes: np.ndarray, references: np.ndarray, probe_mask: Any, reference_mask: Any, shifts: int
) -> np.ndarray:
    out = np.empty((2 * shifts + 1, len(probes), len(references)), np.float32)
    _run(probes, references, probe_mask, reference_mask, shifts, out, np.empty((0, 0, 0), np.int16))
    return out


def best_shift(
    probes: np.ndarray, references: np.ndarray, probe_mask: Any, reference_mask: Any, shifts: int
) -> Best:
    out = np.empty((1, len(probes), len(references)), np.float32)
    turns = np.empty((2, len(probes), len(references)), np.int16)
    _run(probes, references, probe_mask, reference_mask, shifts, out, turns)
    return Best(out[0], turns[0], turns[1])
