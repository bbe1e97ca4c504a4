"""The task that makes one chunk of the score arrays, and its mirror image."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from physid_dask.engine.axes import ABSENT
from physid_dask.engine.rows import Loaded, TemplateRows, by_chunk
from physid_dask.engine.scorer import Scorer
from physid_dask.kernels.devices import own_stream, to_host
from physid_dask.kernels.transposing import transposed
from physid_dask.kernels.turns import Best, best_turn, opposites
from physid_dask.store.chunks import ChunkSet

SCORE, BEST, BEST_ROTATION = "score", "best", "best_rotation"
DIAGONAL_STRIPS = 4
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Side:
    """The probes or the references of a tile."""

    templates: TemplateRows
    stored_at: np.ndarray
    order: np.ndarray


@dataclass(frozen=True)
class Tile:
    target: ChunkSet
    mirror: ChunkSet | None
    """The transposed chunks of a symmetric method; on the diagonal, `target` itself."""
    probes: Side
    references: Side
    stored: ChunkSet | None
    """Any chunks of the stored arrays, if this tile can copy scores from them."""

    def fresh(self, side: Side) -> np.ndarray:
        return side.stored_at == ABSENT if self.stored else np.ones(len(side.stored_at), bool)


def score_tiles(scorer: Scorer, tiles: list[Tile]) -> None:
    with ThreadPoolExecutor(2) as writers, own_stream(scorer.device):
        writing: list[Future[None]] = []
        for tile in tiles:
            arrays = _fill(scorer, tile)
            for write in writing:
                write.result()
            writing = [writers.submit(_write, scorer, tile.target, arrays)]
            if tile.mirror not in (None, tile.target):
                writing.append(writers.submit(_write_mirror, scorer, tile, arrays))
        for write in writing:
            write.result()


def _write(scorer: Scorer, target: ChunkSet, arrays: Arrays) -> None:
    """Until here `best_rotation` is an index on the rotation axis, which is cheaper to move about."""
    degrees = scorer.rotations.take(arrays[BEST_ROTATION])
    degrees[np.isnan(arrays[BEST])] = np.nan
    arrays = arrays | {BEST_ROTATION: degrees}
    rows, columns = degrees.shape
    if degrees.shape != target.size:
        parts, arrays = arrays, target.blank()
        for name, array in arrays.items():
            array[..., :rows, :columns] = parts[name]
    target.write(arrays)


def _write_mirror(scorer: Scorer, tile: Tile, arrays: Arrays) -> None:
    assert tile.mirror
    _write(scorer, tile.mirror, _mirrored(scorer, arrays))


def _mirrored(scorer: Scorer, arrays: Arrays) -> Arrays:
    opposite = opposites(scorer.rotations).astype(np.int16)
    mirrored = {
        BEST: transposed(arrays[BEST]),
        BEST_ROTATION: opposite.take(transposed(arrays[BEST_ROTATION])),
    }
    if SCORE in arrays:
        mirrored[SCORE] = transposed(arrays[SCORE][opposite])
    return mirrored


def _fill(scorer: Scorer, tile: Tile) -> Arrays:
    fresh_rows, fresh_columns = tile.fresh(tile.probes), tile.fresh(tile.references)
    rows, columns = np.arange(len(fresh_rows)), np.arange(len(fresh_columns))
    on_diagonal = tile.mirror == tile.target
    if fresh_rows.all() and not on_diagonal:
        return _compute(scorer, tile, rows, columns)

    shape = (len(rows), len(columns))
    arrays: Arrays = {BEST: np.empty(shape, np.float32), BEST_ROTATION: np.zeros(shape, np.int16)}
    if SCORE in tile.target.layout:
        arrays[SCORE] = np.empty((len(scorer.rotations), *shape), np.float32)
    _copy_stored(scorer, tile, rows[~fresh_rows], columns[~fresh_columns], arrays)
    if on_diagonal:
        strips = [strip for strip in np.array_split(rows[fresh_rows], DIAGONAL_STRIPS) if len(strip)]
        missing = [(strip, columns[~fresh_columns | (columns >= strip[0])]) for strip in strips]
    else:
        missing = [(rows[fresh_rows], columns), (rows[~fresh_rows], columns[fresh_columns])]
    for part in missing:
        if len(part[0]) and len(part[1]):
            for name, values in _compute(scorer, tile, *part).items():
                arrays[name][_cells(*part)] = values
    if on_diagonal:
        unset = fresh_columns & (~fresh_rows[:, None] | (rows[:, None] > columns))
        arrays = {
            name: np.where(unset, values, arrays[name]) for name, values in _mirrored(scorer, arrays).items()
        }
    return arrays


def _compute(scorer: Scorer, tile: Tile, rows: np.ndarray, columns: np.ndarray) -> Arrays:
    sides: list[Loaded] = [
        side.templates.load(scorer.device).take(_as_slice(chosen))
        for side, chosen in ((tile.probes, rows), (tile.references, columns))
    ]
    arrays = {}
    if SCORE in tile.target.layout:
        scores = scorer.every_rotation(*sides)
        best, arrays[SCORE] = best_turn(scores, scorer.rotations), to_host(scores)
    else:
        best = scorer.best(*sides)
    best = Best(*map(to_host, best))
    turn = settled_turn(best, tile.probes.order[rows], tile.references.order[columns])
    return arrays | {BEST: best.score, BEST_ROTATION: turn}


def content_order(keys: np.ndarray) -> np.ndarray:
    return np.array([int(key[:15], 16) for key in keys.tolist()])


def settled_turn(best: Best, probe_order: np.ndarray, reference_order: np.ndarray) -> np.ndarray:
    """Choose between a turn and its opposite by the samples' content.

    The choice reverses with the pair, so it holds for the mirror image and for any order of rows.
    """
    ties = np.divmod(np.flatnonzero(best.first != best.last), len(reference_order))
    turn: np.ndarray = best.first.copy()
    turn[ties] = np.where(probe_order[ties[0]] < reference_order[ties[1]], best.last[ties], best.first[ties])
    return turn


def _copy_stored(scorer: Scorer, tile: Tile, rows: np.ndarray, columns: np.ndarray, arrays: Arrays) -> None:
    if not tile.stored:
        return
    size = tile.stored.size[0]
    row_at, column_at = tile.probes.stored_at[rows], tile.references.stored_at[columns]
    for (row, down), (column, across) in product(by_chunk(row_at, size), by_chunk(column_at, size)):
        chunks = tile.stored._replace(index=(row, column))
        for name, array in arrays.items():
            values = chunks.read(name)[_cells(row_at[down] % size, column_at[across] % size)]
            if name == BEST_ROTATION:
                values = np.searchsorted(scorer.rotations[:-1], values)
            array[_cells(rows[down], columns[across])] = values


def _as_slice(indices: np.ndarray) -> slice | np.ndarray:
    """Consecutive indices as a slice, which saves a copy."""
    return slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices


def _cells(rows: np.ndarray, columns: np.ndarray) -> Any:
    down, across = _as_slice(rows), _as_slice(columns)
    both_scattered = isinstance(down, np.ndarray) and isinstance(across, np.ndarray)
    return (..., rows[:, None] if both_scattered else down, across)
