"""Analyses of identification."""

import functools
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from physid_dask.engine.analyses.base import Analysis, Findings, Listed, Seed, along, mean_of
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.engine.candidates import closest_strangers
from physid_dask.errors import InputError
from physid_dask.evaluation import searches
from physid_dask.evaluation.counts import count, thresholds_from
from physid_dask.evaluation.identification import cmc, ranks
from physid_dask.evaluation.pairs import EVERY
from physid_dask.evaluation.verification import Verification


def ranking(scores: StoredScores) -> searches.Ranking:
    labels = scores.labels
    if scores.covers_all_pairs:
        leaders = labels.subject[scores.axes[1][scores.values("metrics/candidate_index")[:, :2]]]
        found = scores.along_samples(scores.values("metrics/probe_rank"), np.nan)
        return searches.Ranking(found, scores.along_samples(leaders, 0))
    best, mated = labels.mates(scores.genuine, EVERY)
    rivals = scores.total(partial(searches.count_rivals, best), once=False)
    return searches.Ranking(ranks(rivals[0], best, mated), rivals[1:].T)


def best_impostors(scores: StoredScores) -> np.ndarray:
    """Each probe's lowest score against other subjects, or NaN."""
    if scores.covers_all_pairs:
        return scores.along_samples(closest_strangers(scores.values)[0], np.nan)
    return functools.reduce(np.fmin, scores.scan(searches.best_impostors, once=False))


def _enrolled_subjects(scores: StoredScores) -> int:
    return len(np.unique(scores.labels.subject[scores.labels.is_reference]))


class RandomGalleries(Analysis):
    kind = "draws"

    draws: int = Field(100, ge=1, le=10_000)
    ranks: int = Field(20, ge=1)
    seed: Seed = 0

    def find(self, scores: StoredScores) -> Findings:
        drawn = searches.Draws.random(scores.genuine, scores.labels, self.draws, self.seed)
        found = ranks(
            scores.total(drawn.count_rivals, once=False, wide=True), drawn.mate_score, drawn.is_probe
        )
        subjects = _enrolled_subjects(scores)
        curves = np.array([cmc(draw, min(self.ranks, max(subjects, 1))) for draw in found])
        low, high = np.quantile(curves, [0.025, 0.975], axis=0)
        return Findings(
            f"Identification in {self.draws:,} random galleries of one sample for each subject",
            along(
                "",
                rank1=(curves[:, 0].mean(), "rank-1 rate, mean"),
                rank1_std=(curves[:, 0].std(), "rank-1 rate, standard deviation over draws"),
                probes=(drawn.is_probe[0].sum(), "probes in each draw"),
                subjects=(subjects, "subjects in each gallery"),
            )
            | along(
                "rank",
                rank=(np.arange(curves.shape[1]) + 1, "rank"),
                cmc=(curves.mean(axis=0), "identification rate, mean"),
                cmc_low=(low, "2.5th percentile of draws"),
                cmc_high=(high, "97.5th percentile of draws"),
            ),
        )


class MeanAveragePrecision(Analysis):
    kind = "map"

    def find(self, scores: StoredScores) -> Findings:
        ahead = scores.total(partial(searches.count_ahead, scores.genuine), once=False)
        precisions = searches.average_precisions(scores.genuine, ahead)
        return Findings(
            "Mean average precision",
            along("", map=(mean_of(precisions), "mAP"), probes=(len(precisions), "probes with a mate")),
        )


class OpenSet(Analysis):
    kind = "open_set"

    rank: int = Field(1, ge=1)
    strangers: Literal["all", "unenrolled"] = "all"
    fpir: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Listed] = Field([0.1, 0.01], min_length=1)

    def find(self, scores: StoredScores) -> Findings:
        labels, targets = scores.labels, sorted(set(self.fpir))
        best, mated = labels.mates(scores.genuine, EVERY)
        found = np.where(ranking(scores).ranks <= self.rank, best, np.float32(np.nan))[mated]
        unenrolled = ~np.isin(labels.subject, labels.subject[labels.is_reference])
        strangers = best_impostors(scores)[labels.is_probe & (unenrolled | (self.strangers == "all"))]
        thresholds = thresholds_from(found)
        rates = Verification(thresholds, count(found, thresholds), count(strangers, thresholds))
        return Findings(
            f"Open-set identification within rank {self.rank}",
            along(
                "",
                mated=(len(found), "searches with a mate"),
                non_mated=(len(strangers), "searches without a mate"),
            )
            | along(
                "target_fpir",
                target_fpir=(targets, "FPIR at most"),
                fnir_at_fpir=(list(map(rates.fnmr_at_fmr, targets)), "FNIR"),
            )
            | along(
                "threshold",
                threshold=(thresholds, "threshold"),
                fpir=(rates.fmr, "FPIR"),
                fnir=(rates.fnmr, "FNIR"),
            ),
        )


class GallerySize(Analysis):
    kind = "gallery_size"

    sizes: Annotated[list[Annotated[int, Field(ge=1)]], Listed] = Field([], max_length=1000)

    def find(self, scores: StoredScores) -> Findings:
        subjects = max(_enrolled_subjects(scores), 1)
        if max(self.sizes, default=0) > subjects:
            raise InputError(f"sizes: the gallery has {subjects:,} subjects, not {max(self.sizes):,}")
        sizes = np.unique(self.sizes or np.geomspace(min(2, subjects), subjects, 40).round()).astype(int)
        rates = searches.rank1_by_gallery_size(ranking(scores).ranks, subjects, sizes)
        return Findings(
            "Rank-1 rate against gallery size",
            along("gallery_size", gallery_size=(sizes, "subjects enrolled"), rank1=(rates, "rank-1 rate")),
        )
