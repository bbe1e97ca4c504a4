"""Impostors made from genuine pairs, by turning one sample far beyond the rotations searched."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.engine.analyses.base import Analysis, Findings, along, mean_of
from physid_dask.engine.analyses.matrix import MethodShape, StoredScores, genuine_once_in
from physid_dask.engine.gallery import numbered
from physid_dask.errors import InputError
from physid_dask.evaluation.blocks import Block
from physid_dask.evaluation.counts import count, thresholds_from
from physid_dask.evaluation.pairs import Labels
from physid_dask.evaluation.verification import Verification

POINTS = 101


def _best_near_turns(
    rotations: np.ndarray,
    turns: np.ndarray,
    search: float,
    group: np.ndarray,
    labels: Labels,
    found: Iterator[Block],
) -> list[np.ndarray]:
    """For each block, (turn, genuine pair): the best score near each turn from the pair's best rotation."""
    parts = []
    for block in found:
        pairs = genuine_once_in(block, labels)
        pairs = pairs.take((group[pairs.probe] == group[pairs.reference]) & (group[pairs.probe] >= 0))
        away = rotations - rotations[np.nan_to_num(pairs.score, nan=np.inf).argmin(axis=1), None]
        near = (np.abs((away - turn + 180) % 360 - 180) <= search + 1e-4 for turn in turns)
        parts.append(np.stack([np.fmin.reduce(np.where(one, pairs.score, np.nan), axis=1) for one in near]))
    return parts


class TurnedImpostors(Analysis):
    kind = "turned"
    needs = "score"

    step: int = Field(45, ge=2, le=180)
    search: float = Field(15, gt=0)
    same: str | None = None

    @model_validator(mode="after")
    def _check_turns(self) -> Self:
        if 360 % self.step:
            raise ValueError("step must divide 360")
        if 2 * self.search > self.step:
            raise ValueError("search may be at most half of step, or an impostor would nearly be aligned")
        return self

    @property
    def default_name(self) -> str:
        return self.kind + (f"_same_{self.same}" if self.same else "")

    def columns(self) -> list[str]:
        return super().columns() + ([self.same] if self.same else [])

    def check_method(self, method: MethodShape) -> None:
        super().check_method(method)
        rotations, units = method.rotations, method.units
        widest = np.diff(rotations, append=rotations[0] + 360).max()
        if units != "degrees" or widest > 2 * self.search + 1e-4:
            raise InputError(
                f"it needs scores all round the circle, at most {2 * self.search:g} degrees apart; "
                f"{method.name} has {len(rotations)} from {rotations[0]:g} to {rotations[-1]:g} {units}"
            )

    def find(self, scores: StoredScores) -> Findings:
        turns = np.arange(0, 360, self.step)
        group = numbered(scores.samples.column(self.same))[0] if self.same else np.zeros(len(scores.ids))
        near_turns = partial(_best_near_turns, scores.shape.rotations, turns, self.search, group)
        parts = scores.total(near_turns, once=True, array=self.needs, genuine_only=True)
        best = np.hstack([np.zeros((len(turns), 0), np.float32), *parts])
        if not np.isfinite(best).any():
            raise InputError(
                f"no genuine pair{f' with the same {self.same}' if self.same else ''} has a score"
            )
        genuine, impostor = best[0], best[1:].ravel()

        def rates_at(thresholds: np.ndarray) -> Verification:
            return Verification(thresholds, count(genuine, thresholds), count(impostor, thresholds))

        rates, finite = rates_at(thresholds_from(genuine)), best[np.isfinite(best)]
        curves = rates_at(np.unique(np.linspace(finite.min(), finite.max(), POINTS, dtype=np.float32)))
        return Findings(
            "Genuine pairs against their own turned copies"
            + (f", with the same {self.same}" if self.same else ""),
            along(
                "",
                genuine=(len(genuine), "genuine pairs"),
                impostor=(len(impostor), "turned pairs"),
                eer=(rates.eer, "EER"),
                overlapping=(rates.zero_fmr, "share that overlaps the turned pairs"),
            )
            | along("turn", turn=(turns, "turn (degrees)"), mean=(list(map(mean_of, best)), "mean score"))
            | along(
                "distance",
                distance=(curves.thresholds, "distance"),
                genuine_share=(1 - curves.fnmr, "share of genuine pairs"),
                impostor_share=(curves.fmr, "share of turned pairs"),
            ),
        )
