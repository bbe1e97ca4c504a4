"""Sorting float32 as integers, for which CuPy takes a radix sort rather than a merge sort."""

import cupy

_to_keys = cupy.ElementwiseKernel(
    "float32 score",
    "int32 key",
    "const int bits = isnan(score) ? 0x7fffffff : __float_as_int(score);"
    "key = bits ^ (bits >> 31 & 0x7fffffff)",
    "to_keys",
)
_from_keys = cupy.ElementwiseKernel(
    "int32 key", "float32 score", "score = __int_as_float(key ^ (key >> 31 & 0x7fffffff))", "from_keys"
)


def sort_scores(scores: cupy.ndarray) -> cupy.ndarray:
    """A sorted copy, with NaN last."""
    keys = _to_keys(scores)
    keys.sort()
    return _from_keys(keys)
