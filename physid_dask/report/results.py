"""Each method's stored results, as the report needs them."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from physid_dask.evaluation.verification import Verification, stored_verification
from physid_dask.report import charts
from physid_dask.report.wording import marked
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.groups import read_metadata, read_values
from physid_dask.store.record import METADATA, MethodRecord, Record

MOST_DETAILED = len(charts.COLOURS)


@dataclass(frozen=True)
class StoredResults:
    root: str
    name: str
    record: MethodRecord
    described: Collection[str] = ()
    """The store's metadata files, in the order in which they were made."""
    columns: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict, repr=False)
    """Those read so far. Methods and roles share them where their samples are the same."""

    def arrays(self, group: str) -> list[str]:
        folders = (posixpath.split(posixpath.dirname(path)) for path in self.described)
        return [name for parent, name in folders if parent == f"{self.name}/{group}"]

    def has(self, path: str) -> bool:
        return f"{self.name}/{path}/{METADATA}" in self.described

    def metadata(self, path: str) -> dict[str, Any]:
        return read_metadata(self.root, f"{self.name}/{path}")

    def values(self, path: str) -> np.ndarray:
        return read_values(self.root, f"{self.name}/{path}")

    def column(self, role: str, name: str) -> np.ndarray:
        """A text column of the manifest along the `probe` or `reference` axis."""
        axis = self.record.axes[role]
        key = (axis.digest, self.record.labels_key, name)
        if key not in self.columns:
            self.columns[key] = self.values(f"scores/{role}" if name == "id" else f"scores/{role}_{name}")
        return self.columns[key]

    def cells(self, array: str, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """`array[probes, references]` of the scores, with one chunk in memory at a time."""
        size = self.record.score_chunk
        probes, references = np.broadcast_arrays(probes, references)
        found = np.empty(probes.shape, np.float32)
        for row in np.unique(probes // size):
            for column in np.unique(references[probes // size == row] // size):
                chunks = ChunkSet(
                    self.root, f"{self.name}/scores", self.record.scores, (row, column), (size, size)
                )
                inside = (probes // size == row) & (references // size == column)
                found[inside] = chunks.read(array)[probes[inside] % size, references[inside] % size]
        return found

    @cached_property
    def rates(self) -> Verification:
        """With only the thresholds that a chart needs."""
        return charts.thinned(
            stored_verification(lambda name: self.values(f"metrics/{name}"), self.record.summary)
        )

    def failures(self) -> list[tuple[str, str]]:
        """The id of each failed sample, and the reason. A fused method's are listed under its sources."""
        if not (self.record.summary["failed_samples"] and self.record.templates):
            return []
        ids, reasons = self.values("templates/sample"), self.values("templates/failure")
        return list(zip(ids[reasons != ""].tolist(), reasons[reasons != ""].tolist(), strict=True))


def results_of(root: str, record: Record) -> list[StoredResults]:
    columns: dict[tuple[str, ...], np.ndarray] = {}
    return [
        StoredResults(root, name, method, record.metadata, columns) for name, method in record.methods.items()
    ]


def leading(results: list[StoredResults]) -> list[StoredResults]:
    """As many methods as one plot can tell apart: those with the lowest EER, in the store's order."""
    eers = np.array([result.record.summary["eer"] for result in results], float)
    return [results[index] for index in sorted(np.argsort(eers, kind="stable")[:MOST_DETAILED])]


def comparisons(results: list[StoredResults]) -> dict[str, charts.Chart]:
    """The charts that show methods together, by title."""
    rated = {
        marked(one.name, one.record.summary): one for one in results if one.record.summary["eer"] is not None
    }
    if not rated:
        return {}
    rates = {label: one.rates for label, one in rated.items()}
    shares = {label: one.values("metrics/cmc") for label, one in rated.items()}
    return {"DET": charts.det(rates), "ROC": charts.roc(rates), "CMC": charts.cmc(shares)}
