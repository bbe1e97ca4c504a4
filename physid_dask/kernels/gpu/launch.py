"""Compiling the CUDA sources in this folder on first use, and launching their kernels."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

WARP = 32


def pieces(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return -(-total // size)


@cupy.memoize(for_each_device=True)
def multiprocessors() -> int:
    return int(cupy.cuda.Device().attributes["MultiProcessorCount"])


@cupy.memoize(for_each_device=True)
def kernel(source: str, name: str, shared_bytes: int = 0, **constants: int) -> Callable[..., None]:
    """A function of (grid, threads, *arguments) that launches `name` from the file `source`.

    `constants` become macros. Python integers are passed as int32, and None as a null pointer.
    """
    code = "".join(files(__package__).joinpath(file).read_text() for file in ("common.cu", source))
    macros = [f"-D{macro}={int(value)}" for macro, value in constants.items()]
    function = cupy.RawModule(code=code, options=("--std=c++17", *macros)).get_function(name)
    if shared_bytes:
        function.max_dynamic_shared_size_bytes = shared_bytes

    def launch(grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
        if all(grid):
            typed = tuple(np.int32(value) if isinstance(value, int) else value for value in arguments)
            function(grid, (threads,), typed, shared_mem=shared_bytes)

    return launch
