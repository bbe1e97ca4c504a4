"""Each pair's best few matches, among the keypoints that share a hash key."""

# numba supplies an intrinsic's first argument, which mypy cannot know.
# mypy: disable-error-code=call-arg

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic

from physid_dask.kernels.matching.points import NO_KEY, Block, count_ones, likeness_of, similarity, square
from physid_dask.kernels.simd import LONG, call, prefetch, repeated
from physid_dask.kernels.target import helper, inlined, kernel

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


def find_seeds(left: Block, right: Block, mirrored: bool) -> np.ndarray:
    """(probe, reference, seed), each packed as evidence, the leader's keypoint and the follower's."""
    seeds = np.zeros((len(left.points), len(right.points), SEEDS), np.int64)
    low, high = np.zeros((2, np.diff(right.buckets).max() + LANES), np.uint64)
    _search(
        left, right, left.points.ravel(), right.points.ravel(), low, high, mirrored, seeds.reshape(-1, SEEDS)
    )
    return seeds


@helper
def _seed(one: Any, other: Any, likeness: float) -> int:
    """A match's evidence, in 256ths."""
    apart = square(other.place - similarity(one, other) * one.place) / (2 * CENTRE_ERROR**2)
    centred = max(0.0, CENTRED - apart - PER_LEVEL * abs(other.level - one.level))
    return 1 + int(256 * (PER_LIKENESS * (likeness - LEAST_LIKENESS) + centred))


@inlined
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
def _search(
    left: Block,
    right: Block,
    probes: np.ndarray,
    references: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    mirrored: bool,
    seeds: np.ndarray,
) -> None:
    """`probes` and `references` are the blocks' points in a row. `low` and `high` take one bucket's signs."""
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
                flags &= (1 << min(count - start, LANES)) - 1
                while flags:
                    b = right.entries[theirs + start + count_ones(~flags & (flags - 1))]
                    flags &= flags - 1
                    likeness = likeness_of(probes[a], references[b])
                    if likeness >= LEAST_LIKENESS:
                        _keep(seeds, left, right, a, b, likeness)


@helper
def _prefetch(points: np.ndarray, entries: np.ndarray, entry: int) -> None:
    address = points.ctypes.data + points.itemsize * entries[min(entry, len(entries) - 1)]
    prefetch(address)
    prefetch(address + points.itemsize - 1)


@intrinsic
def _near_flags(_context: Any, first: Any, second: Any, low: Any, high: Any) -> Any:
    """A bit for each of LANES codes, at two addresses, whose signs mostly agree with two words.

    Merging the words halves the counting and loses little. LLVM fits the vectors to any processor.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(LONG, LANES)
        differ = words(None)
        for word, address in zip(arguments[:2], arguments[2:], strict=True):
            codes = builder.load(builder.inttoptr(address, words.as_pointer()), align=8)
            differ = builder.or_(differ, builder.xor(codes, repeated(builder, word, LANES)))
        counts = call(builder, f"llvm.ctpop.v{LANES}i64", words, differ)
        near = builder.icmp_signed("<=", counts, words([MOST_DIFFERENT_SIGNS] * LANES))
        return builder.zext(builder.bitcast(near, ir.IntType(LANES)), LONG)

    return int64(first, second, int64, int64), generate
