"""Reading chosen templates on a worker, and keeping recent ones where they are used."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from physid_dask.kernels.devices import Array, Device, gpu_bytes, module_of, synchronise, to_device
from physid_dask.store.chunks import ChunkSet, blank

FAILURE = "failure"
CACHE_BYTES = 192 * 2**20


class Loaded(NamedTuple):
    """A block of templates on a device, and which of them exist."""

    arrays: dict[str, Array]
    usable: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Loaded":
        def part(array: Array) -> Array:
            return array[rows if isinstance(rows, slice) else module_of(array).asarray(rows)]

        return Loaded({name: part(array) for name, array in self.arrays.items()}, self.usable[rows])


@dataclass(frozen=True)
class TemplateRows:
    """Some samples' templates, as references to the chunks that hold them."""

    count: int
    parts: Sequence[tuple[ChunkSet, np.ndarray | slice, np.ndarray | slice]]
    """Chunks, the slots to take from them, and the rows that those fill."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def at(cls, positions: np.ndarray, size: int, chunks_at: Callable[[int], ChunkSet]) -> "TemplateRows":
        parts = [
            (chunks_at(index), positions[rows] % size, rows) for index, rows in by_chunk(positions, size)
        ]
        return cls(len(positions), parts)

    def read(self) -> dict[str, np.ndarray]:
        layout = self.parts[0][0].layout
        arrays = {name: blank(layout[name].shape(self.count), layout[name].dtype) for name in layout}
        for chunks, slots, rows in self.parts:
            for name, array in arrays.items():
                array[rows] = chunks.read(name)[slots]
        return arrays

    def load(self, device: Device) -> Loaded:
        """`fetch`, unless this worker has done so lately."""
        return _cache.get((self.token, device), lambda: self.fetch(device), device)

    def fetch(self, device: Device) -> Loaded:
        arrays = self.read()
        usable = arrays.pop(FAILURE) == ""
        for array in arrays.values():
            array.flags.writeable = False  # they are shared between tasks
        loaded = Loaded({name: to_device(array, device) for name, array in arrays.items()}, usable)
        synchronise(device)
        return loaded


def by_chunk(positions: np.ndarray, size: int) -> list[tuple[int, np.ndarray]]:
    """Each chunk that the positions fall in, with the indices of those that do."""
    order = np.argsort(positions // size, kind="stable")
    indices, starts = np.unique(positions[order] // size, return_index=True)
    return list(zip(indices.tolist(), np.split(order, starts[1:]), strict=False))


class _Cache:
    """Drops the least recently used, so a gallery may be larger than memory."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Any, tuple[Loaded, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Any, load: Callable[[], Loaded], device: Device) -> Loaded:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        loaded = load()
        room = gpu_bytes() // 4 if device == "gpu" else CACHE_BYTES
        with self._lock:
            if key not in self._entries:
                self._entries[key] = loaded, sum(array.nbytes for array in loaded.arrays.values())
                self._bytes += self._entries[key][1]
            while self._bytes > room and len(self._entries) > 2:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        return loaded

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._bytes = 0


_cache = _Cache()
forget_loaded_templates = _cache.clear
