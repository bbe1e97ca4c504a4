"""The processor that numba compiles for, and how kernels are compiled."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from physid_dask.digest import digest
from physid_dask.machine_code import cached

_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()
_enabled = {feature[1:] for feature in _features.split(",") if feature.startswith("+")}

if _triple.startswith(("aarch64", "arm64")):
    INSTRUCTIONS = "neon"
else:
    INSTRUCTIONS = next((name for name in ("avx512bw", "avx2", "ssse3") if name in _enabled), "generic")

BIT_MATRICES = INSTRUCTIONS == "avx512bw" and "gfni" in _enabled
"""Ice Lake, Zen 4 and later."""
VECTOR_BYTES = {"avx512bw": 64, "avx2": 32}.get(INSTRUCTIONS, 16)
REGISTERS = 32 if INSTRUCTIONS in ("avx512bw", "neon") else 16
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
"""Serial and without the GIL, since Dask supplies the threads."""
_files = (file for folder in sys.modules[__package__].__path__ for file in Path(folder).rglob("*.py"))
_SOURCES = digest(*(file.read_bytes() for file in sorted(_files)))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile when first called, and keep the result on disk.

    Copy arrays with a loop: assigning one to a slice adds two seconds, for the text of its error message.
    """
    # numba notices edits only in the function's own file, but names its cache after the function.
    function.__qualname__ += f"_{_SOURCES[:8]}"
    return cached(numba.njit(function, **OPTIONS))


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call. It needs no entry from Python, and so compiles much sooner."""
    return register_jitable(**OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that takes so many arrays that calling it would cost more than its work."""
    return register_jitable(**OPTIONS, forceinline=True)(function)
