"""Stores as zarr itself reads them, for xarray and for the user's own arrays."""

import re
from collections.abc import Callable
from typing import Any

from zarr.storage import FsspecStore, LocalStore, WrapperStore

from physid_dask import files, s3
from physid_dask.errors import DamagedError


class StrictStore(WrapperStore[Any]):
    """Every chunk is written, so one that is absent has been lost and must not read as a fill value."""

    def __init__(self, store: Any, after_chunk: Callable[[], None]) -> None:
        super().__init__(store)
        self._after_chunk = after_chunk

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if isinstance(self._store, FsspecStore):  # It may have been sent to a worker.
            s3.checked_options()
        value = await self._store.get(key, prototype, byte_range)
        if re.search(r"/c(/\d+)*$", key):
            self._after_chunk()
            if value is None:
                raise DamagedError(key)
        return value


def open_zarr_store(root: str) -> Any:
    if files.is_remote(root):
        return FsspecStore.from_url(root, s3.checked_options(), read_only=True)
    return LocalStore(root, read_only=True)
