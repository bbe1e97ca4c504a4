"""The Hamming tile for any processor, by byte shuffles, which outrun population counts.

A vector holds one nibble from each of many references. One shuffle looks them all up in a 16-byte table
of their excesses over the nibbles of two probes, one in each half of a byte.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from physid_dask.kernels.simd import BYTE, INT, LONG, SHORT, call, pinned
from physid_dask.kernels.target import INSTRUCTIONS, REGISTERS, VECTOR_BYTES, helper

SHUFFLE = {
    "avx512bw": "llvm.x86.avx512.pshuf.b.512",
    "avx2": "llvm.x86.avx2.pshuf.b",
    "ssse3": "llvm.x86.ssse3.pshuf.b.128",
    "neon": "llvm.aarch64.neon.tbl1.v16i8",
}.get(INSTRUCTIONS)

VECTORS = 1 if SHUFFLE is None else REGISTERS // 8
TABLES = 4
"""Their four offsets make one 64-bit word."""
LANES = VECTORS * VECTOR_BYTES
RUN = 7
"""Look-ups that half a byte can add up."""
PIECE = 18 * RUN
"""Look-ups that a byte can add up."""
NOTHING = 0x80
"""An index for which a shuffle gives zero."""

_probe, _reference = np.arange(16)[:, None], np.arange(16)
_excesses = (
    np.bitwise_count(_probe ^ _reference).astype(np.int64)
    + np.bitwise_count((_probe ^ _probe >> 2) & 3)
    - np.bitwise_count((_reference ^ _reference >> 2) & 3)
) // 2
PAIR_TABLES = (16 * _excesses[:, None] + _excesses[None]).astype(np.uint8).tobytes()
"""Indexed by the second probe's nibble, the first probe's and the reference's."""

FIRSTS = np.uint64(0x000F_000F_000F_000F)
BYTES, SHORTS = ir.VectorType(BYTE, VECTOR_BYTES), ir.VectorType(SHORT, VECTOR_BYTES // 2)


@helper
def probe_word(nibbles: np.uint64) -> np.uint64:
    """The offsets of the four tables."""
    return ((nibbles & FIRSTS) << np.uint64(4)) | (nibbles & (FIRSTS << np.uint64(8)))


@helper
def reference_byte(nibble: np.uint8) -> np.uint8:
    return nibble


def _at(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(address, [LONG(offset)]), kind.as_pointer())


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """`table[indices]` for a table of 16 bytes."""
    if SHUFFLE is None:
        found = BYTES(None)
        for lane in map(INT, range(VECTOR_BYTES)):
            index = builder.and_(builder.extract_element(indices, lane), BYTE(15))
            found = builder.insert_element(found, builder.extract_element(table, index), lane)
        return builder.select(builder.icmp_signed("<", indices, BYTES(None)), BYTES(None), found)
    repeat = ir.VectorType(INT, VECTOR_BYTES)([lane % 16 for lane in range(VECTOR_BYTES)])
    return call(builder, SHUFFLE, BYTES, builder.shuffle_vector(table, table, repeat), indices)


@intrinsic
def add_places(_context: Any, probes: Any, references: Any, runs: Any, sums: Any, ends: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        probes, references, _, sums = (builder.inttoptr(value, BYTE.as_pointer()) for value in arguments[:4])
        constant = cgutils.global_constant(builder, "pair_tables", cgutils.make_bytearray(PAIR_TABLES))
        constant.align = 64
        tables = builder.bitcast(constant, BYTE.as_pointer())
        cells = [(table, vector) for table in range(TABLES) for vector in range(VECTORS)]
        whole, upper = (
            {cell: cgutils.alloca_once(builder, BYTES, zfill=True) for cell in cells} for _ in "ab"
        )

        def shorts_down(value: Any, keep: int = 0xFFFF) -> Any:
            """Four bits down in each pair of bytes, since x86 cannot shift single ones."""
            four, mask = (SHORTS([constant] * SHORTS.count) for constant in (4, keep))
            return builder.bitcast(
                builder.and_(builder.lshr(builder.bitcast(value, SHORTS), four), mask), BYTES
            )

        def add_to(total: Any, value: Any) -> None:
            builder.store(builder.add(builder.load(total), value), total)

        with cgutils.for_range(builder, arguments[2]) as run:
            running: dict[tuple[int, int], Any] = {}
            for step in range(RUN):
                place = builder.add(builder.mul(run.index, LONG(RUN)), LONG(step))
                offsets = builder.gep(probes, [builder.mul(place, LONG(2 * TABLES))])
                lanes = builder.gep(references, [builder.mul(place, LONG(LANES))])
                nibbles = [
                    builder.load(_at(builder, lanes, vector * VECTOR_BYTES, BYTES), align=1)
                    for vector in range(VECTORS)
                ]
                for table in range(TABLES):
                    offset = builder.zext(builder.load(_at(builder, offsets, 2 * table, SHORT)), LONG)
                    entry = _at(builder, builder.gep(tables, [offset]), 0, ir.VectorType(BYTE, 16))
                    halves = builder.load(entry, align=16)
                    for vector in range(VECTORS):
                        found = _look_up(builder, halves, nibbles[vector])
                        total = builder.add(running[table, vector], found) if step else found
                        running[table, vector] = pinned(builder, total)
            for cell in cells:
                add_to(whole[cell], running[cell])
                add_to(upper[cell], shorts_down(running[cell]))

        wide = ir.VectorType(SHORT, VECTOR_BYTES)
        kept = builder.select(builder.extract_value(arguments[4], 0), wide(None), wide([-1] * wide.count))
        for table, vector in cells:
            # Every other byte of `upper` also took in the lower half of its neighbour.
            mixed = builder.load(upper[table, vector])
            first = builder.sub(
                builder.load(whole[table, vector]), builder.shl(mixed, BYTES([4] * BYTES.count))
            )
            second = builder.sub(mixed, shorts_down(first, 0x00F0))
            for probe, total in ((2 * table, first), (2 * table + 1, second)):
                target = _at(builder, sums, 2 * (probe * LANES + vector * VECTOR_BYTES), wide)
                before = builder.and_(builder.load(target, align=1), kept)
                builder.store(builder.add(before, builder.zext(total, wide)), target, align=1)

    return types.void(*[types.int64] * 4, types.UniTuple(types.boolean, 2)), generate
