"""The score matrix in order of subject, or as much of it as a page can show and a few chunks hold."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from physid_dask.report.pictures import data_url
from physid_dask.report.results import StoredResults
from physid_dask.store.record import ROLES

SIDE = 150
"""The most samples along each axis."""
STRIPES = 4
"""The most rows, and the most columns, of chunks to read along a longer axis."""
RAMP = ((8, 48, 107), (33, 113, 181), (107, 174, 214), (198, 219, 239), (250, 252, 255))
SAME_SAMPLE, NO_SCORE = (150, 155, 160), (230, 159, 0)


class Matrix(NamedTuple):
    picture: str
    shape: tuple[int, int]
    whole_shape: tuple[int, int]
    blocks: list[tuple[str, int, int, int, int]]
    """Each subject's own pairs: its name, then top, left, height and width in cells."""
    low: float
    high: float
    has_gaps: bool


def score_matrix(result: StoredResults) -> Matrix | None:
    if "best" not in result.record.scores:
        return None
    subjects = [result.column(role, "subject") for role in ROLES]
    probes, references = select(subjects, result.record.score_chunk)
    scores = result.cells("best", probes[:, None], references)
    same = result.column("probe", "id")[probes, None] == result.column("reference", "id")[references]
    scored = scores[np.isfinite(scores) & ~same]
    # Percentiles, or one stray score would take all the contrast.
    low, high = np.percentile(scored, [0.5, 95]).tolist() if len(scored) else (0, 0)
    stops = np.linspace(low, high, len(RAMP))
    pixels = np.stack(
        [np.interp(np.nan_to_num(scores), stops, channel) for channel in np.transpose(RAMP)], -1
    )
    gaps = np.isnan(scores) & ~same
    pixels[gaps], pixels[same] = NO_SCORE, SAME_SAMPLE
    down, across = subjects[0][probes].tolist(), subjects[1][references].tolist()
    blocks = [
        (name, down.index(name), across.index(name), down.count(name), across.count(name))
        for name in sorted({*down} & {*across})
    ]
    shapes = (len(probes), len(references)), (len(subjects[0]), len(subjects[1]))
    return Matrix(data_url(pixels.astype(np.uint8), "png"), *shapes, blocks, low, high, bool(gaps.any()))


def select(subjects: list[np.ndarray], chunk: int) -> list[np.ndarray]:
    """Places on the probe and reference axes, in order of subject.

    Of a long axis it takes the first probes' subjects, from the few stripes of chunks that hold most of them.
    """
    wanted = set(subjects[0][:chunk].tolist())
    sides = []
    for names in subjects:
        places = np.arange(min(len(names), SIDE))
        if len(names) > SIDE and len(hits := np.flatnonzero([name in wanted for name in names])):
            stripes = np.argsort(-np.bincount(hits // chunk), kind="stable")[:STRIPES]
            places = hits[np.isin(hits // chunk, stripes)]
        sides.append(sorted(zip(names[places].tolist(), places.tolist(), strict=True)))
    down, across = (Counter(name for name, _ in side) for side in sides)
    # Whole subjects while there is room, first those with genuine pairs to show.
    ranked = sorted(down | across, key=lambda name: (-min(down[name] * across[name], 4), name))
    filled = np.cumsum([(down[name], across[name]) for name in ranked], axis=0).max(axis=1)
    kept = set(ranked[: max(1, int((filled <= SIDE).sum()))])
    return [
        np.array([place for name, place in side if name in kept] or [side[0][1]])[:SIDE] for side in sides
    ]
