"""The intervals of every job, and the paired test of two methods."""

from functools import partial
from typing import Any

import numpy as np

from physid_dask.engine.analyses.base import Analysis, Findings, Seed, along
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.analyses.searches import ranking
from physid_dask.evaluation import blocks
from physid_dask.evaluation.counts import count
from physid_dask.evaluation.intervals import RATES, Evidence, differences, intervals, pivots
from physid_dask.evaluation.verification import Verification, stored_verification


def stored_intervals(scores: StoredScores) -> dict[str, Any]:
    return intervals(_evidence(scores))


def _evidence(scores: StoredScores) -> Evidence:
    """In one pass where the stored metrics tell where each rate lies."""
    if scores.covers_all_pairs:
        rates = stored_verification(lambda name: scores.values(f"metrics/{name}"), scores.record.summary)
    else:
        rates = scores.verification()
    thresholds, impostors, ranked = rates.thresholds, rates.impostor_counts, ranking(scores)
    by_subject: Any = 0
    ranks = ranked.ranks
    parts, subject, mated = [], scores.labels.subject, ~np.isnan(ranks)
    step = partial(blocks.count_by_subject, pivots(thresholds, impostors, rates.eer))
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
        sides = [_evidence(side) for side in (scores, scores.other(self.against))]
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
