"""Local binary and ternary patterns over eight neighbours on a circle.

Neighbours are interpolated with scikit-image's arithmetic, so that even ties fall the same way. Each loop
runs along a row without branches, and so is vectorised.
"""

import numpy as np

from physid_dask.kernels.target import helper, kernel

CODES = 256


def binary_patterns(grey: np.ndarray, radius: int) -> np.ndarray:
    """uint8 codes of the pixels that are `radius` or more from the edge of a uint8 picture.

    Bit 0 is the neighbour to the right, and the others follow anticlockwise. It is set unless darker.
    """
    return _patterns(grey, radius, 0, 1)[0]


def ternary_patterns(grey: np.ndarray, radius: int, threshold: int) -> np.ndarray:
    """Two such pictures of codes: for neighbours brighter by `threshold` or more, and darker by as much."""
    return _patterns(grey, radius, threshold, 2)


def _patterns(grey: np.ndarray, radius: int, threshold: int, planes: int) -> np.ndarray:
    codes = np.empty((planes, *(max(0, side - 2 * radius) for side in grey.shape)), np.uint8)
    if codes.size:
        diagonal = round(radius * 0.5**0.5, 5)
        _fill_patterns(np.ascontiguousarray(grey, np.uint8), radius, diagonal, float(threshold), codes)
    return codes


@kernel
def _fill_patterns(
    grey: np.ndarray, radius: int, diagonal: float, threshold: float, codes: np.ndarray
) -> None:
    planes, height, width = codes.shape
    near = int(diagonal)
    # Rows interpolated at the diagonal neighbours' columns, each used by four rows of codes.
    ring = 2 * near + 3
    lefts, rights = np.empty((ring, width)), np.empty((ring, width))
    left_share, right_share = np.empty(width), np.empty(width)
    for x in range(width):
        left_share[x] = (x + radius - diagonal) - (x + radius - near - 1)
        right_share[x] = (x + radius + diagonal) - (x + radius + near)
    corners = np.empty(width, np.uint16)
    step = np.int16(threshold)

    for y in range(radius - 2 * near - 2, radius + height):
        newest = y + near + 1
        _blend(grey[newest, radius - near - 1 :], left_share, lefts[newest % ring])
        _blend(grey[newest, radius + near :], right_share, rights[newest % ring])
        if y < radius:
            continue
        up, down = (y - diagonal) - (y - near - 1), (y + diagonal) - (y + near)
        a, b, c, d = (y - near - 1) % ring, (y - near) % ring, (y + near) % ring, newest % ring
        la, lb, lc, ld = lefts[a], lefts[b], lefts[c], lefts[d]
        ra, rb, rc, rd = rights[a], rights[b], rights[c], rights[d]
        centre = grey[y, radius:]
        for x in range(width):
            high, low = centre[x] + threshold, centre[x] - threshold
            ne, nw = (1 - up) * ra[x] + up * rb[x], (1 - up) * la[x] + up * lb[x]
            sw, se = (1 - down) * lc[x] + down * ld[x], (1 - down) * rc[x] + down * rd[x]
            bits = (ne >= high) * 2 | (nw >= high) * 8 | (sw >= high) * 32 | (se >= high) * 128
            if planes == 2:
                bits |= (ne <= low) * 512 | (nw <= low) * 2048 | (sw <= low) * 8192 | (se <= low) * 32768
            corners[x] = bits
        east, west = grey[y, 2 * radius :], grey[y]
        north, south = grey[y - radius, radius:], grey[y + radius, radius:]
        row = codes[0, y - radius]
        for x in range(width):
            top = np.int16(centre[x] + step)
            sides = (east[x] >= top) | (north[x] >= top) * 4 | (west[x] >= top) * 16 | (south[x] >= top) * 64
            row[x] = corners[x] | sides
        if planes == 2:
            row = codes[1, y - radius]
            for x in range(width):
                end = np.int16(centre[x] - step)
                sides = (
                    (east[x] <= end) | (north[x] <= end) * 4 | (west[x] <= end) * 16 | (south[x] <= end) * 64
                )
                row[x] = corners[x] >> 8 | sides


@helper
def _blend(row: np.ndarray, share: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = (1 - share[x]) * row[x] + share[x] * row[x + 1]


@kernel
def code_counts(codes: np.ndarray) -> np.ndarray:
    """How often each of the 256 values occurs in a contiguous uint8 array."""
    flat = codes.ravel()
    # Four tables, so that a run of one code does not wait on one counter.
    tables = np.zeros((4, CODES), np.int32)
    for index in range(len(flat) // 4):
        for table in range(4):
            tables[table, flat[4 * index + table]] += 1
    for index in range(len(flat) // 4 * 4, len(flat)):
        tables[0, flat[index]] += 1
    for code in range(CODES):
        tables[0, code] += tables[1, code] + tables[2, code] + tables[3, code]
    return tables[0]
