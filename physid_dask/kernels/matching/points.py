"""Keypoints as the matcher holds them: filed by place and by hash key."""

# numba supplies an intrinsic's first argument, which mypy cannot know.
# mypy: disable-error-code=call-arg

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import int64
from numba.extending import intrinsic

from physid_dask.kernels.target import helper, kernel

LEVEL_STEP = 2 ** (1 / 3)
SUBPIXELS = 16
COEFFICIENTS = 128
STRONG = 42
"""The coefficients of a patch that count threefold."""
KEYED = 88
"""The coefficients that keys are drawn from."""
NO_KEY = 2 * KEYED * (2 * KEYED - 1)

CELL = 8
CELLS = 96
"""The side of the grid that keypoints are filed in. Any beyond it go to its edge."""

ARRAYS = "code", "pose", "keys", "found"
POINT = np.dtype(
    [
        ("code", "u8", 4),
        ("place", "c8"),
        ("angle", "i2"),
        ("level", "i1"),
        ("bright", "i1"),
    ],
    align=True,
)
AXES = np.exp(1j * np.radians(np.arange(360)))
SIZES = LEVEL_STEP ** np.arange(-16.0, 17)


class Block(NamedTuple):
    points: np.ndarray
    """POINT (template, keypoint), in order of their cells."""
    cells: np.ndarray
    """(template, cell): where each cell's points start."""
    checksums: np.ndarray
    entries: np.ndarray
    """Flat indices into `points`, in order of their keys."""
    buckets: np.ndarray
    """Where each key's entries start."""


def filed(templates: Mapping[str, np.ndarray]) -> Block:
    """Allocated here, since NumPy asks for huge pages and numba does not."""
    code, pose, keys, found = (np.require(templates[name], requirements=("C", "W")) for name in ARRAYS)
    block = Block(
        points=np.empty(pose.shape[:2], POINT),
        cells=np.zeros((len(pose), CELLS * CELLS + 1), np.uint16),
        checksums=np.zeros(len(pose), np.uint64),
        entries=np.zeros(keys.size, np.int32),
        buckets=np.zeros(NO_KEY + 1, np.int32),
    )
    _file(pose, code.view(np.uint64), keys, found, block)
    return block


@intrinsic
def count_ones(_context: Any, word: Any) -> Any:
    return int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@helper
def likeness_of(one: Any, other: Any) -> float:
    """The cosine between two patches whose coefficients are rounded to -3, -1, 1 and 3."""
    total = COEFFICIENTS + 4 * STRONG
    for word in range(2):
        differ = one.code[word] ^ other.code[word]
        mine, theirs = one.code[word + 2], other.code[word + 2]
        both = mine & theirs
        total += (
            4 * count_ones(both)
            - 2 * count_ones(differ)
            - 4 * count_ones(differ & (mine | theirs))
            - 12 * count_ones(differ & both)
        )
    return total / (COEFFICIENTS + 8 * STRONG)


@helper
def grid_line(coordinate: float) -> int:
    """The grid's row or column."""
    return int(min(max(coordinate / CELL + CELLS / 2, 0.0), CELLS - 1.0))


@kernel
def _file(pose: np.ndarray, words: np.ndarray, keys: np.ndarray, found: np.ndarray, block: Block) -> None:
    """Fill a block, by two counting sorts."""
    count, most, _ = pose.shape
    points, cells, checksums, entries, buckets = block
    for t in range(count):
        for k in range(found[t]):
            for key in keys[t, k]:
                if key < NO_KEY:
                    buckets[key] += 1
    for key in range(NO_KEY):
        buckets[key + 1] += buckets[key]
    homes = np.empty(most, np.int64)
    for t in range(count):
        for k in range(found[t]):
            homes[k] = grid_line(pose[t, k, 1] / SUBPIXELS) * CELLS + grid_line(pose[t, k, 0] / SUBPIXELS)
            cells[t, homes[k]] += 1
        for cell in range(CELLS * CELLS):
            cells[t, cell + 1] += cells[t, cell]
        for k in range(found[t]):
            cells[t, homes[k]] -= 1
            slot = cells[t, homes[k]]
            point = points[t, slot]
            for word in range(4):
                point.code[word] = words[t, k, word]
            point.place = complex(pose[t, k, 0], pose[t, k, 1]) / SUBPIXELS
            point.angle, point.level, point.bright = pose[t, k, 2], pose[t, k, 3], pose[t, k, 4]
            checksums[t] = checksums[t] * np.uint64(0x100000001B3) + words[t, k, 0] + np.uint64(homes[k])
            for key in keys[t, k]:
                if key < NO_KEY:
                    buckets[key] -= 1
                    entries[buckets[key]] = t * most + slot


@helper
def similarity(one: Any, other: Any) -> complex:
    """The turn and scale that bring one keypoint's patch onto the other's, as a factor."""
    return AXES[(other.angle - one.angle) % 360] * SIZES[len(SIZES) // 2 + other.level - one.level]


@helper
def square(offset: complex) -> float:
    return offset.real * offset.real + offset.imag * offset.imag
