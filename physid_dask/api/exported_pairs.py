"""The pairs that a store's rates count, streamed into bob's CSV or Parquet."""

from collections.abc import Iterator
from itertools import product
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import xarray as xr

from physid_dask.api.exported_tables import as_text_cell
from physid_dask.engine.gallery import numbered
from physid_dask.evaluation.pairs import EVERY, Labels
from physid_dask.samples.table import TEXT
from physid_dask.store.record import ROLES, MethodRecord

PAIRS_AT_ONCE = 2**18


class Tile(NamedTuple):
    """A square of the score matrix, and which of its cells count."""

    probes: slice
    references: slice
    counted: np.ndarray


def counted_pairs(scores: xr.Dataset, record: MethodRecord, both_directions: bool) -> Iterator[Tile]:
    """A stored chunk at a time, so that each is read once."""
    labels, probes, references = _labels(scores, record)
    side = record.score_chunk
    for top, left in product(range(0, len(probes), side), range(0, len(references), side)):
        rows, columns = slice(top, top + side), slice(left, left + side)
        down, across = probes[rows], references[columns]
        counted = down[:, None] != across
        if (excluded := labels.excluded(down, across, counted)) is not None:
            counted &= ~excluded
        if labels.symmetric and not both_directions:
            twice = labels.in_both_roles(down)[:, None] & labels.in_both_roles(across)
            counted &= ~(twice & (down[:, None] > across))
        if counted.any():
            yield Tile(rows, columns, counted)


def _labels(scores: xr.Dataset, record: MethodRecord) -> tuple[Labels, np.ndarray, np.ndarray]:
    """The labels of the scored samples, and the numbers of the probes and of the references."""

    def column(name: str) -> np.ndarray:
        values = np.concatenate([scores[role if name == "id" else f"{role}_{name}"].values for role in ROLES])
        return values.astype(TEXT) if values.dtype.kind in "OU" else values

    # In order of arrival, so that the chunks below the diagonal need not be read at all.
    number: dict[str, int] = {}
    numbers = np.array([number.setdefault(name, len(number)) for name in column("id").tolist()])
    first, nothing = np.unique(numbers, return_index=True)[1], np.full(len(number), EVERY)
    probes, references = np.split(numbers, [scores.sizes["probe"]])
    is_probe, is_reference = (np.isin(np.arange(len(number)), side) for side in (probes, references))
    subject = numbered(column("subject")[first])[0]
    exclusion = numbered(column(record.exclude)[first])[0] if record.exclude else nothing
    return Labels(subject, is_probe, is_reference, nothing, exclusion, record.symmetric), probes, references


def _batches(scores: xr.Dataset, tiles: Iterator[Tile], arrays: list[str]) -> Iterator[list[np.ndarray]]:
    """For some pairs at a time: the positions of their probes and references, and their `arrays`."""
    for rows, columns, counted in tiles:
        cells = [scores[name].variable[rows, columns].compute(scheduler="sync").values for name in arrays]
        step = max(1, PAIRS_AT_ONCE // counted.shape[1])
        for part in (slice(start, start + step) for start in range(0, len(counted), step)):
            down, across = np.nonzero(counted[part])
            values = (array[part][counted[part]] for array in cells)
            yield [down + rows.start + part.start, across + columns.start, *values]


def write_bob(file: IO[bytes], scores: xr.Dataset, tiles: Iterator[Tile]) -> None:
    def texts(name: str) -> pa.Array:
        return pa.array([as_text_cell(text) for text in scores[name].values.tolist()])

    probe_labels, reference_labels = ([texts(role), texts(f"{role}_subject")] for role in ROLES)
    names = [f"{role}_{kind}_id" for role in ("probe", "bio_ref") for kind in ("template", "subject")]
    schema = pa.schema([*((name, pa.string()) for name in names), ("score", pa.float64())])
    file.write(f"{','.join(schema.names)}\n".encode())
    with pyarrow.csv.CSVWriter(
        file, schema, write_options=pyarrow.csv.WriteOptions(include_header=False)
    ) as writer:
        for probe, reference, best in _batches(scores, tiles, ["best"]):
            labels = [one.take(probe) for one in probe_labels] + [
                one.take(reference) for one in reference_labels
            ]
            # Readers parse float64: only all its digits keep a score equal to the store's threshold.
            writer.write(pa.record_batch([*labels, 0.0 - best.astype(np.float64)], schema))


def write_parquet(file: IO[bytes], scores: xr.Dataset, tiles: Iterator[Tile]) -> None:
    labels = {
        name: pa.array(scores[name].values.tolist()) for role in ROLES for name in (role, f"{role}_subject")
    }
    arrays = [name for name in ("best", "best_rotation") if name in scores]
    fields = [*((name, pa.string()) for name in labels), ("genuine", pa.bool_())]
    schema = pa.schema([*fields, *((name, pa.float32()) for name in arrays)])
    with pyarrow.parquet.ParquetWriter(
        file, schema, compression="zstd", use_dictionary=list(labels)
    ) as writer:
        for probe, reference, *values in _batches(scores, tiles, arrays):
            named = [
                one.take(probe if name.startswith("probe") else reference) for name, one in labels.items()
            ]
            writer.write(pa.record_batch([*named, pc.equal(named[1], named[3]), *values], schema))
