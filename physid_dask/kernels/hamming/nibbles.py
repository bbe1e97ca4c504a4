"""Codes laid out for the tile.

A nibble takes four bits a quarter of a row apart. Rolling the row by one bit then moves every
nibble by one place, so a shift is only an offset into the probe.
"""

import numpy as np

from physid_dask.kernels.hamming.tile import GROUP, LANES, NOTHING, PIECE, RUN, probe_word, reference_byte
from physid_dask.kernels.target import helper

BYTES_AT_ONCE = 256
PLACES_IN_A_BYTE = 127
"""Whose parities it can add up."""


@helper
def aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + 64, np.uint8)
    start = -np.int64(buffer.ctypes.data) % 64
    return buffer[start : start + size]


@helper
def _across(codes: np.ndarray, start: int, lanes: int) -> np.ndarray:
    """The codes at `start` as (byte x lane). They are moved eight bytes at a time."""
    size = codes.shape[1] * codes.shape[2]
    flat, across = codes.reshape(len(codes), size), np.empty((size + 7, lanes), np.uint8)
    part, column = np.zeros((lanes, BYTES_AT_ONCE + 8), np.uint8), np.empty(lanes, np.uint64)
    words = part.view(np.uint64)
    for low in range(0, size, BYTES_AT_ONCE):
        length = min(BYTES_AT_ONCE, size - low)
        for lane in range(min(lanes, len(codes) - start)):
            for byte in range(length):
                part[lane, byte] = flat[np.uint64(start + lane), np.uint64(low + byte)]
        for word in range(-(-length // 8)):
            for lane in range(lanes):
                column[lane] = words[lane, word]
            for byte in range(8):
                for lane in range(lanes):
                    across[np.uint64(low + 8 * word + byte), lane] = column[lane] >> np.uint64(8 * byte)
    return across


@helper
def _cut(codes: np.ndarray, start: int, margin: int, nibbles: np.ndarray, parities: np.ndarray) -> None:
    """Fill `nibbles` (place x LANES) from the codes at `start`, `margin` columns past either end."""
    _, rows, width = codes.shape
    lanes = len(parities)  # LLVM would unroll a loop of constant length rather than vectorise it
    across, quarter = _across(codes, start, lanes), 2 * width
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
    parities[:] = 0
    for low in range(0, quarter * rows, PLACES_IN_A_BYTE):
        odd[:] = 0
        high = min(low + PLACES_IN_A_BYTE, quarter * rows)
        for place in range(np.uint64(low), np.uint64(high)):  # type: ignore[assignment]
            for lane in range(lanes):
                folded = np.uint8(nibbles[place, lane])
                folded = np.uint8(folded ^ folded >> 2)
                odd[lane] += (folded & 1) + (folded >> 1 & 1)
        for lane in range(lanes):
            parities[lane] += odd[lane]


def room_for_probes(codes: np.ndarray, shifts: int) -> np.ndarray:
    """As (group x place). NumPy asks for huge pages, which numba does not."""
    count, rows, width = codes.shape
    return np.empty((-(-count // LANES) * LANES // GROUP, (2 * width + 2 * shifts) * rows + RUN), np.uint64)


@helper
def cut_probes(codes: np.ndarray, shifts: int, words: np.ndarray) -> np.ndarray:
    """Fill `words`, and give each probe's sum of parities."""
    places = words.shape[1]
    parities, nibbles = np.empty(len(words) * GROUP, np.int32), np.zeros((places, LANES), np.uint8)
    groups = nibbles.view(np.uint64)
    for start in range(0, len(parities), LANES):
        _cut(codes, start, shifts, nibbles, parities[start : start + LANES])
        for low in range(0, places, PIECE):
            for group in range(LANES // GROUP):
                row = np.uint64(start // GROUP + group)
                for place in range(np.uint64(low), np.uint64(min(low + PIECE, places))):
                    words[row, place] = probe_word(groups[place, group])
    return parities


@helper
def room_for_panel(codes: np.ndarray) -> np.ndarray:
    """As (place x LANES)."""
    places = -(-2 * codes.shape[1] * codes.shape[2] // RUN) * RUN
    return aligned(places * LANES).reshape(places, LANES)


@helper
def cut_panel(codes: np.ndarray, start: int, panel: np.ndarray) -> np.ndarray:
    """Fill `panel` from the references at `start`, and give their sums of parities."""
    parities = np.empty(LANES, np.int32)
    _cut(codes, start, np.int64(0), panel, parities)  # for a literal, numba would compile it a second time
    cells, used = panel.reshape(-1), 2 * codes.shape[1] * codes.shape[2] * LANES
    for cell in range(used):
        cells[cell] = reference_byte(cells[cell])
    cells[used:] = NOTHING
    return parities
