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

BYTE, INT, LONG = (ir.IntType(bits) for bits in (8, 32, 64))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _add_byte_differences(builder: Any, total: Any, left: Any, right: Any) -> Any:
    left, right = (builder.bitcast(side, ir.VectorType(BYTE, VECTOR_BYTES)) for side in (left, right))
    if BYTE_DIFFERENCES:
        return builder.add(total, _call(builder, BYTE_DIFFERENCES, total.type, left, right))
    larger = builder.icmp_unsigned(">", left, right)
    sums = builder.bitcast(
        builder.select(larger, builder.sub(left, right), builder.sub(right, left)), total.type
    )
    for bits, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        shift, keep = (total.type([value] * total.type.count) for value in (bits, mask))
        sums = builder.add(builder.and_(sums, keep), builder.and_(builder.lshr(sums, shift), keep))
    return builder.add(total, sums)


def _add_absolute(builder: Any, total: Any, left: Any, right: Any) -> Any:
    size = _call(builder, f"llvm.fabs.v{total.type.count}f32", total.type, builder.fsub(left, right))
    return builder.fadd(total, size)


def _add_square(builder: Any, total: Any, left: Any, right: Any) -> Any:
    difference = builder.fsub(left, right)
    return _call(builder, f"llvm.fmuladd.v{total.type.count}f32", total.type, difference, difference, total)


@intrinsic
def _tile(
    _context: Any, like: Any, squared: Any, probes: Any, panel: Any, words: Any, out: Any, stride: Any
) -> Any:
    """Add the sums of PROBES rows against a panel to `out`. Takes addresses, and a stride in bytes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _, squared, probes, panel, words, out, stride = arguments
        scalar = context.get_value_type(like.dtype)
        vector = ir.VectorType(scalar, 8 * VECTOR_BYTES // like.dtype.bitwidth)
        rows = [builder.inttoptr(row, scalar.as_pointer()) for row in cgutils.unpack_tuple(builder, probes)]
        panel = builder.inttoptr(panel, vector.as_pointer())

        def emit(accumulate: Any, add: Any) -> None:
            totals = [
                [cgutils.alloca_once(builder, vector, zfill=True) for _ in range(VECTORS)] for _ in rows
            ]
            with cgutils.for_range(builder, words) as loop:
                here = builder.gep(panel, [builder.mul(loop.index, LONG(VECTORS))])
                references = [builder.load(builder.gep(here, [LONG(k)]), align=1) for k in range(VECTORS)]
                for row, row_totals in zip(rows, totals, strict=True):
                    value = builder.load(builder.gep(row, [loop.index]), align=1)
                    value = builder.insert_element(vector(None), value, INT(0))
                    value = builder.shuffle_vector(value, value, ir.VectorType(INT, vector.count)(None))
                    for reference, total in zip(references, row_totals, strict=True):
                        builder.store(accumulate(builder, builder.load(total), value, reference), total)
            for row, row_totals in enumerate(totals):
                start = builder.inttoptr(
                    builder.add(out, builder.mul(stride, LONG(row))), vector.as_pointer()
                )
                for k, total in enumerate(row_totals):
                    target = builder.gep(start, [LONG(k)])
                    builder.store(add(builder.load(target, align=1), builder.load(total)), target, align=1)

        if scalar == LONG:
            emit(_add_byte_differences, builder.add)
            return
        with builder.if_else(squared) as branches:
            for branch, accumulate in zip(branches, (_add_square, _add_absolute), strict=True):
                with branch:
                    emit(accumulate, builder.fadd)

    return types.void(like, types.boolean, probes, *[types.int64] * 4), generate


@kernel
def _sum(probes: np.ndarray, references: np.ndarray, squared: bool) -> np.ndarray:
    count, words = probes.shape
    lanes = VECTORS * VECTOR_BYTES // probes.itemsize
    out = np.zeros((-(-count // PROBES) * PROBES, -(-len(references) // lanes) * lanes), probes.dtype)
    buffer = np.zeros(CACHED_BYTES + 64, np.uint8)
    aligned = buffer[-np.int64(buffer.ctypes.data) % 64 :][:CACHED_BYTES]
    panels = aligned.view(probes.dtype).reshape(-1, PIECE, lanes)
    for left in range(0, len(references), len(panels) * lanes):
        width = min(len(panels) * lanes, len(references) - left)
        for low in range(0, words, PIECE):
            for lane in range(width):
                source, panel, slot = (
                    references[left + lane, low : low + PIECE],
                    panels[lane // lanes],
                    lane % lanes,
                )
                for word in range(len(source)):
                    panel[word, np.uint64(slot)] = source[word]
            base, step = np.int64(probes.ctypes.data) + low * probes.itemsize, words * probes.itemsize
            for top in range(0, count, PROBES):
                # Rows past the end repeat the last probe, into padding.
                rows = (
                    base + step * top,
                    base + step * min(top + 1, count - 1),
                    base + step * min(top + 2, count - 1),
                    base + step * min(top + 3, count - 1),
                )
                corner = np.int64(out.ctypes.data) + top * out.strides[0] + left * out.itemsize
                for index in range(-(-width // lanes)):
                    _tile(  # type: ignore[call-arg]
                        out,
                        squared,
                        rows,
                        np.int64(panels.ctypes.data) + index * panels.strides[0],
                        min(PIECE, words - low),
                        corner + index * VECTORS * VECTOR_BYTES,
                        out.strides[0],
                    )
    return out[:count, : len(references)]


def _words(vectors: np.ndarray) -> np.ndarray:
    if vectors.dtype == np.uint8:
        if vectors.shape[1] % 8:
            vectors = np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % 8)))
        vectors = vectors.view(np.int64)
    # A read-only view, so that numba compiles one version for every caller.
    return np.broadcast_to(vectors, vectors.shape)


def absolute_sums(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    return _sum(_words(probes), _words(references), False)


def square_sums(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    return _sum(_words(probes), _words(references), True)
