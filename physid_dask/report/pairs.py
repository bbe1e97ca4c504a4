"""The pairs most worth a look: where a label is wrong, it is usually among them."""

from typing import NamedTuple

import numpy as np

from physid_dask.engine.candidates import closest_strangers
from physid_dask.report.results import StoredResults
from physid_dask.store.record import ROLES

SHOWN = 6


class Side(NamedTuple):
    id: str
    subject: str
    path: str | None


class Pair(NamedTuple):
    probe: Side
    reference: Side
    score: float
    rotation: float | None


def worst_genuine(result: StoredResults) -> list[Pair]:
    if not result.has("metrics/worst_genuine_score"):
        return []
    found = (result.values(f"metrics/worst_genuine_{part}")[:SHOWN] for part in (*ROLES, "score"))
    return _described(result, list(zip(*found, strict=True)))


def best_impostors(result: StoredResults) -> list[Pair]:
    """Each probe's closest other subject, closest first."""
    scores, references = closest_strangers(result.values)
    ids, found = [result.column(role, "id") for role in ROLES], {}
    # Twice as many as are shown, since a pair can be found from either side.
    for probe in np.argsort(scores, kind="stable")[: 2 * SHOWN]:
        pair = frozenset((ids[0][probe], ids[1][references[probe]]))
        if np.isfinite(scores[probe]) and pair not in found:
            found[pair] = (probe, references[probe], scores[probe])
    return _described(result, list(found.values())[:SHOWN])


def _described(result: StoredResults, found: list[tuple[int, int, float]]) -> list[Pair]:
    if not found:
        return []
    probes, references, scores = map(np.array, zip(*found, strict=True))
    turns = "best_rotation" in result.record.scores and len(result.values("scores/rotation")) > 1
    rotations = result.cells("best_rotation", probes, references).tolist() if turns else [None] * len(found)
    sides = []
    for role, places in zip(ROLES, (probes, references), strict=True):
        ids, subjects = (result.column(role, name)[places].tolist() for name in ("id", "subject"))
        paths = (
            result.column(role, "path")[places].tolist()
            if result.has(f"scores/{role}_path")
            else [None] * len(found)
        )
        sides.append(map(Side, ids, subjects, paths))
    return list(map(Pair, sides[0], sides[1], scores.tolist(), rotations))
