"""Sums of differences between feature vectors, as one register tile for every instruction set.

Each lane of a vector is one reference and the probe's value is broadcast, so no sum crosses lanes
and a pair is added up in the same order wherever it falls in a block. A lane holds one float32, or
eight bytes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from physid_dask.kernels.simd import BYTE, LONG, call, registers, repeated
from physid_dask.kernels.target import INSTRUCTIONS, REGISTERS, VECTOR_BYTES, kernel

BYTE_DIFFERENCES = {
    "avx512bw": "llvm.x86.avx512.psad.bw.512",
    "avx2": "llvm.x86.avx2.psad.bw",
    "ssse3": "llvm.x86.sse2.psad.bw",
}.get(INSTRUCTIONS)

VECTORS, PROBES = (4 if REGISTERS == 32 else 2), 4
PIECE = 256
"""Words of each vector that are summed before moving on, so that they stay in cache."""
CACHED_BYTES = 256 * 1024


def _add_byte_differences(builder: Any, total: Any, left: Any, right: Any) -> Any:
    left, right = (builder.bitcast(side, ir.VectorType(BYTE, VECTOR_BYTES)) for side in (left, right))
    if BYTE_DIFFERENCES:
        return builder.add(total, call(builder, BYTE_DIFFERENCES, total.type, left, right))
    larger = builder.icmp_unsigned(">", left, right)
    sums = builder.bitcast(
        builder.select(larger, builder.sub(left, right), builder.sub(right, left)), total.type
    )
    for bits, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        shift, keep = (total.type([value] * total.type.count) for value in (bits, mask))
        sums = builder.add(builder.and_(sums, keep), builder.and_(builder.lshr(sums, shift), keep))
    return builder.add(total, sums)


def _add_absolute(builder: Any, total: Any, left: Any, right: Any) -> Any:
    size = call(builder, f"llvm.fabs.v{total.type.count}f32", total.type, builder.fsub(left, right))
    return builder.fadd(total, size)


def _add_square(builder: Any, total: Any, left: Any, right: Any) -> Any:
    difference = builder.fsub(left, right)
    return call(builder, f"llvm.fmuladd.v{total.type.count}f32", total.type, difference, difference, total)


@intrinsic
def _tile(_context: Any, like: Any, squared: Any, probes: Any, panel: Any, out: Any, ends: Any) -> Any:
    """Add the sums of PROBES rows against a panel to `out`.

    `probes` is an address, a stride in bytes and the rows left; `panel` an address and its words; `out` an
    address and a stride. `ends` says whether to start from zero, and whether to finish with the root.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        (probes, step, left), (panel, words), (out, stride), (fresh, root) = (
            cgutils.unpack_tuple(builder, group) for group in arguments[2:]
        )
        scalar = context.get_value_type(like.dtype)
        vector = ir.VectorType(scalar, 8 * VECTOR_BYTES // like.dtype.bitwidth)
        panel = builder.inttoptr(panel, vector.as_pointer())

        def row_of(start: Any, stride: Any, row: Any, kind: Any) -> Any:
            return builder.inttoptr(builder.add(start, builder.mul(stride, row)), kind.as_pointer())

        # Rows past the end repeat the first, into padding.
        rows = [
            row_of(probes, step, builder.select(builder.icmp_signed("<", row, left), row, LONG(0)), scalar)
            for row in map(LONG, range(PROBES))
        ]
        targets = [
            builder.gep(row_of(out, stride, LONG(row), vector), [LONG(k)])
            for row in range(PROBES)
            for k in range(VECTORS)
        ]

        def emit(accumulate: Any, add: Any) -> None:
            totals = [cgutils.alloca_once(builder, vector, zfill=True) for _ in targets]
            with cgutils.for_range(builder, words) as loop:
                here = builder.gep(panel, [builder.mul(loop.index, LONG(VECTORS))])
                references = [builder.load(builder.gep(here, [LONG(k)]), align=1) for k in range(VECTORS)]
                for index, row in enumerate(rows):
                    value = builder.load(builder.gep(row, [loop.index]), align=1)
                    value = repeated(builder, value, vector.count)
                    for reference, total in zip(references, totals[index * VECTORS :], strict=False):
                        builder.store(accumulate(builder, builder.load(total), value, reference), total)
            with builder.if_then(builder.not_(fresh)):
                for total, target in zip(totals, targets, strict=True):
                    builder.store(add(builder.load(target, align=1), builder.load(total)), total)
            if accumulate is _add_square:
                with builder.if_then(root):
                    for total in totals:
                        builder.store(
                            call(builder, f"llvm.sqrt.v{vector.count}f32", vector, builder.load(total)), total
                        )
            for total, target in zip(totals, targets, strict=True):
                builder.store(builder.load(total), target, align=1)

        if scalar == LONG:
            emit(_add_byte_differences, builder.add)
            return
        with builder.if_else(arguments[1]) as branches:
            for branch, accumulate in zip(branches, (_add_square, _add_absolute), strict=True):
                with branch:
                    emit(accumulate, builder.fadd)

    three, two, flags = (
        types.UniTuple(types.int64, 3),
        types.UniTuple(types.int64, 2),
        types.UniTuple(types.boolean, 2),
    )
    return types.void(like, types.boolean, three, two, two, flags), generate


@kernel
def _fill(
    probes: np.ndarray, references: np.ndarray, squared: bool, root: bool, panels: np.ndarray, out: np.ndarray
) -> None:
    (count, words), lanes = probes.shape, panels.shape[2]
    for left in range(0, len(references), len(panels) * lanes):
        width = min(len(panels) * lanes, len(references) - left)
        for low in range(0, max(words, 1), PIECE):
            length = min(PIECE, words - low)
            for lane in range(width):
                panel, slot, source = (
                    np.uint64(lane // lanes),
                    np.uint64(lane % lanes),
                    np.uint64(left + lane),
                )
                for word in range(length):
                    panels[panel, word, slot] = references[source, np.uint64(low + word)]
            base, step = np.int64(probes.ctypes.data) + low * probes.itemsize, words * probes.itemsize
            for top in range(0, count, PROBES):
                corner = np.int64(out.ctypes.data) + top * out.strides[0] + left * out.itemsize
                for index in range(-(-width // lanes)):
                    _tile(  # type: ignore[call-arg]
                        out,
                        squared,
                        (base + step * top, step, count - top),
                        (np.int64(panels.ctypes.data) + index * panels.strides[0], length),
                        (corner + index * VECTORS * VECTOR_BYTES, out.strides[0]),
                        (low == 0, root and low + PIECE >= words),
                    )


def _sum(probes: np.ndarray, references: np.ndarray, squared: bool, root: bool = False) -> np.ndarray:
    probes, references = _words(probes), _words(references)
    lanes, piece = VECTORS * VECTOR_BYTES // probes.itemsize, min(max(probes.shape[1], 1), PIECE)
    across = -(-len(references) // lanes)
    held = min(max(across, 1), CACHED_BYTES // (piece * lanes * probes.itemsize))
    panels = registers(held, piece, VECTORS).view(probes.dtype).reshape(held, piece, lanes)
    out = np.empty((-(-len(probes) // PROBES) * PROBES, across * lanes), probes.dtype)
    _fill(probes, references, squared, root, panels, out)
    return out[: len(probes), : len(references)]


def _words(vectors: np.ndarray) -> np.ndarray:
    if vectors.dtype == np.uint8:
        if vectors.shape[1] % 8:
            vectors = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % 8)))
        vectors = vectors.view(np.int64)
    # A read-only view, so that numba compiles one version for every caller.
    return np.broadcast_to(vectors, vectors.shape)


def absolute_sums(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    return _sum(probes, references, squared=False)


def square_sums(probes: np.ndarray, references: np.ndarray, root: bool = False) -> np.ndarray:
    return _sum(probes, references, squared=True, root=root)
