"""Analyses that fit a threshold or a calibration on some pairs and judge it on others."""

from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from physid_dask.engine.analyses.base import Analysis, Findings, Seed, Selection, along
from physid_dask.engine.analyses.matrix import StoredScores
from physid_dask.errors import InputError
from physid_dask.evaluation import calibration
from physid_dask.evaluation.blocks import Block, scored_impostors
from physid_dask.evaluation.operating import Transfer
from physid_dask.evaluation.pairs import Labels


def subject_folds(scores: StoredScores, folds: int, seed: int) -> np.ndarray:
    """Each sample's fold. Subjects with a genuine pair are dealt first, so that each fold gets its share."""
    subject = scores.labels.subject
    mated = np.bincount(subject[scores.genuine.probe], minlength=subject[-1] + 1) > 0
    if mated.sum() < 2 * folds:
        raise InputError(f"{folds} folds take {2 * folds} subjects with a genuine pair, not {mated.sum()}")
    order = np.lexsort((np.random.default_rng(seed).permutation(len(mated)), ~mated))
    return np.asarray(np.argsort(order)[subject] % folds)


class Threshold(Analysis):
    kind = "threshold"

    development: Selection = None
    evaluation: Selection = None
    fmr: float | None = Field(None, gt=0, lt=1)
    points: int = Field(21, ge=2, le=1001)
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_sets(self) -> Self:
        if self.evaluation and not self.development:
            raise ValueError("evaluation needs development too")
        return self

    def selections(self) -> dict[str, Selection]:
        return super().selections() | {"development": self.development, "evaluation": self.evaluation}

    def find(self, scores: StoredScores) -> Findings:
        if self.development:
            first = scores.samples.select(self.development, "development")
        else:
            first = subject_folds(scores, 2, self.seed) == 0
        second = scores.samples.select(self.evaluation, "evaluation") if self.evaluation else ~first
        development = scores.among(first, first).verification()
        transfer = Transfer(development, scores.among(second, second).verification(development.thresholds))
        point = transfer.at_fmr(self.fmr) if self.fmr else transfer.at_eer()
        weights = np.linspace(0, 1, self.points).round(12)
        _, fmr, fnmr, hter, *_ = np.transpose(list(map(transfer.at_weight, weights)))
        shared = np.intersect1d(scores.labels.subject[first], scores.labels.subject[second])
        return Findings(
            f"Threshold for {f'an FMR of {self.fmr:g}' if self.fmr else 'equal errors'} on "
            f"{self.development or 'half the subjects'}, applied to {self.evaluation or 'the rest'}",
            along(
                "",
                threshold=(point.threshold, "threshold"),
                development_eer=(development.eer, "EER of the development set"),
                hter=(point.hter, "HTER"),
                fmr=(point.fmr, "FMR"),
                fnmr=(point.fnmr, "FNMR"),
                false_matches=(point.false_matches, "false matches"),
                impostor=(transfer.evaluation.impostor, "impostor pairs"),
                false_non_matches=(point.false_non_matches, "false non-matches"),
                genuine=(transfer.evaluation.genuine, "genuine pairs"),
                shared_subjects=(len(shared), "subjects in both sets"),
            )
            | along(
                "weight",
                weight=(weights, "weight of the FMR"),
                epc_hter=(hter, "HTER"),
                epc_fmr=(fmr, "FMR"),
                epc_fnmr=(fnmr, "FNMR"),
            ),
        )


def _add_up(summand: calibration.Summand, labels: Labels, blocks: Iterator[Block]) -> np.ndarray:
    return calibration.add_up(summand, scored_impostors(blocks, labels))


def _pairs(scores: StoredScores) -> tuple[np.ndarray, calibration.SumOverImpostors]:
    return scores.genuine_once.score, lambda summand: scores.total(partial(_add_up, summand), once=True)


class Calibration(Analysis):
    kind = "calibration"

    folds: int = Field(2, ge=1, le=100)
    seed: Seed = 0

    def find(self, scores: StoredScores) -> Findings:
        rates = scores.verification()
        line = calibration.fit_calibration(rates, *_pairs(scores))
        if self.folds == 1:
            costs = calibration.costs(line, *_pairs(scores))
        else:
            fold, costs = subject_folds(scores, self.folds, self.seed), np.zeros((2, 2))
            for held_out in (fold == index for index in range(self.folds)):
                rest = scores.among(~held_out, ~held_out)
                fitted = calibration.fit_calibration(rest.verification(), *_pairs(rest))
                costs += calibration.costs(fitted, *_pairs(scores.among(held_out, held_out)))
        raw, scored = calibration.costs(calibration.Calibration(), *_pairs(scores)), rates.scored_only
        where = "the pairs it was fitted on (in-sample)" if self.folds == 1 else "held-out subjects"
        return Findings(
            f"Logistic calibration, judged on {where}",
            along(
                "",
                cllr=(calibration.cllr(costs), "Cllr after calibration"),
                min_cllr=(calibration.min_cllr(rates), "minimum Cllr"),
                raw_cllr=(calibration.cllr(raw), "Cllr of the negated distances"),
                offset=(line.offset, "log likelihood ratio at distance 0"),
                slope=(line.slope, "slope of the log likelihood ratio"),
                unscored_genuine=(rates.genuine - scored.genuine, "genuine pairs without a score"),
                unscored_impostor=(rates.impostor - scored.impostor, "impostor pairs without a score"),
            ),
        )
