"""Telling arrays on a GPU from arrays in memory, and moving them."""

import sys
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from physid_dask.errors import InputError, import_extra

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""
Device = Literal["cpu", "gpu"]

OLDEST_GPU = 80
"""The compute capability that brought one-bit AND products to the tensor cores."""


def on_gpu(array: Array) -> bool:
    return type(array).__module__.startswith("cupy")


def module_of(array: Array) -> ModuleType:
    return sys.modules["cupy"] if on_gpu(array) else np


def to_device(array: np.ndarray, device: Device) -> Array:
    return import_extra("cupy", "gpu").asarray(array) if device == "gpu" else array


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else array


def count_gpus() -> int:
    """How many GPUs this process sees. It is an error if there is no usable one."""
    cupy = import_extra("cupy", "gpu")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        capability = min(int(cupy.cuda.Device(index).compute_capability) for index in range(count))
    except (RuntimeError, ValueError) as error:
        raise InputError(f"device gpu was asked for, but CUDA finds no GPU: {error}") from error
    if capability < OLDEST_GPU:
        raise InputError(f"device gpu needs compute capability 8.0 or newer, not {capability / 10}")
    return int(count)
