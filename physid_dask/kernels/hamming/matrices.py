"""The Hamming tile for AVX-512 with GFNI, which multiplies matrices of bits.

A pair's excess is p1 r1 ^ p2 r2 ^ (p1 | p2) ^ (r1 & r2): the parity of the AND of one byte from each
side. One instruction takes that parity between 64 references and 8 probes. Carry-save adders then count
those bits in planes, one for each binary digit of the sums.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from physid_dask.kernels.simd import BYTE, INT, LONG, call, pinned, repeated
from physid_dask.kernels.target import helper

VECTORS = 2
LANES = 64 * VECTORS
RUN = 32
"""A longer loop would outgrow the processor's cache of decoded instructions."""
PIECE = 8 * RUN
NOTHING = 0
PLANES = 16
HELD = RUN.bit_length()
"""The planes that a run adds to, which stay in registers."""

EACH_BYTE = 0x0101_0101_0101_0101
BYTES, WORDS = ir.VectorType(BYTE, 64), ir.VectorType(LONG, 8)


@helper
def probe_word(nibbles: np.uint64) -> np.uint64:
    """From the lowest bits of each byte, for both pairs: p1, p2, ones, and p1 | p2."""
    either = (nibbles | nibbles >> np.uint64(2)) & np.uint64(0x03 * EACH_BYTE)
    return nibbles | np.uint64(0x30 * EACH_BYTE) | either << np.uint64(6)


@helper
def reference_byte(nibble: np.uint8) -> np.uint8:
    """Likewise: r1, r2, r1 & r2, and ones. The even bits are the first pair's."""
    return np.uint8(nibble | ((nibble & (nibble >> 2)) << 4) | 0xC0)


def _each_byte(value: int) -> Any:
    return WORDS([value * EACH_BYTE] * WORDS.count)


def _logic(builder: Any, rule: Callable[[int, int, int], int], *operands: Any) -> Any:
    """Any function of three bits is one instruction, which overwrites its first operand."""
    truth = INT(rule(0xF0, 0xCC, 0xAA) & 0xFF)
    return pinned(builder, call(builder, "llvm.x86.avx512.pternlog.q.512", WORDS, *operands, truth))


def _excesses(builder: Any, probes: Any, references: Any) -> list[tuple[Any, Any]]:
    """For each vector of one place: its first pair's excess, and whether just one pair has any."""
    both = pinned(builder, repeated(builder, builder.load(probes), WORDS.count))
    matrices = [builder.bitcast(word, BYTES) for word in (builder.and_(both, _each_byte(0x55)), both)]
    found = []
    for vector in range(VECTORS):
        lanes = builder.bitcast(builder.load(builder.gep(references, [LONG(vector)])), BYTES)
        first, odd = (
            builder.bitcast(call(builder, "llvm.x86.vgf2p8affineqb.512", BYTES, lanes, side, BYTE(0)), WORDS)
            for side in matrices
        )
        found.append((first, odd))
    return found


def _add_places(builder: Any, plane: Any, one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
    """Add two places' excesses to the lowest plane, and give the two carries."""
    before = builder.load(plane)
    carry = _logic(builder, lambda first, odd, bit: odd & bit | ~odd & first, *one, before)
    after = _logic(builder, lambda bit, a, b: bit ^ a ^ b, before, one[1], other[1])
    builder.store(after, plane)
    return carry, _logic(builder, lambda first, odd, bit: odd & ~bit | ~odd & first, *other, after)


def _add_bits(builder: Any, plane: Any, one: Any, other: Any) -> Any:
    """Add two bits to a plane, and give the carry."""
    after = _logic(builder, lambda bit, a, b: bit ^ a ^ b, builder.load(plane), one, other)
    builder.store(after, plane)
    return _logic(builder, lambda a, b, bit: a & b | (a ^ b) & ~bit, one, other, after)


def _count_run(builder: Any, planes: list[list[Any]], probes: Any, references: Any) -> list[Any]:
    """Add RUN places to the HELD planes of each vector, and give each vector's carry."""

    def excesses(place: int) -> list[tuple[Any, Any]]:
        lanes = builder.gep(references, [LONG(place * VECTORS)])
        return _excesses(builder, builder.gep(probes, [LONG(place)]), lanes)

    def carries(start: int, digit: int) -> list[Any]:
        """Out of plane `digit`, from 2 ** digit places. Depth first, so that few bits wait."""
        if digit == 1:
            sides = zip(planes, excesses(start), excesses(start + 1), strict=True)
            pairs = [_add_places(builder, own[0], one, other) for own, one, other in sides]
        else:
            halves = carries(start, digit - 1), carries(start + 2 ** (digit - 1), digit - 1)
            pairs = list(zip(*halves, strict=True))
        return [_add_bits(builder, own[digit], *pair) for own, pair in zip(planes, pairs, strict=True)]

    return carries(0, HELD - 1)


def _transposed(builder: Any, planes: list[Any]) -> list[Any]:
    """Bit b of plane k becomes bit k of plane b, in every byte."""
    for step, lower in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        by = WORDS([step] * WORDS.count)
        planes = [
            _logic(
                builder,
                lambda one, other, where: where & one | ~where & other,
                builder.lshr(planes[k - step], by) if k & step else planes[k],
                planes[k] if k & step else builder.shl(planes[k + step], by),
                _each_byte(lower),
            )
            for k in range(8)
        ]
    return planes


def _write_sums(builder: Any, planes: list[list[Any]], sums: Any) -> None:
    """Replace the planes by the numbers that they spell. The first probe is a byte's highest bit."""
    digits = [list(map(builder.load, own)) for own in planes]
    woven = ir.VectorType(INT, 128)([lane // 2 + lane % 2 * 64 for lane in range(128)])
    for vector, own in enumerate(digits):
        halves = zip(_transposed(builder, own[:8]), _transposed(builder, own[8:]), strict=True)
        for probe, pair in enumerate(reversed(list(halves))):
            shorts = builder.shuffle_vector(*(builder.bitcast(half, BYTES) for half in pair), woven)
            target = builder.gep(sums, [LONG(2 * (probe * VECTORS + vector))])
            builder.store(shorts, builder.bitcast(target, shorts.type.as_pointer()), align=64)


@intrinsic
def add_places(_context: Any, probes: Any, references: Any, runs: Any, sums: Any, ends: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        probes = builder.inttoptr(arguments[0], LONG.as_pointer())
        references, sums = (builder.inttoptr(arguments[at], WORDS.as_pointer()) for at in (1, 3))
        first, last = cgutils.unpack_tuple(builder, arguments[4])

        def by_vector(start: Any, count: int) -> list[list[Any]]:
            return [
                [builder.gep(start, [LONG(index * VECTORS + vector)]) for index in range(count)]
                for vector in range(VECTORS)
            ]

        def clear(cells: list[list[Any]]) -> None:
            for own in cells:
                for cell in own:
                    builder.store(WORDS(None), cell)

        planes = by_vector(sums, PLANES)
        with builder.if_then(first):
            clear(planes)
        held = [
            [cgutils.alloca_once_value(builder, builder.load(plane)) for plane in own[:HELD]]
            for own in planes
        ]
        waiting = cgutils.alloca_once(builder, WORDS, PIECE // RUN * VECTORS)
        clear(carries := by_vector(waiting, PIECE // RUN))

        with cgutils.for_range(builder, arguments[2]) as run:
            words, lanes, left = (
                builder.gep(start, [builder.mul(run.index, LONG(step))])
                for start, step in ((probes, RUN), (references, RUN * VECTORS), (waiting, VECTORS))
            )
            for vector, carry in enumerate(_count_run(builder, held, words, lanes)):
                builder.store(carry, builder.gep(left, [LONG(vector)]))

        for own, registers, cells in zip(planes, held, carries, strict=True):
            for plane, register in zip(own, registers, strict=False):
                builder.store(builder.load(register), plane)
            bits = list(map(builder.load, cells))
            for plane in own[HELD:]:
                pairs = zip(bits[::2], bits[1::2] or [WORDS(None)], strict=True)
                bits = [_add_bits(builder, plane, *pair) for pair in pairs]
        with builder.if_then(last):
            _write_sums(builder, planes, sums)

    return types.void(*[types.int64] * 4, types.UniTuple(types.boolean, 2)), generate
