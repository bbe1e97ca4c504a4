"""Chunks of the large arrays, which tasks read and write as whole files.

Going round zarr's array interface gives three things that it lacks: a write is durable, a missing
chunk is an error rather than a fill value, and a chunk can wait outside its array until published.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8, blosc

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.errors import DamagedError

WORK = ".work"
STAGED = f"{WORK}/staged"
TEXT = "str"

blosc.use_threads = False  # Dask supplies the threads


def compression(dtype: str) -> dict[str, Any]:
    """Scores compress three times faster, and smaller, when shuffled by bits rather than bytes."""
    return {"cname": "lz4", "clevel": 1, "shuffle": "bitshuffle" if dtype == "float32" else "shuffle"}


def blank(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """NaN wherever the type has it, since a stray zero would read as a perfect match."""
    if dtype == TEXT:
        return np.full(shape, "", object)
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 0, dtype)


def encode_chunk(array: np.ndarray) -> bytes:
    array = np.ascontiguousarray(array)
    raw = VLenUTF8().encode(array) if array.dtype == object else array
    settings = compression(array.dtype.name)
    packed = bytes(Blosc(**settings | {"shuffle": getattr(Blosc, settings["shuffle"].upper())}).encode(raw))
    return packed + _checksum(packed)


def read_checked(path: str) -> bytes:
    """A chunk's compressed bytes, once they have passed their checksum."""
    try:
        stored = files.read(path)
    except FileNotFoundError:
        raise DamagedError(path) from None
    packed = stored[:-4]
    if not packed or stored[-4:] != _checksum(packed):
        raise DamagedError(path)
    return packed


def read_chunk(path: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    packed = read_checked(path)
    if dtype == TEXT:
        return np.asarray(VLenUTF8().decode(Blosc().decode(packed))).reshape(shape)
    array = np.empty(shape, dtype)
    size = int.from_bytes(packed[4:8], "little")  # from blosc's header
    if size != array.nbytes or array.dtype.hasobject:
        raise DamagedError(path)
    Blosc().decode(packed, out=array)
    return array


def _checksum(packed: bytes) -> bytes:
    return int(google_crc32c.value(packed)).to_bytes(4, "little")


class ArrayLayout(NamedTuple):
    """One array of a group. Only the axes that blocks run along are cut into chunks."""

    dtype: str
    before: tuple[int, ...] = ()
    """The sizes of the uncut axes before them, such as `rotation`."""
    after: tuple[int, ...] = ()
    """The sizes of the uncut axes after them, such as a template's own."""

    def shape(self, *cut: int) -> tuple[int, ...]:
        return (*self.before, *cut, *self.after)

    @property
    def cell_bytes(self) -> int:
        return int(np.prod(self.shape())) * (8 if self.dtype == TEXT else np.dtype(self.dtype).itemsize)


Layout = Mapping[str, ArrayLayout]


def cell_bytes(layout: Layout) -> int:
    """Of one sample or pair, in all the arrays."""
    return sum(array.cell_bytes for array in layout.values())


class ChunkSet(NamedTuple):
    """The chunks at one position in all the arrays of a group: the unit of finished work."""

    root: str
    group: str
    layout: Layout
    index: tuple[int, ...]  # type: ignore[assignment]
    size: tuple[int, ...]
    key: str | None = None
    """The fingerprint of their content, while they are staged rather than published."""

    def published_name(self, array: str) -> str:
        _, before, after = self.layout[array]
        position = (*[0] * len(before), *self.index, *[0] * len(after))
        return f"{self.group}/{array}/c/{'/'.join(map(str, position))}"

    def name(self, array: str) -> str:
        """Staged files are named by their content, so a late or repeated task can do no harm."""
        published = self.published_name(array)
        return published if self.key is None else f"{STAGED}/{digest(self.key, published)}"

    def names(self) -> list[str]:
        return [self.name(array) for array in self.layout]

    def blank(self) -> dict[str, np.ndarray]:
        return {name: blank(array.shape(*self.size), array.dtype) for name, array in self.layout.items()}

    def read(self, array: str) -> np.ndarray:
        layout = self.layout[array]
        return read_chunk(f"{self.root}/{self.name(array)}", layout.shape(*self.size), layout.dtype)

    def write(self, arrays: Mapping[str, np.ndarray]) -> None:
        assert self.key is not None, "published chunks change only by a commit"
        for name, layout in self.layout.items():
            assert arrays[name].shape == layout.shape(*self.size)
            files.write(f"{self.root}/{self.name(name)}", encode_chunk(arrays[name]))
