"""The processor that numba compiles for, and how kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.registry import cpu_target

_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()
_enabled = {feature[1:] for feature in _features.split(",") if feature.startswith("+")}

if _triple.startswith(("aarch64", "arm64")):
    INSTRUCTIONS = "neon"
else:
    INSTRUCTIONS = next((name for name in ("avx512bw", "avx2", "ssse3") if name in _enabled), "generic")

VECTOR_BYTES = {"avx512bw": 64, "avx2": 32}.get(INSTRUCTIONS, 16)
REGISTERS = 32 if INSTRUCTIONS in ("avx512bw", "neon") else 16


def load_compiler() -> None:
    """Do now what numba otherwise does when the first kernel is called, even a cached one."""
    cpu_target.target_context.refresh()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile serially and without the GIL, since Dask supplies the threads."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # a read-only install and home leave nowhere to cache
        return numba.njit(function, nogil=True, error_model="numpy")
