"""Jobs whose result is a folder of ordinary files, not a store."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from physid_dask import files
from physid_dask.api.display import showing
from physid_dask.engine.profile import Profile
from physid_dask.engine.runner import Runner
from physid_dask.errors import InputError
from physid_dask.methods.base import Comparer
from physid_dask.store.workspace import locked

SCRATCH = ".scratch.zarr"
"""An empty store in the folder. It holds the lock, and shows that workers see the same disk."""


def read_index(folder: str, name: str) -> dict[str, Any] | None:
    """The JSON file by which such a folder is known, or None if it is absent or not ours."""
    if not files.is_file(path := f"{folder}/{name}"):
        return None
    with suppress(json.JSONDecodeError, UnicodeDecodeError):
        index = json.loads(files.read(path))
        if isinstance(index, dict) and "physid" in index:
            return index
    return None


@contextmanager
def working_in(
    folder: str, index: str, profile: Profile, client: Any, progress: bool, methods: Sequence[Comparer] = ()
) -> Iterator[Runner]:
    """Hold a folder that is new, empty, or the result of the same kind of job."""
    names = [] if files.is_file(folder) else files.names_in(folder)
    if files.is_file(folder) or (names and SCRATCH not in names and not read_index(folder, index)):
        raise InputError(f"{folder} holds something else; choose another --out")
    if not files.exists(folder):
        files.make_folder(folder, profile.store_mode)
    with (
        showing(progress) as shown,
        locked(f"{folder}/{SCRATCH}", profile.store_mode) as lock,
        Runner(profile, client, "cpu", methods, shown, lock) as runner,
    ):
        yield runner
    files.remove(f"{folder}/{SCRATCH}")
