"""Matching two blocks of keypoint templates, without comparing every keypoint with every other.

Keypoints of both blocks are sorted by their hash keys, and only those that share a key are compared.
Each pair of templates keeps its few best matches as seeds. A promising seed is then grown: it predicts
where its neighbours lie in the other template, each one found sharpens the prediction, and the search
ends once the misses outweigh the finds.

Sharing the sort is what makes a block fast, but a pair's seeds and their growth depend on that pair
alone. The two templates take their roles by a checksum, so swapping them only reverses the turn.
"""

# numba supplies an intrinsic's first argument, which mypy cannot know.
# mypy: disable-error-code=call-arg

import cmath
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, void
from numba.core import cgutils
from numba.extending import intrinsic

from physid_dask.kernels.target import kernel

LEVEL_STEP = 2 ** (1 / 3)
SUBPIXELS = 16
COEFFICIENTS = 128
STRONG = 42
"""The coefficients of a patch that count threefold."""
KEYED = 88
"""The coefficients that keys are drawn from."""
NO_KEY = 2 * KEYED * (2 * KEYED - 1)

LANES = 32
AHEAD = 24
"""The entries by which fetching from memory runs ahead of comparing."""
MOST_DIFFERENT_SIGNS = 37
"""Of the 64 places at which either word of signs may differ. Unrelated codes differ at 48."""
LEAST_LIKENESS = 0.34
SEEDS = 8
"""Kept for each pair: one cache line."""

PER_LIKENESS = 40.0
"""A seed's evidence for each unit of likeness above the least. Evidence is in rough nats."""
CENTRED = 4.0
"""Evidence for a seed that also brings the two centres together."""
CENTRE_ERROR = 40.0
PER_LEVEL = 1.5
"""What such a seed loses for each level between its keypoints."""
SUPPORTED = 3.0
"""Evidence for each other seed that agrees with it."""
WORTH_GROWING = 6.0
"""A pair with no seed this good is rejected early."""
ALWAYS_GROWN = 22.0
MOST_GROWN = 3
SETTLED = 50.0
"""Growth that makes it pointless to try another seed."""

OVERLAP = 16.0
"""Keypoints nearer than this share too many pixels to confirm each other."""
CHANCE_LIKENESS = 0.28
PER_FOUND_LIKENESS = 25.0
MOST_GAIN = 3.0
MISS = 0.3
GIVE_UP = -2.5
TWIST = 30
"""The most degrees by which a match's turn may differ from its seed's."""

CELL = 8
CELLS = 96
"""The side of the grid that keypoints are filed in. Any beyond it go to its edge."""
REACH = 100.0
"""The unit of length of a warp, in pixels."""
WARP_VARIANCE = np.array([1.0, 80.0, 80.0, 12.0, 12.0, 12.0])
"""How far a warp's terms 1, x, y, xx, xy and yy may stray from what the seed suggests."""
JITTER = 1.2
"""The variance of a keypoint's position."""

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
_steps = np.mgrid[-CELLS // 2 : CELLS // 2 + 1, -CELLS // 2 : CELLS // 2 + 1].reshape(2, -1).T
SPIRAL = np.ascontiguousarray(_steps[np.argsort((_steps**2).sum(axis=1), kind="stable")], np.int8)
"""Offsets to squares of 2 x 2 cells, nearest first."""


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


def match(
    probes: Mapping[str, np.ndarray], references: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The evidence for each seed and its anticlockwise turn in degrees, as (probe, reference, seed).

    Both are 0 where a pair has fewer seeds.
    """
    mirrored = all(np.array_equal(probes[name], references[name]) for name in ARRAYS)
    left = _block(probes)
    right = left if mirrored else _block(references)
    seeds = np.zeros((len(left.points), len(right.points), SEEDS), np.int64)
    _find_seeds(left, right, seeds.reshape(-1, SEEDS), mirrored)
    evidence, turns = _weigh(left, right, seeds, mirrored)
    if mirrored:
        below = np.tril_indices(len(seeds), -1)
        evidence[below], turns[below] = evidence[below[::-1]], -turns[below[::-1]]
    return evidence, turns


def _block(templates: Mapping[str, np.ndarray]) -> Block:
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
def _ones(_context: Any, word: Any) -> Any:
    return int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@kernel
def _likeness(one: Any, other: Any) -> float:
    """The cosine between two patches whose coefficients are rounded to -3, -1, 1 and 3."""
    total = COEFFICIENTS + 4 * STRONG
    for word in range(2):
        differ = one.code[word] ^ other.code[word]
        mine, theirs = one.code[word + 2], other.code[word + 2]
        both = mine & theirs
        total += (
            4 * _ones(both)
            - 2 * _ones(differ)
            - 4 * _ones(differ & (mine | theirs))
            - 12 * _ones(differ & both)
        )
    return total / (COEFFICIENTS + 8 * STRONG)


@kernel
def _line(coordinate: float) -> int:
    """The grid's row or column."""
    return int(min(max(coordinate / CELL + CELLS / 2, 0.0), CELLS - 1.0))


@kernel
def _file(pose: np.ndarray, words: np.ndarray, keys: np.ndarray, found: np.ndarray, block: Block) -> None:
    """Fill a block, by two counting sorts."""
    count, most, _ = pose.shape
    points, cells, checksums, entries, buckets = block
    for t in range(count):
        for key in keys[t, : found[t]].ravel():
            if key < NO_KEY:
                buckets[key] += 1
    buckets[:] = np.cumsum(buckets)
    homes = np.empty(most, np.int64)
    for t in range(count):
        for k in range(found[t]):
            homes[k] = _line(pose[t, k, 1] / SUBPIXELS) * CELLS + _line(pose[t, k, 0] / SUBPIXELS)
            cells[t, homes[k]] += 1
        cells[t] = np.cumsum(cells[t])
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


@kernel
def _similarity(one: Any, other: Any) -> complex:
    """The turn and scale that bring one keypoint's patch onto the other's, as a factor."""
    return AXES[(other.angle - one.angle) % 360] * SIZES[len(SIZES) // 2 + other.level - one.level]


@kernel
def _square(offset: complex) -> float:
    return offset.real * offset.real + offset.imag * offset.imag


@kernel
def _seed(one: Any, other: Any, likeness: float) -> int:
    """A match's evidence, in 256ths."""
    apart = _square(other.place - _similarity(one, other) * one.place) / (2 * CENTRE_ERROR**2)
    centred = max(0.0, CENTRED - apart - PER_LEVEL * abs(other.level - one.level))
    return 1 + int(256 * (PER_LIKENESS * (likeness - LEAST_LIKENESS) + centred))


@kernel
def _keep(seeds: np.ndarray, left: Block, right: Block, a: int, b: int, likeness: float) -> None:
    """Insert a match into its pair's descending list, unless another key has already found it."""
    (p, a), (r, b) = divmod(a, left.points.shape[1]), divmod(b, right.points.shape[1])
    if left.checksums[p] <= right.checksums[r]:
        seed = _seed(left.points[p, a], right.points[r, b], likeness) << 32 | a << 16 | b
    else:
        seed = _seed(right.points[r, b], left.points[p, a], likeness) << 32 | b << 16 | a
    pair = p * len(right.points) + r
    for rank in range(SEEDS):
        if seed == seeds[pair, rank]:
            return
        if seed > seeds[pair, rank]:
            seed, seeds[pair, rank] = seeds[pair, rank], seed


@kernel
def _find_seeds(left: Block, right: Block, seeds: np.ndarray, mirrored: bool) -> None:
    """List each pair's best matches, packed as evidence, the leader's keypoint and the follower's."""
    probes, references = left.points.ravel(), right.points.ravel()
    room = np.diff(right.buckets).max() + LANES
    low, high = np.zeros(room, np.uint64), np.zeros(room, np.uint64)
    for key in range(NO_KEY):
        ours, next_ours = left.buckets[key], left.buckets[key + 1]
        theirs, next_theirs = right.buckets[key], right.buckets[key + 1]
        for j in range(next_theirs - theirs):
            _prefetch(references, right.entries, theirs + j + AHEAD)
            other = references[right.entries[theirs + j]]
            low[j], high[j] = other.code[0], other.code[1]
        count = 0 if mirrored else next_theirs - theirs
        for i in range(ours, next_ours):
            _prefetch(probes, left.entries, i + AHEAD)
            a = left.entries[i]
            # Later templates come first under a key, so the upper triangle is a growing prefix.
            while (
                theirs + count < next_theirs and right.entries[theirs + count] >= a - a % left.points.shape[1]
            ):
                count += 1
            first, second = probes[a].code[0], probes[a].code[1]
            for start in range(0, count, LANES):
                flags: int = _near_flags(
                    first, second, low.ctypes.data + 8 * start, high.ctypes.data + 8 * start
                )
                while flags:
                    j = start + _ones(~flags & (flags - 1))
                    flags &= flags - 1
                    if j < count:
                        b = right.entries[theirs + j]
                        likeness = _likeness(probes[a], references[b])
                        if likeness >= LEAST_LIKENESS:
                            _keep(seeds, left, right, a, b, likeness)


@kernel
def _prefetch(points: np.ndarray, entries: np.ndarray, entry: int) -> None:
    address = points.ctypes.data + points.itemsize * entries[min(entry, len(entries) - 1)]
    _prefetch_line(address)
    _prefetch_line(address + points.itemsize - 1)


@intrinsic
def _prefetch_line(_context: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), number(0), number(2), number(1)])

    return void(int64), generate


@intrinsic
def _near_flags(_context: Any, first: Any, second: Any, low: Any, high: Any) -> Any:
    """A bit for each of LANES codes, at two addresses, whose signs mostly agree with two words.

    Merging the words halves the counting and loses little. LLVM fits the vectors to any processor.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), LANES)
        ones = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(words, [words]), f"llvm.ctpop.v{LANES}i64"
        )
        differ = words(None)
        for word, address in zip(arguments[:2], arguments[2:], strict=True):
            lone = builder.insert_element(words(None), word, ir.IntType(32)(0))
            repeated = builder.shuffle_vector(lone, lone, ir.VectorType(ir.IntType(32), LANES)(None))
            codes = builder.load(builder.inttoptr(address, words.as_pointer()), align=8)
            differ = builder.or_(differ, builder.xor(codes, repeated))
        near = builder.icmp_signed("<=", builder.call(ones, [differ]), words([MOST_DIFFERENT_SIGNS] * LANES))
        return builder.zext(builder.bitcast(near, ir.IntType(LANES)), ir.IntType(64))

    return int64(first, second, int64, int64), generate


@kernel
def _weigh(left: Block, right: Block, seeds: np.ndarray, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    evidence, turns = np.zeros(seeds.shape, np.float32), np.zeros(seeds.shape, np.float32)
    for p in range(len(left.points)):
        for r in range(p if mirrored else 0, len(right.points)):
            mine, theirs = (left.points[p], left.cells[p]), (right.points[r], right.cells[r])
            if left.checksums[p] <= right.checksums[r]:
                _weigh_pair(mine, theirs, seeds[p, r], evidence[p, r], turns[p, r])
                turns[p, r] *= left.checksums[p] != right.checksums[r]
            else:
                _weigh_pair(theirs, mine, seeds[p, r], evidence[p, r], turns[p, r])
                turns[p, r] *= -1
    return evidence, turns


@kernel
def _weigh_pair(
    leader: Any, follower: Any, seeds: np.ndarray, evidence: np.ndarray, turns: np.ndarray
) -> None:
    """Credit the seeds that agree with each other, and grow the best."""
    count = np.count_nonzero(seeds)
    for i in range(count):
        one, other = leader[0][seeds[i] >> 16 & 0xFFFF], follower[0][seeds[i] & 0xFFFF]
        factor = _similarity(one, other)
        evidence[i] += (seeds[i] >> 32) / 256
        # Rows run downwards, so a positive phase is clockwise.
        turns[i] = (one.angle - other.angle + 180) % 360 - 180
        for j in range(i):
            near, far = leader[0][seeds[j] >> 16 & 0xFFFF], follower[0][seeds[j] & 0xFFFF]
            second = _similarity(near, far)
            step = near.place - one.place
            error = _square(far.place - other.place - (factor + second) / 2 * step)
            # Apart, placed to within a sixth of their distance, and turned alike to about 20 degrees.
            if (
                _square(step) > OVERLAP**2
                and error < 0.03 * _square(step)
                and _square(factor - second) < 0.15
            ):
                evidence[i] += SUPPORTED
                evidence[j] += SUPPORTED
    # Clean rings give any two logs many fair seeds, so a seed must stand out from the last one kept.
    bar = min(WORTH_GROWING + 1.5 * (seeds[-1] >> 32) / 256, ALWAYS_GROWN)
    waiting = evidence.copy()
    for _ in range(MOST_GROWN):
        i = int(waiting.argmax())
        if waiting[i] < bar:
            break
        waiting[i] = 0
        gain, factor = _grow(leader, follower, seeds[i] >> 16 & 0xFFFF, seeds[i] & 0xFFFF)
        evidence[i] += gain
        turns[i] = -math.degrees(cmath.phase(factor))
        if gain > SETTLED:
            break


@kernel
def _grow(leader: Any, follower: Any, first: int, second: int) -> tuple[float, complex]:
    """The most evidence that a seed's surroundings reach, and the turn and scale there.

    A Kalman filter holds the quadratic warp from leader to follower, which covers a tilted camera.
    """
    points, cells = leader
    origin, image = points[first], follower[0][second]
    factor = _similarity(origin, image)
    warp = np.zeros(6, np.complex128)
    warp[0], warp[1], warp[2] = image.place, REACH * factor, REACH * factor * 1j
    covariance = np.diag(WARP_VARIANCE)
    spread = np.empty(6)
    evidence = peak = 0.0
    column, row = _line(origin.place.real - CELL / 2), _line(origin.place.imag - CELL / 2)
    for offset in range(len(SPIRAL)):
        x, y = column + 2 * SPIRAL[offset, 0], row + 2 * SPIRAL[offset, 1]
        if not (0 <= x < CELLS - 1 and 0 <= y < CELLS - 1):
            continue
        # Patches in one square overlap, so only its best match counts.
        best, source, target, variance, tried = 0.0, 0j, 0j, 0.0, False
        for cell in (y * CELLS + x, (y + 1) * CELLS + x):
            for k in range(cells[cell], cells[cell + 2]):
                step = points[k].place - origin.place
                if _square(step) < OVERLAP**2:
                    continue
                terms = _terms(step)
                if not tried:
                    tried, variance = True, _doubt(covariance, terms, spread)
                expected = 0j
                for term in range(6):
                    expected += warp[term] * terms[term]
                gain, place = _look(
                    points[k],
                    follower,
                    expected,
                    variance,
                    image.angle - origin.angle,
                    image.level - origin.level,
                )
                if gain > best:
                    best, source, target = gain, step, place - expected
        if best > 0:
            variance = _doubt(covariance, _terms(source), spread)
            for i in range(6):
                warp[i] += spread[i] / variance * target
                for j in range(6):
                    covariance[i, j] -= spread[i] * spread[j] / variance
        evidence += min(best, MOST_GAIN) - MISS * tried
        peak = max(peak, evidence)
        if evidence < GIVE_UP:
            break
    return peak, warp[1] - 1j * warp[2]


@kernel
def _terms(step: complex) -> tuple[float, ...]:
    x, y = step.real / REACH, step.imag / REACH
    return 1.0, x, y, x * x, x * y, y * y


@kernel
def _doubt(covariance: np.ndarray, terms: tuple[float, ...], spread: np.ndarray) -> float:
    """The variance of a predicted position. Leaves covariance x terms in `spread`."""
    variance = JITTER
    for i in range(6):
        total = 0.0
        for j in range(6):
            total += covariance[i, j] * terms[j]
        spread[i] = total
        variance += total * terms[i]
    return variance


@kernel
def _look(
    point: Any, follower: Any, expected: complex, variance: float, turn: int, levels: int
) -> tuple[float, complex]:
    """The evidence and the place of a keypoint's best match near where it is expected."""
    points, cells = follower
    radius = min(2.5 * math.sqrt(variance), 1.5 * CELL)
    left, right = _line(expected.real - radius), _line(expected.real + radius)
    best, place = 0.0, 0j
    for row in range(_line(expected.imag - radius), _line(expected.imag + radius) + 1):
        for k in range(cells[row * CELLS + left], cells[row * CELLS + right + 1]):
            other = points[k]
            if (
                (other.bright != point.bright)
                | (abs(other.level - point.level - levels) > 1)
                | ((other.angle - point.angle - turn + TWIST) % 360 > 2 * TWIST)
            ):
                continue
            gain = PER_FOUND_LIKENESS * (_likeness(point, other) - CHANCE_LIKENESS) - _square(
                other.place - expected
            ) / (2 * variance)
            if gain > best:
                best, place = gain, complex(other.place)
    return best, place
