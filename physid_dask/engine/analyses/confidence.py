"""The intervals of every job, and the paired test of two methods."""

from functools import partial
from typing import Any

import numpy as np

from physid_dask.engine.analyses.base import Analysis, Findings, Seed, along
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.searches import ranking
from physid_dask.evaluation import blocks
from physid_dask.evaluation.counts import Counts, count
from physid_dask.evaluation.intervals import RATES, Evidence, differences, intervals, pivots
from physid_dask.evaluation.pairs import EVERY
from physid_dask.evaluation.searches import Ranking
from physid_dask.evaluation.verification import Verification, stored_verification


def stored_intervals(scores: StoredScores) -> dict[str, Any]:
    """In one pass, since the stored metrics tell where each rate lies."""
    summary = scores.record.summary
    rates = stored_verification(lambda name: scores.values(f"metrics/{name}"), summary)
    (probes, references), samples = scores.axes, len(scores.ids)
    ranks, leaders = np.full(samples, np.nan), np.zeros((samples, 2), np.int32)
    ranks[probes] = scores.values("metrics/probe_rank")
    leaders[probes] = scores.labels.subject[references[scores.values("metrics/candidate_index")[:, :2]]]
    return intervals(
        _evidence(
            scores, rates.thresholds, rates.impostor_counts, summary["eer"], Ranking({EVERY: ranks}, leaders)
        )
    )


def _evidence(
    scores: StoredScores, thresholds: np.ndarray, impostors: Counts, eer: float | None, ranked: Ranking
) -> Evidence:
    by_subject: Any = 0
    ranks = ranked.ranks[EVERY]
    parts, subject, mated = [], scores.labels.subject, ~np.isnan(ranks)
    step = partial(blocks.count_by_subject, pivots(thresholds, impostors, eer))
    for counts, pairs in scores.scan(step, once=True):
        by_subject += counts
        parts += pairs
    genuine = scores.labels.counted(blocks.in_order(parts), blocks.ALL_PAIRS)
    verification = Verification(thresholds, count(genuine.score, thresholds), impostors)
    return Evidence(
        verification,
        subject[genuine.probe],
        genuine.score,
        by_subject,
        subject[mated],
        ranks[mated] == 1,
        ranked.sole_rivals(scores.labels),
    )


class Paired(Analysis):
    kind = "paired"

    against: str
    seed: Seed = 0

    @property
    def default_name(self) -> str:
        return f"against_{self.against}"

    def other_methods(self) -> list[str]:
        return [self.against]

    def find(self, scores: StoredScores) -> Findings:
        sides = []
        for side in (scores, scores.other(self.against)):
            rates = side.verification()
            sides.append(_evidence(side, rates.thresholds, rates.impostor_counts, rates.eer, ranking(side)))
        value, against, difference, low, high, p_value = np.array(
            differences(sides[0], sides[1], self.seed)
        ).T
        return Findings(
            f"Paired test against {self.against}",
            along("", subjects=(sides[0].mated_subjects, "subjects with a genuine pair"))
            | along(
                "rate",
                rate=(RATES, "rate"),
                value=(value, "this method"),
                against=(against, self.against),
                difference=(difference, "difference"),
                low=(low, "95% interval, from"),
                high=(high, "95% interval, to"),
                p_value=(p_value, "p-value, two-sided"),
            ),
        )
