"""Keeping what numba compiles on disk, and loading it without the rest of the compiler."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted


class _ForLoading:
    """numba's compiler, but for the `refresh` that imports all that it can compile, and SciPy."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _ForLoading(target_context))


def cached(jitted: Any) -> Any:
    """As numba's `cache=True`, which would make a small job take a quarter longer."""
    if is_jitted(jitted):  # NUMBA_DISABLE_JIT leaves a plain function
        with suppress(RuntimeError):  # a read-only install and home leave nowhere to cache
            jitted._cache = _Cache(jitted.py_func)  # type: ignore[attr-defined]
    return jitted
