"""Hamming distances at every shift: the codes laid out for `hamming_tile`, and its sums made into scores.

A nibble takes four bits a quarter of a row apart. Rolling the row by one bit then moves every
nibble by one place, so a shift is only an offset into the probe.
"""

from typing import Any

import numpy as np

from physid_dask.kernels.hamming_tile import GROUP, LANES, NOTHING, PIECE, RUN, add_look_ups
from physid_dask.kernels.target import helper, kernel
from physid_dask.kernels.turns import Best

STRETCH = 256 * PIECE
"""Look-ups that two bytes can add up."""
FIRSTS = np.uint64(0x000F_000F_000F_000F)
TILES_IN_CACHE = 32
NO_SCORE = np.float32(np.nan).view(np.int32)
"""Scores are compared as int32: a count, or the bits of a share. Those of NaN are worse than any."""


@helper
def _aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + 64, np.uint8)
    start = -np.int64(buffer.ctypes.data) % 64
    return buffer[start : start + size]


@helper
def _cut(codes: np.ndarray, start: int, margin: int, nibbles: np.ndarray, parities: np.ndarray) -> None:
    """Fill `nibbles` (place x LANES) from the codes at `start`, `margin` columns past either end."""
    count, rows, width = codes.shape
    lanes = len(parities)  # LLVM would unroll a loop of constant length rather than vectorise it
    flat = codes.reshape(count, rows * width)
    across = np.zeros((rows * width, LANES), np.uint8)
    for low in range(0, rows * width, 64):
        for lane in range(min(LANES, count - start)):
            source, target = flat[start + lane, low : low + 64], across[low : low + 64]
            for byte in range(len(source)):
                target[byte, lane] = source[byte]
    quarter = 2 * width
    parities[:] = 0
    for column in range(-margin, quarter + margin):
        bit0, bit1 = column % (8 * width), (column + quarter) % (8 * width)
        bit2, bit3 = (column + 2 * quarter) % (8 * width), (column + 3 * quarter) % (8 * width)
        mask0, mask1 = np.uint8(128 >> bit0 % 8), np.uint8(128 >> bit1 % 8)
        mask2, mask3 = np.uint8(128 >> bit2 % 8), np.uint8(128 >> bit3 % 8)
        for row in range(rows):
            place, base = np.uint64((column + margin) * rows + row), row * width
            byte0, byte1 = np.uint64(base + bit0 // 8), np.uint64(base + bit1 // 8)
            byte2, byte3 = np.uint64(base + bit2 // 8), np.uint64(base + bit3 // 8)
            for lane in range(lanes):
                nibbles[place, lane] = (
                    (across[byte0, lane] & mask0 != 0)
                    + 2 * (across[byte1, lane] & mask1 != 0)
                    + 4 * (across[byte2, lane] & mask2 != 0)
                    + 8 * (across[byte3, lane] & mask3 != 0)
                )
    odd = np.empty(LANES, np.uint8)
    for low in range(0, quarter * rows, 255):
        odd[:] = 0
        for place in range(np.uint64(low), np.uint64(min(low + 255, quarter * rows))):  # type: ignore[assignment]
            for lane in range(lanes):
                folded = np.uint8(nibbles[place, lane])
                folded = np.uint8(folded ^ folded >> 2)
                odd[lane] += (folded ^ folded >> 1) & 1
        for lane in range(lanes):
            parities[lane] += odd[lane]
    nibbles[(quarter + 2 * margin) * rows :] = NOTHING


@helper
def _probe_side(codes: np.ndarray, shifts: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets into the tile's tables (group x place, a word for each GROUP), and each probe's parity sum."""
    count, rows, width = codes.shape
    places = (2 * width + 2 * shifts) * rows + RUN
    panels = -(-count // LANES)
    offsets = np.empty((panels * LANES // GROUP, places), np.uint64)
    parities = np.empty(panels * LANES, np.int32)
    nibbles = np.empty((places, LANES), np.uint8)
    groups = nibbles.view(np.uint64)
    for panel in range(panels):
        _cut(codes, panel * LANES, shifts, nibbles, parities[panel * LANES : (panel + 1) * LANES])
        for low in range(0, places, PIECE):
            for group in range(LANES // GROUP):
                row = np.uint64(panel * LANES // GROUP + group)
                for place in range(np.uint64(low), np.uint64(min(low + PIECE, places))):
                    word = groups[place, group]
                    offsets[row, place] = (word & FIRSTS) << np.uint64(4) | word & FIRSTS << np.uint64(8)
    return offsets, parities


@helper
def _panel_for(codes: np.ndarray) -> np.ndarray:
    places = -(-2 * codes.shape[1] * codes.shape[2] // RUN) * RUN
    return _aligned(places * LANES).reshape(places, LANES)


@helper
def _sum_look_ups(offsets: np.ndarray, panel: np.ndarray, rows: int, sums: np.ndarray) -> None:
    """Fill `sums` (group x shift x GROUP x LANES). A piece of the panel stays in the first cache."""
    steps, count = sums.shape[1], len(offsets) * sums.shape[1] * GROUP * LANES
    short, totals = _aligned(2 * count).view(np.uint16), sums.reshape(-1)
    for low in range(0, len(panel), PIECE):
        runs = min(PIECE, len(panel) - low) // RUN
        for group in range(len(offsets)):
            for step in range(steps):
                place = group * offsets.shape[1] + (steps - 1 - step) * rows + low
                add_look_ups(  # type: ignore[call-arg]
                    np.int64(offsets.ctypes.data) + place * GROUP,
                    np.int64(panel.ctypes.data) + low * LANES,
                    runs,
                    np.int64(short.ctypes.data) + (group * steps + step) * GROUP * LANES * 2,
                    low % STRETCH > 0,
                )
        if low + PIECE >= len(panel) or (low + PIECE) % STRETCH == 0:
            kept = np.int32(-1 if low >= STRETCH else 0)
            for cell in range(count):
                totals[cell] = (totals[cell] & kept) + short[cell]


@helper
def _keep_best(scores: np.ndarray, best: np.ndarray, where: np.ndarray) -> None:
    """Reduce `scores` (shift x LANES). `where` is four times the smallest shift that gives `best`,
    plus one if it does so downwards and two if upwards."""
    middle = np.uint64(len(scores) // 2)
    for lane in range(len(best)):
        best[lane], where[lane] = scores[middle, lane], NO_SCORE
    for step in range(len(scores)):
        for lane in range(len(best)):
            best[lane] = min(best[lane], scores[step, lane])
    for size in range(middle + np.uint64(1)):
        for lane in range(len(best)):
            sides = (scores[middle - size, lane] == best[lane]) + 2 * (
                scores[middle + size, lane] == best[lane]
            )
            where[lane] = min(where[lane], np.int32(4 * np.int32(size) + sides if sides else NO_SCORE))


@helper
def _distance(score: np.int32, bits: int, masked: bool) -> np.float32:
    if masked:
        return np.int32(score).view(np.float32)
    return np.float32(score) / np.float32(bits)


@kernel
def _score(
    probes: np.ndarray,
    references: np.ndarray,
    probe_mask: np.ndarray,
    reference_mask: np.ndarray,
    probe_valid: np.ndarray,
    reference_valid: np.ndarray,
    shifts: int,
    out: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Every shift into `out`; or, if `turns` has room, the best into `out[0]` and its place into `turns`."""
    steps, rows, mask_rows = 2 * shifts + 1, probes.shape[1], probe_mask.shape[1]
    bits = 8 * (rows // 2 if mask_rows else rows) * probes.shape[2]
    repeats = np.int32(rows // 2 // max(mask_rows, 1))
    offsets, probe_parity = _probe_side(probes, shifts)
    mask_offsets, probe_mask_parity = _probe_side(probe_mask, shifts)
    panel, mask_panel = _panel_for(references), _panel_for(reference_mask)
    parity, mask_parity = np.empty(LANES, np.int32), np.empty(LANES, np.int32)
    batch = max(1, TILES_IN_CACHE // steps)
    both = (
        _aligned(2 * batch * steps * GROUP * LANES * 4).view(np.int32).reshape(2, batch, steps, GROUP, LANES)
    )
    sums, mask_sums = both[0], both[1]
    scores, valid_here = np.empty((steps, LANES), np.int32), np.zeros(LANES, np.int32)
    best, where = np.empty(LANES, np.int32), np.empty(LANES, np.int32)
    groups, fewest = -(-len(probes) // GROUP), np.int32(-(-bits // 10))
    no_margin = np.int64(0)  # for a literal, numba would compile `_cut` a second time
    # No slices below: each would cost an atomic reference count, as much as the loop over it.
    for left in range(0, len(references), LANES):
        width = min(LANES, len(references) - left)
        _cut(references, left, no_margin, panel, parity)
        _cut(reference_mask, left, no_margin, mask_panel, mask_parity)
        for lane in range(width):
            valid_here[lane] = reference_valid[left + lane]
        for low in range(0, groups, batch):
            high = min(low + batch, groups)
            _sum_look_ups(offsets[low:high], panel, rows, sums)
            if mask_rows:
                _sum_look_ups(mask_offsets[low:high], mask_panel, mask_rows, mask_sums)
            for probe in range(low * GROUP, min(high * GROUP, len(probes))):
                group, member = probe // GROUP - low, probe % GROUP
                own, own_mask, own_valid = probe_parity[probe], probe_mask_parity[probe], probe_valid[probe]
                for step in range(steps):
                    if mask_rows:
                        for lane in range(width):
                            lone = np.int32(
                                2 * mask_sums[group, step, member, lane] + mask_parity[lane] - own_mask
                            )
                            lone = np.int32(lone * repeats)
                            differ = np.int32(2 * sums[group, step, member, lane] + parity[lane] - own - lone)
                            valid = np.int32(own_valid + valid_here[lane] - lone)
                            share = np.float32(differ) / np.float32(valid)  # both are doubled
                            scores[step, lane] = (
                                np.float32(share).view(np.int32) if valid >= 2 * fewest else NO_SCORE
                            )
                    else:
                        for lane in range(width):
                            scores[step, lane] = 2 * sums[group, step, member, lane] + parity[lane] - own
                if len(turns):
                    _keep_best(scores, best, where)
                    for lane in range(width):
                        found = where[lane] if best[lane] < NO_SCORE else 4 * shifts  # as on a GPU
                        at, size = np.uint64(left + lane), found >> 2
                        out[0, probe, at] = _distance(best[lane], bits, mask_rows > 0)
                        turns[0, probe, at] = shifts - size if found & 1 else shifts + size
                        turns[1, probe, at] = shifts + size if found & 2 else shifts - size
                else:
                    for step in range(steps):
                        for lane in range(width):
                            score = _distance(scores[step, lane], bits, mask_rows > 0)
                            out[step, probe, np.uint64(left + lane)] = score


def _run(
    probes: np.ndarray, references: np.ndarray, probe_mask: Any, reference_mask: Any, *rest: Any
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
        sides.append((code, mask[:, ::2].copy() if paired else mask, valid))
    # Read-only views throughout, so that numba compiles one version for every caller.
    arrays = [np.broadcast_to(array, array.shape) for pair in zip(*sides, strict=True) for array in pair]
    _score(*arrays, *rest)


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
