"""Publishing a job's staged work all at once.

Until then the store holds its earlier results untouched. Writing the journal is the moment of
commitment: replaying it is idempotent, so whoever finds one finishes it.
"""

import io
import json
import zipfile
from collections.abc import Iterable

from physid_dask import files
from physid_dask.digest import digest
from physid_dask.store.chunks import STAGED, WORK, ChunkSet
from physid_dask.store.groups import Groups
from physid_dask.store.record import METADATA, Record, check_names

JOURNAL = f"{WORK}/journal.zip"
STEPS = ".steps.json"


class Commit:
    """The next state of some groups. Whatever else lies in those groups is removed."""

    def __init__(self, root: str, replaced: list[str]) -> None:
        self.root, self.replaced = root, replaced
        self.groups = Groups()
        self._moves: dict[str, str] = {}
        self._kept: set[str] = set()

    def include(self, chunk_sets: Iterable[ChunkSet]) -> None:
        for chunks in chunk_sets:
            if chunks.key is None:
                self._kept.update(chunks.names())
            else:
                self._moves |= {chunks.published_name(array): chunks.name(array) for array in chunks.layout}

    def keep_group(self, group: str) -> None:
        self._kept.update(f"{group}/{name}" for name in files.sizes_under(f"{self.root}/{group}"))

    def write_journal(self, record: Record) -> None:
        small = self.groups.files()
        check_names(self.root, list(small))  # now, or the journal could never be replayed
        present = [
            f"{group}/{name}" for group in self.replaced for name in files.sizes_under(f"{self.root}/{group}")
        ]
        # Metadata goes first and returns last, so that no reader opens a half-published array.
        removed = [
            name
            for name in present
            if name not in self._kept
            and (name.endswith(METADATA) or not (name in self._moves or name in small))
        ]
        record.metadata = {
            name: known
            for name, known in record.metadata.items()
            if name in self._kept or not name.startswith(tuple(f"{group}/" for group in self.replaced))
        } | {name: digest(data) for name, data in small.items() if name.endswith(METADATA)}
        journal = io.BytesIO()
        with zipfile.ZipFile(journal, "w") as archive:
            archive.writestr(
                STEPS, json.dumps({"removed": removed, "moves": self._moves, "groups": self.replaced})
            )
            for name, data in (small | {METADATA: record.to_bytes()}).items():
                archive.writestr(name, data)
        files.sync_folder(f"{self.root}/{STAGED}")
        files.write(f"{self.root}/{JOURNAL}", journal.getvalue())
        files.sync_folder(f"{self.root}/{WORK}")


def has_journal(root: str) -> bool:
    return files.exists(f"{root}/{JOURNAL}")


def replay_journal(root: str) -> None:
    """Finish a commit, if there is one. The caller holds the lock."""
    if not has_journal(root):
        return
    with zipfile.ZipFile(io.BytesIO(files.read(f"{root}/{JOURNAL}"))) as archive:
        small = {name: archive.read(name) for name in archive.namelist()}
    steps = json.loads(small.pop(STEPS))
    record, moves = small.pop(METADATA), steps["moves"]
    check_names(root, [*small, *moves, *moves.values(), *steps["removed"], *steps["groups"]])

    def remove(name: str) -> None:
        files.remove(f"{root}/{name}")

    def write(name: str) -> None:
        files.write(f"{root}/{name}", small[name])

    for metadata in (True, False):
        files.in_parallel(remove, [name for name in steps["removed"] if name.endswith(METADATA) == metadata])
    for group in steps["groups"]:
        files.remove_empty_folders(f"{root}/{group}")
    folders = {f"{root}/{name}".rsplit("/", 1)[0] for name in (*moves, *small)}
    for folder in folders:
        files.make_folder(folder)
    waiting = {f"{STAGED}/{name}" for name in files.names_in(f"{root}/{STAGED}")}
    files.in_parallel(
        lambda name: files.move(f"{root}/{moves[name]}", f"{root}/{name}"),
        [name for name, staged in moves.items() if staged in waiting],
    )
    files.in_parallel(write, [name for name in small if not name.endswith(METADATA)])
    # Deepest first: a group becomes readable only once all its arrays are.
    for depth in sorted({name.count("/") for name in small}, reverse=True):
        files.in_parallel(
            write, [name for name in small if name.endswith(METADATA) and name.count("/") == depth]
        )
    files.write(f"{root}/{METADATA}", record)
    files.in_parallel(files.sync_folder, {root, *folders, *(folder.rsplit("/", 1)[0] for folder in folders)})
    files.remove(f"{root}/{JOURNAL}")
