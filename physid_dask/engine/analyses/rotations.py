"""Analyses of the rotation axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from physid_dask.engine.analyses.base import Analysis, Findings, Listed, along
from physid_dask.engine.analyses.matrix import MethodShape, StoredScores, genuine_once_in
from physid_dask.errors import InputError
from physid_dask.evaluation import blocks
from physid_dask.evaluation.blocks import ALL_PAIRS, Block
from physid_dask.evaluation.counts import Counter, Counts
from physid_dask.evaluation.pairs import Labels
from physid_dask.kernels.turns import turn_sizes

MOST_RANGES = 33
Within = Callable[[np.ndarray], Iterator[np.ndarray]]


def _best_within(sizes: np.ndarray, ranges: np.ndarray, scores: np.ndarray) -> Iterator[np.ndarray]:
    """The minimum over the first axis, as far as each of the ascending ranges reaches."""
    best, needed_from = np.full(scores.shape[1:], np.nan, np.float32), np.searchsorted(ranges + 1e-4, sizes)
    for index in range(len(ranges)):
        for rotation in np.flatnonzero(needed_from == index):
            np.fmin(best, scores[rotation], out=best)
        yield best.copy()


def _count_within(
    within: Within, thresholds: list[np.ndarray], labels: Labels, found: Iterator[Block]
) -> list[Counts]:
    counters = list(map(Counter, thresholds))
    for block in found:
        skip = blocks.not_impostors(block, labels)
        for counter, best in zip(counters, within(block.scores), strict=True):
            counter.add(best, skip)
    return [counter.counts() for counter in counters]


def _genuine_within(within: Within, labels: Labels, found: Iterator[Block]) -> list[np.ndarray]:
    """(range, pair) for each block, each pair once."""
    return [np.stack(list(within(genuine_once_in(block, labels).score.T))) for block in found]


class RotationRange(Analysis):
    kind = "rotation_range"
    needs = "score"

    ranges: Annotated[list[Annotated[float, Field(ge=0)]], Listed] = Field([], max_length=1000)

    def check_method(self, method: MethodShape) -> None:
        super().check_method(method)
        asked, searched = max(self.ranges, default=0), turn_sizes(method.rotations).max()
        if asked > searched + 1e-4:
            raise InputError(f"ranges: {method.name} searches up to {searched:g}, not {asked:g}")

    def find(self, scores: StoredScores) -> Findings:
        sizes, units = turn_sizes(scores.shape.rotations), scores.shape.units
        ranges = np.unique(self.ranges or sizes).astype(float)
        if not self.ranges and len(ranges) > MOST_RANGES:
            ranges = ranges[np.linspace(0, len(ranges) - 1, MOST_RANGES).round().astype(int)]
        within = partial(_best_within, sizes, ranges)
        parts = scores.total(partial(_genuine_within, within), once=True, array=self.needs, genuine_only=True)
        genuine = np.hstack([np.zeros((len(ranges), 0), np.float32), *parts])
        rates = scores.verifications(
            list(genuine), partial(_count_within, within), once=True, array=self.needs
        )
        return Findings(
            "EER against the rotation range searched",
            along(
                "range",
                range=(ranges, f"rotation searched either way ({units})"),
                eer=([one.eer for one in rates], "EER"),
                zero_fmr=([one.zero_fmr for one in rates], "ZeroFMR"),
            ),
        )


class RotationsFound(Analysis):
    kind = "rotations"
    needs = "best_rotation"

    def find(self, scores: StoredScores) -> Findings:
        # Not mirrored, since the direction of a pair decides the sign.
        found = scores.labels.counted(scores.genuine_of(self.needs, once=False), ALL_PAIRS).score
        rotations, units = scores.shape.rotations, scores.shape.units
        sizes, order = turn_sizes(rotations), np.argsort(rotations)
        index = order[np.searchsorted(rotations[order].astype(np.float32), found[~np.isnan(found)])]
        median, most = (
            np.quantile(sizes[index], [0.5, 0.95], method="inverted_cdf") if len(index) else (None, None)
        )
        return Findings(
            "Rotation found for genuine pairs",
            along(
                "",
                genuine=(len(index), "genuine pairs with a score"),
                median=(median, f"median size of the turn ({units})"),
                percentile_95=(most, f"95th percentile ({units})"),
            )
            | along(
                "rotation",
                rotation=(rotations[order], f"rotation ({units})"),
                pairs=(np.bincount(index, minlength=len(rotations))[order], "genuine pairs"),
            ),
        )
