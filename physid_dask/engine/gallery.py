"""A job's samples in the store's order, with the role of each."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from physid_dask.digest import digest
from physid_dask.errors import DamagedError, InputError
from physid_dask.evaluation.pairs import EVERY, Labels
from physid_dask.samples.manifest import Manifest
from physid_dask.samples.table import column_name, distinct
from physid_dask.store.groups import read_values
from physid_dask.store.workspace import Workspace

MOST_GROUPS = 50
Selection = str | Mapping[str, Any] | None


@dataclass(frozen=True)
class Roles:
    """For each row of the manifest."""

    probes: np.ndarray
    references: np.ndarray
    training: np.ndarray
    by: str | None
    groups: list[Any]
    group: np.ndarray
    exclude: str | None
    exclusion: np.ndarray


def assign_roles(
    manifest: Manifest,
    probes: Selection,
    references: Selection,
    train: Selection,
    by: str | None,
    exclude: str | None,
) -> Roles:
    """Training samples are scored only where a selection names them."""
    training = manifest.select(train, "--train") if train else np.zeros(len(manifest), bool)
    sides = [
        manifest.select(selection, option) if selection else ~training
        for selection, option in ((probes, "--probes"), (references, "--references"))
    ]
    if not all(side.any() for side in sides):
        raise InputError("--train selects every sample, which leaves none to score")
    scored = sides[0] | sides[1]
    (group, groups), (exclusion, _) = (
        numbered(manifest.column(name), scored) if name else (np.full(len(manifest), EVERY, np.int32), [])
        for name in (by, exclude)
    )
    if len(groups) > MOST_GROUPS:
        raise InputError(f"--by {by} has {len(groups):,} different values, and the limit is {MOST_GROUPS}")
    by, exclude = (column_name(name) if name else None for name in (by, exclude))
    return Roles(sides[0], sides[1], training, by, groups, group, exclude, exclusion)


def numbered(column: np.ndarray, wanted: np.ndarray | bool = True) -> tuple[np.ndarray, list[Any]]:
    """Each row's index among the column's sorted values, -1 for an empty cell; and those values."""
    given = (column != "" if column.dtype.kind == "T" else column == column) & wanted
    numbers = np.full(len(column), -1, np.int32)
    values, numbers[given] = distinct(column[given])
    return numbers, values.tolist()


class Gallery:
    """Positions count along the store's `sample` axis: those already stored first, then new ones."""

    def __init__(self, manifest: Manifest, roles: Roles, workspace: Workspace) -> None:
        self.manifest, self.by, self.groups, self.exclude = manifest, roles.by, roles.groups, roles.exclude
        earlier = _stored_ids(workspace)
        position = dict(zip(earlier, range(len(earlier)), strict=True))
        arrival = np.fromiter(
            (position.get(name, len(earlier)) for name in manifest.ids), np.int64, len(manifest)
        )
        self.stored_ids_kept = int((arrival < len(earlier)).sum())
        self.rows = np.argsort(arrival, kind="stable")
        """The manifest's row at each position."""
        self.columns = {
            name: manifest.column(name)[self.rows] for name in ("id", "subject", *manifest.columns)
        }
        self.ids = self.columns["id"]
        self.probes, self.references, self.training = (
            np.flatnonzero(role[self.rows]) for role in (roles.probes, roles.references, roles.training)
        )
        self._roles = roles

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def by_number(self) -> np.ndarray:
        """Positions in order of subject and id: the numbering of `Labels`."""
        names, rows = (self.manifest.ids, self.manifest.subjects), self.rows.tolist()
        order = list(range(len(self)))
        for column in names:
            order.sort(key=[column[row] for row in rows].__getitem__)
        return np.array(order)

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.argsort(self.by_number).astype(np.int32)

    @cached_property
    def scored_samples(self) -> Manifest:
        """The probes and references, which are all that an analysis sees."""
        scored = np.union1d(self.probes, self.references)
        columns = {name: column[scored] for name, column in self.columns.items()}
        ids, subjects = (columns.pop(name).tolist() for name in ("id", "subject"))
        return Manifest(self.manifest.source, ids, subjects, None, columns)

    def labels(self, symmetric: bool) -> Labels:
        rows, subjects = self.rows[self.by_number], self.columns["subject"][self.by_number]
        subject = np.cumsum(np.concatenate([[False], subjects[1:] != subjects[:-1]]), dtype=np.int32)
        roles = self._roles
        return Labels(
            subject,
            roles.probes[rows],
            roles.references[rows],
            roles.group[rows],
            roles.exclusion[rows],
            symmetric,
        )

    def columns_digest(self, count: int) -> str:
        """Of all that the manifest says about the first `count` samples."""
        return digest(
            sorted(self.columns), *(text_bytes(self.columns[name][:count]) for name in sorted(self.columns))
        )


def text_bytes(column: np.ndarray) -> bytes:
    return (
        "\0".join(column.tolist()).encode()
        if column.dtype.kind == "T"
        else column.astype(np.float64).tobytes()
    )


def _stored_ids(workspace: Workspace) -> list[str]:
    for path in ("samples/id", *(f"{name}/templates/sample" for name in workspace.record.methods)):
        if workspace.record.methods and workspace.group_is_whole(path):
            with suppress(DamagedError):
                return list(read_values(workspace.root, path).tolist())
    return []
