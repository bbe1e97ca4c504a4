"""Writing zarr metadata and the small arrays, and reading them back strictly."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, MemoryStore, WrapperStore

from physid_dask import files
from physid_dask.errors import DamagedError
from physid_dask.store.chunks import TEXT, compression, fill_value
from physid_dask.store.record import METADATA

Variables = Mapping[str, tuple[Sequence[str], Any]]
"""Dimension names and values, by name."""


class Groups:
    """Groups built in memory, to be published together."""

    def __init__(self) -> None:
        self._files: dict[str, Any] = {}
        self._store = MemoryStore(self._files)

    def add_group(
        self, path: str, variables: Variables | None = None, attributes: Mapping[str, Any] | None = None
    ) -> None:
        zarr.create_group(self._store, path=path, attributes=dict(attributes or {}))
        for name, (dimensions, values) in (variables or {}).items():
            self.add_values(f"{path}/{name}", dimensions, values)

    def add_values(self, path: str, dimensions: Sequence[str], values: Any, **attributes: Any) -> None:
        values = np.asarray(values)
        dtype = TEXT if values.dtype.kind in "TUSO" else values.dtype.name
        chunks = tuple(max(size, 1) for size in values.shape)
        self.add_array(path, dimensions, values.shape, chunks, dtype, **attributes)[...] = values

    def add_array(
        self,
        path: str,
        dimensions: Sequence[str],
        shape: tuple[int, ...],
        chunks: tuple[int, ...],
        dtype: str,
        **attributes: Any,
    ) -> zarr.Array:
        """An array's metadata, in the encoding that `chunks.write_chunk` writes."""
        return zarr.create_array(
            self._store,
            name=path,
            shape=shape,
            chunks=chunks,
            dtype=str if dtype == TEXT else dtype,
            fill_value=fill_value(dtype),
            compressors=[BloscCodec(**compression(dtype)), Crc32cCodec()],
            dimension_names=list(dimensions),
            attributes=attributes,
            config={"write_empty_chunks": True},
        )

    def files(self) -> dict[str, bytes]:
        return {name: buffer.to_bytes() for name, buffer in self._files.items() if name != METADATA}


class StrictStore(WrapperStore[Any]):
    """Every chunk is written, so one that is absent has been lost and must not read as a fill value."""

    def __init__(self, store: Any, after_chunk: Callable[[], None] | None = None) -> None:
        super().__init__(store)
        self._after_chunk = after_chunk

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await self._store.get(key, prototype, byte_range)
        if re.search(r"/c(/\d+)*$", key):
            if self._after_chunk:
                self._after_chunk()
            if value is None:
                raise DamagedError(key)
        return value


def open_zarr_store(root: str) -> Any:
    if files.is_remote(root):
        return FsspecStore.from_url(root, {"use_listings_cache": False, "max_concurrency": 1}, read_only=True)
    return LocalStore(root, read_only=True)


def read_values(root: str, path: str) -> np.ndarray:
    try:
        array = zarr.open_array(StrictStore(open_zarr_store(root)), path=path, mode="r", zarr_format=3)
        return np.asarray(array[...])
    except (ValueError, KeyError, TypeError, FileNotFoundError, DamagedError) as error:
        raise DamagedError(f"{root}/{path}") from error
