"""Telling arrays on a GPU from arrays in memory, and moving them."""

import contextlib
import os
import sys
import threading
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from physid_dask.errors import InputError, import_extra

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""
Device = Literal["cpu", "gpu"]

OLDEST_GPU = 80
"""The compute capability that brought one-bit AND products to the tensor cores."""
FEW_THREADS = min(os.cpu_count() or 1, 8)
"""For short work, which should not wait for Dask to be imported and count the cores exactly."""
GPU_THREADS = 4
"""Tasks at once on one GPU, so that reading, copying and writing overlap with its kernels."""

_this_thread = threading.local()


def module_for(device: Device) -> ModuleType:
    return import_extra("cupy", "gpu") if device == "gpu" else np


def own_stream(device: Device) -> contextlib.AbstractContextManager[Any]:
    """On a GPU, queue this thread's work apart from that of the others."""
    if device == "cpu":
        return contextlib.nullcontext()
    if not hasattr(_this_thread, "stream"):
        _this_thread.stream = module_for(device).cuda.Stream(non_blocking=True)
    return _this_thread.stream


def synchronise(device: Device) -> None:
    if device == "gpu":
        module_for(device).cuda.get_current_stream().synchronize()


def gpu_bytes() -> int:
    return int(module_for("gpu").cuda.Device().mem_info[1])


def on_gpu(array: Array) -> bool:
    return type(array).__module__.startswith("cupy")


def module_of(array: Array) -> ModuleType:
    return sys.modules["cupy"] if on_gpu(array) else np


def to_device(array: np.ndarray, device: Device) -> Array:
    return module_for(device).asarray(array)


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else array


def count_gpus() -> int:
    """How many GPUs this process sees. It is an error if there is no usable one."""
    cupy = module_for("gpu")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        capability = min(int(cupy.cuda.Device(index).compute_capability) for index in range(count))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"device gpu was asked for, but CUDA finds no GPU: {error}") from error
    if capability < OLDEST_GPU:
        raise InputError(f"device gpu needs compute capability 8.0 or newer, not {capability / 10}")
    return int(count)
