"""The pairs most worth a look: where a label is wrong, it is usually among them."""

from typing import NamedTuple

import numpy as np

from physid_dask.report.results import ROLES, StoredResults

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
    # A probe's own subject takes one place at most, so its best impostor is in one of the first two.
    scores, references = (
        result.values(f"metrics/candidate_{part}")[:, :2].copy() for part in ("score", "index")
    )
    closest = np.where(result.values("metrics/probe_rank") == 1, scores[:, 1], scores[:, 0])
    # Twice as many as are shown, since a pair can be found from either side.
    probes = np.argpartition(closest, min(2 * SHOWN, len(closest)) - 1)[: 2 * SHOWN]
    ids, subjects = ([result.column(role, name) for role in ROLES] for name in ("id", "subject"))
    found = {}
    for probe in sorted(probes[np.isfinite(closest[probes])], key=lambda probe: (closest[probe], probe)):
        place = int(subjects[0][probe] == subjects[1][references[probe, 0]])
        reference = references[probe, place]
        pair = frozenset((ids[0][probe], ids[1][reference]))
        if reference >= 0 and pair not in found:
            found[pair] = (probe, reference, scores[probe, place])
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
