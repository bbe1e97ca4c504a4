"""Opening the user's .npy and .zarr arrays without reading them whole, and without unpickling."""

import io
from typing import Any

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError


def open_array(path: str) -> Any:
    if not files.exists(path):
        raise InputError(f"{path} does not exist")
    try:
        if not files.is_file(path):
            return _open_zarr(path)
        if files.is_remote(path):
            return np.lib.format.read_array(io.BytesIO(files.read(path)), allow_pickle=False)
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{path} is not a .npy or .zarr array of numbers: {error}") from error


def _open_zarr(path: str) -> Any:
    import zarr

    from physid_dask.store.zarr_stores import open_zarr_store

    array = zarr.open_array(open_zarr_store(path), mode="r")
    if any("pickle" in type(codec).__name__.lower() for codec in (*array.filters, *array.compressors)):
        raise ValueError("it is pickled")
    return array


def read_rows(array: Any, rows: np.ndarray) -> np.ndarray:
    return np.asarray(array[rows] if isinstance(array, np.ndarray) else array.oindex[rows])
