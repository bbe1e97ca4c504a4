"""Binary score files: NumPy's .npy, and OpenBR's matrices (the BEE format)."""

import io
import os
import re

import numpy as np

from physid_dask import files
from physid_dask.errors import InputError
from physid_dask.samples.scores import Scores

GENUINE, IMPOSTOR, IGNORED = 0xFF, 0x7F, 0x00
_NPY = b"\x93NUMPY"
_OPENBR = re.compile(rb"([SD])2\r?\n.*\n.*\nM([FB]) (\d+) (\d+) (.{4})\r?\n")


def is_array(source: str) -> bool:
    with files.open_binary(source) as file:
        start = file.read(len(_NPY))
    return start.startswith((_NPY, b"S2\n", b"D2\n", b"S2\r", b"D2\r"))


def read_list(source: str) -> np.ndarray:
    values, similarity = _read(source)
    if similarity is not None:
        raise InputError(f"{source} is an OpenBR matrix, not a list of scores: give its mask with --mask")
    return values.astype(np.float64)


def read_matrix(source: str, mask: str | None) -> Scores:
    """A row is a probe, and a column a reference."""
    stored, similarity = _read(source)
    values, name = stored.astype(np.float64), ".npy" if similarity is None else "OpenBR"
    if similarity is not None:
        if stored.dtype == np.uint8:
            raise InputError(f"{source} is an OpenBR mask: give the .mtx file that goes with it")
        values[np.abs(values) == np.finfo(np.float32).max] = np.nan  # OpenBR's mark for a failure
        mask = mask or f"{os.path.splitext(source)[0]}.mask"
        if not files.is_file(mask):
            raise InputError(f"{source} has no {os.path.basename(mask)} beside it: name its mask with --mask")
    if mask is None:
        if values.ndim != 2 or len(values) != values.shape[1]:
            raise InputError(
                f"{source} has shape {values.shape}, so no diagonal of genuine scores. Mark the genuine "
                "pairs with --mask, or give the genuine and the impostor scores as two files"
            )
        probe = (subject := np.arange(len(values)))[:, None]
        return Scores(".npy, genuine on the diagonal", values, probe == subject, None, probe, subject)
    genuine, counted = _read_mask(mask, values.shape)
    if values.ndim != 2:
        return Scores(name, values[counted], genuine[counted], similarity)
    probe, column = np.nonzero(counted)
    return Scores(name, values[counted], genuine[counted], similarity, probe, _subjects(genuine)[column])


def _read(source: str) -> tuple[np.ndarray, bool | None]:
    """The array, and whether its header says that it holds similarities."""
    data = files.read(source)
    if data.startswith(_NPY):
        try:
            array = np.load(io.BytesIO(data), allow_pickle=False)
        except (ValueError, EOFError, MemoryError) as error:
            raise InputError(f"{source} is no whole .npy array of numbers ({error})") from None
        if array.dtype.kind not in "buif" or not (array.size and array.ndim):
            raise InputError(f"{source} holds {array.dtype} of shape {array.shape}, not an array of scores")
        return array, None
    if not (header := _OPENBR.match(data)):
        raise InputError(f"{source} is not .npy, and its line 4 is not OpenBR's 'MF ROWS COLUMNS'")
    direction, kind, rows, columns, byte_order = header.groups()
    dtype = np.dtype("u1" if kind == b"B" else ">f4" if byte_order == b"\x12\x34\x56\x78" else "<f4")
    shape, size = (int(rows), int(columns)), len(data) - header.end()
    if not size or size != shape[0] * shape[1] * dtype.itemsize:
        raise InputError(
            f"{source}: line 4 promises {shape[0]} x {shape[1]} values, but {size:,} bytes follow"
        )
    return np.frombuffer(data, dtype, offset=header.end()).reshape(shape), direction == b"S"


def _read_mask(source: str, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are genuine, and which count at all."""
    mask, _ = _read(source)
    if mask.shape != shape:
        raise InputError(f"the mask {source} has shape {mask.shape}, and the scores {shape}")
    if np.isin(mask, (GENUINE, IMPOSTOR, IGNORED)).all() and mask.any():
        return mask == GENUINE, mask != IGNORED
    if np.isin(mask, (0, 1)).all() and mask.any():
        return mask == 1, np.ones(shape, bool)
    raise InputError(
        f"the mask {source} must mark pairs with 1 (genuine) and 0 (impostor), or as OpenBR does, "
        f"with {GENUINE} (genuine), {IMPOSTOR} (impostor) and {IGNORED} (ignored)"
    )


def _subjects(genuine: np.ndarray) -> np.ndarray:
    """A mask names no subjects, but references that are mates of the same probe share one."""
    from scipy.sparse import bmat, coo_array, csgraph

    mates = coo_array(genuine)
    _, component = csgraph.connected_components(bmat([[None, mates], [mates.T, None]]), directed=False)
    return np.asarray(component[len(genuine) :])
