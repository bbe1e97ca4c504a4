"""The cells of FingerCode's grids, and where a turn takes them."""

import functools

import numpy as np

from physid_dask.methods.log.filters import BLOCK, ORIENTATIONS, SIDES


@functools.cache
def cells_of(grid: str, block: int = BLOCK) -> np.ndarray:
    """Each pixel's cell, or -1. A quarter turn maps cells onto cells.

    Square cells run row by row. Circular ones are about as wide as they are deep, and run ring by ring
    from the pith, anticlockwise from the right.
    """
    side = SIDES[grid]
    y, x = np.indices((side, side))
    if grid == "square":
        return (y // block * (side // block) + x // block).astype(np.int32)
    right, up = x - (side - 1) / 2, (side - 1) / 2 - y
    sectors = 4 * np.rint(np.pi / 2 * (np.arange(side // 2 // block) + 0.5)).astype(int)
    ring = (np.hypot(right, up) // block).astype(int)
    inside, ring = ring < len(sectors), ring.clip(0, len(sectors) - 1)
    # The nudge puts pixels on the diagonals to the same side in every quarter.
    share = (np.arctan2(up, right) / (2 * np.pi) + 1e-9) % 1
    cells = (np.cumsum(sectors) - sectors)[ring] + (share * sectors[ring]).astype(int)
    return np.where(inside, cells, -1).astype(np.int32)


@functools.cache
def quarter_turn(grid: str, block: int) -> np.ndarray:
    """For each cell, the one whose wood an anticlockwise quarter turn brings there."""
    cells = cells_of(grid, block)
    source = np.empty(cells.max() + 1, np.intp)
    source[cells[cells >= 0]] = np.rot90(cells)[cells >= 0]
    return source


@functools.cache
def touching(grid: str, block: int) -> np.ndarray:
    """Every ordered pair of cells that are the same or meet at an edge or a corner, as (2, pair)."""
    cells = cells_of(grid, block)
    corners = [cells[1:, 1:], cells[1:, :-1], cells[:-1, 1:], cells[:-1, :-1]]
    meet = np.zeros((cells.max() + 2,) * 2, bool)
    for one in corners:
        for other in corners:
            meet[one, other] = True
    return np.stack(np.nonzero(meet[:-1, :-1]))


@functools.cache
def turned_places(degrees: float, filters: int) -> tuple[np.ndarray, np.ndarray]:
    """Which cell, and which filter, an anticlockwise turn of the face brings to each place of the grid.

    Each ring moves by its nearest whole number of cells, so that the opposite turn undoes it exactly.
    """
    cells = cells_of("circular")
    middle = len(cells) // 2
    # Each ring starts just above the ray from the pith to the right.
    starts = np.unique(cells[middle - 1, middle + BLOCK // 2 :: BLOCK])
    rings = np.split(np.arange(cells.max() + 1), starts[starts > 0])
    directions = np.arange(filters).reshape(-1, ORIENTATIONS)
    return (
        np.concatenate([np.roll(ring, round(degrees * len(ring) / 360)) for ring in rings]),
        np.roll(directions, -round(degrees * ORIENTATIONS / 180), axis=1).ravel(),
    )
