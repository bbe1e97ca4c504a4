"""An axis of samples, and where each of them lies in what the store already holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.gallery import text_bytes
from physid_dask.engine.inputs import KEY
from physid_dask.errors import DamagedError
from physid_dask.store.groups import read_values
from physid_dask.store.record import Axis
from physid_dask.store.workspace import Workspace

ABSENT = -1


@dataclass(frozen=True)
class SampleAxis:
    positions: np.ndarray
    """In the gallery."""
    keys: np.ndarray
    record: Axis
    stored_at: np.ndarray
    """On the stored axis, or ABSENT."""
    stored_length: int

    def __len__(self) -> int:
        return len(self.positions)

    def stripes(self, size: int) -> list[slice]:
        return [slice(start, min(start + size, len(self))) for start in range(0, len(self), size)]

    def is_in_place(self, stripe: slice, size: int) -> bool:
        """Whether the stored chunk of this size holds these samples, in this order, and no others."""
        unmoved = np.array_equal(self.stored_at[stripe], np.arange(stripe.start, stripe.stop))
        return unmoved and min(stripe.start + size, self.stored_length) == stripe.stop


class StoredAxes:
    """The axes of one method in the store. They are read only if the samples have changed."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._root, self._name = workspace.root, name
        self.record = workspace.record.holders.get(name)
        self.saw_changed_content = False

    @cached_property
    def _key_of(self) -> dict[str, bytes]:
        ids, keys = (
            read_values(self._root, f"{self._name}/templates/{array}").tolist() for array in ("sample", "key")
        )
        return dict(zip(ids, np.array(keys, KEY).tolist(), strict=True))

    def match(self, dimension: str, positions: np.ndarray, ids: np.ndarray, keys: np.ndarray) -> SampleAxis:
        ids, keys = ids[positions], keys[positions]
        record = Axis(length=len(ids), digest=digest(text_bytes(ids), keys))
        stored = self.record.axes[dimension] if self.record else None
        stored_at = np.full(len(ids), ABSENT)
        if stored == record:
            stored_at = np.arange(len(ids))
        elif stored:
            try:
                stored_at = self._find(dimension, ids.tolist(), keys.tolist())
            except DamagedError:
                stored = None
        return SampleAxis(positions, keys, record, stored_at, stored.length if stored else 0)

    def left_out(self, role: str, axis: SampleAxis, ids: np.ndarray) -> int:
        """How many samples of the gallery had this role, and have it no longer."""
        if not self.record or len(axis) == len(ids) or self.record.axes[role] == axis.record:
            return 0
        try:
            before = read_values(self._root, f"{self._name}/scores/{role}").tolist()
        except DamagedError:
            return 0
        return len(set(before).intersection(np.delete(ids, axis.positions).tolist()))

    def _find(self, dimension: str, ids: list[str], keys: list[bytes]) -> np.ndarray:
        key_of = self._key_of
        names = (
            key_of
            if dimension == "sample"
            else read_values(self._root, f"{self._name}/scores/{dimension}").tolist()
        )
        unclaimed = {(name, key_of[name]): position for position, name in enumerate(names)}
        found = np.array([unclaimed.pop(sample, ABSENT) for sample in zip(ids, keys, strict=True)])
        # Renamed or moved files are known by their content.
        by_content = {key: position for (_, key), position in unclaimed.items()}
        for index in np.flatnonzero(found == ABSENT):
            found[index] = by_content.pop(keys[index], ABSENT)
            self.saw_changed_content |= ids[index] in key_of and key_of[ids[index]] != keys[index]
        return found
