"""The tasks of a fusion: gathering what it is fitted on, and writing its scores."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from physid_dask.engine.regions import shared_arrays
from physid_dask.engine.tiles import BEST
from physid_dask.evaluation.fusion import cohort_sums, fuse
from physid_dask.store.chunks import ChunkSet


@dataclass(frozen=True)
class FusedStripe:
    """A stripe of probes, with the chunks of each member that hold its scores."""

    rows: slice
    members: list[dict[tuple[int, int], ChunkSet]]
    targets: list[tuple[slice, ChunkSet]]

    def read(self, columns: slice) -> np.ndarray:
        """(method, probe, reference)"""
        scores = np.empty(
            (len(self.members), self.rows.stop - self.rows.start, columns.stop - columns.start), np.float32
        )
        for layer, chunks in zip(scores, self.members, strict=True):
            size = next(iter(chunks.values())).size[0]
            for (row, down, to_rows), (column, across, to_columns) in product(
                overlaps(self.rows, size), overlaps(columns, size)
            ):
                layer[to_rows, to_columns] = chunks[row, column].read(BEST)[down, across]
        return scores


def overlaps(span: slice, size: int) -> list[tuple[int, slice, slice]]:
    """Each chunk that a span touches, with the part of the chunk and the part of the span."""
    cuts = [span.start, *range((span.start // size + 1) * size, span.stop, size), span.stop]
    return [
        (low // size, slice(low % size, low % size + high - low), slice(low - span.start, high - span.start))
        for low, high in pairwise(cuts)
    ]


class Gathered(NamedTuple):
    pairs: list[np.ndarray]
    """Positions on the probe and the reference axis: (2, pair)."""
    scores: list[np.ndarray]
    sums: list[tuple[slice, np.ndarray]]
    """Cohort sums of spans of probes or references."""


def gather(path: str, normalise: str, stripes: list[FusedStripe]) -> Gathered:
    labels, shared = shared_arrays(path)
    gathered = Gathered([], [], [])
    for stripe in stripes:
        for columns, _ in stripe.targets:
            probes, references, scores = (
                shared["probes"][stripe.rows],
                shared["references"][columns],
                stripe.read(columns),
            )
            genuine, counted = labels.same_subject(probes, references, scores), probes[:, None] != references
            if (excluded := labels.excluded(probes, references, scores)) is not None:
                counted &= ~excluded
            # A draw that depends on the pair alone, not on where it is stored.
            draw = shared["draws"][probes][:, None] + shared["draws"][references]
            cells = np.nonzero(counted & (draw <= np.where(genuine, *shared["draw_limits"])))
            gathered.pairs.append(np.stack([cells[0] + stripe.rows.start, cells[1] + columns.start]))
            gathered.scores.append(scores[:, cells[0], cells[1]])
            impostor, fold, folds = counted & ~genuine, shared["fold"], int(shared["fold"].max()) + 1
            if normalise == "t-norm":
                gathered.sums.append((stripe.rows, cohort_sums(scores, impostor, fold[references], folds)))
            elif normalise == "z-norm":
                gathered.sums.append(
                    (columns, cohort_sums(scores.transpose(0, 2, 1), impostor.T, fold[probes], folds))
                )
    return gathered


def cohort_normalised(
    scores: np.ndarray,
    probes: np.ndarray,
    references: np.ndarray,
    normalise: str,
    shared: dict[str, np.ndarray],
) -> np.ndarray:
    """`probes` and `references` are positions on their axes, broadcast against the scores."""
    if normalise == "t-norm":
        mean, deviation = shared["cohort"][:, :, probes, shared["fold"][shared["references"][references]]]
    elif normalise == "z-norm":
        mean, deviation = shared["cohort"][:, :, references, shared["fold"][shared["probes"][probes]]]
    else:
        return scores
    return np.asarray((scores - mean) / deviation)


def write_fused(path: str, normalise: str, stripes: list[FusedStripe]) -> None:
    _, shared = shared_arrays(path)
    for stripe in stripes:
        for columns, target in stripe.targets:
            down, across = np.ogrid[stripe.rows, columns]
            scores = cohort_normalised(stripe.read(columns), down, across, normalise, shared)
            folds = (
                shared["fold"][shared["probes"][stripe.rows]],
                shared["fold"][shared["references"][columns]],
            )
            arrays = target.blank()
            arrays[BEST][: down.size, : across.size] = fuse(scores, shared["weights"], *folds)
            target.write(arrays)
