"""Scoring with the templates of a finished store."""

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from physid_dask.digest import digest
from physid_dask.engine.candidates import closest_strangers
from physid_dask.engine.fitting import stored_fit
from physid_dask.engine.gallery import numbered
from physid_dask.engine.rows import Loaded, TemplateRows
from physid_dask.engine.scorer import Scorer
from physid_dask.engine.templates import template_key
from physid_dask.engine.tiles import BEST, SCORE, content_order, settled_turn
from physid_dask.errors import InputError
from physid_dask.methods.base import Comparer
from physid_dask.methods.options import make_method
from physid_dask.methods.registry import BUILT_IN, compare_digest, earlier_score_keys, find_class
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.groups import read_values
from physid_dask.store.record import METADATA, ROLES, MethodRecord, Record, family_of

STRANGERS = 1000
"""Probes that set a search's threshold, where the stored candidates cannot."""


def is_rebuildable(record: Record, name: str) -> bool:
    """Whether the method is one of ours. Any other must be named by the caller, never by a store."""
    return BUILT_IN.get(family_of(name)) == record.methods[name].class_name


def _score_key(method: Comparer, *, by_origin: bool = True) -> str:
    return digest(template_key(method, by_origin=by_origin), compare_digest(method))


def is_outdated(method: Comparer, record: MethodRecord) -> bool:
    """Whether an earlier version stored it, whose templates this one can still score."""
    if record.score_key == _score_key(method):
        return False
    earlier = _score_key(method, by_origin=False), *earlier_score_keys(method, record.options)
    return record.score_key in earlier


class StoredMethod:
    def __init__(self, root: str, record: Record, name: str, cls: type[Comparer] | None = None) -> None:
        if record.methods[name].is_fusion:
            raise InputError(
                f"{name} is a fusion, which has no templates to score with; choose one of its members"
            )
        if cls is None and not is_rebuildable(record, name):
            raise InputError(f"{name} is not built in: name its class, as module:Class, to score with it")
        self._root, self._whole, self._cls = root, record, cls
        self.name, self.record = name, record.methods[name]

    @cached_property
    def scorer(self) -> Scorer:
        method = make_method(self._cls or find_class(family_of(self.name)), self.record.options)
        method = method.with_fit(stored_fit(self._root, self._whole.metadata, self.name))
        if self.record.score_key != _score_key(method) and not is_outdated(method, self.record):
            raise InputError(f"method {self.name} has changed since {self._root} was made; run its job again")
        return Scorer(method, self.values("scores/rotation"))

    def values(self, path: str) -> np.ndarray:
        return read_values(self._root, f"{self.name}/{path}")

    def has_cells(self, column: str) -> bool:
        """Whether the manifest gave any reference a value in this column."""
        path = f"scores/reference_{column}"
        return f"{self.name}/{path}/{METADATA}" in self._whole.metadata and bool(
            numbered(self.values(path))[1]
        )

    @cached_property
    def _axes(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For probes and references, their positions among the templates and their keys."""
        position = {name: index for index, name in enumerate(self.values("templates/sample").tolist())}
        keys, axes = self.values("templates/key"), {}
        for role in ROLES:
            positions = np.array([position[name] for name in self.values(f"scores/{role}").tolist()])
            axes[role] = positions, keys[positions]
        return axes

    def load(self, role: str, indices: np.ndarray) -> Loaded:
        size = self.record.template_chunk
        chunks = ChunkSet(self._root, f"{self.name}/templates", self.record.templates, (0,), (size,))
        return TemplateRows.at(
            self._axes[role][0][indices], size, lambda index: chunks._replace(index=(index,))
        ).fetch("cpu")

    def closest_strangers(self) -> np.ndarray:
        """Some probes' best scores against other subjects, as a search finds them: with no pair excluded."""
        if not self.record.exclude:
            return closest_strangers(self.values)[0]
        subjects = [self.values(f"scores/{role}_subject") for role in ROLES]
        own, others = np.split(numbered(np.concatenate(subjects))[0], [len(subjects[0])])
        size, found = self.record.score_chunk, []
        rows, columns = (
            np.split(np.arange(len(axis)), range(size, len(axis), size)) for axis in (own, others)
        )
        for row in np.unique(np.linspace(0, len(rows) - 1, -(-STRANGERS // size) + 1).astype(int)):
            found.append(lowest := np.full(len(rows[row]), np.nan, np.float32))
            for column, references in enumerate(columns):
                chunks = ChunkSet(
                    self._root, f"{self.name}/scores", self.record.scores, (row, column), (size, size)
                )
                best = chunks.read(BEST) if self.record.scores else self.compute(BEST, rows[row], references)
                best = best[: len(lowest), : len(references)]
                best[own[rows[row], None] == others[references]] = np.nan
                np.fmin(lowest, np.fmin.reduce(best, axis=1), out=lowest)
        return np.concatenate(found)

    def compute(
        self, array: str, probes: np.ndarray, references: np.ndarray, turns: Any = None
    ) -> np.ndarray:
        """What `score` (at the indices `turns`), `best` or `best_rotation` would hold for these indices."""
        scorer, side = self.scorer, self.scorer.method.block_size
        found = np.empty(
            (*([len(turns)] if array == SCORE else []), len(probes), len(references)), np.float32
        )
        for top, left in product(range(0, len(probes), side), range(0, len(references), side)):
            parts = {"probe": probes[top : top + side], "reference": references[left : left + side]}
            sides = [self.load(role, indices) for role, indices in parts.items()]
            if array == SCORE:
                values = scorer.every_rotation(*sides)[turns]
            elif array == BEST:
                values = scorer.best(*sides).score
            else:
                best = scorer.best(*sides)
                orders = (content_order(self._axes[role][1][indices]) for role, indices in parts.items())
                values = np.where(np.isnan(best.score), np.nan, scorer.rotations[settled_turn(best, *orders)])
            found[..., top : top + side, left : left + side] = values
        return found
