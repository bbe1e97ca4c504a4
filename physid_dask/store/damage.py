"""Finding files of a store that are missing or fail their checksum."""

import json
from itertools import compress

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.errors import DamagedError
from physid_dask.store.chunks import STAGED, WORK, read_checked
from physid_dask.store.groups import chunks_of
from physid_dask.store.record import METADATA, Record

NOTED = f"{WORK}/damaged.json"
ALWAYS_VERIFIED_BYTES = 256 * 2**20
"""Up to this size, reading a whole store costs too little to skip."""


def find_damage(root: str, record: Record, *, thorough: bool) -> tuple[set[str], int]:
    """The damaged files, and the number that there should be.

    Missing files are always found; checksums are verified when `thorough`, or in a small store.
    """
    sizes = files.sizes_under(root)
    verify = thorough or sum(sizes.values()) <= ALWAYS_VERIFIED_BYTES
    damaged: set[str] = set()
    chunks: list[str] = []

    def read_metadata(name: str) -> None:
        data = files.read(f"{root}/{name}") if name in sizes else b""
        if digest(data) != record.metadata[name]:
            damaged.add(name)
        elif (node := json.loads(data))["node_type"] == "array":
            chunks.extend(chunks_of(name.removesuffix(f"/{METADATA}"), node))

    files.in_parallel(read_metadata, record.metadata)
    damaged.update(name for name in chunks if not sizes.get(name))
    if verify:
        damaged.update(_failing(root, chunks))
    return damaged, len(chunks) + len(record.metadata)


def _failing(root: str, chunks: list[str]) -> list[str]:
    def fails(name: str) -> bool:
        try:
            read_checked(f"{root}/{name}")
        except DamagedError:
            return True
        return False

    return list(compress(chunks, files.in_parallel(fails, chunks)))


def discard_damaged_staging(root: str) -> None:
    """Verify what an earlier run staged, since some of it would be published without being read."""
    chunks = [f"{STAGED}/{name}" for name in files.names_in(f"{root}/{STAGED}") if "." not in name]
    for name in _failing(root, chunks):
        files.remove(f"{root}/{name}")


def note_damage(root: str, damaged: set[str]) -> None:
    """Leave word for the next run, which may be too large to verify everything itself."""
    files.make_folder(f"{root}/{WORK}")
    files.write(f"{root}/{NOTED}", json.dumps(sorted(damaged)).encode())


def forget_noted_damage(root: str) -> None:
    files.remove(f"{root}/{NOTED}")


def noted_damage(root: str) -> set[str]:
    return set(json.loads(files.read(f"{root}/{NOTED}"))) if files.exists(f"{root}/{NOTED}") else set()
