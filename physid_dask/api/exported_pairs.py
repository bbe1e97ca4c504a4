"""The pairs that a store's rates count, streamed into bob's CSV or Parquet."""

from collections.abc import Iterator
from itertools import product
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from physid_dask.api.exported_tables import as_text_cell
from physid_dask.engine.gallery import numbered
from physid_dask.engine.stored import StoredMethod
from physid_dask.engine.tiles import BEST, BEST_ROTATION
from physid_dask.methods.base import Comparer
from physid_dask.store.chunks import ChunkSet
from physid_dask.store.finished import Snapshot
from physid_dask.store.groups import read_values
from physid_dask.store.record import ROLES, Record

PAIRS_AT_ONCE = 2**18


class Pairs:
    """A method's counted pairs, read a stored chunk at a time, or computed again if they were not kept."""

    def __init__(
        self, root: str, record: Record, name: str, cls: type[Comparer] | None, both_directions: bool
    ) -> None:
        self._root, self._group, self._record = root, f"{name}/scores", record.methods[name]
        self._computing = None if self._record.scores else StoredMethod(root, record, name, cls)
        self._snapshot, self._once = Snapshot(root, record), self._record.symmetric and not both_directions
        self.arrays = [BEST] if self._record.is_fusion else [BEST, BEST_ROTATION]

    def labels(self, name: str) -> np.ndarray:
        return read_values(self._root, f"{self._group}/{name}")

    def _numbers(self, column: str) -> list[np.ndarray]:
        """For the probes and the references: equal where the column is, and -1 where it is empty."""
        probes, references = (self.labels(role if column == "id" else f"{role}_{column}") for role in ROLES)
        return np.split(numbered(np.concatenate([probes, references]))[0], [len(probes)])

    def _counted(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The positions of each chunk's probes and references, and which of its cells count."""
        probes, references = self._numbers("id")
        excluding = self._numbers(self._record.exclude) if self._record.exclude else None
        # A sample's place among the probes, if it has both roles. It says which direction of a pair counts.
        place = np.full(max(probes.max(), references.max()) + 1, np.nan)
        place[probes] = np.where(np.isin(probes, references), np.arange(len(probes)), np.nan)
        side = self._record.score_chunk
        stripes = (
            np.split(np.arange(len(axis)), range(side, len(axis), side)) for axis in (probes, references)
        )
        for rows, columns in product(*stripes):
            down, across = probes[rows, None], references[columns]
            counted = down != across
            if excluding:
                counted &= (excluding[0][rows, None] != excluding[1][columns]) | (excluding[1][columns] < 0)
            if self._once:
                counted &= ~(place[down] > place[across])
            if counted.any():
                yield rows, columns, counted

    def _cells(self, array: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        side = self._record.score_chunk
        try:
            if self._computing:
                return self._computing.compute(array, rows, columns)
            index = int(rows[0]) // side, int(columns[0]) // side
            chunks = ChunkSet(self._root, self._group, self._record.scores, index, (side, side))
            return chunks.read(array)[: len(rows), : len(columns)]
        finally:
            self._snapshot.confirm()

    def batches(self, arrays: list[str]) -> Iterator[list[np.ndarray]]:
        """For some pairs at a time: the positions of their probes and references, and their `arrays`."""
        for rows, columns, counted in self._counted():
            cells = [self._cells(array, rows, columns) for array in arrays]
            step = max(1, PAIRS_AT_ONCE // len(columns))
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                down, across = np.nonzero(counted[part])
                yield [rows[part][down], columns[across], *(array[part][counted[part]] for array in cells)]


def write_bob(file: IO[bytes], pairs: Pairs) -> None:
    def texts(name: str) -> pa.Array:
        return pa.array([as_text_cell(text) for text in pairs.labels(name).tolist()])

    probe_labels, reference_labels = ([texts(role), texts(f"{role}_subject")] for role in ROLES)
    names = [f"{role}_{kind}_id" for role in ("probe", "bio_ref") for kind in ("template", "subject")]
    schema = pa.schema([*((name, pa.string()) for name in names), ("score", pa.float64())])
    file.write(f"{','.join(schema.names)}\n".encode())
    with pyarrow.csv.CSVWriter(
        file, schema, write_options=pyarrow.csv.WriteOptions(include_header=False)
    ) as writer:
        for probe, reference, best in pairs.batches([BEST]):
            labels = [one.take(probe) for one in probe_labels] + [
                one.take(reference) for one in reference_labels
            ]
            # Readers parse float64: only all its digits keep a score equal to the store's threshold.
            writer.write(pa.record_batch([*labels, 0.0 - best.astype(np.float64)], schema))


def write_parquet(file: IO[bytes], pairs: Pairs) -> None:
    labels = {
        name: pa.array(pairs.labels(name).tolist()) for role in ROLES for name in (role, f"{role}_subject")
    }
    fields = [*((name, pa.string()) for name in labels), ("genuine", pa.bool_())]
    schema = pa.schema([*fields, *((name, pa.float32()) for name in pairs.arrays)])
    with pyarrow.parquet.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=list(labels)
    ) as writer:
        for probe, reference, *values in pairs.batches(pairs.arrays):
            named = [
                one.take(probe if name.startswith("probe") else reference) for name, one in labels.items()
            ]
            writer.write(pa.record_batch([*named, pc.equal(named[1], named[3]), *values], schema))
